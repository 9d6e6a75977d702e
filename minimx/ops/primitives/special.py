"""The rarer pointwise functions of one operand: logarithms, trigonometry, rounding and the like."""

import math

import numpy as np

from ...backends import Buffer
from ...base.dtypes import float64
from ...codegen.scalar import ceil, floor, select
from ...ir import Value
from . import pointwise as p
from .pointwise import Function, builtin, exp, rsqrt, scipy_special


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

expm1 = builtin("expm1", np.expm1, "expm1", lambda dy, y, x: dy * exp(x))
log1p = builtin("log1p", np.log1p, "log1p", lambda dy, y, x: dy / (1 + x))
log2 = builtin("log2", np.log2, "log2", lambda dy, y, x: dy / (x * math.log(2)))
log10 = builtin("log10", np.log10, "log10", lambda dy, y, x: dy / (x * math.log(10)))
cbrt = builtin("cbrt", np.cbrt, "cbrt", lambda dy, y, x: dy / (3 * y * y))
rcbrt = builtin("rcbrt", lambda x: 1 / np.cbrt(x), "rcbrt", lambda dy, y, x: -dy * y / (3 * x))
tan = builtin("tan", np.tan, "tan", lambda dy, y, x: dy * (1 + y * y))
arcsin = builtin("arcsin", np.arcsin, "asin", lambda dy, y, x: dy * rsqrt(1 - x * x))
arccos = builtin("arccos", np.arccos, "acos", lambda dy, y, x: -dy * rsqrt(1 - x * x))
arctan = builtin("arctan", np.arctan, "atan", lambda dy, y, x: dy / (1 + x * x))
sinh: Function = builtin("sinh", np.sinh, "sinh", lambda dy, y, x: dy * cosh(x))
cosh: Function = builtin("cosh", np.cosh, "cosh", lambda dy, y, x: dy * sinh(x))
arcsinh = builtin("arcsinh", np.arcsinh, "asinh", lambda dy, y, x: dy / cosh(y))
arccosh = builtin("arccosh", np.arccosh, "acosh", lambda dy, y, x: dy / sinh(y))
arctanh = builtin("arctanh", np.arctanh, "atanh", lambda dy, y, x: dy / (1 - x * x))
erf = builtin("erf", scipy_special("erf"), "erf", lambda dy, y, x: dy * _ERF_SLOPE * exp(-x * x))
erfinv = builtin(
    "erfinv", scipy_special("erfinv"), "erfinv", lambda dy, y, x: dy / _ERF_SLOPE * exp(y * y)
)
gamma = builtin("gamma", scipy_special("gamma"), "tgamma", lambda dy, y, x: dy * y * _digamma(x))
gammaln = builtin("gammaln", scipy_special("gammaln"), "lgamma", lambda dy, y, x: dy * _digamma(x))
trunc = builtin("trunc", np.trunc, "trunc")
round_half_away = builtin("round", _round, "round")
round_half_down = builtin(
    "rint",
    lambda x: np.where(x - np.floor(x) <= np.ceil(x) - x, np.floor(x), np.ceil(x)),
    lambda x: select(x - floor(x) <= ceil(x) - x, floor(x), ceil(x)),
)
