"""GELU, which is x times the normal distribution function of x, and its slope."""

import math
from collections.abc import Callable

import numpy as np

from ...backends import Buffer
from ...codegen import scalar as s
from ...codegen.scalar import Scalar, select
from ...ir import Value
from .pointwise import Function, builtin, exp, scipy_special, where

TAIL = 40  # from here on the normal density is zero, even in float64
_PEAK = 1 / math.sqrt(2 * math.pi)
_cdf = scipy_special("ndtr")

# A minimax fit of log2(cdf(-x)) from 0 to 14, highest power first. The cdf's relative error is
# 7e-5 wherever float16 can hold it. It takes a quarter of the instructions of `erfc`.
_FITTED_UP_TO = 14
_LOG2_TAIL = (
    3.1975605e-08, -2.0005385e-06, 5.3548848e-05, -0.00081157403, 0.0078346004, -0.052160991,
    -0.46062112, -1.1503884, -1.0,
)  # fmt: skip


def _exact_cdf(factor: Scalar, x: Scalar) -> Scalar:
    return s.apply("times_normcdf", factor, x)


def _rough_cdf(factor: Scalar, x: Scalar) -> Scalar:
    size = s.apply("fmin", s.fabs(x), _FITTED_UP_TO)
    tail = s.rough_exp2(s.polynomial(_LOG2_TAIL, size))
    return factor * select(x < 0, tail, 1 - tail)


def _value(x: Scalar, cdf: s.Formula) -> Scalar:
    """Minus infinity times its probability of zero would be NaN."""
    return cdf(select(x < -TAIL, -TAIL, x), x)


def _slope(x: Scalar, cdf: s.Formula, exponential: Callable[[Scalar], Scalar]) -> Scalar:
    probability = cdf(s.constant(1, x.dtype), x)
    return s.fma(select(s.fabs(x) > TAIL, 0, x * _PEAK), exponential(x * x * -0.5), probability)


def _numpy_gradient(dy: Buffer, x: Buffer) -> Buffer:
    return dy * (_cdf(x) + np.where(abs(x) > TAIL, 0, x * _PEAK) * np.exp(-0.5 * x * x))


def _curvature(x: Value) -> Value:
    return where(abs(x) > TAIL, 0, _PEAK * exp(-0.5 * x * x) * (2 - x * x))


gelu = builtin(
    "gelu",
    lambda x: np.maximum(x, -TAIL) * _cdf(x),
    lambda x: _value(x, _exact_cdf),
    lambda dy, y, x: gelu_gradient(dy, x),
    rough=lambda x: _value(x, _rough_cdf),
)
gelu_gradient: Function = builtin(
    "gelu_gradient",
    _numpy_gradient,
    lambda dy, x: dy * _slope(x, _exact_cdf, s.exp),
    lambda d, y, dy, x: (gelu_gradient(d, x), d * dy * _curvature(x)),
    rough=lambda dy, x: dy * _slope(x, _rough_cdf, lambda z: s.rough_exp2(z * math.log2(math.e))),
)
