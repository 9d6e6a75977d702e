"""A traced graph that can be called on arrays, and recorded on the tape."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ..backends import Buffer
from ..backends.device import quiet_context
from ..base.errors import ArgumentTypeError, MXNetError
from ..base.modes import modes
from ..execution.program import Program
from ..execution.wrapper import LoneKernel, lone_kernel, wrapper
from ..graph import pipeline
from ..graph.gradient import Derivative, Requests, Seed
from ..graph.rewrite import expand
from ..ir import Graph
from ..ops.core.kernels import Target
from .anomalies import Site
from .array import Array, Storage, Watch, writing
from .tape import Entry, Gradients, check_writable, record_through_view
from .undo import undoable

A = TypeVar("A", bound=Array)

_is_given = functools.partial(operator.is_not, None)


class Passes(enum.Enum):
    """Which passes a graph is still to go through."""

    NONE = enum.auto()
    AFTER_GRADIENT = enum.auto()
    ALL = enum.auto()


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector, which would double the time of the passes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class TracedFunction:
    """A graph that can be called on arrays. It is compiled when it is first needed.

    The inputs at `constants` seldom change, so what depends only on them is computed once.
    `is_forward` marks a network's forward pass, whose writes to states are undone if a float16
    step is skipped: see undo.py.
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
        self._specs = [value.spec for value in graph.outputs]
        # The spec of its output, if it has just one, writes nothing else, and needs no check.
        is_simple = len(graph.results) == len(self._specs) == 1 and not target.options.anomalies
        self.only_result = self._specs[0] if is_simple else None
        self._states = [index for index, _ in graph.updates[: len(graph.updates) - graph.draws]]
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
    def on_buffers(self) -> Callable[..., Sequence[Buffer]]:
        """Its wrapper code, which takes buffers and counts no write."""
        return wrapper(self.program)

    @functools.cached_property
    def lone_kernel(self) -> LoneKernel | None:
        return lone_kernel(self.program)

    def __call__(
        self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None = None
    ) -> list[A]:
        """The outputs, as new arrays of the class `wrap` or in `out`."""
        if out is not None:
            self._check_out(out)
        if modes.recording:
            wanted = tuple([array.origin is not None for array in inputs])
            if True in wanted:
                return self.differentiated(wanted).record(inputs, wrap, out)
        return self.run(inputs, wrap, out or ())

    def run(self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A | None] = ()) -> list[A]:
        """Call it without recording. Outputs that are None or missing in `out` are allocated."""
        buffers = [array.buffer for array in inputs]
        graph, device = self.graph, self.device
        if not (out or graph.updates):
            pairs = zip(quiet_context().run(self.on_buffers, *buffers), self._specs)
            return [wrap(buffer, spec, device, Storage()) for buffer, spec in pairs]
        states = [inputs[index] for index in self._states]
        written = [array.storage for array in (*states, *out) if array is not None]
        if graph.draws:
            buffers.append(device.generator)
        buffers += [None if array is None else array.buffer for array in out]
        run = self._staged if out and self._may_overlap(inputs, out) else self.on_buffers
        work = functools.partial(writing, written, graph.draws, device.run, run, *buffers)
        results = undoable(states, work) if self.is_undoable else work()
        return [
            wrap(buffer, spec, device, Storage()) if array is None else array
            for array, buffer, spec in itertools.zip_longest(out, results, self._specs)
        ]

    def _staged(self, *buffers: Buffer) -> Sequence[Buffer]:
        """As `on_buffers`, for outputs that may overlap."""
        first = len(self.graph.inputs)
        pairs = itertools.zip_longest(buffers[first:], self._specs)
        outputs = [self.device.empty(spec) if given is None else given for given, spec in pairs]
        self.program.run([*buffers[:first], *outputs])
        return outputs

    def _may_overlap(self, inputs: Sequence[Array], out: Sequence[Array | None]) -> bool:
        """Whether an array of `out` may overlap another operand, other than safely in place."""
        seen = set()
        for position, output in enumerate(out):
            if output is None:
                continue
            if output.storage.is_shared or output.storage in seen:
                return True
            seen.add(output.storage)
            for index, array in enumerate(inputs):
                if array.storage is output.storage and not (
                    array.buffer is output.buffer and (position, index) in self.program.in_place
                ):
                    return True
        return False

    def _check_out(self, out: Sequence[Array]) -> None:
        for array in out:
            if not isinstance(array, Array) or array.is_sparse:
                raise MXNetError(f"{self.title}: out must be an NDArray, not {type(array)}")
            check_writable(array)
        given = [(array.spec, array.device.home) for array in out]
        wanted = [(spec, self.device.home) for spec in self._specs]
        if given != wanted:
            texts = [", ".join("{} on {}".format(*item) for item in it) for it in (given, wanted)]
            problem = f"out is {texts[0]}, but the result is {texts[1]}"
            raise ArgumentTypeError(f"{self.title}: {problem}")


