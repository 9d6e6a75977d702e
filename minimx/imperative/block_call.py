"""A routine that is called again and again with the same parameters, and so gets frames."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from ..backends import Buffer
from ..base.cache import Cache
from ..base.modes import modes
from ..execution.frame import Frame
from .array import Array, Storage, stamp
from .tape import Gradients, Origin
from .traced import Routine, RoutineEntry, Training, drawing

A = TypeVar("A", bound=Array)

_KEPT_BACKWARDS = 4


class _Lease:
    """A forward frame, with the backward frames that read what it saves."""

    def __init__(self, forward: Frame, visible: int, wrap: type[Array]) -> None:
        self.forward, self.storage = forward, Storage()
        self.backwards: dict[Hashable, Frame] = {}
        self._partners: dict[int, Array] = {}
        self._seeds: dict[int, Array] = {}
        self._seeded: dict[int, object] = {}  # what was last copied into each
        self._wrap, program = wrap, forward.program
        saved = zip(forward.outputs[visible:], program.graph.outputs[visible:])
        self.saved = [wrap(buffer, v.spec, program.device, self.storage) for buffer, v in saved]

    def seed(self, index: int) -> Array:
        """Where the backward frames read the gradient of an output."""
        if index not in self._seeds:
            program = self.forward.program
            spec = program.graph.outputs[index].spec
            self._seeds[index] = self._wrap.allocate(spec, program.device)
        return self._seeds[index]

    def partner(self, at: int, source: Origin | None, target: Array | None) -> Array | None:
        """The target for an input's gradient, if it is the seed of the first block to feed it.

        Each target needs a frame of its own, and those of an input may never repeat.
        """
        if target is None or source is None or not isinstance(source[0], _ReplayEntry):
            return None
        return target if self._partners.setdefault(at, target) is target else None

    def fill_seed(self, index: int, given: Array) -> Buffer:
        """A loss gets the same ones in every step, and then they are there already."""
        seed, source = self.seed(index), given.storage
        if given is not seed:
            contents = source, source.version, seed.device.address(given.buffer)
            if source.is_shared or self._seeded.get(index) != (contents, seed.storage.version):
                seed.write(given.buffer)
                self._seeded[index] = contents, seed.storage.version
        return seed.buffer

    @property
    def nbytes(self) -> int:
        return sum(frame.arena_bytes for frame in (self.forward, *self.backwards.values()))


class Replay:
    """Calls a routine whose last inputs, the resident ones, are always the same arrays.

    A call leases a frame: the other inputs are copied in, and the results are copied out. A
    recorded call keeps its lease until backward, so a second call meanwhile takes another.
    """

    def __init__(self, routine: Routine, resident: Sequence[Array]) -> None:
        self.routine, self.resident = routine, list(resident)
        self._storages = [array.storage for array in resident]
        self._given = len(routine.graph.inputs) - routine.graph.draws - len(resident)
        self._updated = [at for at, _ in routine.graph.updates if at < self._given + len(resident)]
        self.calls = 0
        # As a cache, it gives up its frames when the device runs out of memory.
        self._idle: Cache[list[_Lease]] = Cache("a block's frames", 16)
        self._latest: Callable[[], _Lease | None] = lambda: None

    def drop_frames(self) -> None:
        self._idle.clear()

    @property
    def nbytes(self) -> int:
        return sum(lease.nbytes for idle in list(self._idle.values()) for lease in idle)

    def __call__(self, given: Sequence[Array], wrap: type[A]) -> list[A]:
        inputs = [*given, *self.resident]
        self.calls += 1
        if self._updated and min(self._updated) < self._given:
            return self.routine(inputs, wrap)
        wanted = tuple([array.origin is not None for array in inputs]) if modes.recording else ()
        training = self.routine.training(wanted) if any(wanted) else None
        routine, device = training.forward if training else self.routine, self.routine.device
        versions = [array.storage.version for array in inputs] if training else []
        lease, idle = self._lease(routine, wrap)
        frame = lease.forward
        for buffer, array in zip(frame.inputs, given):
            device.write(buffer, array.buffer)
        with drawing(routine.graph):
            frame.run(stamp(self._storages) if frame.program.prelude else None)
        lease.storage.version += 1
        for at in self._updated:
            inputs[at].storage.version += 1
        outputs = [wrap.allocate(value.spec, device) for value in self.routine.graph.outputs]
        for output, buffer in zip(outputs, frame.outputs):
            device.write(output.buffer, buffer)
        if training is None:
            idle.append(lease)
        else:
            _ReplayEntry(training, inputs, outputs, versions, lease, idle, self._given)
        return outputs

    def _lease(self, routine: Routine, wrap: type[Array]) -> tuple[_Lease, list[_Lease]]:
        """A frame, and where to put it afterwards."""
        idle = self._idle.get(routine)
        if idle is None:
            idle = self._idle.put(routine, [])
        try:
            lease = idle.pop()
        except IndexError:
            buffers = [None] * self._given + [array.buffer for array in self.resident]
            lease = _Lease(
                Frame(routine.program, buffers, []), len(self.routine.graph.outputs), wrap
            )
        self._latest = weakref.ref(lease)
        return lease, idle

    def frames(self) -> dict[str, Frame]:
        lease = self._latest() or self._lease(self.routine, Array)[0]
        backward = list(lease.backwards.values())[-1:]
        return dict(zip(("forward", "backward"), (lease.forward, *backward)))


class _ReplayEntry(RoutineEntry):
    """Its frame is lent until backward or, if that never comes, until nothing refers to it."""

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
        self._lease: _Lease | None = lease
        self._idle, self._first_resident = idle, first_resident
        super().__init__(training, inputs, outputs, versions, lease.saved)

    def target(self, index: int) -> Array | None:
        return self._lease.seed(index) if self._lease else None

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        return self._replay(seeds, targets, is_last=False)

    def last_backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        return self._replay(seeds, targets, is_last=True)

    def _replay(self, seeds: Gradients, targets: Gradients, is_last: bool) -> Gradients:
        routine, positions = self.training.backward(seeds)
        if modes.recording or not positions:  # a gradient that is itself differentiated
            return super().backward(seeds, targets)
        lease = self._lease
        assert lease is not None
        # A parameter's gradient is written straight to its array, which stays the same.
        first, sources = self._first_resident, self.sources
        homes = [
            targets[at] if at >= first else lease.partner(at, sources[at], targets[at])
            for at in positions
        ]
        buffers = [None if home is None else home.buffer for home in homes]
        given = [lease.fill_seed(at, seed) for at, seed in enumerate(seeds) if seed is not None]
        frames, forward = lease.backwards, lease.forward
        frame = frames.get(key := (routine, is_last, *map(id, buffers)))
        if frame is None:
            if len(frames) >= _KEPT_BACKWARDS:
                frames.clear()
            external = forward.inputs + forward.outputs
            saved = [external[at] for at in self.training.derivative.saved]
            consumed = forward if is_last else None
            frame = frames[key] = Frame(routine.program, saved + given, buffers, consumed)
        frame.run()
        lease.storage.version += is_last
        grads: list[Array | None] = [None] * len(self.sources)
        for at, home, buffer in zip(positions, homes, frame.outputs):
            if home is None:
                grads[at] = self.wrap.own(routine.device.copy(buffer), routine.device)
            else:
                home.storage.version += 1
                grads[at] = home
        return grads

    def release(self) -> None:
        super().release()
        self.__del__()

    def __del__(self) -> None:
        lease, self._lease = self._lease, None
        if lease is not None:
            self._idle.append(lease)
