"""The pointwise functions in ONNX's operators."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.dtypes import DType, bool_, int64, is_float, widened
from ..ir import Node
from ..ops.primitives.gelu import TAIL
from ..ops.primitives.pointwise import Pointwise, number_as
from .builder import Builder, Inexpressible, Tensor

# Those that are one ONNX operator, by their names.
_SAME = {
    "negative": "Neg", "absolute": "Abs", "add": "Add", "subtract": "Sub", "multiply": "Mul",
    "divide": "Div", "power": "Pow", "maximum": "Max", "minimum": "Min", "equal": "Equal",
    "less": "Less", "less_equal": "LessOrEqual", "isnan": "IsNaN", "floor": "Floor",
    "ceil": "Ceil", "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "sin": "Sin", "cos": "Cos",
    "tan": "Tan", "tanh": "Tanh", "sigmoid": "Sigmoid", "erf": "Erf", "softplus": "Softplus",
    "arcsin": "Asin", "arccos": "Acos", "arctan": "Atan", "sinh": "Sinh", "cosh": "Cosh",
    "arcsinh": "Asinh", "arccosh": "Acosh", "arctanh": "Atanh", "relu": "Relu",
    "logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not",
}  # fmt: skip
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "cast": lambda b, x: x,
    "where": lambda b, condition, x, y: b.where(condition, x, y),
    "sign": lambda b, x: b.where(x > 0, 1, b.where(x < 0, -1, x)),
    "square": lambda b, x: x * x,
    "rsqrt": lambda b, x: 1 / b.Sqrt(x),
    "not_equal": lambda b, x, y: b.Not(b.Equal(x, y)),
    "clip": lambda b, x, low, high: _clip(b, x, low, high),
    "mod": lambda b, x, y: _modulo(b, x, y),
    "expm1": lambda b, x: _expm1(b, x),
    "log1p": lambda b, x: _log1p(b, x),
    "log2": lambda b, x: b.Log(x) / math.log(2),
    "log10": lambda b, x: b.Log(x) / math.log(10),
    "cbrt": lambda b, x: _odd(b, x, b.Abs(x) ** (1 / 3)),
    "rcbrt": lambda b, x: _odd(b, x, b.Abs(x) ** (-1 / 3)),
    "hypot": lambda b, x, y: _hypot(b, b.Abs(x), b.Abs(y)),
    "trunc": lambda b, x: _odd(b, x, b.Floor(b.Abs(x))),
    "round": lambda b, x: _odd(b, x, -1 * _round_half_down(b, -1 * b.Abs(x))),
    "rint": lambda b, x: _round_half_down(b, x),
    "leak": lambda b, x, gate, slope: b.where(gate > 0, x, x * slope),
    "elu": lambda b, x, depth: b.where(x > 0, x, depth * _expm1(b, x)),
    "gelu": lambda b, x: b.where(x < -TAIL, 0, x) * ((b.Erf(x / math.sqrt(2)) + 1) / 2),
    "normalize": lambda b, x, centre, scale, shift: (x - centre) * scale + shift,
    "centre_scale": lambda b, x, centre, scale: (x - centre) * scale,
    "squared_deviation": lambda b, x, centre: (x - centre) ** 2,
}
# Where ONNX Runtime's own operator for integers goes through floats, or looks at 32 bits only.
_FOR_INTEGERS: dict[str, Callable[..., Tensor]] = {
    "maximum": lambda b, x, y: b.where(x < y, y, x),
    "minimum": lambda b, x, y: b.where(x > y, y, x),
    "relu": lambda b, x: b.where(x < 0, 0, x),
    "clip": lambda b, x, low, high: b.where(x > high, high, b.where(x < low, low, x)),
    "isnan": lambda b, x: x < x,
    "divide": lambda b, x, y: _unless_by_zero(b, b.Div, x, y),
    "mod": lambda b, x, y: _unless_by_zero(b, b.Mod, x, y),
    "power": lambda b, x, y: _integer_power(b, x, y),
}


def _odd(b: Builder, x: Tensor, of_size: Tensor) -> Tensor:
    """An odd function, given its value at |x|."""
    return b.where(x < 0, b.Neg(of_size), of_size)


def _round_half_down(b: Builder, x: Tensor) -> Tensor:
    below, above = b.Floor(x), b.Ceil(x)
    return b.where(x - below > above - x, above, below)


def _expm1(b: Builder, x: Tensor) -> Tensor:
    """Near zero, exp(x) - 1 has lost its digits, and the same rounding in the logarithm cancels."""
    power = b.Exp(x)
    near = b.where(b.Equal(power, x.like(1)), x, (power - 1) * (x / b.Log(power)))
    return b.where(b.Abs(x) < 1, near, power - 1)


def _log1p(b: Builder, x: Tensor) -> Tensor:
    total = 1 + x
    logarithm = b.Log(total)
    near = b.where(b.Equal(total, x.like(1)), x, logarithm * (x / (total - 1)))
    return b.where(b.Abs(x) < 1, near, logarithm)


def _hypot(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Of two sizes, whose squares may overflow. Infinity wins over NaN."""
    large, small, infinity = b.Max(x, y), b.Min(x, y), x.like(np.inf)
    ratio = b.where(large > 0, small / large, large)
    is_infinite = b.Or(b.Equal(x, infinity), b.Equal(y, infinity))
    return b.where(is_infinite, infinity, large * b.Sqrt(1 + ratio * ratio))


