"""A program bound to fixed memory, which a GPU replays as CUDA graphs."""

import functools
import itertools
from collections.abc import Callable, Sequence

from ..backends import Buffer
from ..base.dtypes import uint8
from ..ir import Spec
from .memory import plan_memory
from .program import Launch, Program


class Frame:
    """Runs a program on the same buffers every time. For each that is None it makes its own."""

    def __init__(
        self, program: Program, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer | None]
    ) -> None:
        graph, device = program.graph, program.device

        def filled(given: Sequence[Buffer | None], specs: Sequence[Spec]) -> list[Buffer]:
            pairs = itertools.zip_longest(given, specs)
            return [device.empty(spec) if buffer is None else buffer for buffer, spec in pairs]

        self.program = program
        inputs = [*inputs, device.generator] if graph.draws else inputs
        self.inputs = filled(inputs, [value.spec for value in graph.inputs])
        self.outputs = filled(outputs, [value.spec for value in graph.outputs])
        offsets, self.arena_bytes = plan_memory(program)
        arena = device.empty(Spec((self.arena_bytes,), uint8))
        self._launches = list(
            program.launches(
                self.inputs + self.outputs, lambda key, spec: device.view(arena, offsets[key], spec)
            )
        )
        self._parts = [_work(self._launches)]
        self._runs = 0
        self.captured_graphs = 0

    def run(self) -> None:
        self.program.device.run(self._run)

    def _run(self) -> None:
        # The first run compiles and loads the kernels, and may well be the only one.
        if self._runs == 1 and self.program.device.captures:
            self._capture()
        self._runs += 1
        for part in self._parts:
            part()

    def _capture(self) -> None:
        """One graph for each stretch between launches that cannot be captured."""
        parts, graphs = [], 0
        for capturable, stretch in itertools.groupby(self._launches, lambda it: it[0].capturable):
            work = _work(list(stretch))
            parts.append(self.program.device.capture(work) if capturable else work)
            graphs += capturable
        self._parts, self.captured_graphs = parts, graphs


def _work(launches: Sequence[Launch]) -> Callable[[], None]:
    return functools.partial(_launch_all, launches)


def _launch_all(launches: Sequence[Launch]) -> None:
    for plan, buffers in launches:
        plan.run(*buffers)
