"""Pointwise functions in NumPy, straight into their output: they allocate nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import DType, bool_, float32, float64
from ...ir import NUMBER, Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives import batch_norm, pointwise as p
from ..primitives.conv import BiasAdd
from ..primitives.pointwise import leak, limit

_WORTH_CLIPPING = 2048  # elements
_ZEROS = {dtype: np.zeros((), dtype) for dtype in (float32, float64)}  # faster than a Python 0


def _bits(x: Buffer) -> Buffer:
    return x.view(f"i{x.itemsize}")


def _clip(x: Buffer, low: Buffer, high: Buffer, out: Buffer) -> None:
    """Against a number, this is several times as fast as `maximum` and `minimum`."""
    if np.any(low > high):
        out[...] = p.clip.numpy(x, low, high)
    else:
        np.clip(x, low, high, out=out)


def _relu(x: Buffer, out: Buffer) -> None:
    if x.size < _WORTH_CLIPPING:
        np.maximum(x, _ZEROS[x.dtype], out=out)
    else:
        x.clip(0, np.inf, out=out)


def _where(condition: Buffer, a: Buffer, b: Buffer, out: Buffer) -> None:
    if isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and b == 0:
        np.multiply(_bits(a), condition, out=_bits(out))  # exact, and without a branch
    else:
        out[...] = np.where(condition, a, b)


def _relu_gradient(dy: Buffer, y: Buffer, out: Buffer) -> None:
    np.multiply(np.ceil(y, out=out).clip(0, 1, out=out), dy, out=out)


def _leak(value: Buffer, gate: Buffer, slope: Buffer, out: Buffer) -> None:
    np.greater(gate, 0, out=out)
    if np.ndim(slope) or not 0 <= slope <= 1:
        np.copyto(out, np.where(out, 1, slope))
    else:
        out.clip(slope, 1, out=out)
    np.multiply(out, value, out=out)


def _sigmoid(x: Buffer, out: Buffer) -> None:
    np.exp(np.negative(x, out=out), out=out)
    np.reciprocal(np.add(out, 1, out=out), out=out)


def _limit(x: Buffer, bound: float, out: Buffer) -> None:
    if bound >= 0:
        np.clip(x, -bound, bound, out=out)
    else:
        np.copyto(out, x)


def _scale_deviation(x: Buffer, centre: Buffer, scale: Buffer, out: Buffer) -> Buffer:
    return np.multiply(np.subtract(x, centre, out=out), scale, out=out)


def _normalize(x: Buffer, centre: Buffer, scale: Buffer, shift: Buffer, out: Buffer) -> None:
    np.add(_scale_deviation(x, centre, scale, out), shift, out=out)


# Functions that take several calls, and the one operand that their output may overwrite.
_IN_STEPS: dict[p.Function, tuple[Callable[..., Any], int | None]] = {
    p.relu: (_relu, 0),
    p.where: (_where, 1),
    p.relu_gradient: (_relu_gradient, 1),
    p.sigmoid: (_sigmoid, 0),
    p.clip: (_clip, 0),
    leak: (_leak, None),
    limit: (_limit, 0),
    batch_norm.centred: (_scale_deviation, 0),
    batch_norm.normalize: (_normalize, 0),
    batch_norm.squared_deviation: (lambda x, c, out: np.square(np.subtract(x, c, out), out), 0),
}


def into(op: p.Pointwise, operands: Sequence[Spec], result: DType) -> Callable[..., Any]:
    """A function of the operands and the output. It declines where it would have to convert."""
    function, dtype = op.function, op.operand_dtype(operands)
    is_logic = dtype == bool_ and function in (p.logical_and, p.logical_or)
    require(dtype in _ZEROS or is_logic, "it takes float32 and float64")
    wanted = [bool_ if function is p.where else dtype, *[dtype] * (len(operands) - 1)]
    fits = (
        spec.dtype == kind or (spec == NUMBER and kind == dtype)
        for spec, kind in zip(operands, wanted)
    )
    require(all(fits), "the operands' dtypes differ")
    is_fit = result == dtype or (result == bool_ and function.is_predicate)
    require(is_fit, "the result must be converted")
    if function in _IN_STEPS:
        return _IN_STEPS[function][0]
    ufunc: Callable[..., Any] = np.divide if function is p.divide else function.numpy
    require(isinstance(ufunc, np.ufunc), "the function is not one NumPy call")
    if ufunc in (np.maximum, np.minimum):  # these take `out` only by name
        return lambda x, y, out: ufunc(x, y, out=out)
    return ufunc


def may_overwrite(op: p.Pointwise, position: int) -> bool:
    return op.function not in _IN_STEPS or _IN_STEPS[op.function][1] == position


def numpy_pointwise(op: p.Pointwise, call: Call) -> Plan:
    in_place = frozenset(pair for pair in call.elementwise() if may_overwrite(op, pair[1]))
    return Plan(into(op, call.inputs, call.outputs[0].dtype), in_place=in_place)


def numpy_add_bias(op: BiasAdd, call: Call) -> Plan:
    shape = op.spread(call.inputs[0].shape)

    def run(x: Buffer, bias: Buffer, out: Buffer) -> None:
        np.add(x, bias.reshape(shape), out=out)

    return Plan(run, in_place=frozenset({(0, 0)}))


implement(p.Pointwise, "cpu", numpy_pointwise)
implement(BiasAdd, "cpu", numpy_add_bias)
