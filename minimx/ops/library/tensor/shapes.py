"""MXNet's operators that give the same elements another shape or order, or repeat them."""

import collections
import enum
import math
from collections.abc import Mapping

from ....base.attributes import NonNegative, Positive, Shape
from ....base.errors import MXNetError, check
from ....base.modes import modes
from ....ir import Value
from ...core.by_name import check_rank
from ...core.registry import composite
from ...primitives.movement import broadcast_to, normalize_axis, replaced
from ...primitives.reduction import normalize_axes
from ...primitives.views import complete_shape

# What a number in a new shape may stand for, other than a size.
Code = enum.Enum("Code", ["KEEP", "DROP", "REST", "MERGE", "SPLIT"])
_CODES = {0: Code.KEEP, -2: Code.REST, -3: Code.MERGE, -4: Code.SPLIT}


def decode_shape(
    source: Shape, codes: Shape, reverse: bool = False, meanings: Mapping[int, Code] = _CODES
) -> Shape:
    """The shape that `Reshape` makes of `source`."""
    order = -1 if reverse else 1
    rest, pending = list(source[::order]), collections.deque(codes[::order])
    sizes: list[int] = []
    try:
        while pending:
            code = meanings.get(size := pending.popleft())
            if code is Code.KEEP:
                sizes.append(rest.pop(0))
            elif code is Code.DROP:
                check(rest.pop(0) == 1, f"{codes} drops an axis of {source} whose size is not 1")
            elif code is Code.REST:
                sizes, rest = sizes + rest, []
            elif code is Code.MERGE:
                sizes.append(rest.pop(0) * rest.pop(0))
            elif code is Code.SPLIT:
                whole = rest.pop(0)
                parts = complete_shape((pending.popleft(), pending.popleft()), whole)
                check(math.prod(parts) == whole, f"an axis of {whole} does not split into {parts}")
                sizes += parts
            else:
                sizes.append(size)
                del rest[:1]
    except IndexError:
        raise MXNetError(f"shape {codes} asks for more axes than {source} has") from None
    check_rank(len(sizes))
    shape = complete_shape(sizes[::order], math.prod(source))
    fits = min(shape, default=0) >= 0 and math.prod(shape) == math.prod(source)
    check(fits, f"cannot reshape {source} into {codes}")
    return shape


@composite("Reshape", "reshape")
def reshape(
    data: Value,
    *,
    shape: Shape = (),
    reverse: bool = False,
    target_shape: Shape = (),
    keep_highest: bool = False,
) -> Value:
    """The same elements in another shape.

    Some numbers in `shape` are codes, which read the old sizes from left to right. For data of
    shape (2, 3, 4):

        code  meaning                                example            result
         0    keep this size                         (0, 12)            (2, 12)
        -1    infer this size, at most once          (-1, 4)            (6, 4)
        -2    keep all remaining sizes               (2, -2, 1)         (2, 3, 4, 1)
        -3    merge two axes                         (-3, 0)            (6, 4)
        -4    split an axis into the next two sizes  (0, 0, -4, 2, -1)  (2, 3, 2, 2)

    shape: The new sizes and codes.
    reverse: Whether the codes in `shape` are matched from the last axis backward.
    target_shape: The oldest form of `shape`, in which 0 is inferred.
    keep_highest: With `target_shape`, whether the first axis keeps its size.
    """
    if target_shape and not shape:
        inferred = [size or -1 for size in target_shape]
        return data.reshape([data.shape[0], *inferred[1:]] if keep_highest else inferred)
    return data.reshape(decode_shape(data.shape, shape, reverse))


@composite("Flatten", "flatten")
def flatten(data: Value) -> Value:
    """Merge all axes but the first: (N, A, B, ...) gives (N, A * B * ...)."""
    return data.reshape((math.prod(data.shape[:1]), math.prod(data.shape[1:])))


@composite("transpose")
def transpose(data: Value, *, axes: Shape | None = ()) -> Value:
    """Reorder the axes.

    For example, `axes=(0, 3, 1, 2)` turns (N, H, W, C) into (N, C, H, W).

    axes: For each axis of the result, the input's axis; reversed if empty.
    """
    return data.transpose(axes or range(data.ndim)[::-1])