class CheckedFunction(TracedFunction):
    """One operator under `detect_anomaly`."""

    def __call__(
        self, inputs: Sequence[Array], wrap: type[A], out: Sequence[A] | None = None
    ) -> list[A]:
        outputs = super().__call__(inputs, wrap, out)
        Site(self.title).check_forward(inputs, outputs)
        return outputs


def operator_kind(target: Target) -> type[TracedFunction]:
    """The class for a function that is one operator."""
    return CheckedFunction if target.options.anomalies else TracedFunction


class _SingleBackward(NamedTuple):
    function: TracedFunction
    positions: tuple[int, ...]  # of the inputs whose gradients it computes
    passed: dict[int, int]  # for other inputs, which of the given seeds is their gradient


class ForwardBackward:
    """A function's forward and backward parts, for one choice of inputs to differentiate."""

    def __init__(self, function: TracedFunction, wanted: tuple[bool, ...]) -> None:
        graph, target, passes = function.graph, function.target, function.passes
        if passes is Passes.ALL:
            with _without_collections():
                graph = pipeline.before_gradient(graph, target, trains=True)
                recomputes = pipeline.generates_kernels(graph, target)
                packs_signs = target.device.compiles_kernels
                self.derivative = Derivative(graph, wanted, recomputes, packs_signs)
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
        self._single_backwards: dict[tuple[Seed, ...], _SingleBackward] = {}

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

    def single_backward(self, seeds: tuple[Seed, ...]) -> _SingleBackward:
        """The backward part of an imperative call.

        A gradient that is just a seed, as an addition's is, is passed on and not copied.
        """
        if (found := self._single_backwards.get(seeds)) is None:
            whole, positions = self.backward(seeds)
            given = whole.graph.inputs[len(self.derivative.saved) :]
            grads = dict(zip(positions, whole.graph.outputs))
            passed = {at: given.index(grads.pop(at)) for at in positions if grads[at] in given}
            graph = Graph(whole.graph.inputs, tuple(grads.values()))
            function = TracedFunction(graph, whole.target, whole.title, whole.passes)
            found = self._single_backwards[seeds] = _SingleBackward(function, tuple(grads), passed)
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
        self.parts, self.wrap = parts, type(outputs[0])
        super().__init__(inputs, outputs)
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
                self._saved[index], storage.is_saved = (array.buffer, storage), True
                self._watch.append((storage, versions[index] if index < first else storage.version))

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.parts.forward.title

    def verify(self) -> None:
        if self._watch.has_changed():
            raise MXNetError(
                f"an array that the gradient of {self.title} needs was changed "
                "in place after it was recorded"
            )

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        function, positions, passed = self.parts.single_backward(kinds_of(seeds))
        given = [seed for seed in seeds if seed is not None]
        grads: list[Array | None] = [None] * len(self.sources)
        for index, place in passed.items():
            grads[index] = given[place]
        if positions:
            inputs = self._saved_arrays(function) + given
            out = [targets[index] for index in positions] if any(map(_is_given, targets)) else ()
            if modes.recording:
                results = function(inputs, self.wrap)
            else:
                results = function.run(inputs, self.wrap, out)
            for index, result in zip(positions, results):
                grads[index] = result
        return grads

    def _saved_arrays(self, function: TracedFunction) -> list[Array]:
        """What the backward part reads. If that is recorded, they have their places on the tape."""
        saved: list[Array] = []
        first, visible, is_recorded = self._first_output, self.parts.visible, modes.recording
        if is_recorded:
            self.count = visible + len(self._intermediates)
        for index, value in zip(self.parts.derivative.saved, function.graph.inputs):
            if index in self._saved:
                buffer, storage = self._saved[index]
            else:
                kept = self._intermediates[index - first - visible]
                buffer, storage = kept.buffer, kept.storage
            saved.append(array := Array(buffer, value.spec, function.device, storage))
            if is_recorded:
                array.origin = self.sources[index] if index < first else (self, index - first)
        return saved

    def release(self) -> None:
        super().release()
        self._saved, self._intermediates, self._watch = {}, (), Watch()
