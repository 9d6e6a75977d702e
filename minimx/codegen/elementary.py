"""float32's elementary functions in the scalar core, for a printer whose device has none.

Each reduces its argument to a short range, where a polynomial serves. The coefficients are minimax
fits, highest power first. There is no branch, so a vector's lanes all take the same instructions.
"""

import math

import numpy as np

from ..base.dtypes import float32, int32
from .scalar import (
    Formula,
    Scalar,
    apply,
    cast,
    constant,
    equal,
    fabs,
    fma,
    make,
    polynomial,
    select,
)

_LN2_HIGH = float(np.float32(math.log(2)))
_LN2_LOW = math.log(2) - _LN2_HIGH
_FRACTION_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_FRACTION_BITS  # a sum with it has an integer in its last bits
_UNDERFLOW, _OVERFLOW = -104, 89  # of exp

# (exp(r) - 1 - r) / r**2, for |r| < log(2) / 2
_EXP = 0.00019845879, 0.0013940654, 0.00833339, 0.041666362, 0.16666666, 0.5
# erf(x) / x - 1 in x**2, for |x| < 1
_ERF = 7.889119e-05, -0.0008020841, 0.005189535, -0.026854444, 0.112836, -0.37612626, 0.12837917
# 2 cdf(-x) exp(x**2 / 2) (1 + 1.25 x) - 1 in (x - 3) / (x + 3), for x from 0 to 14.5
_TAIL = (
    0.000111883106, -4.012678e-06, -0.0012300535, -0.00067360315, 0.007970224, 0.0014328873,
    -0.059882976, 0.13601859, -0.10269339, -0.13811566, 0.15438251,
)  # fmt: skip


def _bits(x: Scalar) -> Scalar:
    return make("bitcast", int32, x)


def _from_bits(x: Scalar) -> Scalar:
    return make("bitcast", float32, x)


def _power_of_two(n: Scalar) -> Scalar:
    return _from_bits((n + _BIAS) * (1 << _FRACTION_BITS))


def _reduced(x: Scalar, low: Scalar | None = None) -> tuple[Scalar, Scalar]:
    """n and q, for which exp(x + low) is 2**n * (1 + q)."""
    shifted = fma(x, math.log2(math.e), _ROUNDER)
    whole = shifted - _ROUNDER
    r = fma(whole, -_LN2_HIGH, x)
    r = fma(whole, -_LN2_LOW, r) if low is None else r + fma(whole, -_LN2_LOW, low)
    n = _bits(shifted) - int(np.float32(_ROUNDER).view(int32))
    return n, fma(polynomial(_EXP, r), r * r, r)


def _times_exp(factor: Scalar, x: Scalar, low: Scalar | None = None) -> Scalar:
    """The power of two comes in halves, so that the result may be subnormal or infinite."""
    vanishes = x < _UNDERFLOW  # left to underflow, a processor would take a hundred times as long
    n, q = _reduced(select(vanishes, 0, select(x > _OVERFLOW, _OVERFLOW, x)), low)
    half = apply("shift_right", n, 1)
    return select(
        vanishes, 0, fma(factor, q, factor) * _power_of_two(half) * _power_of_two(n - half)
    )


def exp(x: Scalar) -> Scalar:
    return _times_exp(constant(1, float32), x)


def _small_expm1(x: Scalar) -> Scalar:
    n, q = _reduced(x)
    scale = _power_of_two(n)
    return fma(scale, q, scale - 1)


def expm1(x: Scalar) -> Scalar:
    near = _small_expm1(select(x < -20, -20, select(x > 20, 20, x)))
    return select(equal(x, 0), x, select(x > 20, exp(x), near))


def tanh(x: Scalar) -> Scalar:
    grown = _small_expm1(2 * select(fabs(x) > 10, 10, fabs(x)))
    return apply("copysign", grown / (grown + 2), x)


def log(x: Scalar) -> Scalar:
    """x is 2**n * (1 + f), and log(1 + f) is 2 atanh(s) for s = f / (2 + f)."""
    is_subnormal = x < 2.0**-126
    bits = _bits(select(is_subnormal, x * 2**_FRACTION_BITS, x))
    n = apply("shift_right", bits - int(np.float32(math.sqrt(0.5)).view(int32)), _FRACTION_BITS)
    f = _from_bits(bits - n * (1 << _FRACTION_BITS)) - 1
    s = f / (2 + f)
    near = fma(s, fma(polynomial([2 / 9, 2 / 7, 2 / 5, 2 / 3], s * s), s * s, -f), f)
    whole = cast(n, float32) - select(is_subnormal, _FRACTION_BITS, constant(0, float32))
    result = fma(whole, _LN2_HIGH, fma(whole, _LN2_LOW, near))
    special = select(equal(x, 0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def log1p(x: Scalar) -> Scalar:
    total = 1 + x
    lost = select((total > 0) & (total < math.inf), (x - (total - 1)) / total, 0)
    return select(equal(total, 1), x, log(total) + lost)


def times_normcdf(factor: Scalar, x: Scalar) -> Scalar:
    """factor * cdf(x), as one function: the product may be normal where the cdf is subnormal."""
    size = select(fabs(x) > 14.5, 14.5, fabs(x))
    ratio = (polynomial(_TAIL, (size - 3) / (size + 3)) + 1) / fma(size, 2.5, 2)
    half = size * -0.5
    exponent = half * size  # its rounding would be magnified a hundredfold, so that is added back
    tail = _times_exp(ratio * factor, exponent, fma(half, size, -exponent))
    return select(x <= 0, tail, factor - tail)


def erf(x: Scalar) -> Scalar:
    far = 1 - times_normcdf(constant(2, float32), fabs(x) * -math.sqrt(2))
    return select(fabs(x) < 1, fma(polynomial(_ERF, x * x), x, x), apply("copysign", far, x))


FLOAT32: dict[str, Formula] = {
    function.__name__: function for function in (exp, expm1, tanh, log, log1p, times_normcdf, erf)
}
# In any float type, from what C's library has.
DERIVED: dict[str, Formula] = {
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "rcbrt": lambda x: 1 / apply("cbrt", x),
    "times_normcdf": lambda factor, x: apply("erfc", x * -math.sqrt(0.5)) * 0.5 * factor,
    "rough_exp2": lambda x: apply("exp", x * math.log(2)),
    "rough_reciprocal": lambda x: 1 / x,
}
