"""Reusing the buffers of recurring calls, so that each step of a loop has the same addresses.

A CUDA graph can only be replayed on the same addresses, but CuPy's pool hands out equal blocks in
no fixed order, and making an array takes as long as a small kernel. So the arrays themselves are
kept, and the first that nothing else refers to is taken. Large arrays are not kept: their kernels
hide the host's time.
"""

import sys
import threading

from ..backends import Buffer, Device
from ..base.dtypes import uint8
from ..ir import Spec

LARGEST_BYTES = 32 << 20
_MOST_ALIKE = 256  # buffers of one spec, since they are searched in turn
# The budget is _SPARE times the peak in use plus _SPARE_BYTES, up to 1 / _SHARE of the device.
_SPARE, _SPARE_BYTES = 2, 8 << 20
_SHARE = 16
_PAUSE = 8  # after the budget was full, this many misses pass before it looks for room again
_NONE: list[Buffer] = []


def _idle(buffers: list[Buffer]) -> Buffer:
    """The first buffer that only this list refers to, or None. A view counts as a reference."""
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
    """The buffers that one device keeps for reuse, by spec."""

    def __init__(self, device: Device) -> None:
        self._device, self._lock = device, threading.Lock()
        self._kept: dict[Spec, list[Buffer]] = {}  # the most recently missed last
        self._pause, self._arena = 0, Spec((0,), uint8)
        self._peak, self._room = 0, device.memory_info()[1] // _SHARE

    def take(self, spec: Spec) -> Buffer:
        found = _idle(self._kept.get(spec, _NONE))
        return self._new(spec) if found is None else found

    def take_arena(self, size: int) -> Buffer:
        """A buffer for a call's temporaries. All calls share one, of the largest size so far."""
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
        """Drop idle buffers until `wanted` more bytes fit the budget, and say whether they do."""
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
