"""Channel-last convolution in NumPy, where a patch is a few runs of neighbouring elements."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...backends import Buffer
from ...base.dtypes import float32, float64
from ..core.kernels import Call, Plan, implement, require
from ..primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry

_CACHE_BYTES = 4 << 20


class _Patches:
    """The patches of x, for a few samples at a time."""

    def __init__(self, geometry: Geometry, call: Call) -> None:
        self.dtype, self.window = call.outputs[0].dtype, geometry.window
        require(self.window.channel_last, "the channels are not last")
        require(self.dtype in (float32, float64), "it takes float32 and float64")
        (self.batch, *self.sizes, self.channels), self.places = geometry.x, geometry.y[1:-1]
        self.is_depthwise = 1 < geometry.groups == self.channels == geometry.y[-1]
        require(geometry.groups == 1 or self.is_depthwise, "it takes one group, or one a channel")
        self.depth = math.prod(self.window.kernel) * self.channels
        sample = math.prod(self.places) * self.depth * self.dtype.itemsize
        self._step = max(min(_CACHE_BYTES, geometry.workspace_bytes // 4) // sample, 1)
        needed = 3 * self._step * sample + 2 * math.prod(geometry.w) * self.dtype.itemsize
        require(needed <= geometry.workspace_bytes, "one sample's patches exceed the workspace")
        self._inside = (
            slice(None),
            *(slice(p, p + n) for p, n in zip(self.window.pad, self.sizes)),
        )

    def samples(self) -> Iterator[slice]:
        return (slice(start, start + self._step) for start in range(0, self.batch, self._step))

    def _margined(self, count: int) -> Buffer:
        sizes = (n + 2 * p for n, p in zip(self.sizes, self.window.pad))
        return np.zeros((count, *sizes, self.channels), self.dtype)

    def _view(self, padded: Buffer) -> Buffer:
        """(samples, *places, *kernel, channels)."""
        first, *steps, last = padded.strides
        moves = self.window.stride, self.window.dilate
        strides = [n * step for part in moves for n, step in zip(part, steps)]
        shape = len(padded), *self.places, *self.window.kernel, self.channels
        return as_strided(padded, shape, (first, *strides, last))

    def of(self, x: Buffer) -> Buffer:
        if not any(self.window.pad):
            return self._view(x)
        padded = self._margined(len(x))
        padded[self._inside] = x
        return self._view(padded)

    def matrix(self, x: Buffer) -> Buffer:
        return np.ascontiguousarray(self.of(x)).reshape(-1, self.depth)

    def taps(self) -> Iterator[tuple[object, ...]]:
        return (
            (..., *tap, slice(None)) for tap in itertools.product(*map(range, self.window.kernel))
        )

    def scatter(self, parts: Iterator[Buffer], dx: Buffer) -> None:
        """The transpose of `of`, given the part of each tap."""
        padded = self._margined(len(dx))
        view = self._view(padded)
        for tap, part in zip(self.taps(), parts):
            view[tap] += part
        dx[...] = padded[self._inside]


def _by_tap(w: Buffer) -> Buffer:
    """Depthwise weights as (*kernel, channels)."""
    return np.ascontiguousarray(np.moveaxis(w[..., 0], 0, -1))


def numpy_conv(op: Conv, call: Call) -> Plan:
    patches, taps = _Patches(op.geometry, call), "uvw"[: op.geometry.window.ndim]

    def run(x: Buffer, w: Buffer, y: Buffer) -> None:
        for part in patches.samples():
            if patches.is_depthwise:
                np.einsum(f"...{taps}c,{taps}c->...c", patches.of(x[part]), _by_tap(w), out=y[part])
            else:
                rows = y[part].reshape(-1, len(w))
                np.matmul(patches.matrix(x[part]), w.reshape(len(w), -1).T, out=rows)

    return Plan(run)


def numpy_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    patches, kernel = _Patches(op.geometry, call), op.geometry.window.kernel

    def run(dy: Buffer, w: Buffer, dx: Buffer) -> None:
        for part in patches.samples():
            if patches.is_depthwise:
                weights = _by_tap(w)
                patches.scatter((dy[part] * weights[tap] for tap in patches.taps()), dx[part])
            else:
                spread = dy[part].reshape(-1, len(w)) @ w.reshape(len(w), -1)
                spread = spread.reshape(-1, *patches.places, *kernel, patches.channels)
                patches.scatter((spread[tap] for tap in patches.taps()), dx[part])

    return Plan(run)


def numpy_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    patches, ndim = _Patches(op.geometry, call), op.geometry.window.ndim
    places, taps = "nxyz"[: ndim + 1], "uvw"[:ndim]

    def run(x: Buffer, dy: Buffer, dw: Buffer) -> None:
        dw[...] = 0
        for part in patches.samples():
            if patches.is_depthwise:
                formula = f"{places}{taps}c,{places}c->{taps}c"
                total = np.moveaxis(np.einsum(formula, patches.of(x[part]), dy[part]), -1, 0)
            else:
                total = dy[part].reshape(-1, len(dw)).T @ patches.matrix(x[part])
            dw += total.reshape(dw.shape)

    return Plan(run)


implement(Conv, "cpu", numpy_conv)
implement(ConvDataGrad, "cpu", numpy_data_gradient)
implement(ConvWeightGrad, "cpu", numpy_weight_gradient)
