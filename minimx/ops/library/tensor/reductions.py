"""MXNet's names for the reductions."""

import math
from collections.abc import Callable
from typing import Literal

from ....base.attributes import Shape
from ....base.dtypes import DType, bool_, int64, uint8
from ....ir import Value
from ...core.registry import Scalar, composite, numbered
from ...primitives.guard import Guard
from ...primitives.movement import replaced
from ...primitives.pointwise import equal, isnan, not_equal, sqrt, square, where
from ...primitives.reduction import ArgReduce, RunningSum, normalize_axes, reduce
from ...primitives.views import with_gradient
from .shapes import axis_or_flat, squeeze
from .sorting import largest_position
from .unary import as_float


def _register_reduction(
    names: str, function: Callable[[Value, Shape, bool], Value], meaning: str
) -> None:
    def lower(
        data: Value, *, axis: Shape | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Value:
        axes = normalize_axes(axis or None, data.ndim)
        if exclude and axis:
            axes = tuple(other for other in range(data.ndim) if other not in axes)
        return function(data, axes, keepdims)

    lower.__doc__ = f"""{meaning} along axes.

    Data of shape (2, 3, 4) with `axis=1` gives (2, 4), or (2, 1, 4) with `keepdims`. Over all
    axes, the result has shape (1,). It has the dtype of the data.

    axis: The axis or axes to reduce; all if None or empty.
    """
    composite(*names.split())(lower)


_register_reduction("sum sum_axis", Value.sum, "The sum")
_register_reduction("mean", Value.mean, "The mean")
_register_reduction("max max_axis", Value.max, "The maximum")
_register_reduction("min min_axis", Value.min, "The minimum")
_register_reduction("prod", lambda x, axes, keep: reduce("prod", x, axes, keep), "The product")
_register_reduction(
    "nansum", lambda x, axes, keep: where(isnan(x), 0, x).sum(axes, keep), "The sum of all but NaN"
)
_register_reduction(
    "nanprod",
    lambda x, axes, keep: reduce("prod", where(isnan(x), 1, x), axes, keep),
    "The product of all but NaN",
)


def _position(kind: Literal["max", "min"], data: Value, axis: int | None, keepdims: bool) -> Value:
    searched, along = axis_or_flat(data, axis)
    exact = ArgReduce(kind, along)(searched)
    position, largest = exact.astype(data.dtype), largest_position(data.dtype)
    if searched.shape[along] - 1 > largest:
        problem = f"arg{kind} found a position that {data.dtype} cannot hold; cast the data first"
        position = Guard(problem)(position, not_equal(position.astype(int64), exact))
    if not keepdims:
        return position.reshape(replaced(searched.shape, along))
    return position.reshape((1,) * data.ndim) if axis is None else position


def _register_position(kind: Literal["max", "min"]) -> None:
    def lower(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        return _position(kind, data, axis, keepdims)

    lower.__doc__ = f"""The position of the first {kind}imum, in the dtype of the data.

    Scores of shape (batch, classes) with `axis=1` give (batch,).

    axis: The axis to search along; the flattened array if None.
    """
    composite(f"arg{kind}")(lower)


_register_position("max")
_register_position("min")


@composite("argmax_channel")
def argmax_channel(data: Value) -> Value:
    """The position of the first maximum along axis 1, in the dtype of the data."""
    return _position("max", data, 1, keepdims=False)


def _length(x: Value, axes: Shape) -> Value:
    """The Euclidean norm, with its axes kept. Its gradient at zero is zero."""
    if not x.size:
        return x.sum(axes, keepdims=True)
    # In units of the largest element, the squares neither overflow nor vanish.
    largest = abs(x).max(axes, keepdims=True)
    unit = where((largest > 0) & (largest < math.inf), largest, 1)
    length = sqrt(square(x / unit).sum(axes, keepdims=True)) * unit
    return with_gradient(length, [x], lambda dy, y, x: x * (dy / where(equal(y, 0), 1, y)))


@composite(
    "norm", output_dtypes=lambda op, shared: [shared if op.out_dtype is None else op.out_dtype]
)
def norm(
    data: Value,
    *,
    ord: Literal[1, 2] = 2,
    axis: Shape | None = None,
    out_dtype: DType | None = None,
    keepdims: bool = False,
) -> Value:
    """The norm of the elements along axes, taken as one vector.

    The axes go as in `sum`. Over two axes, `ord=2` gives the Frobenius norm. The gradient at zero
    is zero.

    ord: 1 for the sum of the magnitudes, 2 for the root of the sum of the squares.
    axis: The axis or axes to reduce; all if None or empty.
    out_dtype: The type of the result; that of the data if None.
    """
    axes, x = normalize_axes(axis or None, data.ndim), as_float(data)
    if ord == 1 and data.dtype.kind in "iu":  # through floats, large ones would be rounded
        x = data.astype(int64)
    kept = abs(x).sum(axes, keepdims=True) if ord == 1 else _length(x, axes)
    result = kept if keepdims else squeeze(kept, axis=axes)
    return result.astype(data.dtype if out_dtype is None else out_dtype)


@composite("moments", output_names=lambda op: numbered(2))
def moments(data: Value, *, axes: Shape | None = None, keepdims: bool = False) -> list[Value]:
    """The mean, and the variance of the population, along axes.

        mean = sum(data) / n
        variance = sum((data - mean) ** 2) / n

    Here n is the number of elements that each result stands for. The axes go as in `sum`.

    axes: The axes to reduce; all if None or empty.
    """
    reduced, x = normalize_axes(axes or None, data.ndim), as_float(data)
    mean = x.mean(reduced, keepdims=True)
    kept = mean, square(x - mean).mean(reduced, keepdims=True)
    return [(y if keepdims else squeeze(y, axis=reduced)).astype(data.dtype) for y in kept]


def _running_dtype(dtype: DType | None, given: DType) -> DType:
    return (int64 if given == bool_ else given) if dtype is None else dtype


@composite("_np_cumsum", "cumsum", output_dtypes=lambda op, a: [_running_dtype(op.dtype, a)])
def cumsum(a: Value, *, axis: int | None = None, dtype: DType | None = None) -> Value:
    """The sum of each element and those before it along an axis.

    a: The input.
    axis: The axis; the flattened array's if None.
    dtype: The type that the elements are converted to first; if None their own, or int64 for bool.
    """
    terms, axis = axis_or_flat(a.astype(_running_dtype(dtype, a.dtype)), axis)
    return RunningSum(axis)(terms)


@composite(
    "_contrib_allclose",
    input_shapes=lambda op, a: {"b": a},
    output_dtypes=lambda op, shared: [uint8],
)
def allclose(
    a: Value, b: Value, *, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: bool = True
) -> Value:
    """1 if |a - b| <= atol + rtol * |b| for all elements, and otherwise 0, in uint8.

    a: The array to judge.
    b: The array that it should be.
    rtol: The relative tolerance.
    atol: The absolute tolerance.
    equal_nan: Whether two NaNs are close.
    """
    x, y = as_float(a), as_float(b)
    is_close = equal(a, b) | ((abs(x - y) <= atol + rtol * abs(y)) & (abs(y) < math.inf))
    if equal_nan:
        is_close |= isnan(x) & isnan(y)
    return equal(reduce("sum", ~is_close, None, dtype=int64), 0, dtype=uint8)
