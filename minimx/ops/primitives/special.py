"""The rarer pointwise functions of one operand: logarithms, trigonometry, rounding and the like."""

import math

import numpy as np

from ...backends import Buffer
from ...base.dtypes import float64
from ...ir import Value
from . import pointwise as p
from .pointwise import Function, exp, rsqrt, scipy_special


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
