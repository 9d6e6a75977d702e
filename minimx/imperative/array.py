"""The array that the faces wrap."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ..backends import Buffer, Device
from ..base.forking import at_fork
from ..ir import NUMBER, Spec

if TYPE_CHECKING:
    from .tape import Origin

T = TypeVar("T")


class Storage:
    """What an array and its views have in common."""

    version = 0  # counts the writes
    is_shared = False  # with another library, whose writes cannot be counted
    is_saved = False  # whether a backward pass has had to read it
    backups: Any = None  # of the states that lie in it, by address: see undo.py


def versions(storages: Iterable[Storage]) -> list[int] | None:
    """The storages' write counts; None if another library shares one, and may write unseen."""
    found = [-1 if storage.is_shared else storage.version for storage in storages]
    return None if -1 in found else found


class Watch(list[tuple[Storage, int]]):
    """The storages that a backward pass will read, each with the version that it expects."""

    def has_changed(self) -> bool:
        for storage, version in self:  # noqa: SIM110 (a generator takes twice as long)
            if storage.version != version:
                return True
        return False


_random_lock = threading.RLock()
at_fork(
    before=_random_lock.acquire,
    after_in_parent=_random_lock.release,
    after_in_child=_random_lock.release,
)


def writing(written: Sequence[Storage], draws: bool, run: Callable[..., T], *args: Any) -> T:
    """Call `run(*args)`, and count it as a write to these storages.

    The write is counted before, in case Ctrl-C interrupts it, and again after, in case another
    thread has read the version meanwhile. Graphs that draw random numbers run one at a time.
    """
    for storage in written:
        storage.version += 1
    if draws:
        with _random_lock:
            result = run(*args)
    else:
        result = run(*args)
    for storage in written:
        storage.version += 1
    return result


class Array:
    """A dense buffer on a device. `origin` is its place on the tape, if it has one."""

    __slots__ = ("__dict__", "__weakref__", "buffer", "device", "origin", "spec", "storage")
    bases: Sequence[Callable[[], Array | None]] = ()  # weakly, the arrays that it is a view of
    is_sparse = False  # if it is, `buffer` is a dense copy, so a write to that would be lost
    parameter: Callable[[], Any] = type(None)  # weakly, the Parameter whose value it is

    def __init__(self, buffer: Buffer, spec: Spec, device: Device, storage: Storage) -> None:
        self.buffer = buffer
        self.spec = spec
        self.device = device
        self.storage = storage
        self.origin: Origin | None = None

    @classmethod
    def own(cls, buffer: Buffer, device: Device) -> Self:
        """An array for a buffer that no other array has."""
        return cls(buffer, Spec(buffer.shape, buffer.dtype), device, Storage())

    @classmethod
    def allocate(cls, spec: Spec, device: Device) -> Self:
        """A new array of this spec on a device, with its elements uninitialized."""
        return cls(device.empty(spec), spec, device, Storage())

    def view(self, buffer: Buffer) -> Self:
        """An array for a dense part of this one's buffer. It is not on the tape."""
        view = type(self)(buffer, Spec(buffer.shape, buffer.dtype), self.device, self.storage)
        view.bases = (
            [*(base for base in self.bases if base() is not None), weakref.ref(self)]
            if self.bases
            else [weakref.ref(self)]
        )
        return view

    def write(self, source: Buffer) -> None:
        """Take the contents of a buffer of the same spec, from any device."""
        self.storage.version += 1  # first, so that an interruption cannot hide the write
        self.device.write(self.buffer, source)


class NumberArgument(Array):
    """A Python number in the place of an array."""

    __slots__ = ()
    spec, origin, storage = NUMBER, None, Storage()

    def __init__(self, value: float) -> None:
        self.buffer = value
