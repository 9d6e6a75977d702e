"""A traced graph that can be called on arrays, and recorded on the tape."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..backends import Buffer, Device
from ..base.errors import MXNetError
from ..base.modes import modes
from ..graph.gradient import Derivative, Seed
from ..graph.program import Program
from ..ir import NUMBER, Graph, Spec
from .array import Array, Number, Storage
from .tape import Entry, Gradients, check_writable

A = TypeVar("A", bound=Array)

_drawing, _nothing = threading.RLock(), contextlib.nullcontext()
os.register_at_fork(
    before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_drawing.release
)


def drawing(graph: Graph) -> contextlib.AbstractContextManager[object]:
    """The scope in which to run a graph: two threads must not read one random state."""
    return _drawing if graph.draws else _nothing


class Routine:
    def __init__(self, graph: Graph, device: Device, title: str) -> None:
        self.graph, self.device, self.title = graph, device, title
        self._training: dict[tuple[bool, ...], Training] = {}

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph, self.device)

    @functools.cached_property
    def shortcut(self) -> tuple[Callable[..., object], Spec] | None:
        """Where one CPU kernel does all there is: that kernel, and the spec of its result."""
        graph, program = self.graph, self.program
        if self.device.kind != "cpu" or len(graph.outputs) != 1 or graph.updates:
            return None
        step, spec = program.steps[0], graph.outputs[0].spec
        is_all = list(program.external) == list(step.node.outputs) and step.operands == graph.inputs
        if not (is_all and step.plan and not step.plan.workspace_bytes):
            return None
        run, shape = step.plan.run, step.node.outputs[0].shape
        if shape == spec.shape:
            return run, spec
        return lambda *buffers: run(*buffers[:-1], buffers[-1].reshape(shape)), spec

    def __call__(
        self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None = None
    ) -> list[A]:
        """The outputs, as new arrays of the class `wrap` or in `out`."""
        if out is not None:
            self._check_out(out)
        if modes.recording:
            wanted = tuple(array.origin is not None for array in inputs)
            if any(wanted):
                return self.training(wanted).record(inputs, wrap, out)
        return self.run(inputs, wrap, out or ())

    def training(self, wanted: tuple[bool, ...]) -> Training:
        if wanted not in self._training:
            self._training[wanted] = Training(self, wanted)
        return self._training[wanted]

    def run(self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] = ()) -> list[A]:
        """Without recording. `out` may cover just the first outputs."""
        graph, device = self.graph, self.device
        fresh = [wrap.allocate(value.spec, device) for value in graph.outputs[len(out) :]]
        reads = [array.buffer for array in inputs]
        writes = [array.buffer for array in (*out, *fresh)]
        generator = [device.generator] if graph.draws else []
        with drawing(graph):
            self.program.run(reads + generator + writes, may_overlap=bool(out))
        written = [inputs[at] for at, _ in graph.updates if at < len(inputs)]
        written += out
        for array in written:
            array.storage.version += 1
        return [*out, *fresh]

    def _check_out(self, out: Sequence[Array]) -> None:
        for array in out:
            if not isinstance(array, Array):
                raise MXNetError(f"{self.title}: out must be an NDArray, not {type(array)}")
            check_writable(array)
        given = [(array.spec, array.device) for array in out]
        wanted = [(value.spec, self.device) for value in self.graph.outputs]
        if given != wanted:
            texts = [", ".join("{} on {}".format(*item) for item in it) for it in (given, wanted)]
            raise MXNetError(f"{self.title}: out is {texts[0]}, but the result is {texts[1]}")


class Training:
    """A routine's forward and backward parts, for one choice of inputs to differentiate."""

    def __init__(self, routine: Routine, wanted: tuple[bool, ...]) -> None:
        self.derivative = Derivative(routine.graph, wanted)
        self.forward = Routine(self.derivative.forward, routine.device, routine.title)
        self.visible = len(routine.graph.outputs)
        self._backwards: dict[tuple[Seed, ...], tuple[Routine, tuple[int, ...]]] = {}

    def backward(self, seeds: Gradients) -> tuple[Routine, tuple[int, ...]]:
        """The backward part for the seeds that there are, and the inputs that it serves."""
        kinds = tuple(Seed.NONE if seed is None else Seed.GIVEN for seed in seeds)
        if kinds not in self._backwards:
            graph, positions = self.derivative.backward(kinds)
            title = f"the gradient of {self.forward.title}"
            self._backwards[kinds] = Routine(graph, self.forward.device, title), positions
        return self._backwards[kinds]

    def record(self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None) -> list[A]:
        versions = [array.storage.version for array in inputs]
        outputs = self.forward.run(inputs, wrap, out or ())
        RoutineEntry(self, inputs, outputs, versions)
        return outputs[: self.visible]


class RoutineEntry(Entry):
    """Its outputs include the saved intermediates, so that gradients can be differentiated."""

    def __init__(
        self,
        training: Training,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        versions: Sequence[int],
    ) -> None:
        super().__init__(inputs, outputs)
        self.training, self.wrap = training, type(outputs[0])
        self._first_output = len(training.forward.graph.inputs)
        self._saved: list[tuple[Buffer, Storage, int]] = []
        for at in training.derivative.saved:
            array = inputs[at] if at < self._first_output else outputs[at - self._first_output]
            if array.storage.is_shared:
                self._saved.append((array.device.copy(array.buffer), Storage(), 0))
            else:
                version = versions[at] if at < self._first_output else array.storage.version
                self._saved.append((array.buffer, array.storage, version))

    def verify(self) -> None:
        if any(storage.version != version for _, storage, version in self._saved):
            raise MXNetError(
                f"an array that the gradient of {self.training.forward.title} needs was changed "
                "in place after it was recorded"
            )

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        routine, positions = self.training.backward(seeds)
        if not positions:
            return []
        saved: list[Array] = []
        places = self.training.derivative.saved
        for at, value, (buffer, storage, _) in zip(places, routine.graph.inputs, self._saved):
            if value.spec == NUMBER:
                saved.append(Number(buffer))
                continue
            saved.append(self.wrap(buffer, value.spec, routine.device, storage))
            is_input = at < self._first_output
            saved[-1].origin = self.sources[at] if is_input else (self, at - self._first_output)
        parts = routine([*saved, *(seed for seed in seeds if seed is not None)], self.wrap)
        found = dict(zip(positions, parts))
        return [found.get(at) for at in range(len(self.sources))]

    def release(self) -> None:
        super().release()
        self._saved = []
