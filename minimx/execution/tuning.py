"""Autotuning: timing a plan's candidates on real operands, and keeping the fastest."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..base.cache import Cache
from ..ops.core.kernels import Plan
from .program import Launch, Program

_winners: Cache[Plan] = Cache("timed kernels", 8192)


def autotune(program: Program, launches: Sequence[Launch]) -> list[Launch]:
    """Make the launches, and return them with the fastest of each plan's candidates."""
    kept = []
    for plan, buffers, number in launches:
        winner = _winners.get(plan)
        if plan.tuning_candidates and winner is None:
            works = {it: functools.partial(it.run, *buffers) for it in plan.tuning_candidates()}
            winner = _winners.put(plan, min(works, key=lambda it: program.device.time(works[it])))
        kept.append(Launch(winner or plan, buffers, number))
        kept[-1].plan.run(*buffers)
    return kept