def _clip(b: Builder, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Runtimes fuse Clip into a convolution, but it takes only single bounds that are in order."""
    least, most = (b.constants.get(bound.name, np.empty(0)) for bound in (low, high))
    if least.shape == most.shape == () and least <= most:
        return b.Clip(x, low, high)
    return b.where(x > high, high, b.Max(x, low))


def _unless_by_zero(b: Builder, divide: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
    is_zero = b.Equal(y, y.like(0))
    return b.where(is_zero, 0, divide(x, b.where(is_zero, 1, y)))


def _modulo(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """C's remainder is exact, but has the sign of x, where Python's has that of y."""
    rest = _unless_by_zero(b, lambda x, y: b.Mod(x, y, fmod=1), x, y)
    return b.where(b.Or(b.And(rest < 0, y > 0), b.And(rest > 0, y < 0)), rest + y, rest)


def _integer_power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """By squaring. Only powers of -1, 0 and 1 fit beyond an exponent of six bits."""
    result, square, bits = x.like(1), x, b.Abs(y)
    for _ in range(6):
        result = result * b.where(b.Mod(bits, 2) > 0, square, 1)
        square, bits = square * square, bits / 2
    vanishes = b.Or(b.And(y < 0, b.Abs(x) > 1), b.And(y > 0, b.Equal(x, 0)))
    return b.where(vanishes, 0, result)


def _working_dtype(op: Pointwise, node: Node, operands: tuple[Any, ...]) -> DType:
    """Runtimes have few operators for short integers. float16 stays where it loses nothing."""
    specs = [value.spec for value in node.inputs]
    dtype, name = op.operand_dtype(specs), op.function.name
    if name == "cast":
        return dtype
    if not is_float(dtype):
        return int64 if op.function.takes_integers else op.working_dtype(specs)
    with np.errstate(over="ignore"):
        holds_numbers = all(isinstance(x, Tensor) or float(dtype.type(x)) == x for x in operands)
    is_one_rounding = name in _SAME or name in ("where", "clip")
    keeps_type = node.outputs[0].dtype in (dtype, bool_)
    return dtype if holds_numbers and is_one_rounding and keeps_type else widened(dtype)


def pointwise(b: Builder, op: Pointwise, node: Node, *operands: Any) -> Tensor:
    name, dtype = op.function.name, _working_dtype(op, node, operands)
    of_masks = all(isinstance(x, Tensor) and b.is_mask(x) for x in operands)
    if name.startswith("bitwise") and of_masks:  # opset 17 has only the logical kind
        name, dtype = name.replace("bitwise", "logical"), bool_
    own = op.working_dtype([value.spec for value in node.inputs])
    dtypes = [bool_ if name.startswith("logical") else dtype] * len(operands)
    dtypes[0] = bool_ if name == "where" else dtypes[0]
    tensors = [
        x.astype(kind) if isinstance(x, Tensor) else b.constant(number_as(x, own), kind)
        for x, kind in zip(operands, dtypes)
    ]
    formulas = _FORMULAS if is_float(dtype) else _FORMULAS | _FOR_INTEGERS
    if name in formulas:
        result = formulas[name](b, *tensors)
    elif name in _SAME:
        (result,) = b.call(_SAME[name], *tensors)
    else:
        raise Inexpressible
    result = result.known_as(bool_ if op.function.is_predicate else dtype)
    result = result.astype(node.outputs[0].dtype)
    if op.function.is_predicate or name.startswith("logical") or (name == "cast" and of_masks):
        b.masks.add(result.name)
    return result
