"""DataLoader: batches from a data set, made here or in workers."""

import collections
import contextlib
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import connection
from typing import Any

import numpy as np

from ... import ndarray as nd, random as mx_random
from ...base.errors import MXNetError, check_argument
from ...context import cpu
from ...ndarray import NDArray
from .sampler import BatchSampler, RandomSampler, SequentialSampler


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples into an array; or, if they are tuples, into a list of arrays."""
    first = data[0]
    if isinstance(first, tuple):
        return [default_batchify_fn(part) for part in zip(*data)]
    if isinstance(first, NDArray) and first.device.kind != "cpu":
        return nd.stack(*data)
    arrays = [item.buffer if isinstance(item, NDArray) else np.asarray(item) for item in data]
    shapes = sorted({array.shape for array in arrays})
    check_argument(len(shapes) == 1, f"samples of the shapes {shapes[:4]} do not make a batch")
    stacked = np.array(arrays)
    return nd.array(stacked, first.context if isinstance(first, NDArray) else None, stacked.dtype)


default_mp_batchify_fn = default_batchify_fn


def _serve(job: Callable[[Any], Any], pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(0)
    requests: queue.SimpleQueue[tuple[Any, int]] = queue.SimpleQueue()

    def listen() -> None:
        """Always reading, so that the two ends never both wait to write."""
        parent: Any = multiprocessing.parent_process()
        with contextlib.suppress(EOFError, OSError):
            while parent.sentinel not in connection.wait([pipe, parent.sentinel]):
                requests.put(pipe.recv())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        indices, seed = requests.get()
        random.seed(seed)  # or every fork would augment alike
        np.random.seed(seed)
        mx_random.seed(seed, cpu())
        try:
            with cpu():
                pipe.send((job(indices), None, ""))
        except Exception as error:
            pipe.send((None, _portable(error), traceback.format_exc()))


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return MXNetError(f"{type(error).__name__}: {error}")
    return error


class _Worker:
    """A forked process that makes the batches it is asked for, in order."""

    def __init__(self, job: Callable[[Any], Any]) -> None:
        # A fork, since scripts pass lambdas, which cannot be pickled.
        forks = "fork" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("fork" if forks else None)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(job, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def submit(self, indices: Any, seed: int) -> Callable[[float], Any]:
        with contextlib.suppress(OSError):  # its death is reported with the result
            self._pipe.send((indices, seed))
        return self._result

    def _result(self, timeout: float) -> Any:
        try:
            if not self._pipe.poll(timeout):
                raise MXNetError(f"no batch came within the timeout of {timeout} s")
            batch, error, trace = self._pipe.recv()
        except (EOFError, OSError):
            raise MXNetError("a DataLoader worker died; it may have run out of memory") from None
        if trace:
            raise error from MXNetError(f"in a DataLoader worker:\n{trace}")
        return batch

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


class _MultiWorkerIter:
    """One epoch's batches, in order, from workers that end with it."""

    def __init__(self, loader: "DataLoader") -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[Any]:
        loader = self._loader
        with contextlib.ExitStack() as cleanup:
            results = self._submitted(cleanup)
            pending = collections.deque(itertools.islice(results, max(loader._prefetch, 1)))
            while pending:
                batch = pending.popleft()(loader._timeout)
                pending.extend(itertools.islice(results, 1))
                yield batch

    def _submitted(self, cleanup: contextlib.ExitStack) -> Iterator[Callable[[float], Any]]:
        """For each batch, a function that waits for it."""
        loader, workers = self._loader, []
        if loader._thread_pool:
            pool = ThreadPoolExecutor(loader._num_workers)
            cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
            return (pool.submit(loader._batch, batch).result for batch in loader._batch_sampler)
        for _ in range(loader._num_workers):
            workers.append(_Worker(loader._batch))
            cleanup.callback(workers[-1].stop)
        seeds = random.Random(float(nd.random.uniform(ctx=cpu(), dtype="float64")))
        turns = zip(itertools.cycle(workers), loader._batch_sampler)
        return (worker.submit(batch, seeds.getrandbits(32)) for worker, batch in turns)


class DataLoader:
    """Iterates over batches of a data set.

    Give `batch_size`, with `shuffle` or a `sampler`; or else a `batch_sampler`. With `num_workers`,
    that many processes (or threads, with `thread_pool`) stay `prefetch` batches ahead, and wait at
    most `timeout` seconds for one. Every copy to a GPU is staged in pinned memory, and workers
    start anew each epoch, so `pin_memory`, `pin_device_id` and `auto_reload` change nothing.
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
        self._num_workers, self._thread_pool, self._timeout = (
            max(num_workers, 0),
            thread_pool,
            timeout,
        )
        self._prefetch = 2 * self._num_workers if prefetch is None else prefetch

    def _batch(self, indices: Any) -> Any:
        return self._batchify_fn([self._dataset[index] for index in indices])

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._num_workers:
            return iter(_MultiWorkerIter(self))
        # Not `map`, which would take a data set's StopIteration for the end of the epoch.
        return (self._batch(indices) for indices in self._batch_sampler)
