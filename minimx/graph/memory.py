"""The memory plan: where in one arena each temporary of a program lies."""

import bisect
from typing import NamedTuple

from ..ir import Node, Value
from .program import Program

_GRAIN = 256  # bytes; every block starts at a multiple


class MemoryPlan(NamedTuple):
    offsets: dict[Value | Node, int]  # a node stands for its workspace
    arena_bytes: int


class _Arena:
    """Best fit among the gaps; the arena grows only when none is large enough."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), sorted and never adjacent

    def take(self, size: int) -> tuple[int, int]:
        size = -(-max(size, 1) // _GRAIN) * _GRAIN
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if not fitting:
            ends_free = self._gaps and self._gaps[-1][1] == self.size
            start = self._gaps.pop()[0] if ends_free else self.size
            self.size = start + size
            return start, self.size
        start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
        at = bisect.bisect_left(self._gaps, (start, end))
        self._gaps[at : at + 1] = [(start + size, end)] if start + size < end else []
        return start, start + size

    def give_back(self, block: tuple[int, int]) -> None:
        (start, end), at = block, bisect.bisect_left(self._gaps, block)
        if at < len(self._gaps) and self._gaps[at][0] == end:
            end = self._gaps.pop(at)[1]
        if at and self._gaps[at - 1][1] == start:
            at -= 1
            start = self._gaps.pop(at)[0]
        self._gaps.insert(at, (start, end))


def plan_memory(program: Program) -> MemoryPlan:
    """A block is reused after its last reader, or by that reader if its kernel allows."""
    arena = _Arena()
    offsets: dict[Value | Node, int] = {}
    live: dict[Value, tuple[int, int]] = {}
    for number, step in enumerate(program.steps):
        if step.plan is None:
            continue
        read = dict.fromkeys(program.owners[operand] for operand in step.operands)
        dying = [owner for owner in read if owner in live and program.last_reads[owner] == number]
        for output in step.node.outputs:
            if output not in program.external:
                donor = next((d for d in dying if program.reuses(number, output, d)), None)
                if donor is None:
                    live[output] = arena.take(output.spec.nbytes)
                else:
                    dying.remove(donor)
                    live[output] = live.pop(donor)
                offsets[output] = live[output][0]
        if step.plan.workspace_bytes:
            workspace = arena.take(step.plan.workspace_bytes)
            offsets[step.node] = workspace[0]
            arena.give_back(workspace)
        unread = [v for v in step.node.outputs if program.last_reads.get(v, -1) < number]
        for owner in dying + [value for value in unread if value in live]:
            arena.give_back(live.pop(owner))
    return MemoryPlan(offsets, arena.size)
