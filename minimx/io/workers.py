"""Forked worker processes that fill the ring. They fork, since scripts pass them lambdas.

A result crosses the pipe as a pickle whose large arrays are out of band: only their places in
the slot travel.
"""

import collections
import contextlib
import gc
import io
import mmap
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import profiler, random as mx_random
from ..backends import get_device, threads
from ..base.errors import MXNetError, check
from ..context import cpu
from ..ndarray import NDArray
from .ring import Arena, Slot, forks

# A smaller array is copied out of its slot, so that keeping the labels does not hold the images.
_SMALL_BYTES = 1 << 16
_POLL_SECONDS = 0.5


class Part(NamedTuple):
    """The samples that fill some rows of a batch."""

    samples: Sequence[Any]
    first_row: int
    batch_size: int
    seed: int  # for the generators that a user's function draws from


Job = Callable[[Part, Arena], Any]


class Packed(NamedTuple):
    """A result as a pickle, and the (offset, size) in the slot of each array left out of it."""

    pickled: bytes
    places: list[tuple[int, int]]

    def unpack(self, memory: Any, copy: bool) -> Any:
        views = (memory[offset : offset + size] for offset, size in self.places)
        buffers = [view.copy() if copy or view.size < _SMALL_BYTES else view for view in views]
        return pickle.loads(self.pickled, buffers=buffers)


def _host_array(buffer: Any, name: str, index: int) -> NDArray:
    return NDArray.own(buffer, get_device(name, index))


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is NDArray and obj.device.kind == "cpu":
            return _host_array, (obj.buffer, obj.device.name, obj.device.index)
        return NotImplemented


def _pack(result: Any, arena: Arena) -> Packed:
    places = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        content = np.frombuffer(buffer.raw(), np.uint8)
        offset = arena.offset_of(content)
        if offset is None and content.size >= _SMALL_BYTES:
            target = arena.empty(content.shape, np.uint8)
            offset = arena.offset_of(target)
            if offset is not None:
                target[...] = content
        if offset is not None:
            places.append((offset, content.size))
        return offset is None

    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=is_in_band).dump(result)
    return Packed(file.getvalue(), places)


def _portable(error: Exception) -> Exception:
    """The error if it survives pickling, and otherwise an MXNetError with its text."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return MXNetError(f"{type(error).__name__}: {error}")
    return error


def _become_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # collecting would copy the parent's pages, and could free its GPU arrays
    profiler.pause()
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # the workers fill the cores already
    threads.use_one_thread()
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(0)
    # Once glibc has freed a block this large, it recycles smaller ones instead of mapping each.
    np.empty(30 << 20, np.uint8)


def _serve(job: Job, slots: Sequence[Slot], pipe: Any, parent: int, done: Any) -> None:
    _become_worker()
    requests: queue.SimpleQueue[tuple[Part, int | None]] = queue.SimpleQueue()

    def listen() -> None:
        """Always reading, so that the two ends never both wait to write."""
        with contextlib.suppress(EOFError, OSError):
            while os.getppid() == parent:
                if pipe.poll(_POLL_SECONDS):
                    requests.put(pipe.recv())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        part, slot = requests.get()
        random.seed(part.seed)  # or every fork would augment alike
        np.random.seed(part.seed)
        mx_random.seed(part.seed, cpu())
        arena = Arena(np.frombuffer(b"" if slot is None else slots[slot], np.uint8))
        try:
            with cpu():
                pipe.send((_pack(job(part, arena), arena), None, ""))
        except Exception as error:
            pipe.send((None, _portable(error), traceback.format_exc()))
        if slot is not None:
            slots[slot].touch(arena.used)
        done += 1


@dataclass
class Ticket:
    """A part that was asked for. It holds the slot until the worker has answered."""

    worker: int
    memory: Any
    reply: tuple[Packed, Exception | None, str] | None = None


def _stop(owner: int, processes: list[Any], pipes: list[Any]) -> None:
    if os.getpid() == owner:
        for process in processes:
            process.kill()
        for process, pipe in zip(processes, pipes):
            process.join()
            pipe.close()


class WorkerPool:
    """Processes that share out parts, and each answer in order. They end when it is dropped.

    They take strict turns, so that a job with state, such as a data set's own generator, repeats
    from run to run. For a job that `is_pure` the least busy is next, so no slow core sets the pace.
    """

    def __init__(self, job: Job, count: int, slots: Sequence[Slot], is_pure: bool) -> None:
        self._is_pure = is_pure
        self._processes: list[Any] = []
        self._pipes: list[Any] = []
        self._unanswered = [collections.deque[Ticket]() for _ in range(count)]
        self._given = dict.fromkeys(range(count), 0)  # parts by worker; the latest chosen is last
        self._done = np.frombuffer(mmap.mmap(-1, 8 * count), np.int64)  # which the workers count
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._pipes)
        context = multiprocessing.get_context("fork")
        forks.is_worker = True
        try:
            for worker in range(count):
                ours, theirs = context.Pipe()
                arguments = job, slots, theirs, os.getpid(), self._done[worker : worker + 1]
                process = context.Process(target=_serve, args=arguments, daemon=True)
                process.start()
                theirs.close()
                self._processes.append(process)
                self._pipes.append(ours)
        finally:
            forks.is_worker = False

    def _next_worker(self) -> int:
        given, done = self._given, self._done.tolist()
        worker = min(given, key=lambda it: given[it] - done[it] if self._is_pure else 0)
        given[worker] = given.pop(worker) + 1
        return worker

    def submit(self, part: Part, slot: int | None, memory: Any) -> Ticket:
        ticket = Ticket(self._next_worker(), memory)
        self._unanswered[ticket.worker].append(ticket)
        with contextlib.suppress(OSError):  # a death is reported with the result
            self._pipes[ticket.worker].send((part, slot))
        return ticket

    def result(self, ticket: Ticket, timeout: float | None) -> Packed:
        """Earlier answers of the same worker go to their tickets, which may be another loop's."""
        while ticket.reply is None:
            reply = self._receive(ticket.worker, timeout)
            self._unanswered[ticket.worker].popleft().reply = reply
        packed, error, trace = ticket.reply
        if error is not None:
            raise error from MXNetError(f"in a data worker:\n{trace}")
        return packed

    def _receive(self, worker: int, timeout: float | None) -> Any:
        check(self.close.alive, "the data workers were stopped by an earlier error")
        pipe, start = self._pipes[worker], time.monotonic()
        try:
            while not pipe.poll(min(_POLL_SECONDS, timeout or _POLL_SECONDS)):
                if not all(process.is_alive() for process in self._processes):
                    raise EOFError
                is_in_time = timeout is None or time.monotonic() - start < timeout
                check(is_in_time, f"no batch came within the timeout of {timeout} s")
            return pipe.recv()
        except (EOFError, OSError):
            raise MXNetError("a data worker died; it may have run out of memory") from None
