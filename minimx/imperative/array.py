"""The array that the faces wrap."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from ..backends import Buffer, Device
from ..ir import NUMBER, Spec

if TYPE_CHECKING:
    from .tape import Origin


class Storage:
    """What an array and its views have in common."""

    version = 0  # counts the writes
    is_shared = False  # with another library, whose writes cannot be counted


def stamp(storages: Iterable[Storage]) -> list[int] | None:
    """What stays equal for as long as the contents do; None if that cannot be known."""
    versions = [-1 if storage.is_shared else storage.version for storage in storages]
    return None if -1 in versions else versions


class Array:
    """A dense buffer on a device. `origin` is its place on the tape, if it has one."""

    __slots__ = ("__weakref__", "buffer", "device", "origin", "spec", "storage")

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
        return cls(device.empty(spec), spec, device, Storage())

    def view(self, buffer: Buffer) -> Self:
        """An array for a dense part of this one's buffer. It is not on the tape."""
        return type(self)(buffer, Spec(buffer.shape, buffer.dtype), self.device, self.storage)

    def write(self, source: Buffer) -> None:
        """Take the contents of a buffer of the same spec, from any device."""
        self.device.write(self.buffer, source)
        self.storage.version += 1


class Number(Array):
    """A Python number in the place of an array."""

    __slots__ = ()
    spec, origin, storage = NUMBER, None, Storage()

    def __init__(self, value: float) -> None:
        self.buffer = value
