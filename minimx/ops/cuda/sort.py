"""Sorting and top-k on the GPU: one launch makes sorted runs, and further ones merge them."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...backends import Buffer
from ...backends.nvrtc import CudaKernel
from ...base.dtypes import DType
from ..core.kernels import Call, Plan, implement, require
from ..primitives.sort import ArgSort
from .launch import THREADS, aligned, blocks, kernel, multiprocessors, require_int32, struct

_TILE = 8 * THREADS  # the items that a block sorts, as in sort.cu
_LEAST_SPAN = 4 * _TILE  # of a row, to be worth a selecting block and a merge
_MANY_ITEMS = 1 << 20  # from here on, searching more runs at once costs more than a launch does


class _Runs(NamedTuple):
    """As in sort.cu."""

    total: int
    length: int
    number: int

    @staticmethod
    def of(size: int, span: int, count: int) -> "_Runs":
        """What is left of `size` items if each `span` of them keep their `count` least."""
        length = min(span, count)
        return _Runs(size // span * length + min(size % span, count), length, blocks(size, span))


class _Launch(NamedTuple):
    function: CudaKernel
    grid: int
    arguments: tuple[Any, ...]  # after the source, the target and `Rows`


class _Sorter:
    """What the launches for one call share."""

    def __init__(self, op: ArgSort, call: Call) -> None:
        require_int32(call)
        (x,), (out,) = call.inputs, call.outputs
        self.size, self.count = x.shape[op.axis], out.shape[op.axis]
        self.rows = x.size // self.size
        self.key: DType = np.dtype(np.uint64 if x.dtype.itemsize == 8 else np.uint32)
        self.types = x.dtype, self.key
        inner = math.prod(x.shape[op.axis + 1 :])
        self._rows = struct([self.rows, self.size, inner, self.count, op.descending])

    def plan(self, first: _Launch, runs: _Runs) -> Plan:
        """The launch that makes these runs, and then merges between two halves of a workspace."""
        half = aligned(self.rows * runs.total * 2 * self.key.itemsize)
        launches = [first, *self._merges(runs)]

        def run(source: Buffer, out: Buffer, workspace: Buffer = None) -> None:
            for at, (function, grid, arguments) in enumerate(launches, 1):
                is_last = at == len(launches)
                target = out if is_last else np.uint64(workspace.data.ptr + (at - 1) % 2 * half)
                function.launch(grid, THREADS, (source, target, self._rows, *arguments))
                source = target

        return Plan(run, half * min(len(launches) - 1, 2), capturable=True)

    def _merges(self, runs: _Runs) -> list[_Launch]:
        if runs.number == 1:
            return []
        items = self.rows * runs.total
        ways = min(runs.number, 8 if items < _MANY_ITEMS else 4)
        merged = _Runs.of(runs.total, ways * runs.length, self.count)
        function = kernel("sort.cu", "merge_runs", self.key, ways)
        launch = _Launch(function, blocks(items), (struct(runs), struct(merged)))
        return [launch, *self._merges(merged)]


def radix_select(op: ArgSort, call: Call) -> Plan:
    sorter = _Sorter(op, call)
    size, count = sorter.size, sorter.count
    require(count <= min(_TILE, size // 4), "too much of a row is wanted")
    require(size > THREADS, "short rows are quicker to sort")
    to_fill_the_gpu = 2 * multiprocessors(call) // sorter.rows
    span = blocks(size, max(min(to_fill_the_gpu, size // max(_LEAST_SPAN, 8 * count)), 1))
    runs, room = _Runs.of(size, span, count), min(max(2 << (count - 1).bit_length(), 64), _TILE)
    function = kernel("sort.cu", "select_least", *sorter.types)
    arguments = struct(runs), np.uint32(span), np.uint32(room)
    return sorter.plan(_Launch(function, sorter.rows * runs.number, arguments), runs)


def merge_sort(op: ArgSort, call: Call) -> Plan:
    sorter = _Sorter(op, call)
    levels = (min(sorter.size, _TILE) - 1).bit_length()
    runs = _Runs.of(sorter.size, 1 << levels, sorter.count)
    function = kernel("sort.cu", "sort_tiles", *sorter.types)
    grid = blocks(sorter.rows * runs.number, _TILE >> levels)
    return sorter.plan(_Launch(function, grid, (struct(runs), np.int32(levels))), runs)


implement(ArgSort, "gpu", radix_select, merge_sort)
