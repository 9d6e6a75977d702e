"""The memory plan: where in one arena each temporary of a program lies."""

import bisect
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..ir import Node, Value
from .program import Program

_GRAIN = 256  # bytes; every block starts at a multiple
_LAG = 8  # steps for which a block stays reserved after a step on the side stream used it

Block = tuple[int, int]  # its start and its end


class MemoryPlan(NamedTuple):
    blocks: dict[Value | Node, Block]  # a node stands for its workspace
    arena_bytes: int


class _Arena:
    """Best fit among the gaps; the arena grows only when none is large enough."""

    def __init__(self, inherited_bytes: int, in_use: Collection[Block]) -> None:
        # New bytes lie in another allocation. One grain is never free, so no block spans both.
        self.size = inherited_bytes and inherited_bytes + _GRAIN
        edges = [0, *(edge for block in sorted(in_use) for edge in block), inherited_bytes]
        # Sorted, and never adjacent.
        self._gaps = [(start, end) for start, end in zip(edges[::2], edges[1::2]) if start < end]

    def take(self, size: int) -> Block:
        size = -(-max(size, 1) // _GRAIN) * _GRAIN
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if not fitting:
            ends_free = self._gaps and self._gaps[-1][1] == self.size
            start = self._gaps.pop()[0] if ends_free else self.size
            self.size = start + size
            return start, self.size
        start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
        index = bisect.bisect_left(self._gaps, (start, end))
        self._gaps[index : index + 1] = [(start + size, end)] if start + size < end else []
        return start, start + size

    def give_back(self, block: Block) -> None:
        (start, end), index = block, bisect.bisect_left(self._gaps, block)
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))


def plan_memory(
    program: Program,
    kept: Collection[Value] = (),
    inherited: Mapping[Value, Block] | None = None,
    inherited_bytes: int = 0,
) -> MemoryPlan:
    """Give each temporary a block, which is reused after its last reader, or in place by that one.

    `kept` are outputs that lie in the arena too, and are never reused. The first
    `inherited_bytes` are an earlier program's arena, in which the `inherited` inputs lie. Their
    blocks are reused like any other.
    """
    live = dict(inherited or {})
    arena = _Arena(inherited_bytes, live.values())
    blocks: dict[Value | Node, Block] = {}
    busy_until: dict[Block, int] = {}
    retiring: defaultdict[int, list[Block]] = defaultdict(list)

    def is_dying(owner: Value, number: int) -> bool:
        last = program.last_reads.get(owner, -1)
        is_needed = owner in kept or (
            owner in program.constant_values and last >= program.constant_steps
        )
        return owner in live and last <= number and not is_needed

    for number, step in enumerate(program.steps):
        for block in retiring.pop(number, ()):
            arena.give_back(block)
        if step.plan is None:
            continue
        read = dict.fromkeys(program.owners[operand] for operand in step.operands)
        dying = [owner for owner in read if is_dying(owner, number)]
        for output in step.node.outputs:
            if output in kept or output not in program.external:
                idle = (owner for owner in dying if busy_until.get(live[owner], 0) <= number)
                donor = next((d for d in idle if program.reuses(number, output, d)), None)
                if donor is None:
                    live[output] = arena.take(output.spec.nbytes)
                else:
                    dying.remove(donor)
                    live[output] = live.pop(donor)
                blocks[output] = live[output]
        used = [live[value] for value in (*read, *step.node.outputs) if value in live]
        freed = [live.pop(v) for v in (*dying, *step.node.outputs) if is_dying(v, number)]
        if step.plan.workspace_bytes:
            blocks[step.node] = arena.take(step.plan.workspace_bytes)
            used.append(blocks[step.node])
            freed.append(blocks[step.node])
        if number in program.side_stream_steps:
            busy_until.update(dict.fromkeys(used, number + _LAG))
        for block in freed:
            retiring[max(busy_until.pop(block, 0), number + 1)].append(block)
    return MemoryPlan(blocks, arena.size)
