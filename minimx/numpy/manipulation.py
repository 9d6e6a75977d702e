"""The functions that give the same elements another shape or order."""

from typing import Any, Literal

import numpy as np

from ..base.attributes import NonNegative, Shape
from ..base.errors import check, check_argument
from ..base.modes import mode_scope
from ..ir import Value
from ..ndarray import NDArray
from ..ops.library.tensor import shapes
from ..ops.primitives import movement
from ..ops.primitives.gather import take
from ..ops.primitives.movement import concatenate, constant, normalize_axis, slice_along
from ..ops.primitives.pointwise import broadcast_shapes
from ..ops.primitives.reduction import normalize_axes
from .creation import check_order, full
from .face import OPERANDS, function

__all__ = [
    "broadcast_arrays", "broadcast_to", "copy", "expand_dims", "flip", "fliplr", "flipud",
    "meshgrid", "moveaxis", "ravel", "repeat", "reshape", "roll", "rollaxis", "rot90", "squeeze",
    "swapaxes", "tile", "transpose",
]  # fmt: skip


@function("_np_copy", same_shape=True)
def copy(a: Value) -> Value:
    """A copy on the same device. Gradients flow through it."""
    return a


@function("_np_reshape")
def reshape(a: Value, *, newshape: Shape, order: Literal["C", "F"] = "C") -> Value:
    """A copy with the same elements in another shape.

    newshape: The sizes, of which one may be -1.
    order: Whether the last axis changes fastest, or with "F" the first.
    """
    return a.reshape(newshape) if order == "C" else transpose(transpose(a).reshape(newshape[::-1]))


def ravel(x: Any, order: str = "C") -> Any:
    """A copy with one axis. The last axis changes fastest, or with `order="F"` the first."""
    if order != "F":
        check_order(order)
    return reshape(x, -1, "F" if order == "F" else "C") if isinstance(x, OPERANDS) else np.ravel(x)


@function("_np_transpose")
def transpose(a: Value, *, axes: Shape | None = None) -> Value:
    """Reorder the axes.

    For example, `axes=(0, 3, 1, 2)` turns (N, H, W, C) into (N, C, H, W).

    axes: For each axis of the result, the input's axis; reversed if None.
    """
    order = range(a.ndim)[::-1] if axes is None else [normalize_axis(n, a.ndim) for n in axes]
    check_argument(len(set(order)) == len(order), f"{axes} names an axis twice")
    return a.transpose(order)


