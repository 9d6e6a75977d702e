"""A traced graph that can be called on arrays, and recorded on the tape."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..backends import Buffer
from ..backends.device import quiet_context
from ..base.errors import MXNetError
from ..base.modes import modes
from ..execution.program import Program, observers
from ..graph import pipeline
from ..graph.gradient import Derivative, Requests, Seed
from ..graph.rewrite import expand
from ..ir import NUMBER, Graph
from ..ops.core.kernels import Target
from .array import Array, NumberArgument, Storage, Watch, writing
from .tape import Entry, Gradients, check_writable, record_through_view
from .undo import undoable

A = TypeVar("A", bound=Array)


class Passes(enum.Enum):
    """Which passes a graph is still to go through."""

    NONE = enum.auto()  # a single call runs as it was traced
    AFTER_GRADIENT = enum.auto()
    ALL = enum.auto()


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Passes make so many objects that looking for garbage among them would double their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class TracedFunction:
    """A graph, compiled when it is first needed. The inputs at `constants` seldom change.

    The write-backs of a network's forward pass in training, `is_forward`, can be undone.
    """

    def __init__(
        self,
        graph: Graph,
        target: Target,
        title: str,
        passes: Passes = Passes.NONE,
        constants: Sequence[int] = (),
        is_forward: bool = False,
    ) -> None:
        self.graph, self.target, self.device, self.title = graph, target, target.device, title
        self.passes, self._constants = passes, constants
        precision = target.options.precision
        self.is_undoable = bool(
            is_forward
            and len(graph.updates) > graph.draws
            and precision
            and precision.needs_scaling
        )
        self._derivatives: dict[tuple[bool, ...], ForwardBackward] = {}

    @functools.cached_property
    def program(self) -> Program:
        graph, target = self.graph, self.target
        if self.passes is Passes.NONE:
            return Program(graph, target)
        constants = self._constants if pipeline.is_on("packing", target) else ()
        overlaps = self.device.captures and pipeline.is_on("overlap", target)
        with _without_collections():
            if self.passes is Passes.ALL:
                graph = pipeline.before_gradient(graph, target, trains=False)
            graph = pipeline.after_gradient(graph, target, bool(constants))
            return Program(graph, target, constants, overlaps)

    def differentiated(self, wanted: tuple[bool, ...]) -> ForwardBackward:
        """Its two parts, for the gradients of the inputs that are `wanted`."""
        if wanted not in self._derivatives:
            self._derivatives[wanted] = ForwardBackward(self, wanted)
        return self._derivatives[wanted]

    @functools.cached_property
    def single_kernel(self) -> Callable[[type[Array], Sequence[Buffer]], Any] | None:
        """Where one kernel does all there is: the quickest way from buffers to a new result."""
        graph, program, device = self.program.graph, self.program, self.device
        if len(graph.outputs) != 1 or graph.updates:
            return None
        step, spec = program.steps[0], graph.outputs[0].spec
        is_all = list(program.external) == list(step.node.outputs) and step.operands == graph.inputs
        if not (is_all and step.plan and not step.plan.workspace_bytes):
            return None
        run, shape = step.plan.run, step.node.outputs[0].shape
        arrays = [index for index, value in enumerate(graph.inputs) if value.spec != NUMBER]

        def reshaping(*buffers: Buffer) -> None:
            run(*buffers[:-1], buffers[-1].reshape(shape))

        def checking(*buffers: Buffer) -> None:
            if all([device.is_aligned(buffers[index]) for index in arrays]):  # noqa: C419 (faster)
                direct(*buffers)
            else:
                program.run(buffers, may_overlap=False)

        def call(wrap: type[Array], buffers: Sequence[Buffer]) -> list[Array]:
            result = empty(spec)
            quiet_context().run(kernel, *buffers, result)
            return [wrap(result, spec, device, Storage())]

        direct = run if shape == spec.shape else reshaping
        kernel, empty = direct if device.alignment == 1 else checking, device.empty
        return call

    def __call__(
        self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None = None
    ) -> list[A]:
        """The outputs, as new arrays of the class `wrap` or in `out`."""
        if out is not None:
            self._check_out(out)
        if modes.recording:
            wanted = tuple(array.origin is not None for array in inputs)
            if any(wanted):
                return self.differentiated(wanted).record(inputs, wrap, out)
        return self.run(inputs, wrap, out or ())

    def run(self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] = ()) -> list[A]:
        """Without recording. `out` may cover just the first outputs."""
        graph, device = self.graph, self.device
        reads = [array.buffer for array in inputs]
        if not (out or observers) and (single_kernel := self.single_kernel):
            return single_kernel(wrap, reads)  # type: ignore[no-any-return]
        fresh = [wrap.allocate(value.spec, device) for value in graph.outputs[len(out) :]]
        generator = [device.generator] if graph.draws else []
        buffers = reads + generator + [array.buffer for array in (*out, *fresh)]
        states = [inputs[index] for index, _ in graph.updates if index < len(inputs)]
        written = [array.storage for array in states] + [array.storage for array in out]
        arguments = written, graph.draws, self.program.run, buffers, bool(out)
        if self.is_undoable:
            undoable(states, lambda: writing(*arguments))
        else:
            writing(*arguments)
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


class ForwardBackward:
    """A function's forward and backward parts, for one choice of inputs to differentiate."""

    def __init__(self, function: TracedFunction, wanted: tuple[bool, ...]) -> None:
        graph, target, passes = function.graph, function.target, function.passes
        if passes is Passes.ALL:
            with _without_collections():
                graph = pipeline.before_gradient(graph, target, trains=True)
                self.derivative = Derivative(graph, wanted, pipeline.generates_kernels(target))
            passes = Passes.AFTER_GRADIENT
        else:
            self.derivative = Derivative(expand(graph, target), wanted)
        self.forward = TracedFunction(
            self.derivative.forward, target, function.title, passes, is_forward=function.is_undoable
        )
        self.visible = len(graph.outputs)  # the forward part's other outputs are only saved
        first_hidden = len(graph.inputs) + self.visible
        # The saved arrays that users can change.
        self.exposed = [index for index in self.derivative.watched if index < first_hidden]
        self._backwards: dict[Any, tuple[TracedFunction, tuple[int, ...]]] = {}

    def backward(
        self, seeds: tuple[Seed, ...], requests: Requests = ()
    ) -> tuple[TracedFunction, tuple[int, ...]]:
        """`Derivative.backward`, as a function."""
        if (found := self._backwards.get((seeds, requests))) is None:
            graph, positions = self.derivative.backward(seeds, requests)
            forward = self.forward
            title = f"the gradient of {forward.title}"
            found = TracedFunction(graph, forward.target, title, forward.passes), positions
            self._backwards[seeds, requests] = found
        return found

    def record(self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None) -> list[A]:
        versions = [array.storage.version for array in inputs]
        results = self.forward.run(inputs, wrap, out or ())
        CallEntry(self, inputs, results[: self.visible], versions, results[self.visible :])
        for array in out or ():
            record_through_view(array)
        return results[: self.visible]


