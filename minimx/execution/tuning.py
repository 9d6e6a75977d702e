"""Autotuning: timing a plan's candidates on real operands, and keeping the fastest."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..backends import Buffer, Device
from ..base.cache import Cache
from ..ops.core.kernels import Plan
from .program import Launch, Program

RECURRING = 3  # calls of one signature before it is tuned, since many are seen only once

_winners: Cache[Plan] = Cache("timed kernels", 8192)


def fastest(plan: Plan, buffers: Sequence[Buffer], device: Device) -> Plan:
    """The fastest of a plan's candidates, or the plan if it has none. Timing overwrites outputs."""
    winner = _winners.get(plan)
    if plan.tuning_candidates and winner is None:
        works = {it: functools.partial(it.run, *buffers) for it in plan.tuning_candidates()}
        winner = _winners.put(plan, min(works, key=lambda it: device.time(works[it])))
    return winner or plan


def autotune(program: Program, launches: Sequence[Launch]) -> list[Launch]:
    """Make the launches, and return them with the fastest of each plan's candidates."""
    kept = []
    for plan, buffers, number in launches:
        kept.append(Launch(fastest(plan, buffers, program.device), buffers, number))
        kept[-1].plan.run(*buffers)
    return kept
