"""The ring of shared memory that workers write batches into.

Its slots are anonymous mappings, made before the workers fork, so they need no /dev/shm and leave
no file behind. A slot only reserves addresses: memory is taken as far as a batch fills it.
"""

import contextlib
import mmap
import os
import select
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..backends import open_devices
from ..base.forking import at_fork

_ALIGNMENT = 256
_LOCK_GRAIN = 1 << 21  # batches that grow a little at a time are not page-locked anew each time


class Slot(mmap.mmap):
    """Room for one batch. It is in use for as long as any array views its lease."""

    def __init__(self, fileno: int, length: int) -> None:
        self._owner = os.getpid()
        self._lease: Callable[[], Any] = lambda: None
        self._locked_bytes = self._touched_bytes = 0
        self._unlock: Callable[[], None] = lambda: None

    @property
    def is_free(self) -> bool:
        return self._lease() is None

    def lease(self) -> Any:
        """All its bytes. NumPy makes this array the base of every view, which keeps it alive."""
        memory = np.frombuffer(self, np.uint8)
        self._lease = weakref.ref(memory)
        return memory

    def page_lock(self, memory: Any, extent: int) -> None:
        """Let a GPU that is in use read the first `extent` bytes of the lease directly."""
        if extent <= self._locked_bytes:
            return
        if gpus := [device for device in open_devices() if device.kind == "gpu"]:
            self._unlock()
            self._locked_bytes = extent + -extent % _LOCK_GRAIN
            self._unlock = gpus[0].page_lock(memory[: self._locked_bytes])

    def touch(self, extent: int) -> None:
        """Map the first `extent` bytes into this process.

        A worker writes other rows of the slot each time. A read maps many pages in one fault,
        where each of those writes would take a fault for every page.
        """
        if extent > self._touched_bytes:
            self[self._touched_bytes : extent : mmap.PAGESIZE]
            self._touched_bytes = extent

    def __del__(self) -> None:
        if self._owner == os.getpid() and not sys.is_finalizing():
            self._unlock()
            # Other loaders' workers have inherited the mapping, so unmapping alone frees nothing.
            with contextlib.suppress(AttributeError, OSError):
                self.madvise(mmap.MADV_REMOVE)


def reserve(count: int, size: int) -> list[Slot]:
    """As many of `count` slots as the system grants. A batch without a slot takes a pipe."""
    slots: list[Slot] = []
    with contextlib.suppress(OSError):
        while len(slots) < count:
            slots.append(Slot(-1, size))
    return slots


class Arena:
    """Hands out arrays from a slot, in order: workers that ask alike get the same places."""

    def __init__(self, memory: Any) -> None:
        self._memory, self.used = memory, 0
        self.has_overflowed = False

    @staticmethod
    def size_for(sizes: Iterable[int]) -> int:
        """The bytes that arrays of these sizes take together."""
        return sum(size + _ALIGNMENT for size in sizes)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """An array in the slot, or else in the process's own memory."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        start = self.used + -self.used % _ALIGNMENT
        if start + size > self._memory.size:
            self.has_overflowed = True
            return np.empty(shape, dtype)
        self.used = start + size
        return self._memory[start : self.used].view(dtype).reshape(shape)

    def offset_of(self, array: Any) -> int | None:
        """Where an array lies in the slot, if it does."""
        offset = int(array.ctypes.data - self._memory.ctypes.data)
        return offset if 0 <= offset < self._memory.size else None


class _Forks(threading.local):
    """A child process shares the batches that the script held when it forked.

    So their leases are held here until the child has ended, which closes its end of a pipe.
    """

    is_worker = False  # our own workers read no batch
    pipe: tuple[int, int] | None = None

    delivered: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
    _held: dict[int, list[Any]] = {}

    def before(self) -> None:
        leases = [] if self.is_worker else list(self.delivered.values())
        self.pipe = os.pipe() if leases else None
        if self.pipe:
            self._held[self.pipe[0]] = leases

    def after_in_parent(self) -> None:
        if self.pipe:
            os.close(self.pipe[1])

    def release_ended(self) -> None:
        for end in list(self._held):
            watch = select.poll()
            watch.register(end)
            if watch.poll(0) and self._held.pop(end, []):
                os.close(end)


forks = _Forks()
at_fork(before=forks.before, after_in_parent=forks.after_in_parent)
