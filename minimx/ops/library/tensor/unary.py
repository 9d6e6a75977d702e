"""MXNet's names for the pointwise functions of one operand."""

import math
from collections.abc import Callable

from ....base.dtypes import check_float, float64, is_float, widened
from ....ir import Value
from ...core.registry import Scalar, composite
from ...primitives import pointwise as p
from ...primitives.pointwise import Function, exp, rsqrt
from ...primitives.special import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    cbrt,
    cosh,
    erf,
    erfinv,
    expm1,
    gamma,
    gammaln,
    log1p,
    log2,
    log10,
    rcbrt,
    round_half_away,
    round_half_down,
    sinh,
    tan,
    trunc,
)
from ...primitives.views import as_value, stop_gradient, with_gradient


def as_float(x: Value) -> Value:
    """The type to compute in: float32 for 16-bit floats, and float64 for integers."""
    return x.astype(widened(x.dtype) if is_float(x.dtype) else float64)


def widen(x: Value) -> Value:
    """Like `as_float`, for an operator that refuses integers."""
    check_float(x.dtype)
    return x.astype(widened(x.dtype))


def _register(names: str, function: Callable[[Value], Value], meaning: str) -> None:
    def lower(data: Value) -> Value:
        return function(data).astype(data.dtype)

    lower.__doc__ = f"{meaning}, for each element x."
    composite(*names.split(), same_shape=True)(lower)


def _rounded(function: Function, x: Value) -> Value:
    """Integers stay as they are: a detour through float64 would change the large ones."""
    return function(x) if is_float(x.dtype) else x


def _register_rounding(name: str, function: Function, direction: str) -> None:
    _register(name, lambda x: _rounded(function, x), f"x rounded {direction}")


def _straight_through(y: Value, x: Value) -> Value:
    """For a function whose own gradient is zero, which would stop all learning before it."""
    return with_gradient(y, [x], lambda dy, y, x: dy)


_register("_copy identity", lambda x: x, "x")
_register("_CrossDeviceCopy", lambda x: x, "x, on the one device that a graph runs on")
_register("BlockGrad stop_gradient", stop_gradient, "x, with a gradient of zero")
_register("negative", p.negative, "-x")
_register("abs", p.absolute, "|x|")
_register("sign", p.sign, "The sign of x: -1, 0 or 1")
_register("logical_not", p.logical_not, "1 if x is zero, else 0")
_register("reciprocal", lambda x: 1 / x, "1 / x")
_register("square", p.square, "x * x")
_register("sqrt", p.sqrt, "The square root of x")
_register("rsqrt", rsqrt, "1 / sqrt(x)")
_register("cbrt", cbrt, "The cube root of x")
_register("rcbrt", rcbrt, "1 / cbrt(x)")
_register("exp", exp, "e to the power of x")
_register("expm1", expm1, "exp(x) - 1, accurate near zero")
_register("log", p.log, "The natural logarithm of x")
_register("log1p", log1p, "log(1 + x), accurate near zero")
_register("log2", log2, "The logarithm of x to base 2")
_register("log10", log10, "The logarithm of x to base 10")
_register("sin", p.sin, "The sine of x radians")
_register("cos", p.cos, "The cosine of x radians")
_register("tan", tan, "The tangent of x radians")
_register("arcsin", arcsin, "The inverse sine of x in radians")
_register("arccos", arccos, "The inverse cosine of x in radians")
_register("arctan", arctan, "The inverse tangent of x in radians")
_register("sinh", sinh, "The hyperbolic sine of x")
_register("cosh", cosh, "The hyperbolic cosine of x")
_register("tanh", p.tanh, "The hyperbolic tangent of x")
_register("arcsinh", arcsinh, "The inverse hyperbolic sine of x")
_register("arccosh", arccosh, "The inverse hyperbolic cosine of x")
_register("arctanh", arctanh, "The inverse hyperbolic tangent of x")
_register("degrees", lambda x: as_float(x) * (180 / math.pi), "x radians in degrees")
_register("radians", lambda x: as_float(x) * (math.pi / 180), "x degrees in radians")
_register("erf", erf, "The error function of x")
_register("erfinv", erfinv, "The inverse error function of x")
_register("gamma", gamma, "The gamma function of x")
_register("gammaln", gammaln, "log |gamma(x)|")
_register("sigmoid", p.sigmoid, "1 / (1 + exp(-x))")
_register("relu", p.relu, "max(x, 0)")
_register_rounding("floor", p.floor, "down")
_register_rounding("ceil", p.ceil, "up")
_register_rounding("trunc", trunc, "toward zero")
_register_rounding("fix", trunc, "toward zero")
_register_rounding("round", round_half_away, "to the nearest integer, halves away from zero")
_register_rounding("rint", round_half_down, "to the nearest integer, halves down")
_register(
    "_contrib_round_ste",
    lambda x: _straight_through(_rounded(round_half_away, x), x),
    "round(x), with a gradient of one",
)
_register(
    "_contrib_sign_ste",
    lambda x: _straight_through(p.sign(x), x),
    "sign(x), with a gradient of one",
)


@composite("_contrib_gradientmultiplier", same_shape=True)
def gradient_multiplier(data: Value, *, scalar: Scalar = 1.0, is_int: bool = True) -> Value:
    """The input, with its gradient multiplied by a number.

    is_int: Whether the number was written as an integer, which changes no result.
    """
    return with_gradient(data, [data, as_value(scalar)], lambda dy, y, x, factor: dy * factor)


@composite("_contrib_quadratic", same_shape=True)
def quadratic(data: Value, *, a: Scalar = 0.0, b: Scalar = 0.0, c: Scalar = 0.0) -> Value:
    """a * x * x + b * x + c, for each element x.

    a: The factor of the square.
    b: The factor of x.
    c: The constant.
    """
    x = as_float(data)
    return ((a * x + b) * x + c).astype(data.dtype)


@composite("hard_sigmoid", same_shape=True)
def hard_sigmoid(data: Value, *, alpha: Scalar = 0.2, beta: Scalar = 0.5) -> Value:
    """alpha * x + beta, limited to [0, 1], for each element x.

    alpha: The slope.
    beta: The value at zero.
    """
    line = as_float(data) * alpha + beta
    # Unlike that of `clip`, the gradient is zero at the two corners.
    return p.where(line <= 0, 0, p.where(line >= 1, 1, line), dtype=data.dtype)
