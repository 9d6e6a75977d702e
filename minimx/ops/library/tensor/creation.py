"""MXNet's operators that make an array from nothing, or from the shape of another."""

import math

import numpy as np

from ....base.attributes import NonNegative, Positive, Shape
from ....base.dtypes import DType, float32, float64, int64, is_float
from ....base.errors import check
from ....ir import Spec, Value
from ...core.registry import Scalar, composite
from ...primitives.movement import constant, full, iota, normalize_axis
from ...primitives.pointwise import equal


@composite("_full")
def _full(*, shape: Shape, ctx: str = "", dtype: DType = float32, value: Scalar) -> Value:
    """An array that holds one value everywhere.

    value: The value.
    """
    return full(Spec(shape, dtype), value)


@composite("_zeros")
def _zeros(*, shape: Shape = (), ctx: str = "", dtype: DType = float32) -> Value:
    """An array of zeros. In a symbol, a 0 in the shape is inferred from how it is used."""
    return full(Spec(shape, dtype), 0)


@composite("_ones")
def _ones(*, shape: Shape = (), ctx: str = "", dtype: DType = float32) -> Value:
    """An array of ones. In a symbol, a 0 in the shape is inferred from how it is used."""
    return full(Spec(shape, dtype), 1)


@composite("zeros_like", same_shape=True)
def zeros_like(data: Value, *, dtype: DType | None = None) -> Value:
    """Zeros in the shape and dtype of the input.

    dtype: The type of the result; the data's if None.
    """
    return full(Spec(data.shape, data.dtype if dtype is None else dtype), 0)


@composite("ones_like", same_shape=True)
def ones_like(data: Value, *, dtype: DType | None = None) -> Value:
    """Ones in the shape and dtype of the input.

    dtype: The type of the result; the data's if None.
    """
    return full(Spec(data.shape, data.dtype if dtype is None else dtype), 1)


@composite("shape_array", output_dtypes=lambda op, shared: [int64])
def shape_array(data: Value) -> Value:
    """The shape of the input, in int64."""
    return constant(data.shape, int64)


@composite("size_array", output_dtypes=lambda op, shared: [int64])
def size_array(data: Value) -> Value:
    """The number of elements of the input, in int64."""
    return full(Spec((1,), int64), data.size)


def holds_progression(dtype: DType, start: int, step: int, count: int) -> bool:
    """Whether the type holds each of `count` evenly spaced whole numbers exactly."""
    # Floats lie farthest apart at one of the ends, so two neighbours at each decide.
    ends = [start + step * index for index in (0, 1, count - 2, count - 1) if 0 <= index < count]
    with np.errstate(over="ignore", invalid="ignore"):
        stored = np.array(ends, float64).astype(dtype)
    return bool(stored.astype(float64).tolist() == ends)


def _check_digits(dtype: DType, *numbers: float) -> None:
    is_exact = is_float(dtype) or max(map(abs, numbers)) < 2**53
    check(is_exact, "a range is given in float64, so integers must be below 2 ** 53")


def progression(size: int, start: Scalar, step: Scalar, repeat: int, dtype: DType) -> Value:
    """start + i * step, each `repeat` times. An integer dtype truncates `start` and `step`."""
    steps = iota(size) / repeat if repeat > 1 else iota(size)
    return (steps.astype(float64 if is_float(dtype) else int64) * step + start).astype(dtype)


@composite("_arange")
def _arange(
    *,
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: Positive = 1,
    infer_range: bool = False,
    ctx: str = "",
    dtype: DType = float32,
) -> Value:
    """Evenly spaced values.

    start: The first value.
    stop: The value to stop before. If None, the range is from 0 to `start`.
    step: The distance between values.
    repeat: How often each value appears.
    infer_range: In a symbol, whether a `stop` of None follows from how the result is used.
    """
    if stop is None:
        check(
            not infer_range, "infer_range works only in a symbol; give `stop`, or use arange_like"
        )
        start, stop = 0, start
    fits = step and 0 <= (stop - start) / step < math.inf
    check(fits, f"steps of {step} do not lead from {start} to {stop}")
    _check_digits(dtype, start, stop, step)
    return progression(math.ceil((stop - start) / step) * repeat, start, step, repeat, dtype)


@composite("_contrib_arange_like")
def arange_like(
    data: Value,
    *,
    start: float = 0.0,
    step: float = 1.0,
    repeat: Positive = 1,
    ctx: str = "",
    axis: int | None = None,
) -> Value:
    """Evenly spaced values, in the shape and dtype of the input.

    Whole numbers are taken for positions, so the dtype must hold them exactly.

    start: The first value.
    step: The distance between values.
    repeat: How often each value appears.
    ctx: Has no effect, since the result lies where the input does.
    axis: If given, the result is a vector as long as this axis.
    """
    shape = data.shape if axis is None else (data.shape[normalize_axis(axis, data.ndim)],)
    _check_digits(data.dtype, start, step)
    count = math.ceil(math.prod(shape) / repeat)
    if start % 1 == step % 1 == 0:
        check(
            holds_progression(data.dtype, int(start), int(step), count),
            f"{data.dtype} cannot hold {count} whole numbers from {start:.0f} in steps of "
            f"{step:.0f}; cast the data to a wider type",
        )
    return progression(math.prod(shape), start, step, repeat, data.dtype).reshape(shape)


@composite("_linspace")
def _linspace(
    *,
    start: Scalar,
    stop: Scalar,
    num: NonNegative,
    endpoint: bool = True,
    ctx: str = "",
    dtype: DType = float32,
) -> Value:
    """A number of evenly spaced values.

    start: The first value.
    stop: The end of the range.
    num: The number of values.
    endpoint: Whether `stop` is the last value, or lies one step after it.
    """
    # Dividing last keeps whole numbers exact, which an integer dtype would otherwise round down.
    offsets = iota(num).astype(float64) * (stop - start) / max(num - endpoint, 1)
    return (offsets + start).astype(dtype)


def diagonal_mask(rows: int, columns: int, k: int) -> Value:
    """True on the diagonal that lies k above the main one."""
    return equal(iota(rows, 0, 2) + k, iota(columns, 1, 2))


@composite("_eye")
def _eye(
    *, N: NonNegative, M: NonNegative = 0, k: int = 0, ctx: str = "", dtype: DType = float32
) -> Value:
    """A matrix with ones on a diagonal, and zeros elsewhere.

    N: The number of rows.
    M: The number of columns; N if 0.
    k: How far above the main diagonal the ones lie.
    """
    return diagonal_mask(N, M or N, k).astype(dtype)
