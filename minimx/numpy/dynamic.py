"""The functions whose results have shapes that depend on the elements.

The host reads the elements and decides the positions, so a GPU waits for it. What is taken from
those positions is taken on the device, with its gradient.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..base.dtypes import DType, int64
from ..base.errors import check, check_argument
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.by_name import build, naming_errors
from ..ops.core.registry import Scalar, numbered, operator
from ..ops.library.control_flow import DynamicShapeError
from ..ops.primitives import gather
from ..ops.primitives.guard import Guard
from ..ops.primitives.movement import broadcast_to, normalize_axis
from ..ops.primitives.pointwise import not_equal, where
from ..ops.primitives.reduction import RunningSum
from ..symbol.node import DataDependent
from .creation import array, ones_like
from .face import KINDS, call, function, listed
from .joining import concatenate
from .manipulation import ravel
from .operands import beside
from .selection import take, tril, triu
from .sorting import isin

__all__ = [
    "argwhere", "compress", "extract", "flatnonzero", "intersect1d", "nonzero", "setdiff1d",
    "setxor1d", "tril_indices_from", "trim_zeros", "triu_indices_from", "union1d", "unique",
]  # fmt: skip


class Dynamic(DataDependent):
    """An operator of `mx.np` that is computed on arrays, since it cannot be traced."""

    def lower(self, data: Value, other: Value | None = None) -> Value:
        raise DynamicShapeError("the shape of its result depends on data")

    def compute(self, *inputs: Any) -> list[Any]:
        """Its outputs, from arrays of `mx.np`."""
        raise NotImplementedError

    def run(self, *inputs: NDArray) -> Sequence[NDArray]:
        return [y.as_nd_ndarray() for y in self.compute(*(x.as_np_ndarray() for x in inputs))]


def call_dynamic(cls: type[Dynamic], *inputs: Any, **attributes: Any) -> list[Any]:
    if any(type(x) is not KINDS[NDArray] for x in inputs):
        return listed(call(cls, *inputs, **attributes))
    with naming_errors(cls):
        op = build(cls, attributes)
        assert isinstance(op, Dynamic)
        return op.compute(*inputs)


@operator("_npx_nonzero", "_npi_nonzero")
class _Nonzero(Dynamic):
    """The int64 coordinates of the elements that are not zero, a row for each."""

    def output_dtypes(self, shared: DType) -> Sequence[DType]:
        return [int64]

    def compute(self, *inputs: Any) -> list[Any]:
        (x,) = inputs
        return [array(np.argwhere(np.atleast_1d(x.asnumpy())), int64, x.ctx)]


def argwhere(a: Any) -> Any:
    """The int64 coordinates of the K elements that are not zero, as (K, a.ndim)."""
    return call_dynamic(_Nonzero, a)[0]


def nonzero(a: Any) -> tuple[Any, ...]:
    """The int64 indices of the elements that are not zero: a tuple with a vector for each axis.

    So `a[nonzero(a)]` is those elements.
    """
    check_argument(isinstance(a, NDArray), "the axes of a symbol are unknown: use npx.nonzero")
    return tuple(argwhere(a).T)


def flatnonzero(a: Any) -> Any:
    """The positions in the flattened array of the elements that are not zero."""
    return ravel(argwhere(ravel(a)))


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    """The slices along an axis for which the vector `condition` is not zero; flat if None."""
    return take(a, flatnonzero(beside(condition, a)), axis, out=out)


def extract(condition: Any, arr: Any) -> Any:
    """The elements of `arr` where `condition`, of the same shape, is not zero, as a vector."""
    return compress(condition, arr)


def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    """A vector without the zeros at its front if `trim` has "f", and its back if it has "b"."""
    check_argument(filt.ndim == 1, f"trim_zeros takes a vector, not shape {filt.shape}")
    places = np.flatnonzero(filt.asnumpy())
    if not places.size:
        return filt[:0]
    start = places[0] if "f" in trim.lower() else 0
    stop = places[-1] + 1 if "b" in trim.lower() else None
    return filt[start:stop]


@operator("_npi_unique")
class _Unique(Dynamic):
    """The distinct elements or slices, sorted, and the int64 arrays that are asked for."""

    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: int | None = None

    def _wanted(self) -> tuple[bool, ...]:
        return self.return_index, self.return_inverse, self.return_counts

    def output_names(self) -> tuple[str, ...]:
        return numbered(1 + sum(self._wanted()))

    def output_dtypes(self, shared: DType) -> Sequence[DType]:
        return [shared, *[int64] * sum(self._wanted())]

    def compute(self, *inputs: Any) -> list[Any]:
        (x,) = inputs
        if self.axis is not None:
            normalize_axis(self.axis, x.ndim)
        _, *found = np.unique(x.asnumpy(), True, True, True, self.axis)
        extras = [array(item, int64, x.ctx) for item in found]
        return [take(x, extras[0], self.axis), *itertools.compress(extras, self._wanted())]


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct elements, as a sorted vector; or the distinct slices along an axis.

    Each option adds an int64 array, and makes the result a tuple.

    Args:
        return_index: Where in `ar` each first occurs.
        return_inverse: For each element of `ar`, its position among the distinct ones.
        return_counts: How often each occurs.
        axis: The axis whose slices are compared; the flattened array's if None.
    """
    wanted = {"return_index": return_index, "return_inverse": return_inverse}
    results = call_dynamic(_Unique, ar, **wanted, return_counts=return_counts, axis=axis)
    return results[0] if len(results) == 1 else tuple(results)


