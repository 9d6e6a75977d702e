"""Reductions in NumPy."""

import math
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import widened
from ..core.kernels import Call, Plan, implement, require
from ..primitives.conv import BiasGrad
from ..primitives.reduction import Reduce, Softmax, accumulator

_COMBINE: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def sum_rows(x: Buffer, out: Buffer) -> None:
    """Sum axis -2 in two levels. NumPy adds rows one by one, which is slow and loses digits."""
    *lead, rows, columns = x.shape
    if columns == 1:
        np.add.reduce(x, -2, None, out)
        return
    abreast = math.isqrt(rows)
    whole = rows // abreast * abreast
    partial = np.add.reduce(x[..., :whole, :].reshape(*lead, -1, abreast, columns), -3)
    partial[..., : rows - whole, :] += x[..., whole:, :]
    np.add.reduce(partial, -2, None, out)


def numpy_reduce(op: Reduce, call: Call) -> Plan:
    (x,), (out,) = call.inputs, call.outputs
    require(x.dtype == op.dtype == accumulator(op.dtype), "it would have to convert")
    reduce, axes = _COMBINE[op.kind].reduce, op.axes
    lead, rows = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[0] : axes[-1] + 1])
    if op.kind == "sum" and rows > 256 and rows * out.size == x.size:
        return Plan(lambda x, out: sum_rows(x.reshape(lead, rows, -1), out.reshape(lead, -1)))
    return Plan(lambda x, out: reduce(x, axes, None, out, True))


def numpy_bias_gradient(op: BiasGrad, call: Call) -> Plan:
    (dy,) = call.inputs
    require(op.axis == dy.ndim - 1, "the channels are not last")
    require(dy.dtype == accumulator(dy.dtype), "it would have to convert")
    return Plan(lambda dy, out: sum_rows(dy.reshape(-1, len(out)), out))


def numpy_softmax(op: Softmax, call: Call) -> Plan:
    def run(x: Buffer, out: Buffer) -> None:
        wide = x.astype(widened(x.dtype), copy=False)
        shifted = wide - wide.max(op.axis, keepdims=True)
        powers = np.exp(shifted)
        total = powers.sum(op.axis, keepdims=True)
        out[...] = shifted - np.log(total) if op.log else powers / total

    return Plan(run)


implement(Softmax, "cpu", numpy_softmax)
implement(Reduce, "cpu", numpy_reduce)
implement(BiasGrad, "cpu", numpy_bias_gradient)
