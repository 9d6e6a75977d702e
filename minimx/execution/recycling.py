"""Reusing the buffers of recurring calls, so that each step of a loop has the same addresses.

CuPy's pool hands out equal blocks in no fixed order, and making an array takes it as long as a
small kernel runs. Here the arrays themselves are kept, and the first that nothing else refers to
is taken. Only small ones are: a large one's kernel hides the host's time.
"""

import sys
import threading

from ..backends import Buffer, Device
from ..base.dtypes import uint8
from ..ir import Spec

LARGEST_BYTES = 32 << 20
_MOST_ALIKE = 256  # since they are searched in turn
_SPARE, _SPARE_BYTES = 2, 8 << 20  # it holds no more than this times the most that were in use
_SHARE = 16  # nor more than this part of the device's memory
_PAUSE = 8  # misses for which it does not look for room again, once it was full
_NONE: list[Buffer] = []


def _idle(buffers: list[Buffer]) -> Buffer:
    """A view refers to its base, so it keeps that busy too."""
    for buffer in buffers:
        if sys.getrefcount(buffer) <= _UNUSED:
            return buffer
    return None


def _references(buffers: list[object]) -> int:
    for buffer in buffers:
        return sys.getrefcount(buffer)
    return 0


_UNUSED = _references([object()])  # what the search itself adds depends on Python's version


class Recycler:
    def __init__(self, device: Device) -> None:
        self._device, self._lock = device, threading.Lock()
        self._kept: dict[Spec, list[Buffer]] = {}  # the most recently missed last
        self._pause, self._arena = 0, Spec((0,), uint8)
        self._peak, self._room = 0, device.memory_info()[1] // _SHARE

    def take(self, spec: Spec) -> Buffer:
        found = _idle(self._kept.get(spec, _NONE))
        return self._new(spec) if found is None else found

    def take_arena(self, size: int) -> Buffer:
        """Calls run in turn, so they share one, which is as large as any has needed."""
        arena = self._arena
        if size > arena.shape[0]:
            arena = self._arena = arena.with_shape([size])
        return self.take(arena)

    def _new(self, spec: Spec) -> Buffer:
        self._pause -= 1
        if self._pause > 0 or len(self._kept.get(spec, _NONE)) >= _MOST_ALIKE:
            return self._device.empty(spec)
        with self._lock:
            alike = self._kept[spec] = self._kept.pop(spec, [])
            fits = self._make_room(spec.nbytes)
        buffer = self._device.empty(spec)
        if fits:
            alike.append(buffer)
        return buffer

    def _make_room(self, wanted: int) -> bool:
        sizes = {spec: spec.nbytes for spec in self._kept}
        busy = {
            spec: [buffer for buffer in buffers if sys.getrefcount(buffer) > _UNUSED]
            for spec, buffers in self._kept.items()
        }
        self._peak = max(self._peak, wanted + sum(sizes[s] * len(busy[s]) for s in busy))
        excess = wanted + sum(sizes[spec] * len(buffers) for spec, buffers in self._kept.items())
        excess -= min(_SPARE * self._peak + _SPARE_BYTES, self._room)
        self._pause = _PAUSE if excess > 0 else 0
        for spec in list(self._kept)[:-1]:
            if excess > 0:
                excess -= sizes[spec] * (len(self._kept[spec]) - len(busy[spec]))
                self._kept[spec] = busy[spec]
            if not self._kept[spec]:
                del self._kept[spec]
        return excess <= 0
