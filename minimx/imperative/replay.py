"""A routine that is called again and again with the same parameters, and so gets frames."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TypeVar

from ..base.modes import modes
from ..graph.frame import Frame
from .array import Array, Storage
from .routine import Routine, RoutineEntry, Training, drawing
from .tape import Gradients

A = TypeVar("A", bound=Array)

_KEPT_BACKWARDS = 4


class _Lease:
    """A forward frame, with the backward frames that read what it saves."""

    def __init__(self, forward: Frame) -> None:
        self.forward, self.storage = forward, Storage()
        self.backwards: dict[Hashable, Frame] = {}


class Replay:
    """Calls a routine whose last inputs, the resident ones, are always the same arrays.

    A call leases a frame: the other inputs are copied in, and the results are copied out. A
    recorded call keeps its lease until backward, so a second call meanwhile takes another.
    """

    def __init__(self, routine: Routine, resident: Sequence[Array]) -> None:
        self.routine, self.resident = routine, list(resident)
        self._idle: dict[Routine, list[_Lease]] = {}
        self.latest: _Lease | None = None
        self.is_new = True

    def __call__(self, given: Sequence[Array], wrap: type[A]) -> list[A]:
        inputs = [*given, *self.resident]
        is_new, self.is_new = self.is_new, False
        # A shape that is seen just once is not worth a frame.
        if is_new or any(at < len(given) for at, _ in self.routine.graph.updates):
            return self.routine(inputs, wrap)
        wanted = tuple(array.origin is not None for array in inputs) if modes.recording else ()
        training = self.routine.training(wanted) if any(wanted) else None
        routine, device = training.forward if training else self.routine, self.routine.device
        versions = [array.storage.version for array in inputs] if training else []
        lease = self.lease(routine)
        self._run(lease, given, inputs)
        visible, specs = len(self.routine.graph.outputs), [v.spec for v in routine.graph.outputs]
        outputs = [
            wrap.own(device.copy(buffer), device) for buffer in lease.forward.outputs[:visible]
        ]
        idle = self._idle[routine]
        if training is None:
            idle.append(lease)
        else:
            rest = zip(lease.forward.outputs[visible:], specs[visible:])
            saved = [wrap(buffer, spec, device, lease.storage) for buffer, spec in rest]
            _ReplayEntry(training, inputs, outputs + saved, versions, lease, idle, len(given))
        return outputs

    def lease(self, routine: Routine) -> _Lease:
        try:
            self.latest = lease = self._idle.setdefault(routine, []).pop()
        except IndexError:
            count = len(routine.graph.inputs) - routine.graph.draws - len(self.resident)
            buffers = [None] * count + [array.buffer for array in self.resident]
            self.latest = lease = _Lease(Frame(routine.program, buffers, []))
        return lease

    def _run(self, lease: _Lease, given: Sequence[Array], inputs: Sequence[Array]) -> None:
        frame, graph = lease.forward, self.routine.graph
        for buffer, array in zip(frame.inputs, given):
            self.routine.device.write(buffer, array.buffer)
        with drawing(graph):
            frame.run()
        lease.storage.version += 1
        for at, _ in graph.updates:
            if at < len(inputs):
                inputs[at].storage.version += 1

    def frames(self) -> dict[str, Frame]:
        lease = self.latest or self.lease(self.routine)
        return dict(zip(("forward", "backward"), (lease.forward, *lease.backwards.values())))


class _ReplayEntry(RoutineEntry):
    def __init__(
        self,
        training: Training,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        versions: Sequence[int],
        lease: _Lease,
        idle: list[_Lease],
        first_resident: int,
    ) -> None:
        super().__init__(training, inputs, outputs, versions)
        self._lease: _Lease | None = lease
        self._first_resident = first_resident
        self._give_back = weakref.finalize(self, idle.append, lease)  # also if backward never comes

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        routine, positions = self.training.backward(seeds)
        if modes.recording or not positions:  # a gradient that is itself differentiated
            return super().backward(seeds, targets)
        assert self._lease is not None
        # A parameter's gradient is written straight to its array, which stays the same.
        homes = [targets[at] if at >= self._first_resident else None for at in positions]
        buffers = [None if home is None else home.buffer for home in homes]
        key, frames, forward = (
            (routine, *map(id, buffers)),
            self._lease.backwards,
            self._lease.forward,
        )
        if key not in frames:
            if len(frames) >= _KEPT_BACKWARDS:
                frames.clear()
            external = forward.inputs + forward.outputs
            saved = [external[at] for at in self.training.derivative.saved]
            frames[key] = Frame(routine.program, saved, buffers)
        frame, device = frames[key], routine.device
        given = [seed for seed in seeds if seed is not None]
        for buffer, seed in zip(frame.inputs[-len(given) :], given):
            device.write(buffer, seed.buffer)
        frame.run()
        grads: list[Array | None] = [None] * len(self.sources)
        for at, home, buffer in zip(positions, homes, frame.outputs):
            if home is not None:
                home.storage.version += 1
            grads[at] = self.wrap.own(device.copy(buffer), device) if home is None else home
        return grads

    def release(self) -> None:
        super().release()
        self._lease = None
        self._give_back()
