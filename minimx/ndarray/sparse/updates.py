"""Lazy updates: take the rows that a gradient has, step them as dense arrays, and put them back."""

from collections.abc import Callable, Sequence

import numpy as np

from ...backends import Buffer
from ...backends.device import to_host
from ...base.modes import mode_scope
from ...context import cpu, device_of
from ...imperative.dispatch import evaluate
from ...ir import Value
from ...ops.primitives.gather import take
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
    with mode_scope(recording=False):
        parts = evaluate(_rows_of, [NDArray.own(padded(device, rows, length), device), *tables])
    step([parts[0], NDArray.own(padded(device, values, length), device), *parts[1:]])
    for table, part in zip(tables, parts):
        _put_rows(table, rows, part.buffer)


def _rows_of(rows: Value, *tables: Value) -> list[Value]:
    return [take(table, rows) for table in tables]


def _put_rows(table: NDArray, rows: Buffer, values: Buffer) -> None:
    """`table[rows] = values`, ignoring any padding at the end of `values`."""
    table.storage.version += 1
    if table.device.kind == "gpu":
        from ...ops.cuda.gather import put_rows

        table.device.run(put_rows, table.buffer, rows, values)
    else:
        table.buffer[rows] = values[: len(rows)]


def spread_rows(copies: Sequence[NDArray], grad: RowSparseNDArray) -> None:
    """Send other devices the rows of the first copy that a lazy step with `grad` has changed."""
    first, *others = (array._for_writing() for array in copies)
    rows = grad.storage.indices
    if grad.storage.values.size:
        values = first.device.run(first.buffer.take, rows, 0)
        for table in others:
            _put_rows(table, table.device.copy(rows), table.device.copy(values))


def entries_of(array: BaseSparseNDArray) -> tuple[Buffer, Buffer]:
    """The keys and the values on the host, as ranks send them to each other."""
    return to_host(array._keys()), to_host(array.storage.values)


def set_to_sum(array: BaseSparseNDArray, entries: Sequence[tuple[Buffer, Buffer]]) -> None:
    """The sum is taken on the host, where it comes to the same bits on every rank."""
    host = device_of(cpu())
    total = coalesce(host, *map(np.concatenate, zip(*entries)))
    array._from_keys(array.shape, host, *total).copyto(array)
