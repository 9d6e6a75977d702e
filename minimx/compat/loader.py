"""The parts of MXNet's DataLoader from which libraries build loaders of their own."""

import pickle
from collections.abc import Callable
from multiprocessing.pool import AsyncResult, Pool
from typing import Any, Self

from ..context import Context, cpu_pinned
from ..ndarray import NDArray


def as_in_context(batch: Any, ctx: Context) -> Any:
    """The arrays in nested lists, moved. Anything else stays as it is."""
    if isinstance(batch, list | tuple):
        return [as_in_context(item, ctx) for item in batch]
    return batch.as_in_context(ctx) if isinstance(batch, NDArray) else batch


class MultiWorkerIter:
    """The batches that `worker_fn` makes and pickles in a pool, in the sampler's order.

    A subclass may replace `_push_next`, so the attributes have MXNet's names.
    """

    def __init__(
        self,
        worker_pool: Pool,
        batchify_fn: Callable[[Any], Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        *,
        worker_fn: Callable[..., bytes],
        prefetch: int = 0,
        timeout: float = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._pin_memory, self._pin_device_id, self._timeout = pin_memory, pin_device_id, timeout
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._data_buffer: dict[int, AsyncResult[bytes]] = {}
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        if (samples := next(self._iter, None)) is not None:
            job = self._worker_pool.apply_async(self._worker_fn, (samples, self._batchify_fn))
            self._data_buffer[self._sent_idx] = job
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        oldest = self._data_buffer.pop(min(self._data_buffer))
        batch = pickle.loads(oldest.get(self._timeout))
        return as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch
