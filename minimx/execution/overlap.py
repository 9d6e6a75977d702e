"""Running light work on a side stream, beside what follows it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from ..backends import Buffer
from .memory import Block
from .program import Launch, Program


def launch_overlapped(program: Program, launches: Sequence[Launch]) -> None:
    """Launch with some steps on the side stream. Main steps wait for those they conflict with."""
    device = program.device
    pending: list[tuple[Callable[[], None], list[Block], list[Block]]] = []

    def spans(buffers: Sequence[Buffer]) -> list[Block]:
        arrays = [buffer for buffer in buffers if getattr(buffer, "nbytes", 0)]
        return [(start := device.address(array), start + array.nbytes) for array in arrays]

    for plan, buffers, number in launches:
        count = len(program.steps[number].operands) if 0 <= number < len(program.steps) else 0
        reads, writes = spans(buffers[:count]), spans(buffers[count:])
        if number in program.side_stream_steps:
            pending.append((device.fork(functools.partial(plan.run, *buffers)), reads, writes))
            continue
        for index, (join, their_reads, their_writes) in reversed(list(enumerate(pending))):
            if _meet(writes, their_reads + their_writes) or _meet(reads, their_writes):
                join()
                del pending[: index + 1]  # forks run in order
                break
        plan.run(*buffers)
    if pending:
        pending[-1][0]()


def _meet(ours: Sequence[Block], theirs: Sequence[Block]) -> bool:
    return any(a[0] < b[1] and b[0] < a[1] for a in ours for b in theirs)