_swapaxes = function("_npi_swapaxes")(shapes.swap_axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    """Exchange two axes."""
    return _swapaxes(a, dim1=axis1, dim2=axis2)


@function("_np_moveaxis")
def moveaxis(a: Value, *, source: Shape, destination: Shape) -> Value:
    """Move axes to new positions. The others keep their order.

    For example, `moveaxis(a, -1, 1)` turns (N, H, W, C) into (N, C, H, W).

    source: The axis or axes to move.
    destination: Where each goes.
    """
    return a.transpose(movement.order_after_moving(a.ndim, source, destination))


@function("_npi_rollaxis")
def rollaxis(a: Value, *, axis: int, start: int = 0) -> Value:
    """Move an axis to lie before another.

    start: The other axis; the number of axes for the last place.
    """
    axis, start = normalize_axis(axis, a.ndim), start + a.ndim if start < 0 else start
    return movement.move_axis(a, axis, start - 1 if axis < start else start)


@function("_np_squeeze")
def squeeze(a: Value, *, axis: Shape | None = None) -> Value:
    """Remove axes of size one.

    axis: The axis or axes to remove; all of size one if None.
    """
    return a if not a.ndim and axis in ((0,), (-1,)) else shapes.squeeze(a, axis=axis)


@function("_npi_expand_dims")
def expand_dims(a: Value, *, axis: Shape) -> Value:
    """Insert axes of size one.

    For shape (2, 3), `axis=1` gives (2, 1, 3) and `axis=(0, -1)` gives (1, 2, 3, 1).

    axis: The position of each in the result.
    """
    for position in normalize_axes(axis, a.ndim + len(axis)):
        a = shapes.expand_dims(a, axis=position)
    return a


@function("_npi_broadcast_to")
def _broadcast_to(array: Value, *, shape: Shape) -> Value:
    padded = (-2,) * (len(shape) - array.ndim) + array.shape
    return movement.broadcast_to(array, (m if n == -2 else n for n, m in zip(shape, padded)))


def broadcast_to(array: Any, shape: int | Shape) -> Any:
    """A copy in a larger shape, repeated along axes of size one and along new first ones.

    A size of -2 in `shape` keeps the array's.
    """
    return _broadcast_to(array, shape=shape) if isinstance(array, OPERANDS) else full(shape, array)


def broadcast_arrays(*args: Any) -> list[Any]:
    """Each array in the shape that they broadcast to."""
    common = broadcast_shapes(*(array.shape for array in args))
    return [array if array.shape == common else broadcast_to(array, common) for array in args]


def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[Any]:
    """Coordinate grids: each has one of the vectors along an axis, repeated along the rest.

    Args:
        xi: The vectors.
        indexing: For lengths M and N, "ij" gives grids of shape (M, N), and "xy" of (N, M).
        sparse: Whether the grids keep size one along the other axes, to broadcast later.
        copy: Changes nothing: they are always copies.
    """
    check_argument(indexing in ("xy", "ij"), f"indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [reshape(x, movement.replaced((1,) * len(xi), axis, -1)) for x, axis in zip(xi, axes)]
    return lines if sparse else broadcast_arrays(*lines)


@function("_npi_tile")
def tile(A: Value, *, reps: tuple[NonNegative, ...]) -> Value:
    """Repeat the whole array along each axis.

    For example, [1, 2] with `reps=(2, 2)` gives [[1, 2, 1, 2], [1, 2, 1, 2]].

    A: The input.
    reps: The number of copies along each of the last axes. The result has at least as many axes.
    """
    with mode_scope(np_shape=True):
        return shapes.tile(A, reps=reps)


@function("_np_repeat")
def _repeat(a: Value, *, repeats: tuple[NonNegative, ...], axis: int | None = None) -> Value:
    a, axis = shapes.axis_or_flat(a if a.ndim else a[None], axis)
    if len(repeats) == 1:
        return shapes.repeat(a, repeats=repeats[0], axis=axis)
    check(len(repeats) == a.shape[axis], f"{len(repeats)} repeats do not match {a.shape[axis]}")
    return take(a, constant(np.repeat(range(len(repeats)), repeats), np.dtype("int64")), axis)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Repeat each element along an axis, or in the flattened array.

    `repeats` is one count, or one for each element: [1, 2] with 2 gives [1, 1, 2, 2], and with
    [3, 1] gives [1, 1, 1, 2].
    """
    counts = repeats.asnumpy() if isinstance(repeats, NDArray) else repeats
    return _repeat(a, repeats=counts, axis=axis)


@function("_npi_flip", same_shape=True)
def _flip(m: Value, *, axis: Shape | None) -> Value:
    return shapes.reverse(m, axis=normalize_axes(axis, m.ndim))


def flip(m: Any, axis: int | Shape | None = None, out: Any = None) -> Any:
    """Reverse the order of the elements along axes: by default, all."""
    return _flip(m, axis=axis, out=out) if isinstance(m, OPERANDS) else np.flip(m, axis)


def flipud(m: Any) -> Any:
    """Reverse the order of the rows."""
    return flip(m, 0)


def fliplr(m: Any) -> Any:
    """Reverse the order of the columns."""
    return flip(m, 1)


@function("_np_roll", same_shape=True)
def roll(a: Value, *, shift: Shape, axis: Shape | None = None) -> Value:
    """Shift the elements along axes. Those that leave at one end enter at the other.

    For example, [1, 2, 3] with `shift=1` gives [3, 1, 2].

    shift: How far: for all axes, or for each.
    axis: The axis or axes; the flattened array's if None.
    """
    rolled, axes = (a.reshape((a.size,)), (0,)) if axis is None else (a, axis)
    (count,) = broadcast_shapes((len(shift),), (len(axes),))
    for steps, along in zip((shift * count)[:count], axes * count):
        if cut := -steps % max(rolled.shape[normalize_axis(along, rolled.ndim)], 1):
            parts = [slice_along(rolled, along, part) for part in (slice(cut, None), slice(cut))]
            rolled = concatenate(parts, along)
    return rolled.reshape(a.shape)


@function("_npi_rot90")
def _rot90(m: Value, *, k: int = 1, axes: Shape) -> Value:
    check(len(normalize_axes(axes, m.ndim)) == 2, f"a plane has two axes, not {axes}")
    flipped = shapes.reverse(m, axis=((), axes[1:], axes, axes[:1])[k % 4])
    return shapes.swap_axes(flipped, dim1=axes[0], dim2=axes[1]) if k % 2 else flipped


def rot90(m: Any, k: int = 1, axes: Shape = (0, 1)) -> Any:
    """Turn by k right angles, from the first of two axes toward the second: counterclockwise."""
    return _rot90(m, k=k, axes=axes)
