"""MXNet's operators that cut an array into parts, or join parts into one."""

import itertools
from collections.abc import Sequence

from ....base.attributes import NonNegative, Positive, Shape
from ....base.errors import check
from ....ir import NUMBER, Spec, Value
from ...core.registry import Scalar, composite, numbered
from ...primitives import movement
from ...primitives.movement import (
    Unslice,
    concatenate,
    full,
    normalize_axis,
    pad_zeros,
    slice_along,
    subscript_ranges,
)
from ...primitives.pointwise import where
from .creation import diagonal_mask
from .shapes import squeeze

Bounds = tuple[int | None, ...]


def _key(begin: Bounds, end: Bounds, step: Bounds) -> tuple[slice, ...]:
    steps = step or (None,) * len(begin)
    fits = len(begin) == len(end) == len(steps)
    check(fits, f"begin {begin}, end {end} and step {step} must have one length")
    return tuple(map(slice, begin, end, steps))


@composite("slice", "crop")
def slice_ranges(data: Value, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """`data[begin:end:step]` along each of the first axes, as in Python.

    For example, `begin=(None, 1), end=(None, 3)` gives `data[:, 1:3]`. The result is a copy.

    begin: The first index along each axis, or None.
    end: The index to stop before along each axis, or None.
    step: The step along each axis; 1 if None or empty.
    """
    return data[_key(begin, end, step)]


@composite("slice_axis")
def slice_axis(data: Value, *, axis: int, begin: int, end: int | None) -> Value:
    """A range of indices along one axis. Negative ones count from the end.

    For example, `axis=1, begin=1, end=3` gives `data[:, 1:3]`. The range must not be empty.

    begin: The first index.
    end: The index to stop before; the axis's size if None.
    """
    size = data.shape[normalize_axis(axis, data.ndim)]
    start, stop = (
        index + size if index < 0 else index for index in (begin, size if end is None else end)
    )
    fits = 0 <= start < stop <= size or start == stop == size == 0
    check(fits, f"axis {axis} of {data.shape} has no range from {begin} to {end}")
    return slice_along(data, axis, slice(start, stop))


@composite("slice_like", any_dtype=("shape_like",))
def slice_like(data: Value, shape_like: Value, *, axes: Shape = ()) -> Value:
    """Cut axes down to the sizes that another array has, keeping their starts.

    For example, data of shape (4, 5) and `shape_like` of shape (2, 3) give `data[:2, :3]`.

    shape_like: The array whose shape is used.
    axes: The axes of `data` to cut; all if empty.
    """
    problem = f"cannot cut {data.shape} down to {shape_like.shape}"
    check(axes or data.ndim == shape_like.ndim, f"{problem}: the ranks differ")
    key = [slice(None)] * data.ndim
    for given in axes or range(data.ndim):
        axis = normalize_axis(given, data.ndim)
        fits = axis < shape_like.ndim and shape_like.shape[axis] <= data.shape[axis]
        check(fits, f"{problem} along axis {given}")
        key[axis] = slice(shape_like.shape[axis])
    return data[tuple(key)]


def _assigned(data: Value, part: Scalar, key: tuple[slice, ...]) -> Value:
    ranges, shape = subscript_ranges(data.shape, key)
    place = Unslice(ranges, data.shape)
    is_inside = place(full(Spec(shape, data.dtype), 1))
    if isinstance(part, Value) and part.spec != NUMBER:
        check(part.shape == shape, f"rhs has shape {part.shape}, but the slice has {shape}")
        part = place(part)
    return where(is_inside, part, data)


@composite("_slice_assign", "_crop_assign")
def slice_assign(lhs: Value, rhs: Value, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """`lhs`, with `rhs` in the part that `slice` would take.

    begin: The first index along each axis, or None.
    end: The index to stop before along each axis, or None.
    step: The step along each axis; 1 if None or empty.
    """
    return _assigned(lhs, rhs, _key(begin, end, step))


@composite("_slice_assign_scalar", "_crop_assign_scalar", same_shape=True)
def slice_assign_scalar(
    data: Value, *, scalar: Scalar = 0.0, begin: Bounds, end: Bounds, step: Bounds = ()
) -> Value:
    """The input, with a number in the part that `slice` would take.

    begin: The first index along each axis, or None.
    end: The index to stop before along each axis, or None.
    step: The step along each axis; 1 if None or empty.
    """
    return _assigned(data, scalar, _key(begin, end, step))


def diagonal_matrices(vectors: Value, k: int) -> Value:
    """Square matrices that have the last axis on the diagonal k above the main one."""
    rows = pad_zeros(vectors, [(0, 0)] * (vectors.ndim - 1) + [(max(k, 0), max(-k, 0))])
    size = rows.shape[-1]
    return where(diagonal_mask(size, size, k), rows[..., None, :], 0, dtype=vectors.dtype)


def diagonals(data: Value, k: int, axis1: int, axis2: int) -> Value:
    """The diagonals k above the main one of the matrices in two axes, as the last axis."""
    axes = [normalize_axis(axis, data.ndim) for axis in (axis1, axis2)]
    check(axes[0] != axes[1], f"the rows and the columns cannot both be axis {axes[0]}")
    matrices = data.transpose([axis for axis in range(data.ndim) if axis not in axes] + axes)
    *batch, rows, columns = matrices.shape
    length = max(min(rows + min(k, 0), columns - max(k, 0)), 0)
    first, step = max(k, -k * columns), columns + 1
    return matrices.reshape((*batch, rows * columns))[..., first : first + length * step : step]


@composite("diag")
def diag(data: Value, *, k: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The diagonals of matrices, as the last axis; or for a vector, the matrix that has it as one.

    k: How far above the main diagonal it lies.
    axis1: The axis of the rows.
    axis2: The axis of the columns.
    """
    if data.ndim == 1:
        return diagonal_matrices(data, k)
    found = diagonals(data, k, axis1, axis2)
    rows, columns = data.shape[axis1], data.shape[axis2]
    check(found.shape[-1] or k == 0, f"a {rows}x{columns} matrix has no diagonal {k}")
    return found


def _register_concat(*names: str) -> None:
    @composite(*names, counts_inputs=True)
    def concat(*data: Value, dim: int = 1) -> Value:
        """Join arrays along one of their axes.

        Shapes (2, 3) and (2, 4) give (2, 7). The axis is called `dim`, and is 1 by default, not 0.

        data: The arrays, whose other sizes must agree.
        dim: The axis.
        """
        return concatenate(data, dim)


_register_concat("Concat", "concat")
_register_concat("_rnn_param_concat")


@composite("stack", counts_inputs=True)
def stack(*data: Value, axis: int = 0) -> Value:
    """Join arrays of one shape along a new axis.

    Four arrays of shape (2, 3) give (4, 2, 3), or (2, 4, 3) with `axis=1`.

    data: The arrays.
    axis: The new axis's position in the result.
    """
    for part in data:
        check(part.shape == data[0].shape, f"cannot stack {data[0].shape} and {part.shape}")
    return movement.stack(data, axis)


def _split(
    data: Value, starts: Sequence[int], sections: int, axis: int, squeeze_axis: bool
) -> list[Value]:
    """Cut into equal sections, or if there are none, at the starts."""
    size = data.shape[normalize_axis(axis, data.ndim)]
    if sections:
        check(size % sections == 0, f"an axis of {size} does not split into {sections} equal parts")
        starts = [index * size // sections for index in range(sections)]
    edges = [*starts, size]
    fits = starts and starts[0] >= 0 and edges == sorted(edges)
    check(fits, f"an axis of {size} cannot have parts that start at {tuple(starts)}")
    parts = [slice_along(data, axis, slice(*span)) for span in itertools.pairwise(edges)]
    return [squeeze(part, axis=(axis,)) for part in parts] if squeeze_axis else parts


def _part_names(starts: Sequence[int], sections: int) -> tuple[str, ...]:
    count = sections or len(starts)
    return numbered(count) if count > 1 else ("output",)


@composite("SliceChannel", "split", output_names=lambda op: numbered(op.num_outputs))
def split(
    data: Value, *, num_outputs: Positive, axis: int = 1, squeeze_axis: bool = False
) -> list[Value]:
    """Cut into equal parts along an axis.

    Shape (2, 6) with `num_outputs=3` gives three arrays of shape (2, 2). The default axis is 1.

    num_outputs: The number of parts.
    squeeze_axis: Whether to remove the axis, which must have size one in each part.
    """
    return _split(data, (), num_outputs, axis, squeeze_axis)


@composite("_split_v2", output_names=lambda op: _part_names(op.indices, op.sections))
def split_at(
    data: Value,
    *,
    indices: Shape,
    axis: int = 1,
    squeeze_axis: bool = False,
    sections: NonNegative = 0,
) -> list[Value]:
    """Cut into parts along an axis: the form that `split_v2` has in MXNet's symbol files.

    indices: Where each part starts.
    squeeze_axis: Whether to remove the axis, which must have size one in each part.
    sections: If not 0, the number of equal parts to make instead.
    """
    return _split(data, indices, sections, axis, squeeze_axis)
