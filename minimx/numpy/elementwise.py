"""The functions that apply to each element, with broadcasting."""

import math
from typing import Any

import numpy as np

from ..base.dtypes import bool_, float32, int64, is_float, promote
from ..base.errors import check_argument
from ..ir import Value
from ..ops.core.namespaces import NUMBERS
from ..ops.core.registry import Scalar
from ..ops.library.tensor import binary as legacy, masks
from ..ops.library.tensor.unary import as_float
from ..ops.primitives import pointwise as p, special as s
from ..ops.primitives.pointwise import Function
from ..ops.primitives.views import stop_gradient
from .face import OPERANDS, call, function
from .operands import beside
from .promotion import PROMOTES, Elementwise, closed, exact, integral, real
from .ufuncs import binary, unary

__all__ = [
    "absolute", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "around", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cbrt", "ceil", "clip",
    "copysign", "cos", "cosh", "deg2rad", "degrees", "divide", "equal", "exp", "exp2", "expm1",
    "fabs", "fix", "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod", "gcd", "greater",
    "greater_equal", "heaviside", "hypot", "invert", "isclose", "isfinite", "isinf", "isnan",
    "isneginf", "isposinf", "lcm", "ldexp", "less", "less_equal", "log", "log1p", "log2", "log10",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum",
    "mod", "modf", "multiply", "nan_to_num", "negative", "not_equal", "positive", "power",
    "rad2deg", "radians", "reciprocal", "remainder", "rint", "round_", "sign", "signbit", "sin",
    "sinh", "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip

_LARGEST_BFLOAT16 = (2 - 2**-7) * 2.0**127  # np.finfo does not know this type

_rint = Function("rint", np.rint, "rint(x)")
_arctan2 = Function(
    "arctan2",
    np.arctan2,
    "atan2(x, y)",
    lambda dy, y, a, b: (dy * b / (a * a + b * b), -dy * a / (a * a + b * b)),
)
_copysign = Function(
    "copysign", np.copysign, "copysign(x, y)", lambda dy, y, a, b: dy * p.sign(a) * p.sign(y)
)
_fmod = Function("fmod", np.fmod, "fmod(x, y)", lambda dy, y, a, b: (dy, -dy * s.trunc(a / b)))
_EUCLID = "[](T a, T b) { while (b) { T r = a % b; a = b; b = r; } return a < 0 ? -a : a; }(x, y)"
_gcd = Function("gcd", np.gcd, _EUCLID, takes_integers=True)


def _rounding(direction: Function) -> Elementwise:
    return lambda x: direction(x) if is_float(x.dtype) else x


def _floor_divide(a: Value, b: Value) -> Value:
    """From the remainder, as in Python: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10."""
    rest = p.mod(a, b)
    if is_float(rest.dtype):
        return stop_gradient(p.where(p.equal(b, 0), p.divide(a, b), _rint((a - rest) / b)))
    is_rounded_up = p.not_equal(rest, 0) & p.logical_xor(p.less(a, 0), p.less(b, 0))
    return p.divide(a, b) - is_rounded_up


def _remainder(a: Value, b: Value) -> Value:
    rest = p.mod(a, b)
    return rest if is_float(rest.dtype) else stop_gradient(rest)


def _truncated_rest(a: Value, b: Value) -> Value:
    quotient = p.divide(a, b)
    return _fmod(a, b) if is_float(quotient.dtype) else p.where(p.equal(b, 0), 0, a - quotient * b)


def _logaddexp(a: Value, b: Value) -> Value:
    larger = p.maximum(a, b)
    gap = p.where(abs(larger) < math.inf, p.minimum(a, b) - larger, 0)
    return larger + p.softplus(gap)


def _is_infinity(sign: int) -> Elementwise:
    return lambda x: p.equal(as_float(x), sign * math.inf)


def _ignoring_nan(extreme: Function) -> Elementwise:
    return lambda a, b: p.where(p.not_equal(a, a), b, p.where(p.not_equal(b, b), a, extreme(a, b)))


def _same(x: Value) -> Value:
    return x


positive = unary("positive", _same, "x")
negative = unary("negative", closed(p.negative), "-x")
absolute = abs_ = unary("absolute abs", closed(p.absolute, _same), "|x|")
fabs = unary("fabs", real(p.absolute), "|x| as a float")
sign = unary("sign", closed(p.sign), "The sign of x: -1, 0 or 1")
square = unary("square", closed(p.square), "x * x")
reciprocal = unary("reciprocal", closed(lambda x: 1 / x), "1 / x, in the type of x")
sqrt = unary("sqrt", real(p.sqrt), "The square root of x")
cbrt = unary("cbrt", real(s.cbrt), "The cube root of x")
exp = unary("exp", real(p.exp), "e to the power of x")
exp2 = unary("exp2", real(lambda x: 2**x), "2 to the power of x")
expm1 = unary("expm1", real(s.expm1), "exp(x) - 1, accurate near zero")
log = unary("log", real(p.log), "The natural logarithm of x")
log1p = unary("log1p", real(s.log1p), "log(1 + x), accurate near zero")
log2 = unary("log2", real(s.log2), "The logarithm of x to base 2")
log10 = unary("log10", real(s.log10), "The logarithm of x to base 10")
sin = unary("sin", real(p.sin), "The sine of x")
cos = unary("cos", real(p.cos), "The cosine of x")
tan = unary("tan", real(s.tan), "The tangent of x")
arcsin = unary("arcsin", real(s.arcsin), "The inverse sine of x")
arccos = unary("arccos", real(s.arccos), "The inverse cosine of x")
arctan = unary("arctan", real(s.arctan), "The inverse tangent of x")
sinh = unary("sinh", real(s.sinh), "The hyperbolic sine of x")
cosh = unary("cosh", real(s.cosh), "The hyperbolic cosine of x")
tanh = unary("tanh", real(p.tanh), "The hyperbolic tangent of x")
arcsinh = unary("arcsinh", real(s.arcsinh), "The inverse hyperbolic sine of x")
arccosh = unary("arccosh", real(s.arccosh), "The inverse hyperbolic cosine of x")
arctanh = unary("arctanh", real(s.arctanh), "The inverse hyperbolic tangent of x")
degrees = rad2deg = unary("degrees", real(lambda x: x * (180 / math.pi)), "x radians in degrees")
radians = deg2rad = unary("radians", real(lambda x: x * (math.pi / 180)), "x degrees in radians")
floor = unary("floor", _rounding(p.floor), "x rounded down")
ceil = unary("ceil", _rounding(p.ceil), "x rounded up")
trunc = fix = unary("trunc fix", _rounding(s.trunc), "x rounded toward zero")
rint = unary("rint", _rounding(_rint), "x rounded to the nearest integer, halves to the even one")
logical_not = unary("logical_not", p.logical_not, "Whether x is zero")
bitwise_not = invert = unary(
    "bitwise_not", integral(lambda x: -x - 1, p.logical_not), "x with each bit flipped"
)
isnan = unary("isnan", lambda x: p.not_equal(x, x), "Whether x is NaN")
isinf = unary("isinf", lambda x: _is_infinity(1)(abs(as_float(x))), "Whether x is infinite")
isposinf = unary("isposinf", _is_infinity(1), "Whether x is positive infinity")
isneginf = unary("isneginf", _is_infinity(-1), "Whether x is negative infinity")
isfinite = unary("isfinite", lambda x: abs(as_float(x)) < math.inf, "Whether x is finite")
signbit = unary("signbit", lambda x: _copysign(1, as_float(x)) < 0, "Whether x has a minus sign")

add = binary("add", closed(p.add, p.logical_or), "{0} + {1}", "add")
subtract = binary("subtract", closed(p.subtract), "{0} - {1}")
multiply = binary("multiply", closed(p.multiply, p.logical_and), "{0} * {1}", "multiply")
true_divide = divide = binary("true_divide", real(p.divide), "{0} / {1}")
floor_divide = binary("floor_divide", closed(_floor_divide), "{0} / {1}, rounded down")
mod = remainder = binary(
    "mod", closed(_remainder), "The remainder of {0} / {1}, with the sign of {1}"
)
fmod = binary("fmod", closed(_truncated_rest), "The remainder of {0} / {1}, with the sign of {0}")
power = binary("power", closed(p.power), "{0} to the power of {1}")
float_power = binary("float_power", real(p.power), "{0} to the power of {1}, as a float")
maximum = binary("maximum", closed(p.maximum, p.logical_or), "The larger of {0} and {1}", "maximum")
minimum = binary(
    "minimum", closed(p.minimum, p.logical_and), "The lesser of {0} and {1}", "minimum"
)
fmax = binary("fmax", closed(_ignoring_nan(p.maximum)), "The larger of {0} and {1}, ignoring a NaN")
fmin = binary("fmin", closed(_ignoring_nan(p.minimum)), "The lesser of {0} and {1}, ignoring a NaN")
hypot = binary("hypot", real(legacy.hypot), "sqrt({0} ** 2 + {1} ** 2)", "hypot")
arctan2 = binary("arctan2", real(_arctan2), "The angle of the point (x={1}, y={0}), -pi to pi")
copysign = binary("copysign", real(_copysign), "{0} with the sign of {1}")
ldexp = binary("ldexp", real(lambda a, b: a * 2.0**b), "{0} * 2 ** {1}")
logaddexp = binary("logaddexp", real(_logaddexp), "log(exp({0}) + exp({1}))", "logaddexp")
heaviside = binary(
    "heaviside",
    real(lambda a, b: p.where(p.equal(a, 0), b, p.relu(p.sign(a)))),
    "0 where {0} < 0, 1 where {0} > 0, and {1} where {0} == 0",
)
gcd = binary("gcd", integral(_gcd), "The greatest common divisor of {0} and {1}", "gcd")
lcm = binary(
    "lcm",
    integral(lambda a, b: abs(a / _gcd(a, b) * b)),
    "The least common multiple of {0} and {1}",
    "lcm",
)
bitwise_and = binary(
    "bitwise_and", integral(masks.bits_and, p.logical_and), "{0} & {1}", "bitwise_and"
)
bitwise_or = binary("bitwise_or", integral(masks.bits_or, p.logical_or), "{0} | {1}", "bitwise_or")
bitwise_xor = binary(
    "bitwise_xor", integral(masks.bits_xor, p.logical_xor), "{0} ^ {1}", "bitwise_xor"
)
logical_and = binary("logical_and", exact(p.logical_and), "Whether neither {0} nor {1} is zero")
logical_or = binary("logical_or", exact(p.logical_or), "Whether {0} or {1} is not zero")
logical_xor = binary("logical_xor", exact(p.logical_xor), "Whether just one of {0} and {1} is zero")
equal = binary("equal", exact(p.equal), "Whether {0} == {1}", "equal")
not_equal = binary("not_equal", exact(p.not_equal), "Whether {0} != {1}", "not_equal")
less = binary("less", exact(p.less), "Whether {0} < {1}", "greater")
less_equal = binary("less_equal", exact(p.less_equal), "Whether {0} <= {1}", "greater_equal")
greater = binary("greater", exact(lambda a, b: p.less(b, a)), "Whether {0} > {1}", "less")
greater_equal = binary(
    "greater_equal", exact(lambda a, b: p.less_equal(b, a)), "Whether {0} >= {1}", "less_equal"
)


@function("_npi_around", same_shape=True)
def _around(x: Value, *, decimals: int = 0) -> Value:
    if is_float(x.dtype):
        wide, scale = as_float(x), 10.0 ** abs(decimals)
        rounded = _rint(wide * scale) / scale if decimals >= 0 else _rint(wide / scale) * scale
        return p.where(abs(rounded) < math.inf, rounded, wide, dtype=x.dtype)
    if decimals >= 0:
        return x
    if decimals < -18:  # int64 holds no multiple of this unit but zero
        return x * 0
    wide, unit = x.astype(int64), 10**-decimals
    rest = wide % unit
    is_odd = p.not_equal((wide - rest) / unit % 2, 0)
    goes_up = (rest > unit // 2) | (p.equal(rest, unit // 2) & is_odd)
    return p.where(goes_up, wide - rest + unit, wide - rest, dtype=x.dtype)


def around(x: Any, decimals: int = 0, out: Any = None) -> Any:
    """Round to a number of decimals, halves to the even neighbour. With -1, round to tens."""
    return np.around(x, decimals) if isinstance(x, NUMBERS) else _around(x, decimals, out=out)


round_ = around


@function("_npi_clip", same_shape=True, **PROMOTES)
def _clip(data: Value, *, a_min: Scalar, a_max: Scalar) -> Value:
    ends = [end for end in (a_min, a_max) if not isinstance(end, Value) and math.isfinite(end)]
    if not is_float(data.dtype) and any(end % 1 for end in ends):
        data = data.astype(float32)
    return legacy.clip(data, a_min=a_min, a_max=a_max)


def clip(a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
    """Limit the elements to a range: minimum(maximum(a, a_min), a_max).

    The ends are numbers, or arrays that broadcast. One of them may be None, for no limit.
    """
    check_argument(a_min is not None or a_max is not None, "clip needs a_min or a_max")
    if isinstance(a, NUMBERS):
        return np.clip(a, a_min, a_max)
    if isinstance(a_min, NUMBERS) and isinstance(a_max, NUMBERS):
        ends: Any = (a_min, a_max)  # if they cross, a_max wins, as in NumPy
        return call("_npi_clip", a, a_min=min(ends), a_max=a_max, out=out)
    if a_max is None:
        return maximum(a, a_min, out)
    return minimum(a if a_min is None else maximum(a, a_min), a_max, out)


@function("_npi_nan_to_num", same_shape=True)
def _nan_to_num(
    data: Value,
    *,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Value:
    if not is_float(data.dtype):
        return data
    largest = _LARGEST_BFLOAT16 if data.dtype.kind != "f" else float(np.finfo(data.dtype).max)
    result = p.where(p.isnan(data), nan, data)
    result = p.where(p.equal(data, math.inf), largest if posinf is None else posinf, result)
    return p.where(p.equal(data, -math.inf), -largest if neginf is None else neginf, result)


def nan_to_num(
    x: Any,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Any:
    """Replace NaN and the infinities with finite numbers.

    Args:
        copy: If False, `x` itself is changed and returned.
        nan: What NaN becomes.
        posinf, neginf: What the infinities become; by default, the dtype's extreme finite numbers.
    """
    if isinstance(x, NUMBERS):
        return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    is_in_place = not copy and hasattr(x, "buffer")
    return _nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf, out=x if is_in_place else None)


def _chosen(condition: Value, x: Scalar, y: Scalar, like: list[Value]) -> Value:
    # As a boolean, the condition has no say in the result's type.
    is_set = condition if condition.dtype == bool_ else p.not_equal(condition, 0)
    return p.where(is_set, x, y, dtype=promote([value.dtype for value in like] or [float32]))


@function("_npi_where", **PROMOTES)
def _where(condition: Value, x: Value, y: Value) -> Value:
    return _chosen(condition, x, y, [x, y])


def _holding(x: Value, number: float) -> Value:
    return x if p.holds(x.dtype, number) else x.astype(int64 if p.holds(int64, number) else float32)


@function("_npi_where_lscalar", **PROMOTES)
def _where_number_first(condition: Value, x: Value, *, scalar: float = 0.0) -> Value:
    return _chosen(condition, scalar, x := _holding(x, scalar), [x])


@function("_npi_where_rscalar", **PROMOTES)
def _where_number_last(condition: Value, y: Value, *, scalar: float = 0.0) -> Value:
    return _chosen(condition, y := _holding(y, scalar), scalar, [y])


@function("_npi_where_scalar2", **PROMOTES)
def _where_numbers(condition: Value, *, x: float = 0.0, y: float = 0.0) -> Value:
    return _chosen(condition, x, y, [])


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where the condition is not zero, and `y` elsewhere.

    All three broadcast, and `x` and `y` may be numbers. Without them, it is `nonzero(condition)`.
    """
    if isinstance(x, OPERANDS) and isinstance(y, OPERANDS) and isinstance(condition, OPERANDS):
        return call("_npi_where", condition, x, y)
    check_argument((x is None) == (y is None), "where takes both x and y, or neither")
    if x is None:
        return condition.nonzero()
    if isinstance(condition, NUMBERS):
        return x if condition else y
    like = next((it for it in (x, y, condition) if isinstance(it, OPERANDS)), None)
    condition, x, y = (beside(it, like) for it in (condition, x, y))
    if isinstance(x, NUMBERS) and isinstance(y, NUMBERS):
        return _where_numbers(condition, x=x, y=y)
    if isinstance(x, NUMBERS):
        return _where_number_first(condition, y, scalar=x)
    if isinstance(y, NUMBERS):
        return _where_number_last(condition, x, scalar=y)
    return _where(condition, x, y)


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    """Whether |a - b| <= atol + rtol * |b|, for each pair of elements, with broadcasting.

    An infinity is close only to itself, and NaN to NaN only with `equal_nan`.
    """
    a, b = beside(a, b), beside(b, a)
    is_near = less_equal(absolute(subtract(multiply(a, 1.0), b)), atol + rtol * fabs(b))
    is_close = logical_or(equal(a, b), logical_and(is_near, isfinite(b)))
    return logical_or(is_close, logical_and(isnan(a), isnan(b))) if equal_nan else is_close


def divmod_(x1: Any, x2: Any) -> tuple[Any, Any]:
    """The quotient, rounded down, and the remainder."""
    return floor_divide(x1, x2), mod(x1, x2)


def modf(x: Any) -> tuple[Any, Any]:
    """The fractional and the whole parts, each with the sign of `x`."""
    return copysign(where(isinf(x), 0, x - trunc(x)), x), trunc(x)