def kinds_of(seeds: Gradients) -> tuple[Seed, ...]:
    return tuple([Seed.NONE if seed is None else Seed.GIVEN for seed in seeds])


class CallEntry(Entry):
    """A recorded call. `versions` are those that the inputs had before it.

    The saved intermediates count as outputs too, so that gradients can be differentiated.
    """

    def __init__(
        self,
        parts: ForwardBackward,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        versions: Sequence[int],
        intermediates: Sequence[Array],
    ) -> None:
        super().__init__(inputs, outputs)
        self.parts, self.wrap = parts, type(outputs[0])
        self._first_output = first = len(parts.forward.graph.inputs)
        self._intermediates = intermediates  # which nothing else can change
        self._saved: dict[int, tuple[Buffer, Storage]] = {}
        self._watch = Watch()
        for index in parts.exposed:
            array = inputs[index] if index < first else outputs[index - first]
            storage = array.storage
            if storage.is_shared:  # another library may change it unseen
                self._saved[index] = array.device.copy(array.buffer), Storage()
            else:
                self._saved[index] = array.buffer, storage
                self._watch.append((storage, versions[index] if index < first else storage.version))

    def verify(self) -> None:
        if self._watch.has_changed():
            raise MXNetError(
                f"an array that the gradient of {self.parts.forward.title} needs was changed "
                "in place after it was recorded"
            )

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        function, positions = self.parts.backward(kinds_of(seeds))
        if not positions:
            return []
        saved: list[Array] = []
        first, visible = self._first_output, self.parts.visible
        self.count = visible + len(self._intermediates)
        for index, value in zip(self.parts.derivative.saved, function.graph.inputs):
            if index in self._saved:
                buffer, storage = self._saved[index]
            else:
                kept = self._intermediates[index - first - visible]
                buffer, storage = kept.buffer, kept.storage
            if value.spec == NUMBER:
                saved.append(NumberArgument(buffer))
                continue
            saved.append(self.wrap(buffer, value.spec, function.device, storage))
            saved[-1].origin = self.sources[index] if index < first else (self, index - first)
        results = function([*saved, *(seed for seed in seeds if seed is not None)], self.wrap)
        found = dict(zip(positions, results))
        return [found.get(index) for index in range(len(self.sources))]

    def release(self) -> None:
        super().release()
        self._saved, self._intermediates, self._watch = {}, (), Watch()
