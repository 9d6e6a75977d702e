"""Positions of extremes and running sums on the GPU, and reductions for other kernels to use."""

import math
from collections.abc import Sequence

import numpy as np

from ...base.dtypes import DType
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.reduction import ArgReduce, Reduce, Reduction, RunningSum, accumulator
from .launch import THREADS, kernel, one_launch
from .loops import traced_plan


def reduction_plan(kind: Reduction, x: Spec, axes: Sequence[int], dtype: DType) -> Plan:
    return traced_plan(Reduce(kind, tuple(axes), dtype), [x], Call((), (), "gpu"))


def _rows_along(x: Spec, axis: int) -> tuple[int, int, int]:
    """How many rows run along an axis, their length, and the stride between their elements."""
    size, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    rows = x.size // size
    require(size <= 1 << 16 or rows >= 256, "a few very long rows would leave the GPU idle")
    return rows, size, inner


def cuda_arg_reduce(op: ArgReduce, call: Call) -> Plan:
    (x,) = call.inputs
    rows, size, inner = _rows_along(x, op.axis)
    lanes = 32 if size > 16 and (inner == 1 or rows < 4096) else 1
    template = x.dtype, accumulator(x.dtype), lanes, op.kind == "max"
    function = kernel("arg_reduce.cu", "arg_reduce", *template)
    return one_launch(function, rows * lanes, *map(np.int64, (rows, size, inner)))


def cuda_running_sum(op: RunningSum, call: Call) -> Plan:
    (x,) = call.inputs
    rows, size, inner = _rows_along(x, op.axis)
    by_block = size > 32 and (inner == 1 or rows < 4096)
    function = kernel("scan.cu", "running_sum", x.dtype, accumulator(x.dtype), by_block)
    threads = rows * THREADS if by_block else rows
    return one_launch(function, threads, *map(np.int64, (rows, size, inner)))


implement(ArgReduce, "gpu", cuda_arg_reduce)
implement(RunningSum, "gpu", cuda_running_sum)
