"""Lazy updates: take the rows that a gradient has, step them as dense arrays, and put them back."""

from collections.abc import Callable, Sequence

import numpy as np

from ...backends import Buffer
from ...backends.device import to_host
from ...context import cpu, device_of
from ..ndarray import NDArray
from .arrays import BaseSparseNDArray, RowSparseNDArray
from .kernels import capacity, coalesce, padded

Step = Callable[[Sequence[NDArray]], object]  # updates the weight and the states in place


def take_step(step: Step, arrays: Sequence[NDArray], is_lazy: bool) -> None:
    """`arrays` are the weight, the gradient and the states, of any storage types."""
    weight, grad, *states = arrays
    tables, device = [array._for_writing() for array in (weight, *states)], weight.device
    if not (is_lazy and isinstance(grad, RowSparseNDArray)):
        step([tables[0], grad._dense(), *tables[1:]])
        return
    rows, values = grad.storage.indices, grad.storage.values
    if not values.size:
        return
    length = capacity(len(rows))
    device.activate()
    picked = padded(device, rows, length)
    parts = [NDArray.own(table.buffer.take(picked, 0), device) for table in tables]
    step([parts[0], NDArray.own(padded(device, values, length), device), *parts[1:]])
    for table, part in zip(tables, parts):
        table.storage.version += 1
        table.buffer[rows] = part.buffer[: len(rows)]


def spread_rows(copies: Sequence[NDArray], grad: RowSparseNDArray) -> None:
    """Send other devices the rows of the first copy that a lazy step with `grad` has changed."""
    first, *others = (array._for_writing() for array in copies)
    rows = grad.storage.indices
    if len(rows):
        values = first.device.run(first.buffer.take, rows, 0)
        for table in others:
            device = table.device
            table.storage.version += 1
            device.run(table.buffer.__setitem__, device.copy(rows), device.copy(values))


def entries_of(array: BaseSparseNDArray) -> tuple[Buffer, Buffer]:
    """The keys and the values on the host, as ranks send them to each other."""
    return to_host(array._keys()), to_host(array.storage.values)


def set_to_sum(array: BaseSparseNDArray, entries: Sequence[tuple[Buffer, Buffer]]) -> None:
    """The sum is taken on the host, where it comes to the same bits on every rank."""
    host = device_of(cpu())
    total = coalesce(host, *map(np.concatenate, zip(*entries)))
    array._from_keys(array.shape, host, *total).copyto(array)
