"""Reductions and softmax on the GPU."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ...backends import Buffer
from ...base.dtypes import DType
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.reduction import ArgReduce, Reduce, Softmax, accumulator
from .launch import THREADS, blocks, kernel, one_launch, vector_width

_ENOUGH_BLOCKS = 2048  # to keep a large GPU busy
_LOADS_PER_THREAD = 8  # fewer do not pay for a second pass


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _pass(
    kind: str, sizes: Sequence[int], dtypes: tuple[DType, DType], may_split: bool
) -> tuple[Callable[[Buffer, Buffer], None], int]:
    """One launch over (kept, reduced, kept, reduced) sizes, and how many partials it leaves."""
    lead, outer, kept, inner = sizes
    has_rows = inner > 1
    width = vector_width(dtypes[0].itemsize, [inner if has_rows else kept])
    width = min(width, 8)  # more results than that would not fit a block's shared memory
    inner, kept = (inner // width, kept) if has_rows else (1, kept // width)
    units, count = lead * kept, outer * inner
    # A pass that cannot split a long column gets its blocks by giving each one fewer columns.
    abreast = min(_power_of_two(units), 32 if may_split else 2)
    most_lanes = THREADS if has_rows else THREADS // abreast
    lanes = min(_power_of_two(blocks(count, 2)), most_lanes)
    grid = blocks(units, THREADS // lanes)
    splits = max(min(_ENOUGH_BLOCKS // grid, count // (lanes * _LOADS_PER_THREAD)), 1)
    splits = splits if may_split and count > 4 * lanes * _LOADS_PER_THREAD else 1
    wide = accumulator(dtypes[0])
    types = dtypes[0], wide, wide if splits > 1 else dtypes[1]
    function = kernel("reduction.cu", "reduce", kind.title(), *types, width, has_rows)
    arguments = [np.uint32(n) for n in (units, outer, kept, inner, lanes)]
    return lambda x, out: function.launch((grid, splits), THREADS, (x, out, *arguments)), splits


def reduction_plan(kind: str, x: Spec, axes: Sequence[int], dtype: DType) -> Plan:
    long_axes = [axis for axis, size in enumerate(x.shape) if size > 1]
    runs = [
        (is_reduced, math.prod(x.shape[axis] for axis in run))
        for is_reduced, run in itertools.groupby(long_axes, lambda axis: axis in axes)
    ]
    sizes = [size for _, size in runs] + [1] * (not runs or not runs[-1][0])
    require(len(sizes) <= 4, "the reduced axes alternate with the others too often")
    require(x.size < 2**31, "it takes fewer than 2**31 elements")
    first, splits = _pass(kind, [1] * (4 - len(sizes)) + sizes, (x.dtype, dtype), may_split=True)
    if splits == 1:
        return Plan(first, capturable=True)
    results = x.size // math.prod(x.shape[axis] for axis in axes)
    wide = accumulator(x.dtype)
    second, _ = _pass(kind, [1, splits, results, 1], (wide, dtype), may_split=False)

    def run(source: Buffer, out: Buffer, partials: Buffer) -> None:
        first(source, partials)
        second(partials, out)

    return Plan(run, splits * results * wide.itemsize, capturable=True)


def cuda_reduce(op: Reduce, call: Call) -> Plan:
    return reduction_plan(op.kind, call.inputs[0], op.axes, op.dtype)


def _along_rows(x: Spec, axis: int) -> tuple[int, list[np.int64]]:
    """The threads for a row, and the kernel's sizes."""
    size, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    rows = x.size // size
    require(size <= 1 << 16 or rows >= 256, "a few very long rows would leave the GPU idle")
    lanes = 32 if size > 16 and (inner == 1 or rows < 4096) else 1
    return lanes, [np.int64(n) for n in (rows, size, inner)]


def cuda_softmax(op: Softmax, call: Call) -> Plan:
    lanes, sizes = _along_rows(call.inputs[0], op.axis)
    function = kernel("reduction.cu", "softmax", call.inputs[0].dtype, lanes, op.log)
    return one_launch(function, int(sizes[0]) * lanes, *sizes)


def cuda_arg_reduce(op: ArgReduce, call: Call) -> Plan:
    lanes, sizes = _along_rows(call.inputs[0], op.axis)
    dtype = call.inputs[0].dtype
    function = kernel(
        "reduction.cu", "arg_reduce", dtype, accumulator(dtype), lanes, op.kind == "max"
    )
    return one_launch(function, int(sizes[0]) * lanes, *sizes)


implement(Reduce, "gpu", cuda_reduce)
implement(Softmax, "gpu", cuda_softmax)
implement(ArgReduce, "gpu", cuda_arg_reduce)
