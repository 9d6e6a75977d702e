"""Running a graph on fixed arrays, as executors, hybridized blocks and optimizers all do.

A Frame knows only buffers. Here they are arrays again, so that writes are counted, constants are
packed anew when they have changed, and backward can tell whether what it saved is still there.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence

from ..backends import Buffer
from ..base.errors import MXNetError
from ..execution.frame import Frame
from ..graph.gradient import Requests, Seed
from ..ir import Spec
from .array import Array, Storage, Watch, versions, writing
from .traced import ForwardBackward, TracedFunction
from .tracing import refuse_in_trace
from .undo import undoable

Arrays = Sequence[Array | None]


class BoundGraph:
    """A function bound to its arrays. It allocates those that are None or missing.

    The outputs that it allocates lie in the frame's arena, and so share one Storage. `consumes`
    and `allocate` are as for Frame.
    """

    def __init__(
        self,
        function: TracedFunction,
        inputs: Arrays,
        outputs: Arrays,
        wrap: type[Array],
        consumes: BoundGraph | None = None,
        allocate: Callable[[Spec], Buffer] | None = None,
    ) -> None:
        program, self._draws, self._arena = function.program, function.graph.draws, Storage()
        given = ([None if a is None else a.buffer for a in arrays] for arrays in (inputs, outputs))
        frame = Frame(
            program, next(given), next(given), consumes.frame if consumes else None, allocate
        )
        self.frame: Frame = frame

        def wrapped(array: Array | None, buffer: Buffer, own: Storage) -> Array:
            """Never the caller's object, which would keep its place on the tape alive."""
            storage = own if array is None else array.storage
            return wrap(buffer, Spec(buffer.shape, buffer.dtype), function.device, storage)

        pairs = itertools.zip_longest(inputs, frame.inputs)
        self.inputs = [wrapped(array, buffer, Storage()) for array, buffer in pairs]
        pairs = itertools.zip_longest(outputs, frame.outputs)
        self.outputs = [wrapped(array, buffer, self._arena) for array, buffer in pairs]
        self._constants = [self.inputs[index].storage for index in program.constants]
        states = [self.inputs[index] for index, _ in program.graph.updates]
        written = {array.storage for array in (*states, *self.outputs)}
        self._undoable = states[: len(states) - self._draws] if function.is_undoable else []
        self._written = [*written, consumes._arena] if consumes else [*written]

    @property
    def arena_bytes(self) -> int:
        return self.frame.arena_bytes

    def frames(self) -> dict[str, Frame]:
        return {"forward": self.frame}

    def run(self) -> None:
        refuse_in_trace("an executor or an optimizer's step")
        known = versions(self._constants) if self._constants else None
        if self._undoable:
            undoable(
                self._undoable, lambda: writing(self._written, self._draws, self.frame.run, known)
            )
        else:
            writing(self._written, self._draws, self.frame.run, known)


class BoundDerivative:
    """A forward BoundGraph, and a backward one for each choice of seeds and targets."""

    def __init__(
        self, parts: ForwardBackward, inputs: Arrays, outputs: Arrays, wrap: type[Array]
    ) -> None:
        self.parts, self._wrap = parts, wrap
        self.forward = BoundGraph(parts.forward, inputs, outputs, wrap)
        self.latest_backward: BoundGraph | None = None
        self._backwards: dict[Hashable, tuple[list[int], BoundGraph]] = {}
        self._seeds: dict[int, Array] = {}
        self._seeded: dict[int, object] = {}  # what was last copied into each
        self._external = self.forward.inputs + self.forward.outputs
        self._watched = [self._external[index].storage for index in parts.exposed]
        self._watch = Watch()

    @property
    def arena_bytes(self) -> int:
        return self.forward.arena_bytes + sum(g.arena_bytes for _, g in self._backwards.values())

    def frames(self) -> dict[str, Frame]:
        backward = {"backward": self.latest_backward.frame} if self.latest_backward else {}
        return self.forward.frames() | backward

    def run(self) -> None:
        self.forward.run()
        self._watch = Watch([(storage, storage.version) for storage in self._watched])

    def verify(self) -> None:
        if self._watch.has_changed():
            raise MXNetError("an array that backward needs was changed after forward")

    def seed(self, index: int) -> Array:
        """Where the backward graphs read the gradient of an output."""
        if index not in self._seeds:
            output = self.forward.outputs[index]
            self._seeds[index] = self._wrap.allocate(output.spec, output.device)
        return self._seeds[index]

    def fill_seed(self, index: int, given: Array) -> None:
        """Copy in an output's gradient, unless it is there already, as a loss's ones are."""
        seed, source = self.seed(index), given.storage
        if given is not seed:
            contents = source, source.version, given.device.address(given.buffer)
            if source.is_shared or self._seeded.get(index) != (contents, seed.storage.version):
                seed.write(given.buffer)
                self._seeded[index] = contents, seed.storage.version

    def backward(
        self,
        seeds: tuple[Seed, ...],
        targets: Mapping[int, Array],
        requests: Requests = (),
        consumes: bool = False,
        allocate: Callable[[Spec], Buffer] | None = None,
    ) -> BoundGraph:
        """The graph to run next, whose outputs are the gradients that `parts.backward` lists.

        targets: For some inputs, the array that gets the gradient, as `requests` says.
        consumes: Whether it may overwrite what forward saved, and so run only once.
        """
        key = (seeds, requests, consumes, *targets)
        identity = [id(t.buffer) for t in targets.values()]
        known, graph = self._backwards.get(key, (None, None))
        if graph is None or known != identity:
            function, positions = self.parts.backward(seeds, requests)
            inputs = [self._external[index] for index in self.parts.derivative.saved]
            inputs += [self.seed(index) for index, seed in enumerate(seeds) if seed is Seed.GIVEN]
            inputs += [targets[index] for index, request in requests if request == "add"]
            outputs = [targets.get(index) for index in positions]
            consumed = self.forward if consumes else None
            graph = BoundGraph(function, inputs, outputs, self._wrap, consumed, allocate)
            self._backwards[key] = identity, graph
        self.latest_backward = graph
        return graph
