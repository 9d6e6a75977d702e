"""Functions of sequences: running sums, differences, polynomials, interpolation and windows."""

import math
from collections.abc import Callable
from typing import Any

from ..base.attributes import NonNegative
from ..base.dtypes import DType, bool_, float32, float64
from ..base.errors import check
from ..ir import Spec, Value
from ..ops.core.namespaces import NUMBERS
from ..ops.library.tensor.positions import count_up_to
from ..ops.library.tensor.unary import as_float
from ..ops.primitives import pointwise as p
from ..ops.primitives.gather import take
from ..ops.primitives.movement import (
    broadcast_to,
    concatenate,
    full,
    iota,
    normalize_axis,
    replaced,
    slice_along,
    zeros,
)
from .face import Array, call, function
from .operands import operand
from .promotion import common, converted, fractional, mixed

__all__ = [
    "blackman", "cumsum", "diff", "ediff1d", "hamming", "hanning", "interp", "polyval", "trapz",
]  # fmt: skip


def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: Array = None) -> Array:
    """The sum of each element and those before it, along an axis or in the flattened array.

    For example, [1, 2, 3] gives [1, 3, 6]. `dtype` is the type to sum in; by default, that of `a`.
    """
    return call("_np_cumsum", a, axis=axis, dtype=dtype, out=out)


def _neighbours(x: Value, axis: int) -> tuple[Value, Value]:
    return slice_along(x, axis, slice(1, None)), slice_along(x, axis, slice(-1))


def _steps(x: Value, axis: int = 0) -> Value:
    return (p.not_equal if x.dtype == bool_ else p.subtract)(*_neighbours(x, axis))


@function("_npi_diff")
def diff(a: Value, *, n: NonNegative = 1, axis: int = -1) -> Value:
    """Each element less the one before it. For booleans, whether they differ.

        y[i] = a[i + 1] - a[i]

    The axis becomes shorter by n.

    n: How many times to take differences.
    """
    for _ in range(min(n, a.shape[normalize_axis(axis, a.ndim)])):
        a = _steps(a, axis)
    return a


def _ediff1d_inputs(op: Any) -> tuple[str, ...]:
    return ("input1", "input2", "input3")[: 1 + op.to_begin_arr_given + op.to_end_arr_given]


@mixed("_npi_ediff1d", lambda first, *ends: first, input_names=_ediff1d_inputs)
def _ediff1d(
    input1: Value,
    input2: Value | None = None,
    input3: Value | None = None,
    *,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: float | None = None,
    to_end_scalar: float | None = None,
) -> Value:
    """The differences in the flattened array, between two optional ends."""

    def end(array: Value | None, number: float | None) -> list[Value]:
        if array is not None:
            return [array.reshape((array.size,)).astype(input1.dtype)]
        return [] if number is None else [full(Spec((1,), input1.dtype), number)]

    first, last = (input2, input3) if to_begin_arr_given else (None, input2)
    middle = _steps(input1.reshape((input1.size,)))
    return concatenate([*end(first, to_begin_scalar), middle, *end(last, to_end_scalar)], 0)


def ediff1d(ary: Array, to_end: Any = None, to_begin: Any = None) -> Array:
    """The differences in the flattened array, after `to_begin` and before `to_end`."""
    inputs, attributes = [ary], dict[str, Any]()
    for name, given in (("to_begin", to_begin), ("to_end", to_end)):
        if isinstance(given, NUMBERS):
            attributes[f"{name}_scalar"] = given
        elif given is not None:
            attributes[f"{name}_arr_given"] = True
            inputs.append(operand(given, ary))
    return call("_npi_ediff1d", *inputs, **attributes)


