"""`array[key]` and `array[key] = value`: NumPy's rules, on dense arrays."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ..backends import Buffer
from ..backends.device import to_host
from ..base.dtypes import int64, is_float, widened
from ..base.errors import ArgumentError
from ..base.modes import modes
from ..imperative.array import Array
from ..imperative.dispatch import evaluate
from ..imperative.tape import Linear, check_writable, is_tracked
from ..ir import Spec, Value
from ..ops.primitives.pointwise import unbroadcast

A = TypeVar("A", bound=Array)
Key = tuple[Any, ...]


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or isinstance(item, int | slice | np.integer)


def _normalize(array: Array, key: Any) -> Key:
    """A key that the device's library takes, and for which it returns an array, not a scalar."""
    items = key if isinstance(key, tuple) else (key,)
    ending = () if any(item is ... for item in items) else (...,)
    if all(map(_is_basic, items)):
        return (*items, *ending)
    on_host = [item if _is_basic(item) else _index_array(item) for item in items]
    if array.device.kind == "cpu":
        return (*on_host, *ending)
    # CuPy wraps an index that is out of range. NumPy refuses it, here without touching data.
    np.broadcast_to(np.False_, array.spec.shape)[tuple(on_host)]
    moved = (item if _is_basic(item) else array.device.copy(item) for item in on_host)
    return (*moved, *ending)


def _index_array(item: Any) -> Buffer:
    indices = np.asarray(to_host(item.buffer) if isinstance(item, Array) else item)
    if indices.dtype.kind not in "biuf":
        raise IndexError(f"an array cannot be indexed with {type(item).__name__}")
    return indices if indices.dtype == bool else indices.astype(int64)


def get_item(array: A, key: Any) -> A:
    return _select(array, _normalize(array, key), keep_axis=not modes.np_shape)


def _select(array: A, key: Key, keep_axis: bool) -> A:
    device, spec = array.device, array.spec
    part = device.run(array.buffer.__getitem__, key)
    if keep_axis and not part.ndim:
        part = part.reshape(1)
    if all(map(_is_basic, key)) and part.flags.c_contiguous:
        result = array.view(part)
    else:
        result = type(array).own(device.run(lambda: part.copy(order="C")), device)
    if is_tracked(array):
        Linear(array, result, lambda grad: _spread(grad, key, spec, keep_axis))
    return result


def _spread(part: A, key: Key, spec: Spec, keep_axis: bool) -> A:
    """The transpose of `_select`: zeros, with `part` added at the key."""
    xp = part.device.xp

    def compute() -> Buffer:
        total = xp.zeros(spec.shape, widened(spec.dtype) if is_float(spec.dtype) else int64)
        values = part.buffer.astype(total.dtype, copy=False).reshape(total[key].shape)
        if all(map(_is_basic, key)):
            total[key] = values
        else:
            xp.add.at(total, key, values)
        return total.astype(spec.dtype, copy=False)

    result = type(part).own(part.device.run(compute), part.device)
    if is_tracked(part):
        Linear(part, result, lambda grad: _select(grad, key, keep_axis))
    return result


def set_item(array: Array, key: Any, value: Any) -> None:
    check_writable(array)
    key, device = _normalize(array, key), array.device
    source = value.buffer if isinstance(value, Array) else _host_values(value, array.spec)
    target = device.run(array.buffer.__getitem__, key)
    shape = _fitted(source.shape, target.shape)
    is_dense = all(map(_is_basic, key)) and target.flags.c_contiguous
    if is_dense and source.size == target.size and source.dtype == target.dtype:
        device.write(target, source.reshape(target.shape))
    else:
        is_here = isinstance(value, Array) and value.device is device
        # A copy is also what makes an overlap between the two harmless.
        local = source if is_here and value.storage is not array.storage else device.copy(source)
        device.run(lambda: array.buffer.__setitem__(key, local.reshape(shape).astype(target.dtype)))
    array.storage.version += 1
    if isinstance(value, Array) and is_tracked(value):
        _record_assignment(array, key, value, shape)


def _host_values(value: Any, spec: Spec) -> Buffer:
    values = np.asarray(value)
    if values.dtype.kind not in "biufV":
        raise TypeError(f"cannot assign {type(value).__name__} to an array")
    with np.errstate(all="ignore"):
        return values.astype(spec.dtype, order="C", copy=False)


def _fitted(source: Sequence[int], target: Sequence[int]) -> tuple[int, ...]:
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