@composite("SwapAxis", "swapaxes")
def swap_axes(data: Value, *, dim1: int = 0, dim2: int = 0) -> Value:
    """Exchange two axes.

    dim1: One axis.
    dim2: The other.
    """
    first, second = normalize_axis(dim1, data.ndim), normalize_axis(dim2, data.ndim)
    swapped = {first: second, second: first}
    return data.transpose(swapped.get(axis, axis) for axis in range(data.ndim))


@composite("expand_dims")
def expand_dims(data: Value, *, axis: int) -> Value:
    """Insert an axis of size one.

    For shape (2, 3), `axis=1` gives (2, 1, 3) and `axis=-1` gives (2, 3, 1).

    axis: Its position in the result.
    """
    axis = normalize_axis(axis, data.ndim + 1)
    return data.reshape((*data.shape[:axis], 1, *data.shape[axis:]))


@composite("squeeze")
def squeeze(data: Value, *, axis: Shape | None = None) -> Value:
    """Remove axes of size one.

    axis: The axis or axes to remove; all of size one if None.
    """
    ones = {index for index, size in enumerate(data.shape) if size == 1}
    removed = ones if axis is None else set(normalize_axes(axis, data.ndim))
    check(removed <= ones, f"only axes of size one can go, not {axis} of {data.shape}")
    return data.reshape(size for index, size in enumerate(data.shape) if index not in removed)


def _span(shape: Shape, begin: int | None, end: int | None) -> slice:
    ends = 0 if begin is None else begin, len(shape) if end is None else end
    start, stop = (index + len(shape) if index < 0 else index for index in ends)
    check(0 <= start <= stop <= len(shape), f"{shape} has no axes from {begin} to {end}")
    return slice(start, stop)


