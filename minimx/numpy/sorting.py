"""Sorting, and searching in what is sorted."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..base.dtypes import DType, bool_, int64, uint8
from ..base.errors import check
from ..ir import Spec, Value
from ..ops.core.namespaces import NUMBERS
from ..ops.library.tensor.shapes import axis_or_flat
from ..ops.primitives import pointwise as p, sort as primitive
from ..ops.primitives.gather import take, take_along
from ..ops.primitives.movement import full
from .face import UnsupportedArgumentError, function
from .manipulation import flip, ravel
from .operands import beside
from .promotion import exact
from .selection import take_along_axis

__all__ = [
    "argpartition", "argsort", "digitize", "in1d", "isin", "lexsort", "msort", "partition",
    "searchsorted", "sort",
]  # fmt: skip


def _order(data: Value, axis: int | None, is_ascend: bool) -> tuple[Value, Value, int]:
    data, axis = axis_or_flat(data if data.ndim else data[None], axis)
    keys = data.astype(uint8) if data.dtype == bool_ else data
    return data, primitive.argsort(keys, axis, descending=not is_ascend), axis


@function("_npi_sort")
def _sort(data: Value, *, axis: int | None = -1, is_ascend: bool = True) -> Value:
    return take_along(*_order(data, axis, is_ascend))


@function("_npi_argsort")
def _argsort(
    data: Value, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = int64
) -> Value:
    return _order(data, axis, is_ascend)[1].astype(dtype)


def _refuse_fields(order: Any) -> None:
    if order is not None:
        raise UnsupportedArgumentError("mx.np does not support `order`: its arrays have no fields")


def sort(a: Any, axis: int | None = -1, kind: str | None = None, order: None = None) -> Any:
    """A copy in ascending order along an axis, or with `axis=None` flattened. NaN comes last.

    The sort is stable whatever `kind` is, and `order` must be None.
    """
    _refuse_fields(order)
    return _sort(a, axis=axis)


def argsort(a: Any, axis: int | None = -1, kind: str | None = None, order: None = None) -> Any:
    """The int64 indices that sort along an axis. Ties keep their order, whatever `kind` is.

    For example, [30, 10, 20] gives [1, 2, 0]. The arguments are those of `sort`.
    """
    _refuse_fields(order)
    return _argsort(a, axis=axis, dtype=int64)


def msort(a: Any) -> Any:
    """`sort` along the first axis."""
    return sort(a, 0)


def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: None = None) -> Any:
    """The `kth` element in its sorted place, after the lesser ones. It sorts them all."""
    return sort(a, axis, kind, order)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: None = None
) -> Any:
    """The indices that `partition` takes its elements from."""
    return argsort(a, axis, kind, order)


def lexsort(keys: Sequence[Any], axis: int = -1) -> Any:
    """The indices that sort by several keys, of which the last counts most."""
    first, *others = keys
    order = argsort(first, axis)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


@function("_npi_searchsorted", has_own_dtype=lambda *_: True, dtypes_from=lambda *_: [int64])
def _searchsorted(a: Value, v: Value, *, side: Literal["left", "right"] = "left") -> Value:
    check(a.ndim == 1, f"it searches a vector, not shape {a.shape}")
    counts = full(Spec(v.shape, int64), 0)
    for bit in reversed(range(a.size.bit_length())):
        tried = p.minimum(counts + 2**bit, a.size)
        x = take(a, tried - 1)
        is_before = _sorts_before(x, v) if side == "left" else ~_sorts_before(v, x)
        counts = p.where(is_before, tried, counts)
    return counts


def _sorts_before(a: Value, b: Value) -> Value:
    return exact(p.less)(a, b) | (p.equal(a, a) & p.not_equal(b, b))


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """Where each element of `v` would go in a vector to keep it sorted: int64, in the shape of `v`.

    Args:
        a: The vector, in ascending order.
        side: "left" counts the elements less than v, and "right" those less or equal.
        sorter: The indices that sort `a`, if it is not sorted.
    """
    v = beside(np.asarray(v) if isinstance(v, (*NUMBERS, list, tuple)) else v, a)
    return _searchsorted(beside(a, v) if sorter is None else a.take(sorter), v, side=side)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    """The number i of the bin that each element lies in: bins[i - 1] <= x < bins[i].

    With `right`, a bin has its right edge in the place of its left. The edges may also fall.
    """
    bins, side = beside(bins, x), "left" if right else "right"
    if bins.size > 1 and bins[0] > bins[-1]:
        return bins.size - searchsorted(flip(bins), x, side)
    return searchsorted(bins, x, side)


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    """Whether each element is among `test_elements`: booleans in the shape of `element`.

    `invert` negates the result, and `assume_unique` changes nothing.
    """
    known = sort(beside(test_elements, element), None)
    is_there = searchsorted(known, element) < searchsorted(known, element, "right")
    is_there &= element == element  # NaN equals nothing
    return ~is_there if invert else is_there


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    """`isin`, flattened."""
    return ravel(isin(ar1, ar2, assume_unique, invert))
