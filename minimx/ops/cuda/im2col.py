"""The generic convolution: patches as a matrix, times the filters, a chunk at a time."""

import math
from collections.abc import Callable

import numpy as np

from ...backends import Buffer
from ...backends.cublas import Gemm, Matrix
from ...base.dtypes import DType, widened
from ...ir import Spec
from ..core.kernels import Call, Plan
from ..primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry
from ..primitives.pointwise import identity
from .launch import THREADS, aligned, blocks, kernel, struct, window_members
from .loops import traced_plan

_ENOUGH_BYTES = 256 << 20  # larger chunks are no faster


class _Chunks:
    """The workspace holds a chunk's patches, then its rows, then `reserved` bytes."""

    def __init__(
        self, geometry: Geometry, dtype: DType, patch_dtype: DType, reserved: int = 0
    ) -> None:
        window, self.groups, self.dtype = geometry.window, geometry.groups, dtype
        batch, channels, sizes = window.split(geometry.x)
        _, self.filters, places = window.split(geometry.y)
        self.area, self.sample_size = math.prod(places), channels * math.prod(sizes)
        self.patch = channels // self.groups * math.prod(window.kernel)
        self.fan_out = self.filters // self.groups
        row_bytes = self.groups * self.patch * patch_dtype.itemsize, self.filters * dtype.itemsize
        room = min(geometry.workspace_bytes - reserved - 512, _ENOUGH_BYTES) // sum(row_bytes)
        # A chunk is whole samples, or else a part of one. It is never less than one place.
        span = min(max(room // self.area, 1), batch) * self.area
        most = min(max(room, 1), span)
        self.spans = [
            (first, min(most, min(start + span, batch * self.area) - first))
            for start in range(0, batch * self.area, span)
            for first in range(start, min(start + span, batch * self.area), most)
        ]
        self.rows_at = aligned(most * row_bytes[0])
        self.reserved_at = self.rows_at + aligned(most * row_bytes[1])
        self.workspace_bytes = self.reserved_at + reserved
        members = window_members(window, geometry.x, geometry.y)
        self._geometry = struct(
            [*members, channels, self.filters, self.groups, window.channel_last]
        )

    def copy(
        self, name: str, threads: Callable[[int], int], *template: bool
    ) -> Callable[[Buffer, Buffer, int, int], None]:
        """A kernel of im2col.cu, given how many threads a chunk of some length needs."""
        function = kernel("im2col.cu", name, self.dtype, *template)

        def launch(one: Buffer, other: Buffer, first: int, count: int) -> None:
            arguments = one, other, self._geometry, np.int64(first), np.int64(count)
            function.launch(blocks(threads(count)), THREADS, arguments)

        return launch

    def gatherer(self) -> Callable[[Buffer, Buffer, int, int], None]:
        return self.copy("gather_patches", lambda count: count * self.groups * self.patch)

    def mover(self, to_rows: bool) -> Callable[[Buffer, Buffer, int, int], None]:
        return self.copy("move_rows", lambda count: count * self.filters, to_rows)

    def patches(self, count: int, transposed: bool = False) -> Matrix:
        return Matrix(self.patch, count * self.patch, transposed)

    def rows(self, transposed: bool = False) -> Matrix:
        return Matrix(self.filters, self.fan_out, transposed)

    def weights(self, transposed: bool = False) -> Matrix:
        return Matrix(self.patch, self.fan_out * self.patch, transposed)

    def counts(self) -> set[int]:
        """The lengths that chunks have. Each needs a product of its own."""
        return {count for _, count in self.spans}


def im2col_conv(op: Conv, call: Call) -> Plan:
    dtype = call.outputs[0].dtype
    c = _Chunks(op.geometry, dtype, dtype)
    gather, from_rows = c.gatherer(), c.mover(to_rows=False)
    gemms = {
        n: Gemm(
            (c.groups, n, c.fan_out, c.patch),
            (c.patches(n), c.weights(True), c.rows()),
            dtype,
            dtype,
            call.options.tf32,
        )
        for n in c.counts()
    }

    def run(x: Buffer, w: Buffer, y: Buffer, patches: Buffer) -> None:
        rows = patches[c.rows_at :]
        for first, count in c.spans:
            gather(x, patches, first, count)
            gemms[count](patches.data.ptr, w.data.ptr, rows.data.ptr)
            from_rows(y, rows, first, count)

    return Plan(run, c.workspace_bytes, capturable=True)


def im2col_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    dtype = call.outputs[0].dtype
    c = _Chunks(op.geometry, dtype, widened(dtype))
    to_rows = c.mover(to_rows=True)
    scatter = c.copy("scatter_patches", lambda count: blocks(count, c.area) * c.sample_size)
    gemms = {
        n: Gemm(
            (c.groups, n, c.patch, c.fan_out),
            (c.rows(), c.weights(), c.patches(n)),
            dtype,
            widened(dtype),
            call.options.tf32,
        )
        for n in c.counts()
    }

    def run(dy: Buffer, w: Buffer, dx: Buffer, patches: Buffer) -> None:
        rows = patches[c.rows_at :]
        for first, count in c.spans:
            to_rows(dy, rows, first, count)
            gemms[count](rows.data.ptr, w.data.ptr, patches.data.ptr)
            scatter(patches, dx, first, count)

    return Plan(run, c.workspace_bytes, capturable=True)


def im2col_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    (out,) = call.outputs
    dtype, wide = out.dtype, Spec(out.shape, widened(out.dtype))
    is_narrow = wide != out  # then the chunks are summed in float32, in the workspace
    c = _Chunks(op.geometry, dtype, dtype, reserved=wide.nbytes * is_narrow)
    gather = c.gatherer()
    to_rows = c.mover(to_rows=True)
    narrow = traced_plan(lambda sums: identity(sums, dtype=dtype), [wide], call).run
    gemms = {
        n: Gemm(
            (c.groups, c.fan_out, c.patch, n),
            (c.rows(True), c.patches(n), c.weights()),
            dtype,
            wide.dtype,
            call.options.tf32,
        )
        for n in c.counts()
    }

    def run(x: Buffer, dy: Buffer, dw: Buffer, patches: Buffer) -> None:
        rows, total = patches[c.rows_at :], patches[c.reserved_at :] if is_narrow else dw
        for first, count in c.spans:
            gather(x, patches, first, count)
            to_rows(dy, rows, first, count)
            gemms[count](rows.data.ptr, patches.data.ptr, total.data.ptr, accumulate=first > 0)
        if is_narrow:
            narrow(total, dw)

    return Plan(run, c.workspace_bytes, capturable=True)
