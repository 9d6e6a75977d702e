"""Making batches ahead of their use: what `ImageRecordIter` and `DataLoader` share.

A batch is cut into parts, and each worker writes the rows of its part into the batch's slot of
the ring. So the first batch of an epoch comes soon, and a few slots keep many workers busy.
"""

import collections
import itertools
import multiprocessing
import os
import random
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from .. import profiler
from ..base.errors import MXNetError
from . import ring
from .ring import Arena
from .workers import Job, Packed, Part, Ticket, WorkerPool

SLOT_BYTES = 1 << 30  # reserved for a batch of unknown size
_SPARE_SLOTS = 3  # for the batches that the script holds; if it keeps more, those are copies
_MOST_PARTS, _LEAST_ROWS = 8, 16


def timed(batches: Iterator[Any]) -> Iterator[Any]:
    """The same batches. The profiler is told how long the script waited for each."""
    waiting = profiler.Task(profiler.Domain("data"), "waiting for a batch")
    waiting.start()
    for batch in batches:
        waiting.stop()
        yield batch
        waiting.start()


def _parts(whole: Part) -> list[Part]:
    """Cut a batch up. The parts, and so their seeds, do not depend on the number of workers."""
    rows = max(_LEAST_ROWS, -(-whole.batch_size // _MOST_PARTS))
    seeds = random.Random(whole.seed)
    return [
        Part(whole.samples[first : first + rows], first, whole.batch_size, seeds.getrandbits(32))
        for first in range(0, whole.batch_size, rows)
    ] or [whole]


class _Request(NamedTuple):
    whole: Part
    slot: int | None
    memory: Any
    tickets: list[Ticket]


class _Processes:
    """Batches from forked workers, through the ring."""

    def __init__(
        self, job: Job, count: int, slots: int, slot_bytes: int, splits: bool, is_pure: bool
    ) -> None:
        self._slots = ring.reserve(slots, slot_bytes)
        self._pool, self._splits = WorkerPool(job, count, self._slots, is_pure), splits
        self._kept: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.close = self._pool.close

    def free_slot(self) -> int | None:
        ring.forks.release_ended()
        return next((index for index, slot in enumerate(self._slots) if slot.is_free), None)

    def has_room(self) -> bool:
        return not self._slots or self.free_slot() is not None

    def submit(self, whole: Part) -> _Request:
        slot = self.free_slot()
        memory = None if slot is None else self._slots[slot].lease()
        parts = _parts(whole) if self._splits and slot is not None else [whole]
        tickets = [self._pool.submit(part, slot, memory) for part in parts]
        return _Request(whole, slot, memory, tickets)

    def result(self, request: _Request, timeout: float | None) -> Any:
        whole, slot, memory, tickets = request
        packed, *others = (self._pool.result(ticket, timeout) for ticket in tickets)
        if others and (not packed.places or any(other != packed for other in others)):
            # The parts did not fill the same arrays: samples differ, or the slot is too small.
            self._splits = False
            packed = self._pool.result(self._pool.submit(whole, slot, memory), timeout)
        return self._delivered(packed, slot, memory)

    def _delivered(self, packed: Packed, slot: int | None, memory: Any) -> Any:
        if slot is None or not packed.places or len(self._kept) >= _SPARE_SLOTS:
            return packed.unpack(memory, copy=True)
        self._slots[slot].page_lock(memory, max(offset + size for offset, size in packed.places))
        self._kept[slot] = ring.forks.delivered[id(memory)] = memory
        return packed.unpack(memory, copy=False)


class _Threads:
    """Batches from threads, which share the script's memory and its generators."""

    def __init__(self, job: Job, count: int, batch_bytes: int) -> None:
        self._job, self._pool, self._batch_bytes = job, ThreadPoolExecutor(count), batch_bytes

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def has_room(self) -> bool:
        return True

    def submit(self, whole: Part) -> list[Future[Any]]:
        memory = np.empty(self._batch_bytes, np.uint8)
        parts = _parts(whole) if self._batch_bytes else [whole]
        return [self._pool.submit(self._job, part, Arena(memory)) for part in parts]

    def result(self, request: list[Future[Any]], timeout: float | None) -> Any:
        try:
            for future in request:
                future.exception(timeout)
        except TimeoutError:
            raise MXNetError(f"no batch came within the timeout of {timeout} s") from None
        batch, *_ = [future.result() for future in request]
        return batch


def _can_fork() -> bool:
    return hasattr(os, "fork") and not multiprocessing.current_process().daemon


class Prefetcher:
    """Runs `job(part, arena)` in workers, which start at the first batch and last across epochs.

    Args:
        splits: Whether the job can fill some rows of a batch. It then takes the batch's arrays from
            the arena, and returns them; or None, if it needs the whole batch.
        batch_bytes: How much of the arena a batch takes, if that is known.
        ahead: How many batches are under way. By default, enough for two parts for each worker.
        use_threads: Whether the workers are threads even where processes could be forked.
        timeout: How many seconds to wait for a batch.
        is_pure: Whether the job's result follows from its part alone, whichever worker runs it.
    """

    def __init__(
        self,
        job: Job,
        workers: int,
        splits: bool,
        batch_bytes: int = 0,
        ahead: int | None = None,
        use_threads: bool = False,
        timeout: float | None = None,
        is_pure: bool = False,
    ) -> None:
        self._job, self._workers, self._splits = job, workers, splits
        self._batch_bytes, self._ahead = batch_bytes, ahead
        self._use_threads, self._timeout, self._is_pure = use_threads, timeout, is_pure
        self._running: Any = None
        self._owner = 0

    def _start(self, first: Part) -> None:
        forks = not self._use_threads and _can_fork()
        if self._ahead is None:
            splits = self._splits and (forks or self._batch_bytes)
            parts = len(_parts(first)) if splits else 1
            self._ahead = -(-2 * self._workers // parts) + 2
        if forks:
            slots, size = self._ahead + _SPARE_SLOTS, self._batch_bytes or SLOT_BYTES
            self._running = _Processes(
                self._job, self._workers, slots, size, self._splits, self._is_pure
            )
        else:
            self._running = _Threads(self._job, self._workers, self._batch_bytes)

    def run(self, batches: Iterable[Sequence[Any]], seed: int) -> Iterator[Any]:
        """The job's result for each list of samples, in order."""
        seeds = random.Random(seed)
        wholes = (Part(samples, 0, len(samples), seeds.getrandbits(32)) for samples in batches)
        if (first := next(wholes, None)) is None:
            return
        if self._owner != os.getpid():  # a forked copy starts workers of its own
            self._owner, self._lock, self._running = os.getpid(), threading.RLock(), None
        with self._lock:
            if self._running is None:
                self._start(first)
            running = self._running
        waiting, pending = itertools.chain([first], wholes), collections.deque[Any]()
        try:
            self._top_up(running, waiting, pending)
            while pending:
                with self._lock:
                    batch = running.result(pending.popleft(), self._timeout)
                self._top_up(running, waiting, pending)
                yield batch
        except GeneratorExit:
            raise
        except BaseException:  # a pipe may be half read, so the next epoch starts anew
            running.close()
            if self._running is running:
                self._running = None
            raise

    def _top_up(self, running: Any, waiting: Iterator[Part], pending: Any) -> None:
        with self._lock:
            while not pending or (len(pending) < (self._ahead or 0) and running.has_room()):
                if (whole := next(waiting, None)) is None:
                    return
                pending.append(running.submit(whole))