@composite("reshape_like", any_dtype=("rhs",))
def reshape_like(
    lhs: Value,
    rhs: Value,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Value:
    """Reshape a range of the axes of `lhs` into a range of those of `rhs`: by default, all.

    lhs: The elements.
    rhs: The array whose shape is used.
    lhs_begin: The first axis to replace.
    lhs_end: The axis after the last to replace.
    rhs_begin: The first axis to copy.
    rhs_end: The axis after the last to copy.
    """
    shape = list(lhs.shape)
    shape[_span(lhs.shape, lhs_begin, lhs_end)] = rhs.shape[_span(rhs.shape, rhs_begin, rhs_end)]
    return lhs.reshape(shape)


@composite("reverse", "flip", same_shape=True)
def reverse(data: Value, *, axis: Shape) -> Value:
    """Reverse the order of the elements along axes.

    axis: The axis or axes.
    """
    axes = normalize_axes(axis, data.ndim)
    return data[tuple(slice(None, None, -1 if index in axes else 1) for index in range(data.ndim))]


def _image_sizes(data: Value) -> Shape:
    check(data.ndim == 4, f"data must have 4 axes (batch, channel, height, width): {data.shape}")
    is_sized = modes.np_shape or all(data.shape[1:])
    check(is_sized, f"without np_shape only the batch may be empty, but data is {data.shape}")
    return data.shape


@composite("depth_to_space")
def depth_to_space(data: Value, *, block_size: Positive) -> Value:
    """Spread the channels of each pixel over a square of pixels.

    With b the block size, (N, C * b * b, H, W) gives (N, C, H * b, W * b).

    block_size: The side of the square. The channels are ordered by row, column, new channel.
    """
    (batch, channels, height, width), side = _image_sizes(data), block_size
    depth, rest = divmod(channels, side * side)
    check(not rest, f"{channels} channels do not split into blocks of {side}x{side}")
    blocks = data.reshape((batch, side, side, depth, height, width)).transpose((0, 3, 4, 1, 5, 2))
    return blocks.reshape((batch, depth, height * side, width * side))


@composite("space_to_depth")
def space_to_depth(data: Value, *, block_size: Positive) -> Value:
    """Gather each square of pixels into the channels of one: the inverse of `depth_to_space`.

    With b the block size, (N, C, H * b, W * b) gives (N, C * b * b, H, W).

    block_size: The side of the square.
    """
    (batch, depth, height, width), side = _image_sizes(data), block_size
    fits = height % side == width % side == 0
    check(fits, f"{height}x{width} pixels do not split into blocks of {side}x{side}")
    rows, columns = height // side, width // side
    blocks = data.reshape((batch, depth, rows, side, columns, side)).transpose((0, 3, 5, 1, 2, 4))
    return blocks.reshape((batch, side * side * depth, rows, columns))


def _copies(x: Value, split: int, count: int, axis: int) -> Value:
    """Each block of the axes from `split` on, `count` times in a row. This lengthens `axis`."""
    outer, inner = math.prod(x.shape[:split]), math.prod(x.shape[split:])
    copies = broadcast_to(x.reshape((outer, 1, inner)), (outer, count, inner))
    return copies.reshape(replaced(x.shape, axis, x.shape[axis] * count))


@composite("tile")
def tile(data: Value, *, reps: tuple[NonNegative, ...]) -> Value:
    """Repeat the whole array along each axis.

    For example, [1, 2] with `reps=(2, 2)` gives [[1, 2, 1, 2], [1, 2, 1, 2]].

    reps: The number of copies along each of the last axes. The result has at least as many axes.
    """
    check_rank(len(reps))
    check(modes.np_shape or all(reps), f"without np_shape, reps {reps} must be positive")
    tiled = data.reshape((1,) * (len(reps) - data.ndim) + data.shape)
    for axis, count in enumerate(reps, tiled.ndim - len(reps)):
        tiled = _copies(tiled, axis, count, axis)
    return tiled


def axis_or_flat(data: Value, axis: int | None) -> tuple[Value, int]:
    """An array and the axis to work along, where None asks for the flattened array."""
    if axis is None:
        return data.reshape((data.size,)), 0
    return data, normalize_axis(axis, data.ndim)


@composite("repeat")
def repeat(data: Value, *, repeats: NonNegative, axis: int | None = None) -> Value:
    """Repeat each element along an axis.

    For example, [1, 2] with `repeats=2` gives [1, 1, 2, 2].

    repeats: The number of copies of each.
    axis: The axis that grows; the flattened array's if None.
    """
    data, axis = axis_or_flat(data, axis)
    return _copies(data, axis + 1, repeats, axis)


def _stretched(data: Value, axes: Shape, sizes: Shape) -> Value:
    check(len(axes) == len(sizes), f"the axes {axes} need one size each, not {sizes}")
    wanted = {normalize_axis(axis, data.ndim): size for axis, size in zip(axes, sizes)}
    return broadcast_to(data, (wanted.get(axis, size) for axis, size in enumerate(data.shape)))


@composite("broadcast_to")
def broadcast_to_shape(data: Value, *, shape: Shape = ()) -> Value:
    """Repeat along axes of size one.

    For example, `shape=(0, 3)` turns (2, 1) into (2, 3). The number of axes cannot change.

    shape: The new size of each axis; 0 keeps the old one.
    """
    check(len(shape) == data.ndim, f"cannot broadcast {data.shape} to {shape}: the ranks differ")
    return broadcast_to(data, (new or old for new, old in zip(shape, data.shape)))


@composite("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Value, *, axis: Shape = (), size: Shape = ()) -> Value:
    """Repeat along some axes of size one.

    For example, `axis=(0, 2), size=(4, 5)` turns (1, 3, 1) into (4, 3, 5).

    axis: The axis or axes.
    size: The new size of each.
    """
    return _stretched(data, axis, size)


@composite("broadcast_like", any_dtype=("rhs",))
def broadcast_like(
    lhs: Value, rhs: Value, *, lhs_axes: Shape | None = None, rhs_axes: Shape | None = None
) -> Value:
    """Repeat along axes of size one, up to the sizes of another array.

    lhs: The elements.
    rhs: The array whose shape is used.
    lhs_axes: The axes to repeat along; all if None.
    rhs_axes: For each of these, the axis of `rhs` that gives its size; all if None.
    """
    check(() not in (lhs_axes, rhs_axes), "lhs_axes and rhs_axes must name an axis, or be None")
    sizes = tuple(rhs.shape[normalize_axis(axis, rhs.ndim)] for axis in rhs_axes or range(rhs.ndim))
    return _stretched(lhs, lhs_axes or tuple(range(lhs.ndim)), sizes)