def union1d(ar1: Any, ar2: Any) -> Any:
    """The distinct elements that are in either array, sorted."""
    return unique(concatenate([ar1, ar2], None))


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct elements that are in both arrays, sorted."""
    return unique(extract(isin(ar1, ar2), ar1))


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct elements that are only in the first array: sorted, unless `assume_unique`."""
    others = extract(isin(ar1, ar2, invert=True), ar1)
    return others if assume_unique else unique(others)


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct elements that are in just one of the arrays, sorted."""
    return union1d(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1))


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    """The (rows, columns) of a matrix's elements on and below the diagonal `k`."""
    return nonzero(tril(ones_like(arr), k))


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    """The (rows, columns) of a matrix's elements on and above the diagonal `k`."""
    return nonzero(triu(ones_like(arr), k))


def _mask_over(data: Value, mask: Value, start_axis: int) -> Value:
    """A mask for some axes of the data, as booleans that broadcast to it."""
    fits = start_axis >= 0 and data.shape[start_axis:][: mask.ndim] == mask.shape
    check(fits, f"a mask of shape {mask.shape} does not fit {data.shape} at axis {start_axis}")
    return not_equal(mask, 0).reshape(mask.shape + (1,) * (data.ndim - start_axis - mask.ndim))


@function("_npi_boolean_mask_assign_scalar", any_dtype=("mask",))
def _assign_number(data: Value, mask: Value, *, value: Scalar, start_axis: int = 0) -> Value:
    return where(_mask_over(data, mask, start_axis), value, data, dtype=data.dtype)


@function("_npi_boolean_mask_assign_tensor", any_dtype=("mask",))
def _assign_array(data: Value, mask: Value, value: Value, *, start_axis: int = 0) -> Value:
    is_set = _mask_over(data, mask, start_axis)
    if not data.size:
        return data
    rank = data.ndim - mask.ndim + 1  # that of data[mask]
    rows = value.reshape((1,) * (rank - value.ndim) + value.shape)
    counts = RunningSum(0)(is_set.astype(int64).reshape((mask.size,)))
    if (count := rows.shape[start_axis]) != 1:
        guard = Guard(f"the mask does not select {count} places, as there are values")
        counts = guard(counts, broadcast_to(not_equal(counts[-1], count), counts.shape))
    spread = gather.take(rows, (counts - 1).reshape(mask.shape), start_axis) if count else data
    return where(is_set, broadcast_to(spread, data.shape), data)
