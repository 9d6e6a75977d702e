"""MXNet's names for the pointwise functions of one operand."""

import math
from collections.abc import Callable

import numpy as np

from ..backends import Buffer
from ..base.dtypes import float64, is_float, widened
from ..ir import Value
from . import pointwise as p
from .alias import stop_gradient
from .pointwise import Function, exp, rsqrt, scipy_special
from .registry import Scalar, composite


def _round(x: Buffer) -> Buffer:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _digamma(x: Value) -> Value:
    """The derivative of log |gamma(x)|, which CUDA's library lacks.

    It reflects small arguments, and steps up to where the asymptotic series is accurate.
    """
    wide, steps = x.astype(float64), 10
    is_reflected = wide < 0.5
    near = p.where(is_reflected, 1 - wide, wide)
    far = near + steps
    t = 1 / (far * far)
    series = p.log(far) - 0.5 / far - t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t / 240)))
    value = series - sum(1 / (near + step) for step in range(steps))
    return p.where(is_reflected, value - math.pi / tan(math.pi * wide), value, dtype=x.dtype)


def as_float(x: Value) -> Value:
    """In a type that keeps the fractions, and the digits, of intermediate results."""
    return x.astype(widened(x.dtype) if is_float(x.dtype) else float64)


_ERF_SLOPE = 2 / math.sqrt(math.pi)

expm1 = Function("expm1", np.expm1, "expm1(x)", lambda dy, y, x: dy * exp(x))
log1p = Function("log1p", np.log1p, "log1p(x)", lambda dy, y, x: dy / (1 + x))
log2 = Function("log2", np.log2, "log2(x)", lambda dy, y, x: dy / (x * math.log(2)))
log10 = Function("log10", np.log10, "log10(x)", lambda dy, y, x: dy / (x * math.log(10)))
cbrt = Function("cbrt", np.cbrt, "cbrt(x)", lambda dy, y, x: dy / (3 * y * y))
rcbrt = Function("rcbrt", lambda x: 1 / np.cbrt(x), "rcbrt(x)", lambda dy, y, x: -dy * y / (3 * x))
tan = Function("tan", np.tan, "tan(x)", lambda dy, y, x: dy * (1 + y * y))
arcsin = Function("arcsin", np.arcsin, "asin(x)", lambda dy, y, x: dy * rsqrt(1 - x * x))
arccos = Function("arccos", np.arccos, "acos(x)", lambda dy, y, x: -dy * rsqrt(1 - x * x))
arctan = Function("arctan", np.arctan, "atan(x)", lambda dy, y, x: dy / (1 + x * x))
sinh: Function = Function("sinh", np.sinh, "sinh(x)", lambda dy, y, x: dy * cosh(x))
cosh: Function = Function("cosh", np.cosh, "cosh(x)", lambda dy, y, x: dy * sinh(x))
arcsinh = Function("arcsinh", np.arcsinh, "asinh(x)", lambda dy, y, x: dy / cosh(y))
arccosh = Function("arccosh", np.arccosh, "acosh(x)", lambda dy, y, x: dy / sinh(y))
arctanh = Function("arctanh", np.arctanh, "atanh(x)", lambda dy, y, x: dy / (1 - x * x))
erf = Function(
    "erf", scipy_special("erf"), "erf(x)", lambda dy, y, x: dy * _ERF_SLOPE * exp(-x * x)
)
erfinv = Function(
    "erfinv", scipy_special("erfinv"), "erfinv(x)", lambda dy, y, x: dy / _ERF_SLOPE * exp(y * y)
)
gamma = Function(
    "gamma", scipy_special("gamma"), "tgamma(x)", lambda dy, y, x: dy * y * _digamma(x)
)
gammaln = Function(
    "gammaln", scipy_special("gammaln"), "lgamma(x)", lambda dy, y, x: dy * _digamma(x)
)
trunc = Function("trunc", np.trunc, "trunc(x)")
round_half_away = Function("round", _round, "round(x)")
round_half_down = Function(
    "rint",
    lambda x: np.where(x - np.floor(x) <= np.ceil(x) - x, np.floor(x), np.ceil(x)),
    "x - floor(x) <= ceil(x) - x ? floor(x) : ceil(x)",
)


def _register(names: str, function: Callable[[Value], Value], meaning: str) -> None:
    def lower(data: Value) -> Value:
        return function(data).astype(data.dtype)

    lower.__doc__ = f"{meaning}, for each element x."
    composite(*names.split(), same_shape=True)(lower)


def _register_rounding(name: str, function: Function, direction: str) -> None:
    # Integers stay as they are: a detour through float64 would change the large ones.
    _register(name, lambda x: function(x) if is_float(x.dtype) else x, f"x rounded {direction}")


_register("_copy identity", lambda x: x, "x")
_register("_CrossDeviceCopy", lambda x: x, "x, on the one device that a graph runs on")
_register("BlockGrad stop_gradient", stop_gradient, "x, with a gradient of zero")
_register("negative", p.negative, "-x")
_register("abs", p.absolute, "|x|")
_register("sign", p.sign, "The sign of x: -1, 0 or 1")
_register("logical_not", p.logical_not, "Whether x is zero")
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
_register("sin", p.sin, "The sine of x")
_register("cos", p.cos, "The cosine of x")
_register("tan", tan, "The tangent of x")
_register("arcsin", arcsin, "The inverse sine of x")
_register("arccos", arccos, "The inverse cosine of x")
_register("arctan", arctan, "The inverse tangent of x")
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


@composite("hard_sigmoid", same_shape=True)
def hard_sigmoid(data: Value, *, alpha: Scalar = 0.2, beta: Scalar = 0.5) -> Value:
    """alpha * x + beta, limited to [0, 1], for each element x.

    alpha: The slope.
    beta: The value at zero.
    """
    line = as_float(data) * alpha + beta
    # Unlike that of `clip`, the gradient is zero at the two corners.
    return p.where(line <= 0, 0, p.where(line >= 1, 1, line), dtype=data.dtype)
