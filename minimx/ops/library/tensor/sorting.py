"""MXNet's operators that order elements."""

from typing import Any, Literal

import numpy as np

from ....base.dtypes import DType, bool_, float32, is_float
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite, numbered
from ...primitives.gather import take_along
from ...primitives.sort import argsort
from .shapes import axis_or_flat

_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}  # binary ones


@composite("sort")
def sort(data: Value, *, axis: int | None = -1, is_ascend: bool = True) -> Value:
    """The elements in order along an axis. NaN counts as the largest.

    axis: The axis; the flattened array's if None.
    is_ascend: Whether the smallest comes first.
    """
    data, axis = axis_or_flat(data, axis)
    return take_along(data, argsort(data, axis, not is_ascend), axis)


@composite("argsort")
def sorting_positions(
    data: Value, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = float32
) -> Value:
    """The positions of the elements in sorted order. Equal elements keep their order.

    For example, [30, 10, 20] gives [1, 2, 0]. The positions are float32 by default.

    axis: The axis; the flattened array's if None.
    is_ascend: Whether the smallest comes first.
    """
    data, axis = axis_or_flat(data, axis)
    return as_positions(argsort(data, axis, not is_ascend), data.shape[axis], dtype)


def largest_position(dtype: DType) -> int:
    """The n for which a type holds every whole number from 0 to n exactly."""
    if is_float(dtype):
        return 1 << _DIGITS[dtype.name]
    return 1 if dtype == bool_ else int(np.iinfo(dtype).max)


def as_positions(positions: Value, count: int, dtype: DType) -> Value:
    """Positions below `count`, in a type that must hold each of them exactly."""
    largest = largest_position(dtype)
    check(count - 1 <= largest, f"{dtype} cannot tell {count} positions apart; set dtype to int64")
    return positions.astype(dtype)


def _topk_dtypes(op: Any, shared: DType) -> list[DType]:
    return {"indices": [op.dtype], "both": [shared, op.dtype]}.get(op.ret_typ, [shared])


@composite(
    "topk",
    output_names=lambda op: numbered(2) if op.ret_typ == "both" else ("output",),
    output_dtypes=_topk_dtypes,
)
def topk(
    data: Value,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: DType = float32,
) -> list[Value]:
    """The k largest elements along an axis, in order. Of equal ones, the first wins.

    The results have the data's shape, with size k along the axis. For example, [10, 30, 20] with
    `k=2` gives the positions [1, 2], and with `ret_typ="value"` the values [30, 20].

    axis: The axis; the flattened array's if None.
    k: How many; all if less than 1.
    ret_typ: What to give: their positions, their values, the values and then the positions, or
        an array like the data with ones in their places.
    is_ascend: Whether to take the smallest instead.
    dtype: The type of the positions.
    """
    x, axis = axis_or_flat(data, axis)
    size = x.shape[axis]
    check(k <= size, f"k is {k}, but the axis has {size} elements")
    count = k if k > 0 else size
    if ret_typ == "mask":
        ranks = argsort(argsort(x, axis, not is_ascend), axis)
        return [(ranks < count).astype(data.dtype).reshape(data.shape)]
    best = argsort(x, axis, not is_ascend, count)
    values = [] if ret_typ == "indices" else [take_along(x, best, axis)]
    return values if ret_typ == "value" else [*values, as_positions(best, size, dtype)]
