"""A program bound to fixed memory, which a GPU replays as CUDA graphs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from ..backends import Buffer
from ..backends.backlog import pending
from ..base.dtypes import uint8
from ..ir import Node, Spec, Value
from .memory import Block, plan_memory
from .overlap import launch_overlapped
from .program import Launch, Program, observers
from .tuning import autotune


class Frame:
    """Runs a program on the same buffers every time. It allocates those that are given as None.

    A backward frame that `consumes` a forward one reuses its arena, and overwrites each saved
    value once it has read it. `allocate` may supply an arena that is shared with frames which run
    at other times.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Buffer | None],
        outputs: Sequence[Buffer | None],
        consumes: Frame | None = None,
        allocate: Callable[[Spec], Buffer] | None = None,
    ) -> None:
        graph, device = program.graph, program.device
        self.program = program
        inputs = [*inputs, device.generator] if graph.draws else inputs
        self.inputs = [
            device.empty(value.spec) if buffer is None else buffer
            for buffer, value in itertools.zip_longest(inputs, graph.inputs)
        ]
        owners = {index - len(graph.inputs): owner for owner, index in program.external.items()}
        given = list(itertools.zip_longest(outputs, graph.outputs))
        kept = {owners[index] for index, (buffer, _) in enumerate(given) if buffer is None}
        lent, start = (consumes._placed, consumes.arena_bytes) if consumes else ({}, 0)
        inherited = {v: lent[id(b)] for v, b in zip(graph.inputs, self.inputs) if id(b) in lent}
        blocks, size = plan_memory(program, kept, inherited, start)
        self.arena_bytes: int = size - start
        self._arena = (allocate or device.empty)(Spec((self.arena_bytes,), uint8))

        def place(key: Value | Node, spec: Spec) -> Buffer:
            offset = blocks[key][0]
            if consumes and offset < start:
                return device.view(consumes._arena, offset, spec)
            return device.view(self._arena, offset - start, spec)

        self.outputs = [
            place(owners[index], value.spec) if buffer is None else buffer
            for index, (buffer, value) in enumerate(given)
        ]
        self._placed: dict[int, Block] = {
            id(buffer): blocks[owners[index]]
            for index, buffer in enumerate(self.outputs)
            if owners[index] in kept
        }
        planned = {program.external[owner] for owner in kept}
        launches = list(program.launches(self.inputs + self.outputs, place, disjoint=planned))
        constant_steps = [launch for launch in launches if launch.step < program.constant_steps]
        self._constant_launches = _LaunchSequence(
            program, constant_steps if program.constant_steps else []
        )
        self._main = _LaunchSequence(
            program, [x for x in launches if not 0 <= x.step < program.constant_steps]
        )
        self._versions: object = None

    @property
    def captured_graphs(self) -> int:
        return self._main.graphs

    def run(self, versions: object = None) -> None:
        """Run it. The constant steps are skipped if `versions` are those of the last run."""
        if self.program.constant_steps and (versions is None or versions != self._versions):
            self._versions = None
            self._constant_launches.run()
            self._versions = versions
        self._main.run()


class _LaunchSequence:
    """Launches that are made one by one at first, and on a GPU are then tuned and replayed."""

    def __init__(self, program: Program, launches: Sequence[Launch]) -> None:
        self._program, self._launches = program, launches
        self._parts = [self._work(launches)] if launches else []
        self._runs = self.graphs = 0
        self._capture_at = 2

    def run(self) -> None:
        # The first run compiles and loads the kernels, and may well be the only one.
        if observers or pending or self._program.waits:
            self._work(self._launches)()
            return
        self._runs += 1
        if self._runs == self._capture_at and not self._program.device.may_capture():
            self._capture_at *= 2
        if self._runs == self._capture_at:
            self._launches = self._program.device.run(autotune, self._program, self._launches)
            self._capture()
        else:
            for part in self._parts:
                part()

    def _work(self, launches: Sequence[Launch]) -> Callable[[], None]:
        return functools.partial(self._program.device.run, self._program.launch, launches)

    def _capture(self) -> None:
        """One graph for each stretch between launches that cannot be captured."""
        parts, graphs, program = [], 0, self._program
        for capturable, group in itertools.groupby(self._launches, lambda it: it.plan.capturable):
            launches = list(group)
            work = functools.partial(program.device.run, launch_overlapped, program, launches)
            parts.append(program.device.capture(work) if capturable else self._work(launches))
            graphs += capturable
        self._parts, self.graphs = parts, graphs
