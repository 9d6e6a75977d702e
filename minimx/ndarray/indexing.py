"""`array[key]` and `array[key] = value`: NumPy's rules, on dense arrays.

Integers and slices give a view, or a strided copy, with no graph to trace for each new key.
Arrays of indices become one `Take`. All gradients are primitives too.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..backends import Buffer, backlog
from ..backends.device import to_host
from ..base.attributes import Shape
from ..base.dtypes import int64
from ..base.errors import ArgumentError
from ..base.modes import modes
from ..imperative.array import Array
from ..imperative.dispatch import evaluate
from ..imperative.tape import Linear, ThroughView, check_writable, is_tracked, record_through_view
from ..ir import Spec, Value
from ..ops.core.by_name import check_rank
from ..ops.primitives.gather import Take
from ..ops.primitives.movement import Unslice, subscript_ranges
from ..ops.primitives.pointwise import unbroadcast

A = TypeVar("A", bound=Array)
Key = tuple[Any, ...]


def is_basic(item: Any) -> bool:
    if isinstance(item, bool):
        return False
    return item is None or item is ... or isinstance(item, int | slice | np.integer)


def normalize(key: Any, keeps_arrays: bool = False) -> Key:
    """With an ellipsis, so that it never gives a scalar, and with copies of its arrays."""
    items = [
        item if is_basic(item) or (keeps_arrays and isinstance(item, Array)) else _index_array(item)
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    return (*items, ...) if all(item is not ... for item in items) else tuple(items)


def _index_array(item: Any) -> Buffer:
    indices = np.asarray(to_host(item.buffer) if isinstance(item, Array) else item)
    if indices.dtype.kind not in "biuf":
        raise IndexError(f"an array cannot be indexed with {type(item).__name__}")
    return indices.astype(bool if indices.dtype == bool else int64)


def keeps_axis(array: Any) -> bool:
    """Whether a single element comes as a vector, as in the MXNet that had no scalars."""
    return not (array.is_numpy or modes.np_shape)


def get_item(array: A, key: Any) -> A:
    return _select(array, normalize(key), keeps_axis(array))


def _select(array: A, key: Key, keep_axis: bool) -> A:
    return (_slice if all(map(is_basic, key)) else _gather)(array, key, keep_axis)


def _slice(array: A, key: Key, keep_axis: bool) -> A:
    device, shape = array.device, array.spec.shape
    part = device.run(array.buffer.__getitem__, key)
    if part.ndim > len(shape):
        check_rank(part.ndim)
    if keep_axis and not part.ndim:
        part = part.reshape(1)
    if part.flags.c_contiguous:
        result = array.view(part)
    elif backlog.pending:
        result = type(array).allocate(Spec(part.shape, part.dtype), device)
        copy = functools.partial(device.run, result.buffer.__setitem__, ..., part)
        backlog.submit(copy, [part], [result.buffer])
    else:
        result = type(array).own(device.run(lambda: part.copy(order="C")), device)
    if is_tracked(array):
        ranges, _ = subscript_ranges(shape, key)
        Linear(array, result, lambda grad: evaluate(_unslice, [grad], ranges, shape)[0])
    return result


def _unslice(grad: Value, ranges: tuple[range, ...], shape: Shape) -> Value:
    return Unslice(ranges, shape)(grad.reshape(map(len, ranges)))


def _gather(array: A, key: Key, keep_axis: bool) -> A:
    """Slice first, and then take from the indexed axes as if they were one.

    For x[1:, rows, columns] that is x[1:] with axes 1 and 2 merged, at `rows * width + columns`.
    """
    slices, indices = split_key(key, array.spec.ndim)
    source = _slice(array, slices, keep_axis=False)
    sizes = [source.spec.shape[axis] for axis in indices]
    checked = [in_range(*pair) for pair in zip(indices.values(), sizes)]
    flat = np.zeros(common_shape([index.shape for index in checked]), int64)
    for index, size in zip(checked, sizes):
        flat = np.asarray(flat * size + index)
    place = place_of_indexed(key, indices)
    positions = type(array).own(array.device.copy(flat), array.device)
    return evaluate(_take, [source, positions], tuple(indices), place, keep_axis)[0]


def common_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError("the shapes of the index arrays do not broadcast together") from None


def place_of_indexed(key: Key, axes: Iterable[int]) -> int:
    """As in NumPy, the new axes come first if anything stands between the index arrays."""
    places = [
        n for n, item in enumerate(key) if not (item is ... or isinstance(item, slice | None))
    ]
    return min(axes) if places[-1] - places[0] < len(places) else 0


def split_key(key: Key, ndim: int) -> tuple[Key, dict[int, Any]]:
    """A key of slices; and for some axes of its result, (indices, the size that a mask had)."""

    def width(item: Any) -> int:
        is_mask = isinstance(item, np.ndarray) and item.dtype == bool
        return int(item.ndim) if is_mask else int(item is not None and item is not ...)

    slices: list[Any] = []
    indices: dict[int, Any] = {}
    unnamed = ndim - sum(map(width, key))
    if unnamed < 0 or sum(item is ... for item in key) > 1:
        raise IndexError(f"too many indices for an array with {ndim} axes")
    for item in key:
        if item is ...:
            slices += [slice(None)] * unnamed
        elif item is None or isinstance(item, slice):
            slices.append(item)
        elif isinstance(item, Array) or np.asarray(item).dtype != bool:
            indices[len(slices)] = (
                item if isinstance(item, Array) else np.asarray(item, int64),
                None,
            )
            slices.append(slice(None))
        else:  # a mask without axes indexes a new one
            for pair in zip(np.atleast_1d(item).nonzero(), item.shape or (1,)):
                indices[len(slices)] = pair
                slices.append(slice(None) if item.ndim else None)
    return tuple(slices), indices


def in_range(given: tuple[Any, int | None], size: int) -> Any:
    indices, mask_size = given
    if mask_size not in (None, size):
        raise IndexError(f"a mask of size {mask_size} does not match an axis of size {size}")
    for index in indices[(indices < -size) | (indices >= size)][:1]:
        raise IndexError(f"index {index} is out of bounds for an axis of size {size}")
    return np.where(indices < 0, indices + size, indices)


def _take(x: Value, positions: Value, axes: Shape, place: int, keep_axis: bool) -> Value:
    others = [axis for axis in range(x.ndim) if axis not in axes]
    x = x.transpose([*others[:place], *axes, *others[place:]])
    end = place + len(axes)
    merged = x.reshape((*x.shape[:place], int(np.prod(x.shape[place:end])), *x.shape[end:]))
    result = Take(place)(merged, positions)
    return result.reshape((1,)) if keep_axis and not result.ndim else result


def set_item(array: Array, key: Any, value: Any) -> None:
    entry = array.origin[0] if array.origin else None
    is_linked = isinstance(entry, ThroughView) and entry.sources == [getattr(value, "origin", None)]
    if is_linked and _is_same_memory(get_item(array, key), value):
        return  # the end of `z[0] += y`, which has written through the view already
    check_writable(array)
    key, device = normalize(key), array.device
    source = value.buffer if isinstance(value, Array) else host_values(value, array.spec)
    # CuPy wraps an index that is out of range. NumPy refuses it, here without touching data.
    part = (
        np.broadcast_to(np.False_, array.spec.shape)[key] if not all(map(is_basic, key)) else None
    )
    target = device.run(array.buffer.__getitem__, key) if part is None else part
    shape = fitted(source.shape, target.shape)
    is_dense = part is None and target.flags.c_contiguous
    array.storage.version += 1
    if is_dense and source.size == target.size and source.dtype == target.dtype:
        device.write(target, source.reshape(target.shape))
    else:
        is_here = isinstance(value, Array) and value.device is device
        # A copy is also what makes an overlap between the two harmless.
        local = source if is_here and value.storage is not array.storage else device.copy(source)
        moved = tuple(item if is_basic(item) else device.copy(item) for item in key)
        whole = array.buffer

        def assign() -> None:
            whole[moved] = local.reshape(shape).astype(whole.dtype)

        backlog.submit(functools.partial(device.run, assign), [local], [whole])
    if isinstance(value, Array) and is_tracked(value):
        _record_assignment(array, key, value, shape)
        record_through_view(array)


def _is_same_memory(a: Array, b: Array) -> bool:
    return a.spec == b.spec and a.device.address(a.buffer) == b.device.address(b.buffer)


def host_values(value: Any, spec: Spec) -> Buffer:
    values = np.asarray(value)
    if values.dtype.kind not in "biufV":
        raise TypeError(f"cannot assign {type(value).__name__} to an array")
    with np.errstate(all="ignore"):
        return values.astype(spec.dtype, order="C", copy=False)


def fitted(source: Sequence[int], target: Sequence[int]) -> tuple[int, ...]:
    """The shape in which a value broadcasts to its target. Axes of size one may come and go."""
    if [n for n in source if n != 1] == [n for n in target if n != 1]:
        return tuple(target)
    extra = max(len(source) - len(target), 0)
    pairs = zip(reversed(source), reversed(target))
    if any(n != 1 for n in source[:extra]) or any(n not in (1, m) for n, m in pairs):
        raise ArgumentError(f"cannot assign shape {tuple(source)} to shape {tuple(target)}")
    return tuple(source[extra:])


def _record_assignment(array: Array, key: Key, value: Array, shape: tuple[int, ...]) -> None:
    spec, home = value.spec, value.device

    def transpose(grad: Array) -> Array:
        (summed,) = evaluate(_sum_to, [_select(grad, key, keep_axis=False)], shape, spec)
        return summed if summed.device is home else type(summed).own(home.copy(summed.buffer), home)

    Linear(value, array, transpose)


def _sum_to(grad: Value, shape: tuple[int, ...], spec: Spec) -> Value:
    return unbroadcast(grad, spec.with_shape(shape)).reshape(spec.shape)
