"""A traced graph that can be called on arrays, and recorded on the tape."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..backends import Buffer, Device
from ..backends.device import quiet_context
from ..base.errors import MXNetError
from ..base.forking import at_fork
from ..base.modes import modes
from ..execution.program import Program, observers
from ..graph import pipeline
from ..graph.gradient import Derivative, Seed
from ..graph.rewrite import expand
from ..ir import NUMBER, Graph, Spec
from .array import Array, Number, Storage
from .tape import Entry, Gradients, check_writable

A = TypeVar("A", bound=Array)

_drawing, _nothing = threading.RLock(), contextlib.nullcontext()
at_fork(before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_drawing.release)


def drawing(graph: Graph) -> contextlib.AbstractContextManager[object]:
    """The scope in which to run a graph: two threads must not read one random state."""
    return _drawing if graph.draws else _nothing


class Routine:
    """It runs its graph as it is."""

    def __init__(self, graph: Graph, device: Device, title: str) -> None:
        self.graph, self.device, self.title = graph, device, title
        self._training: dict[tuple[bool, ...], Training] = {}

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph, self.device)

    def differentiate(self, wanted: Sequence[bool]) -> Derivative:
        return Derivative(expand(self.graph, self.device), wanted)

    def part(self, graph: Graph, title: str) -> Routine:
        """The routine for the forward or the backward part of its derivative."""
        return Routine(graph, self.device, title)

    @functools.cached_property
    def shortcut(self) -> tuple[Callable[..., object], Spec] | None:
        """Where one kernel does all there is: that kernel, and the spec of its result."""
        graph, program, device = self.program.graph, self.program, self.device
        if len(graph.outputs) != 1 or graph.updates:
            return None
        step, spec = program.steps[0], graph.outputs[0].spec
        is_all = list(program.external) == list(step.node.outputs) and step.operands == graph.inputs
        if not (is_all and step.plan and not step.plan.workspace_bytes):
            return None
        run, shape = step.plan.run, step.node.outputs[0].shape
        arrays = [at for at, value in enumerate(graph.inputs) if value.spec != NUMBER]

        def reshaping(*buffers: Buffer) -> None:
            run(*buffers[:-1], buffers[-1].reshape(shape))

        def checking(*buffers: Buffer) -> None:
            if all([device.is_aligned(buffers[at]) for at in arrays]):  # noqa: C419 (it is faster)
                direct(*buffers)
            else:
                program.run(buffers, may_overlap=False)

        direct = run if shape == spec.shape else reshaping
        return direct if device.alignment == 1 else checking, spec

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
        reads = [array.buffer for array in inputs]
        if not (out or observers) and (shortcut := self.shortcut):
            result = wrap.allocate(shortcut[1], device)
            quiet_context().run(shortcut[0], *reads, result.buffer)
            return [result]
        fresh = [wrap.allocate(value.spec, device) for value in graph.outputs[len(out) :]]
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
        given = [(array.spec, array.device.home) for array in out]
        wanted = [(value.spec, self.device.home) for value in self.graph.outputs]
        if given != wanted:
            texts = [", ".join("{} on {}".format(*item) for item in it) for it in (given, wanted)]
            raise MXNetError(f"{self.title}: out is {texts[0]}, but the result is {texts[1]}")


class _Part(Routine):
    """A part of a derivative, which has been through the passes that come before the gradient."""

    @functools.cached_property
    def program(self) -> Program:
        return pipeline.finish(self.graph, self.device)

    def part(self, graph: Graph, title: str) -> Routine:
        return _Part(graph, self.device, title)


class Compiled(_Part):
    """A routine that goes through all the passes. The inputs at `constants` seldom change."""

    def __init__(self, graph: Graph, device: Device, title: str, constants: Sequence[int]) -> None:
        super().__init__(graph, device, title)
        self._constants = constants

    @functools.cached_property
    def program(self) -> Program:
        return pipeline.for_inference(self.graph, self.device, self._constants)

    def differentiate(self, wanted: Sequence[bool]) -> Derivative:
        return pipeline.for_training(self.graph, self.device, wanted)


class Training:
    """A routine's forward and backward parts, for one choice of inputs to differentiate."""

    def __init__(self, routine: Routine, wanted: tuple[bool, ...]) -> None:
        self.derivative = routine.differentiate(wanted)
        self.forward = routine.part(self.derivative.forward, routine.title)
        self.visible = len(routine.graph.outputs)
        first_hidden = len(routine.graph.inputs) + self.visible
        # The saved arrays that users can change.
        self.exposed = [at for at in self.derivative.watched if at < first_hidden]
        self._backwards: dict[tuple[bool, ...], tuple[Routine, tuple[int, ...]]] = {}

    def backward(self, seeds: Gradients) -> tuple[Routine, tuple[int, ...]]:
        """The backward part for the seeds that there are, and the inputs that it serves."""
        absent = tuple([seed is None for seed in seeds])
        if absent not in self._backwards:
            kinds = tuple(Seed.NONE if is_absent else Seed.GIVEN for is_absent in absent)
            graph, positions = self.derivative.backward(kinds)
            title = f"the gradient of {self.forward.title}"
            self._backwards[absent] = self.forward.part(graph, title), positions
        return self._backwards[absent]

    def record(self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None) -> list[A]:
        versions = [array.storage.version for array in inputs]
        results = self.forward.run(inputs, wrap, out or ())
        RoutineEntry(self, inputs, results[: self.visible], versions, results[self.visible :])
        return results[: self.visible]


class RoutineEntry(Entry):
    """The saved intermediates count as outputs too, so that gradients can be differentiated."""

    def __init__(
        self,
        training: Training,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        versions: Sequence[int],
        intermediates: Sequence[Array],
    ) -> None:
        super().__init__(inputs, outputs)
        self.training, self.wrap = training, type(outputs[0])
        self._first_output = first = len(training.forward.graph.inputs)
        self._intermediates = intermediates  # which nothing else can change
        self._saved: dict[int, tuple[Buffer, Storage, int]] = {}
        for at in training.exposed:
            array = inputs[at] if at < first else outputs[at - first]
            storage = array.storage
            if storage.is_shared:
                self._saved[at] = array.device.copy(array.buffer), Storage(), 0
            else:
                version = versions[at] if at < first else storage.version
                self._saved[at] = array.buffer, storage, version

    def verify(self) -> None:
        if [at for at, (_, storage, version) in self._saved.items() if storage.version != version]:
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
        self.count = self.training.visible + len(self._intermediates)
        for at, value in zip(places, routine.graph.inputs):
            if at in self._saved:
                buffer, storage, _ = self._saved[at]
            else:
                kept = self._intermediates[at - self._first_output - self.training.visible]
                buffer, storage = kept.buffer, kept.storage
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
        self._saved, self._intermediates = {}, ()
