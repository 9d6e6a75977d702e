"""MXNet's names for the reductions."""

from collections.abc import Callable
from typing import Literal

from ..base.attributes import Shape
from ..ir import Value
from .movement import normalize_axis, replaced
from .pointwise import isnan, where
from .reduction import ArgReduce, normalize_axes, reduce
from .registry import composite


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

    axis: The axis or axes to reduce; all if None or empty.
    """
    composite(*names.split())(lower)


_register_reduction("sum sum_axis", Value.sum, "The sum")
_register_reduction("mean", Value.mean, "The mean")
_register_reduction("max max_axis", Value.max, "The maximum")
_register_reduction("min min_axis", Value.min, "The minimum")
_register_reduction("prod", lambda x, axes, keep: reduce("prod", x, axes, keep), "The product")
_register_reduction(
    "nansum", lambda x, axes, keep: where(isnan(x), 0, x).sum(axes, keep), "The sum without NaN"
)
_register_reduction(
    "nanprod",
    lambda x, axes, keep: reduce("prod", where(isnan(x), 1, x), axes, keep),
    "The product without NaN",
)


def _register_position(kind: Literal["max", "min"]) -> None:
    def lower(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        if axis is None:
            position = ArgReduce(kind, 0)(data.reshape((data.size,)))
            shape = (1,) * data.ndim * keepdims
        else:
            axis = normalize_axis(axis, data.ndim)
            position = ArgReduce(kind, axis)(data)
            shape = position.shape if keepdims else replaced(data.shape, axis)
        return position.astype(data.dtype).reshape(shape)

    lower.__doc__ = f"""The position of the first {kind}imum, in the dtype of the data.

    axis: The axis to search along; the flattened array if None.
    """
    composite(f"arg{kind}")(lower)


_register_position("max")
_register_position("min")
