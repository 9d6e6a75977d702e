"""Indexing under `mx.compile`, as MXNet's own operators, so that the result can be exported."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import bool_, int64, uint8
from ..base.modes import mode_scope, modes
from ..imperative.array import Array
from ..imperative.dispatch import invoke
from ..imperative.tracing import refuse_elements
from ..ir import dense_strides
from ..ops.core.registry import lookup
from . import indexing
from .indexing import Key

if TYPE_CHECKING:
    from .ndarray import NDArray


def _call(name: str, like: NDArray, *inputs: NDArray, **attributes: Any) -> NDArray:
    with mode_scope(np_shape=True):
        where = {} if inputs else {"ctx": like.context}
        return invoke(lookup(name), inputs, attributes | where, type(like))[0]


def _constant(values: Any, like: NDArray, source: object) -> NDArray:
    array = type(like).own(like.device.copy(values), like.device)
    constant: NDArray = modes.tracer.constant(array, source)
    return constant


def _normalize(key: Any) -> Key:
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, Array) and item.spec.dtype == bool_:
            refuse_elements()  # they decide the result's shape
        modes.tracer.host_sources.append(item)
    return indexing.normalize(key, keeps_arrays=True)


def _outline(shape: Shape, key: Key) -> tuple[Shape, int | None]:
    """The shape that a basic key selects, and the offset of that part if it is contiguous."""
    whole = np.lib.stride_tricks.as_strided(np.empty(1, uint8), shape, dense_strides(shape))
    part = whole[key]
    return part.shape, part.ctypes.data - whole.ctypes.data if part.flags.c_contiguous else None


def slice_bounds(key: Key, ndim: int) -> dict[str, Any]:
    """The attributes of `slice`."""
    items = [item for item in key if item is not None]
    if ... in items:
        items[items.index(...) : items.index(...) + 1] = [slice(None)] * (ndim + 1 - len(items))
    spans = [item if isinstance(item, slice) else slice(item, item + 1 or None) for item in items]
    names = {"begin": "start", "end": "stop", "step": "step"}
    return {name: tuple(getattr(span, field) for span in spans) for name, field in names.items()}


def _slice(array: NDArray, key: Key, keep_axis: bool) -> NDArray:
    shape, start = _outline(array.shape, key)
    result = _call("slice", array, array, **slice_bounds(key, array.ndim))
    items = [part for item in key for part in _spelt_out(item, key, array.ndim)]
    indexed = [item for item in items if item is not None]
    # With `squeeze` and `expand_dims`, and not `reshape`, an export takes any batch size.
    dropped = [axis for axis, item in enumerate(indexed) if not isinstance(item, slice)]
    if dropped and len(dropped) < array.ndim:
        result = _call("squeeze", array, result, axis=dropped)
        for axis, item in enumerate(item for item in items if isinstance(item, slice | None)):
            if item is None:
                result = _call("expand_dims", array, result, axis=axis)
    elif not dropped:
        for axis in (axis for axis, item in enumerate(items) if item is None):
            result = _call("expand_dims", array, result, axis=axis)
    result = result._viewed_as(shape or (1,) * keep_axis)
    return result if start is None or not result.size else modes.tracer.view(array, result, start)


def _spelt_out(item: Any, key: Key, ndim: int) -> list[Any]:
    named = sum(other is not None and other is not ... for other in key)
    return [slice(None)] * (ndim - named) if item is ... else [item]


def _gather(array: NDArray, key: Key, keep_axis: bool) -> NDArray:
    slices, indices = indexing.split_key(key, array.ndim)
    source = _slice(array, slices, keep_axis=False)
    spread = indexing.common_shape([index.shape for index, _ in indices.values()])
    rows = []
    for axis, (index, mask_size) in indices.items():
        if not isinstance(index, Array):
            index = _constant(
                indexing.in_range((index, mask_size), source.shape[axis]), array, None
            )
        rows.append(_spread(index.as_in_context(array.context).astype(int64), spread or (1,)))
    others = [axis for axis in range(source.ndim) if axis not in indices]
    source = _call("transpose", array, source, axes=[*indices, *others])
    result = _call("gather_nd", array, source, _call("stack", array, *rows))
    result = result._viewed_as((*spread, *source.shape[len(indices) :]))
    if place := indexing.place_of_indexed(key, indices):
        order = list(range(len(spread), result.ndim))
        order[place:place] = range(len(spread))
        result = _call("transpose", array, result, axes=order)
    return result._viewed_as(result.shape or (1,) * keep_axis)


def _spread(array: NDArray, shape: Shape) -> NDArray:
    padded = array._viewed_as((1,) * (len(shape) - array.ndim) + array.shape)
    return padded if padded.shape == shape else _call("broadcast_to", array, padded, shape=shape)


def get_item(array: NDArray, key: Any) -> NDArray:
    key = _normalize(key)
    return (_slice if all(map(indexing.is_basic, key)) else _gather)(
        array, key, indexing.keeps_axis(array)
    )


def set_item(array: NDArray, key: Any, value: Any) -> None:
    key, dtype = _normalize(key), array.spec.dtype
    if not isinstance(value, Array):
        value = _constant(indexing.host_values(value, array.spec), array, value)
    is_basic = all(map(indexing.is_basic, key))
    if is_basic:
        shape = _outline(array.shape, key)[0]
    else:
        places = _call("_arange", array, start=0, stop=array.size, dtype=int64)
        places = _gather(places._viewed_as(array.shape), key, keep_axis=False)
        shape = places.shape
    value = value.as_in_context(array.context).astype(dtype, copy=False)
    value = value._viewed_as(indexing.fitted(value.shape, shape))
    if not (count := math.prod(shape)):
        return
    value = _spread(value, shape)
    if is_basic:
        bounds = slice_bounds(key, array.ndim)
        spans = map(slice, *bounds.values())
        value = value._viewed_as(tuple(len(range(n)[span]) for n, span in zip(array.shape, spans)))
        is_whole = value.shape == array.shape and all((n or 1) > 0 for n in bounds["step"])
        result = (
            _call("_copy", array, value)
            if is_whole
            else _call("_slice_assign", array, array, value, **bounds)
        )
    else:
        flat = array._viewed_as((array.size,)), value._viewed_as((count,))
        places = places._viewed_as((1, count))
        result = _call("_scatter_set_nd", array, *flat, places, shape=(array.size,))
    modes.tracer.write(array, modes.tracer.read(result._viewed_as(array.shape)))
