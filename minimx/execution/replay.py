"""Replaying a single call as a CUDA graph, when it comes again with the same addresses.

An imperative training step makes the same calls on recycled buffers, and a convolution's launches
take the host several times as long as one replay. Nothing is lazy: each call is made at once.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ..backends import Buffer
from ..backends.backlog import pending
from ..base.cache import Cache, spare_buffers
from ..ir import NUMBER, Spec
from .memory import plan_memory
from .program import Program, observers
from .recycling import LARGEST_BYTES, Recycler
from .tuning import RECURRING, autotune

_MOST_SIGHTINGS = 512  # sets of addresses that one program counts
_LARGEST_ARENA = 4 * LARGEST_BYTES

# Each replay is kept with its plans, whose kernels and constants must outlive it.
_replays: Cache[tuple[Callable[[], None], object]] = Cache("replayed calls", 8192)


def is_small(program: Program) -> bool:
    graph = program.graph
    return all(value.spec.nbytes <= LARGEST_BYTES for value in (*graph.inputs, *graph.outputs))


class Replaying:
    """Calls the wrapper code `run`, or replays a CUDA graph of it once its addresses recur."""

    def __init__(self, program: Program, run: Callable[..., Sequence[Buffer]]) -> None:
        self._program, self._run, self._device = program, run, program.device
        self._calls, self._first = 0, len(program.graph.inputs)
        self._specs = [value.spec for value in program.graph.outputs]
        self._takes_numbers = any(value.spec == NUMBER for value in program.graph.inputs)
        self._sightings: dict[tuple[Any, ...], int] = {}

    @functools.cached_property
    def _arena_bytes(self) -> int | None:
        """The size of its temporaries; None if it cannot be replayed, or would gain nothing."""
        plans = [step.plan for step in self._program.steps if step.plan]
        size = plan_memory(self._program).arena_bytes
        is_worth = len(plans) > 1 or any(plan.workspace_bytes for plan in plans)
        fits = is_worth and size <= _LARGEST_ARENA and all(plan.capturable for plan in plans)
        return size if fits else None

    def __call__(self, *given: Buffer) -> Sequence[Buffer]:
        device, first = self._device, self._first
        self._calls += 1
        if self._calls <= RECURRING or observers or pending or not device.is_on_own_stream():
            return self._run(*given)
        recycler = spare_buffers.get(device) or spare_buffers.put(device, Recycler(device))
        pairs = itertools.zip_longest(given[first:], self._specs)
        outputs = [recycler.take(spec) if buffer is None else buffer for buffer, spec in pairs]
        if self._arena_bytes is None:
            return self._run(*given[:first], *outputs)
        buffers = *given[:first], *outputs, recycler.take_arena(self._arena_bytes)
        if self._takes_numbers:  # as text, in which 0 and -0 differ
            key = self, *[repr(b) if type(b) in (int, float) else b.data.ptr for b in buffers]
        else:
            key = self, *[buffer.data.ptr for buffer in buffers]
        if found := _replays.get(key):
            found[0]()
        elif self._recurs(key[1:]):
            self._run_and_capture(key, buffers[:-1], buffers[-1])
        else:
            self._run(*buffers[:-1])
        return outputs

    def _recurs(self, addresses: tuple[Any, ...]) -> bool:
        """Count a call on these addresses, and say whether to capture it now."""
        if len(self._sightings) > _MOST_SIGHTINGS:
            self._sightings.clear()
        count = self._sightings[addresses] = self._sightings.get(addresses, 0) + 1
        # A capture may be refused, so it is tried at counts of 2, 4, 8 and so on.
        if count < 2 or count & count - 1:
            return False
        return not any(type(it) is int and it % self._device.alignment for it in addresses)

    def _run_and_capture(self, key: Any, buffers: Sequence[Buffer], arena: Buffer) -> None:
        program, device = self._program, self._device
        blocks = plan_memory(program).blocks

        def place(owner: Any, spec: Spec) -> Buffer:
            return device.view(arena, blocks[owner][0], spec)

        outputs = range(self._first, len(buffers))
        launches = autotune(program, list(program.launches(buffers, place, disjoint=outputs)))
        work = functools.partial(program.launch, launches)
        if (replay := device.capture(work)) is not work:
            _replays.put(key, (replay, [launch.plan for launch in launches]))
