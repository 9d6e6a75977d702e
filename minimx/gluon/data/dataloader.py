"""DataLoader: batches from a data set, made here or in workers."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import ndarray as nd
from ...backends import Device
from ...base import seeding
from ...base.errors import ArgumentError, check_argument
from ...base.faces import in_face, in_nd
from ...base.modes import mode_scope, modes
from ...base.unsupported import refused
from ...context import cpu_pinned, device_of
from ...io.prefetch import Prefetcher, timed
from ...io.ring import Arena
from ...io.workers import Part
from ...ndarray import NDArray
from .purity import is_pure
from .sampler import BatchSampler, RandomSampler, SequentialSampler


@in_nd
def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack N samples of one shape into an array (N, ...); tuples, into a list of arrays."""
    first = data[0]
    if isinstance(first, tuple):
        return [default_batchify_fn(part) for part in zip(*data)]
    if isinstance(first, NDArray) and first.device.kind != "cpu":
        return nd.stack(*data)
    arrays = [x._dense("a batch").buffer if isinstance(x, NDArray) else np.asarray(x) for x in data]
    if not isinstance(first, NDArray) and arrays[0].dtype.kind in "OSU":
        kind = type(first).__name__
        raise ArgumentError(f"a {kind} of a sample does not make an array: give a batchify_fn")
    shapes = sorted({array.shape for array in arrays})
    check_argument(len(shapes) == 1, f"samples of the shapes {shapes[:4]} do not make a batch")
    stacked = np.array(arrays)
    return nd.array(stacked, first.context if isinstance(first, NDArray) else None, stacked.dtype)


default_mp_batchify_fn = default_batchify_fn


def _columns(sample: Any, rows: int, arena: Arena) -> Any:
    """Empty arrays in shared memory, nested and shaped as a batch of `rows` such samples is."""
    if isinstance(sample, tuple):
        return [_columns(item, rows, arena) for item in sample]
    one = default_batchify_fn([sample])
    return NDArray.own(arena.empty((rows, *one.shape[1:]), one.dtype), one.device)


def _store(columns: Any, row: int, sample: Any) -> bool:
    """Write a sample into its row. False if its nesting, shape or dtype is not the batch's."""
    if isinstance(columns, list):
        is_alike = isinstance(sample, tuple) and len(sample) == len(columns)
        return is_alike and all(map(_store, columns, itertools.repeat(row), sample))
    values = sample.buffer if isinstance(sample, NDArray) else np.asarray(sample)
    is_alike = isinstance(values, np.ndarray) and values.dtype == columns.buffer.dtype
    if is_alike := is_alike and values.shape == columns.shape[1:]:
        columns.buffer[row] = values
    return is_alike


def _make_batch(dataset: Any, batchify_fn: Any, part: Part, arena: Arena | None) -> Any:
    """A whole batch; or for a worker's part of one, the batch's arrays with those rows written.

    None if the part does not fit the shared memory, or if its samples are not all alike.
    """
    if arena is None or len(part.samples) == part.batch_size:
        return batchify_fn([seeding.read_sample(dataset, *sample) for sample in part.samples])
    columns = None
    for row, (index, key) in enumerate(part.samples, part.first_row):
        sample = seeding.read_sample(dataset, index, key)
        if columns is None:
            columns = _columns(sample, part.batch_size, arena)
        if arena.has_overflowed or not _store(columns, row, sample):
            return None
    return columns


def _make_in_worker(flags: dict[str, bool], *arguments: Any) -> Any:
    """`_make_batch` under the loader's modes. It gives NDArrays, which return without a copy."""
    with mode_scope(**flags):
        batch = _make_batch(*arguments)
    return in_face(batch, False) if flags["np_array"] else batch


def _in_numpy(batches: Any) -> Iterator[Any]:
    with contextlib.closing(batches):
        yield from (in_face(batch, True) for batch in batches)


def _pinned(batch: Any, device: Device) -> Any:
    """The same arrays in the same nesting, with those on the CPU counted as pinned."""
    if isinstance(batch, NDArray) and batch.device.kind == "cpu":
        return type(batch)(batch.buffer, batch.spec, device, batch.storage)
    if type(batch) in (list, tuple):
        return type(batch)(_pinned(item, device) for item in batch)
    return batch


class DataLoader:
    """Iterates over the batches of a data set, one epoch for each `for` loop.

    Samples (image, label) give batches [images, labels], each with a new first axis. Give
    `batch_size`, perhaps with `shuffle` or a `sampler`; or else give a `batch_sampler`.

    Args:
        dataset: Anything with a length and samples by index.
        batch_size: The number of samples in a batch.
        shuffle: Whether each epoch has a new order, from NumPy's generator.
        sampler: Gives the indices of an epoch, in the place of `shuffle`.
        last_batch: What becomes of a short last batch: "keep", the default, "discard", or
            "rollover" into the next epoch.
        batch_sampler: Gives the list of indices of each batch.
        batchify_fn: Makes a batch from a list of samples. By default they are stacked.
        num_workers: How many processes make batches; with 0 the loop itself does. They start at
            the first batch and last as long as the loader, so they see no later change of the data.
        pin_memory, pin_device_id: Whether the batches' context is `cpu_pinned(pin_device_id)`.
            Workers' batches are page-locked anyway, whenever a GPU is in use.
        prefetch: How many batches are under way. By default, enough to keep the workers busy.
        thread_pool: Whether the workers are threads.
        timeout: The most seconds to wait for a worker.
        auto_reload: It has no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        if batch_sampler is None:
            check_argument(batch_size is not None, "give batch_size or batch_sampler")
            check_argument(sampler is None or not shuffle, "give shuffle or sampler, but not both")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size or 0, last_batch or "keep")
        else:
            is_alone = not shuffle and batch_size is sampler is last_batch is None
            check_argument(
                is_alone, "batch_sampler replaces batch_size, shuffle, sampler and last_batch"
            )
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._num_workers = max(num_workers, 0)
        self._prefetch, self._thread_pool, self._timeout = prefetch, thread_pool, timeout

    @functools.cached_property
    def _prefetcher(self) -> Prefetcher:
        flags = {"np_shape": modes.np_shape, "np_array": modes.np_array}
        return Prefetcher(
            functools.partial(_make_in_worker, flags, self._dataset, self._batchify_fn),
            self._num_workers,
            splits=self._batchify_fn is default_batchify_fn,
            ahead=None if self._prefetch is None else max(self._prefetch, 1),
            use_threads=self._thread_pool,
            timeout=self._timeout,
            is_pure=self._batchify_fn is default_batchify_fn and is_pure(self._dataset),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prefetcher"}

    refresh = refused("DataLoader.refresh; each loop over the loader starts an epoch")
    clean = refused("DataLoader.clean; drop the loader to end its workers")

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if not self._pin_memory:
            return self._batches()
        device = device_of(cpu_pinned(self._pin_device_id))
        return (_pinned(batch, device) for batch in self._batches())

    def _batches(self) -> Iterator[Any]:
        epoch = seeding.epochs.getrandbits(64)
        keys = itertools.count(epoch << 64)
        batches = (list(zip(indices, keys)) for indices in self._batch_sampler)
        if self._num_workers:
            made = self._prefetcher.run(batches, epoch)
            return timed(_in_numpy(made) if modes.np_array else made)
        make = functools.partial(_make_batch, self._dataset, self._batchify_fn)
        # Not `map`, which would take a data set's StopIteration for the end of the epoch.
        return timed(make(Part(samples, 0, len(samples), 0), None) for samples in batches)
