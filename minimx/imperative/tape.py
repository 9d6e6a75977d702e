"""The record of imperative calls, and the walk back over it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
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
    entries, variables, uses = _reachable(origins)
    for entry in entries:
        check(
            not entry.is_released,
            "backward has already gone through this computation; pass retain_graph=True to "
            "the first call to do so again",
        )
        entry.verify()
    totals: dict[Origin, Array] = {}

    def accumulate(sources: Iterable[Origin | None], parts: Gradients) -> None:
        for origin, part in zip(sources, parts):
            if origin is not None and part is not None:
                totals[origin] = add(totals[origin], part) if origin in totals else part

    # A gradient with one source is written straight to its array.
    targets: dict[Origin | None, Array] = {
        origin: variable.grad
        for origin, variable in variables.items()
        if wanted is None and variable.request == "write" and uses[origin] == 1
    }
    accumulate((head.origin for head in heads), seeds)
    results: dict[Origin, Array | None] = {}
    kept = set(wanted or ())
    for entry in entries:
        outputs = [(entry, index) for index in range(entry.count)]
        incoming = [totals.pop(output, None) for output in outputs]
        if kept:
            results.update(pair for pair in zip(outputs, incoming) if pair[0] in kept)
        if entry.sources and any(part is not None for part in incoming):
            if entry is not entries[0]:
                entry.verify()  # again, since a later entry may have written to its target
            backward = entry.backward if retain else entry.last_backward
            accumulate(entry.sources, backward(incoming, list(map(targets.get, entry.sources))))
        if not retain:
            entry.release()
    return results | {at: totals.get(at) for at in variables if wanted is None or at in kept}


def _reachable(
    origins: Sequence[Origin],
) -> tuple[list[Entry], dict[Origin, Variable], dict[Origin, int]]:
    """The calls behind the origins, latest first; the variables; how often each output is used."""
    uses: dict[Origin, int] = {}
    variables: dict[Origin, Variable] = {}
    found: set[Entry] = set()
    pending = list(origins)
    for origin in pending:
        uses[origin] = uses.get(origin, 0) + 1
        entry = origin[0]
        if isinstance(entry, Variable):
            variables[origin] = entry
        elif entry not in found:
            found.add(entry)
            pending += filter(None, entry.sources)
    return sorted(found, key=lambda entry: -entry.time), variables, uses