@mixed("_npi_trapz", fractional, input_names=lambda op: ("y", "x")[: 1 + (op.dx is None)])
def _trapz(y: Value, x: Value | None = None, *, dx: float | None = None, axis: int = -1) -> Value:
    """The integral by the trapezoidal rule."""
    heights = p.add(*_neighbours(as_float(y), axis)) / 2
    if x is None:
        return (heights.sum(axis) * (dx or 0)).astype(fractional(y.dtype))
    if x.ndim == 1:
        x = x.reshape(replaced((1,) * y.ndim, normalize_axis(axis, y.ndim), x.size))
    return (heights * _steps(as_float(x), axis)).sum(axis).astype(fractional(y.dtype, x.dtype))


def trapz(y: Array, x: Array = None, dx: float = 1.0, axis: int = -1) -> Array:
    """The integral by the trapezoidal rule, of values at the places `x` or else `dx` apart.

        sum over i of (y[i] + y[i + 1]) / 2 * (x[i + 1] - x[i])

    It is taken along `axis`, which the result lacks.
    """
    return _trapz(y, dx=dx, axis=axis) if x is None else _trapz(y, operand(x, y), axis=axis)


@mixed("_npi_polyval")
def _polyval(p: Value, x: Value) -> Value:
    """A polynomial's values, by Horner's rule."""
    check(p.ndim == 1, f"the coefficients must be a vector, not of shape {p.shape}")
    p, x = converted(common, p, x)
    result = broadcast_to(p[0], x.shape) if p.size else zeros(x.spec)
    for index in range(1, p.size):
        result = result * x + p[index]
    return result


def polyval(p: Array, x: Array) -> Array:
    """p[0] * x ** (n - 1) + ... + p[n - 1] for n coefficients, in the shape of `x`."""
    p = operand(p, x)
    return _polyval(p, operand(x, p))


@mixed("_npi_interp", fractional)
def _interp(
    x: Value, xp: Value, fp: Value, *, left: float | None = None, right: float | None = None
) -> Value:
    """Linear interpolation."""
    fits = xp.ndim == 1 and xp.size and xp.shape == fp.shape
    check(fits, f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}")
    dtype = fractional(x.dtype, xp.dtype, fp.dtype)
    x, xp, fp = (it.astype(float64) for it in (x, xp, fp))
    after = count_up_to(xp[None], x.reshape((1, x.size))).reshape(x.shape)
    x0, x1, y0, y1 = (take(known, at) for known in (xp, fp) for at in (after - 1, after))
    result = y0 + (y1 - y0) * (x - x0) / p.where(p.equal(x0, x1), 1, x1 - x0)
    result = p.where(p.equal(x, x0), y0, p.where(x >= xp[-1], fp[-1], result))
    result = p.where(x < xp[0], fp[0] if left is None else left, result)
    return p.where(x > xp[-1], fp[-1] if right is None else right, result, dtype=dtype)


def interp(
    x: Any, xp: Any, fp: Any, left: float | None = None, right: float | None = None
) -> Array:
    """The values at `x` of the lines through the points (xp, fp), where `xp` ascends.

    Beyond the ends they are `left` and `right`, by default those of `fp`.
    """
    x = operand(x, xp)
    return _interp(x, operand(xp, x), operand(fp, x), left=left, right=right)


def _window(name: str, *weights: float) -> Callable[..., Any]:
    def window(*, M: int, dtype: DType = float32, ctx: str = "") -> Value:
        if M <= 1:
            return full(Spec((max(M, 0),), dtype), 1)
        angles = iota(M).astype(float64) * (2 * math.pi / (M - 1))
        first, *others = (weight * p.cos(k * angles) for k, weight in enumerate(weights))
        return sum(others, first).astype(dtype)

    window.__name__ = name
    window.__doc__ = f"""The {name} window, a taper for spectral analysis.

        w[n] = sum over k of c[k] * cos(2 * pi * k * n / (M - 1)), where c = {weights}

    M: Its length.
    """
    return function(f"_npi_{name}")(window)


hanning = _window("hanning", 0.5, -0.5)
hamming = _window("hamming", 0.54, -0.46)
blackman = _window("blackman", 0.42, -0.5, 0.08)
