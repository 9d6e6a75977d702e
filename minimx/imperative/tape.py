"""The record of imperative calls, and the walk back over it."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ..base.errors import MXNetError, check
from ..base.modes import modes
from .array import Array

Gradients: TypeAlias = Sequence[Array | None]
Origin: TypeAlias = "tuple[Entry, int]"

_clock = itertools.count()


class Entry:
    """A recorded call. It never holds its own outputs' origins, so the tape has no cycles."""

    def __init__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.time = next(_clock)
        self.sources = [array.origin for array in inputs]
        self.count = len(outputs)
        self.is_released = False
        for index, output in enumerate(outputs):
            output.origin = self, index

    def verify(self) -> None:
        """Raise if `backward` could not give the right result."""

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        """The inputs' gradients; None is zero. One may be written to its target, if it has one."""
        raise MXNetError(f"{type(self).__name__} has no gradient")

    def last_backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        """`backward`, when `release` follows: it may overwrite what was saved."""
        return self.backward(seeds, targets)

    def release(self) -> None:
        """Let go of what was saved."""
        self.is_released, self.sources = True, []


class Variable(Entry):
    """Where the tape starts: an array whose gradient is wanted."""

    def __init__(self, array: Array, grad: Array, request: str) -> None:
        super().__init__((), [array])
        self.grad, self.request = grad, request
        self.is_fresh = False  # whether backward has written `grad` since it was last used

    def release(self) -> None:
        """A variable serves any number of passes."""


class Linear(Entry):
    """A call with one input and one output, whose gradient needs nothing saved."""

    def __init__(self, source: Array, result: Array, transpose: Callable[[Array], Array]) -> None:
        super().__init__([source], [result])
        self._transpose = transpose

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        assert seeds[0] is not None
        return [self._transpose(seeds[0])]

    def release(self) -> None:
        """With nothing saved, a view made once may serve many passes."""


def is_tracked(array: Array) -> bool:
    """Whether a call on this array goes on the tape now."""
    return array.origin is not None and modes.recording


def check_writable(array: Array) -> None:
    if is_tracked(array):
        raise MXNetError(
            "an array that autograd is tracking cannot be changed in place (+=, x[:] = or out=) "
            "while recording"
        )


def propagate(
    heads: Sequence[Array],
    seeds: Sequence[Array],
    add: Callable[[Array, Array], Array],
    retain: bool,
    wanted: Sequence[Origin] | None = None,
) -> dict[Origin, Array | None]:
    """Gradients, by origin: of `wanted`, or else of each Variable that the heads depend on.

    In the second case, the result may already be the Variable's own `grad`.
    """
    origins = [head.origin for head in heads if head.origin is not None]
    check(
        origins,
        "there is nothing to differentiate: compute it under autograd.record(), "
        "from arrays that have had attach_grad()",
    )
    entries, uses = _reachable(origins)
    for entry in entries:
        check(
            not entry.is_released,
            "backward has already gone through this computation; pass retain_graph=True to "
            "the first call to do so again",
        )
        entry.verify()
    totals: dict[Origin, Array | None] = {}

    def accumulate(origin: Origin | None, part: Array | None) -> None:
        if origin is not None and part is not None:
            known = totals.get(origin)
            totals[origin] = part if known is None else add(known, part)

    def target(origin: Origin | None) -> Array | None:
        if wanted is None and origin and isinstance(origin[0], Variable) and uses[origin] == 1:
            return origin[0].grad if origin[0].request == "write" else None
        return None

    for head, seed in zip(heads, seeds):
        accumulate(head.origin, seed)
    results: dict[Origin, Array | None] = {}
    kept = set(wanted or ())
    for entry in entries:
        incoming = [totals.pop((entry, index), None) for index in range(entry.count)]
        for index, part in enumerate(incoming):
            if (entry, index) in kept or (wanted is None and isinstance(entry, Variable)):
                results[entry, index] = part
        if entry.sources and any(part is not None for part in incoming):
            entry.verify()  # again, since a later entry may have written to its target
            backward = entry.backward if retain else entry.last_backward
            parts = backward(incoming, [target(source) for source in entry.sources])
            for source, part in zip(entry.sources, parts):
                accumulate(source, part)
        if not retain:
            entry.release()
    return results


def _reachable(origins: Sequence[Origin]) -> tuple[list[Entry], collections.Counter[Origin]]:
    """The entries behind the origins, latest first, and how often each output is used."""
    uses = collections.Counter(origins)
    found = {entry for entry, _ in origins}
    stack = list(found)
    while stack:
        for source in filter(None, stack.pop().sources):
            uses[source] += 1
            if source[0] not in found:
                found.add(source[0])
                stack.append(source[0])
    return sorted(found, key=lambda entry: -entry.time), uses
