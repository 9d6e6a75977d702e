"""The CPU's kernels, which go ahead of the reference ones."""

import math
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import bool_, is_float, widened
from ...ir import NUMBER
from ..conv import BiasAdd, BiasGrad
from ..plan import Call, Plan, implement, require
from ..pointwise import Pointwise, divide, relu
from ..reduction import Reduce, accumulator
from ..update import ForEach
from . import erase  # noqa: F401


def numpy_pointwise(op: Pointwise, call: Call) -> Plan:
    """Straight into the output, where no operand has to be converted first."""
    dtype = op.operand_dtype(call.inputs)
    require(is_float(dtype) and widened(dtype) == dtype, "it takes float32 and float64")
    arrays = [spec for spec in call.inputs if spec != NUMBER]
    require(all(spec.dtype == dtype for spec in arrays), "the operands' dtypes differ")
    require(call.outputs[0].dtype in (dtype, bool_), "the result must be converted")
    require(op.function.is_predicate or call.outputs[0].dtype == dtype, "the result is no float")
    function: Any = np.divide if op.function is divide else op.function.numpy
    if op.function is relu:
        zero = np.zeros((), dtype)
        return Plan(lambda x, out: np.maximum(x, zero, out=out), in_place=call.elementwise())
    require(isinstance(function, np.ufunc), "the function is not one NumPy call")
    if function in (np.maximum, np.minimum):  # these take `out` only by name
        return Plan(lambda x, y, out: function(x, y, out=out), in_place=call.elementwise())
    return Plan(function, in_place=call.elementwise())


def sum_rows(x: Buffer, out: Buffer) -> None:
    """In two levels: NumPy adds rows one by one, which is slow for short ones and loses digits."""
    rows, columns = x.shape
    if columns == 1:
        np.add.reduce(x, 0, None, out)
        return
    abreast = math.isqrt(rows)
    whole = rows // abreast * abreast
    partial = np.add.reduce(x[:whole].reshape(-1, abreast, columns), 0)
    partial[: rows - whole] += x[whole:]
    np.add.reduce(partial, 0, None, out)


def numpy_bias_gradient(op: BiasGrad, call: Call) -> Plan:
    (dy,) = call.inputs
    require(op.axis == dy.ndim - 1, "the channels are not last")
    require(dy.dtype == accumulator(dy.dtype), "it would have to convert")
    return Plan(lambda dy, out: sum_rows(dy.reshape(-1, len(out)), out))


def numpy_reduce(op: Reduce, call: Call) -> Plan:
    require(call.inputs[0].dtype == op.dtype == accumulator(op.dtype), "it would have to convert")
    combine: Any = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}[
        op.kind
    ]
    reduce, axes = combine.reduce, op.axes
    shape = call.inputs[0].shape
    rows = math.prod(shape[: axes[-1] + 1])
    if op.kind == "sum" and rows > 256 and rows * call.outputs[0].size == call.inputs[0].size:
        return Plan(lambda x, out: sum_rows(x.reshape(rows, -1), out.reshape(-1)))
    return Plan(lambda x, out: reduce(x, axes, None, out, True))


def numpy_add_bias(op: BiasAdd, call: Call) -> Plan:
    shape = op.spread(call.inputs[0].shape)

    def run(x: Buffer, bias: Buffer, out: Buffer) -> None:
        np.add(x, bias.reshape(shape), out=out)

    return Plan(run, in_place=frozenset({(0, 0)}))


def numpy_for_each(op: ForEach, call: Call) -> Plan:
    count = len(call.inputs)
    return Plan(
        lambda *buffers: op.compute(np, buffers[:count], buffers[count:]),
        in_place=op.in_place(call.inputs),
    )


implement(Pointwise, "cpu", numpy_pointwise)
implement(Reduce, "cpu", numpy_reduce)
implement(BiasAdd, "cpu", numpy_add_bias)
implement(BiasGrad, "cpu", numpy_bias_gradient)
implement(ForEach, "cpu", numpy_for_each)
