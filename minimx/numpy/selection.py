"""The functions that pick elements by their positions, and those that give positions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.attributes import NonNegative, Shape
from ..base.dtypes import int64
from ..base.errors import check, check_argument
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.namespaces import NUMBERS
from ..ops.library.tensor import indexing, positions, slicing
from ..ops.library.tensor.indexing import Mode
from ..ops.library.tensor.shapes import axis_or_flat
from ..ops.primitives.gather import InRange, as_indices, take_along
from ..ops.primitives.guard import Guard
from ..ops.primitives.movement import broadcast_to, iota, replaced
from ..ops.primitives.pointwise import broadcast_shapes, where
from . import elementwise
from .creation import arange, check_order, ones
from .face import OPERANDS, call, function
from .joining import stack
from .manipulation import broadcast_arrays, meshgrid, ravel
from .operands import beside

__all__ = [
    "choose", "diag", "diag_indices_from", "diagflat", "diagonal", "ix_", "select", "take",
    "take_along_axis", "tri", "tril", "triu", "unravel_index",
]  # fmt: skip

function("_npi_slice")(slicing.slice_ranges)
_take = function("_npi_take", any_dtype=("indices",))(indexing.take_slices)


def take(
    a: Any, indices: Any, axis: int | None = None, mode: Mode = "raise", out: Any = None
) -> Any:
    """The slices at some indices along an axis, which the axes of the indices replace.

    Shape (A, B) and indices of shape (I, J) give (I, J, B) along axis 0, or (A, I, J) along 1.

    Args:
        axis: The axis; the flattened array's if None.
        mode: An index out of range is an error for "raise", where negative ones count from the end.
            "clip" takes the nearest end, and "wrap" the remainder.
    """
    if isinstance(indices, (*NUMBERS, list, tuple, range)):
        indices = np.asarray(indices, int64)
    source = ravel(a) if axis is None else a
    return _take(source, beside(indices, a), axis=axis or 0, mode=mode, out=out)


@function("_npi_take_along_axis", any_dtype=("indices",))
def take_along_axis(arr: Value, indices: Value, *, axis: int | None = -1) -> Value:
    """Along an axis, the elements at the indices that `argsort` and the like give.

    For a matrix and the last axis, y[i, j] = arr[i, indices[i, j]].

    arr: The input.
    indices: They have as many axes, and the others broadcast.
    axis: The axis; the flattened array's if None.
    """
    arr, axis = axis_or_flat(arr, axis)
    check(arr.ndim == indices.ndim, f"indices {indices.shape} need as many axes as {arr.shape}")
    broadcast_shapes(replaced(arr.shape, axis), replaced(indices.shape, axis))
    return take_along(arr, InRange(arr.shape[axis])(as_indices(indices)), axis)


def choose(a: Any, choices: Sequence[Any], out: Any = None, mode: Mode = "raise") -> Any:
    """y[i] = choices[a[i]][i], where all arrays broadcast. `mode` is as for `take`."""
    a, *options = broadcast_arrays(
        a, *(beside(np.asarray(c) if isinstance(c, NUMBERS) else c, a) for c in choices)
    )
    numbers = take(arange(len(options), dtype=int64, ctx=a.ctx), a, mode=mode)
    return call("_np_squeeze", take_along_axis(stack(options), numbers[None], 0), axis=0, out=out)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    """For each element, the choice of the first condition that holds, or else the default."""
    check_argument(len(condlist) == len(choicelist) > 0, "give one choice for each condition")
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        default = elementwise.where(condition, choice, default)
    return default


@function("_np_diag")
def diag(v: Value, *, k: int = 0) -> Value:
    """A diagonal of a matrix; or for a vector, the matrix that has it as one.

    v: The matrix or vector.
    k: How far above the main diagonal it lies.
    """
    check(v.ndim in (1, 2), f"it takes a vector or a matrix, not shape {v.shape}")
    return slicing.diagonal_matrices(v, k) if v.ndim == 1 else slicing.diagonals(v, k, 0, 1)


@function("_np_diagflat")
def diagflat(v: Value, *, k: int = 0) -> Value:
    """The matrix that has the flattened array as a diagonal.

    v: The input.
    k: How far above the main diagonal it lies.
    """
    return slicing.diagonal_matrices(v.reshape((v.size,)), k)


@function("_np_diagonal")
def diagonal(a: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The diagonals of the matrices in two axes, as the last axis.

    axis1: The axis of the rows.
    axis2: The axis of the columns.
    """
    return slicing.diagonals(a, offset, axis1, axis2)


def _triangle(name: str, side: str, keeps: Callable[[Value, int], Value]) -> Callable[..., Any]:
    def lower(m: Value, *, k: int = 0) -> Value:
        check(m.ndim, "it takes an array with axes")
        rows, columns = (m.shape * 2)[-2:]  # a vector stands for the square that it is each row of
        return where(keeps(iota(columns, 1, 2) - iota(rows, 0, 2), k), m, 0, dtype=m.dtype)

    lower.__name__ = name
    lower.__doc__ = f"""The matrices in the last two axes, with zeros {side} a diagonal.

    m: The input.
    k: How far above the main diagonal it lies.
    """
    return function(f"_npi_{name}")(lower)


tril = _triangle("tril", "above", lambda height, k: height <= k)
triu = _triangle("triu", "below", lambda height, k: height >= k)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None, ctx: Any = None) -> Any:
    """An (N, M) matrix with ones on and below the diagonal `k`, and zeros above it."""
    return tril(ones((N, N if M is None else M), dtype, ctx=ctx), k)


@function("_npi_diag_indices_from", output_dtypes=lambda op, shared: [int64])
def _diag_indices_from(arr: Value) -> Value:
    check(arr.ndim > 1 and len(set(arr.shape)) == 1, f"shape {arr.shape} is not square")
    return broadcast_to(iota(arr.shape[0]), (arr.ndim, arr.shape[0]))


def _rows(stacked: Any) -> Any:
    """A tuple of the rows. A symbol cannot tell how many it has, so it stays whole."""
    return tuple(stacked) if isinstance(stacked, NDArray) else stacked


def diag_indices_from(arr: Any) -> Any:
    """The indices of the main diagonal, for each axis."""
    return _rows(_diag_indices_from(arr))


@function("_npi_unravel_index", output_dtypes=lambda op, shared: [int64])
def _unravel_index(data: Value, *, shape: tuple[NonNegative, ...]) -> Value:
    places = as_indices(data)
    guard = Guard(f"an index is out of range for shape {shape}")
    checked = guard(places, (places < 0) | (places >= math.prod(shape)))
    return positions.unravel_index(checked, shape=shape)


def unravel_index(indices: Any, shape: int | Shape, order: str = "C") -> Any:
    """Positions in a flattened array as coordinates: a tuple with an array for each axis.

    For shape (R, C), they are indices // C and indices % C.
    """
    if not isinstance(indices, OPERANDS):
        return np.unravel_index(indices, shape, order)  # type: ignore[call-overload]
    check_order(order)
    return _rows(_unravel_index(indices, shape=shape))


def ix_(*args: Any) -> tuple[Any, ...]:
    """Vectors of indices, or masks, shaped so that together they index a block."""
    lines = [x.nonzero()[0] if x.dtype == bool else x for x in args]
    return tuple(meshgrid(*lines, indexing="ij", sparse=True))
