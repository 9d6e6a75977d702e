"""The record of imperative calls, and the walk back over it."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TypeAlias

from ..base.errors import MXNetError, check
from ..base.modes import modes
from ..ir import Spec
from ..ops.core.options import process
from .anomalies import Site
from .array import Array

Gradients: TypeAlias = Sequence[Array | None]
Origin: TypeAlias = "tuple[Entry, int]"

_clock, _time = itertools.count(), attrgetter("time")


class Entry:
    """A recorded call. It never holds its own outputs' origins, so the tape has no cycles."""

    title = "a view or a copy"  # of what was called
    site: Site | None = None  # where, if anomalies are looked for

    def __init__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.time = next(_clock)
        self.sources = [array.origin for array in inputs]
        self.count = len(outputs)
        self.is_released = False
        for index, output in enumerate(outputs):
            output.origin = self, index
        if process.options.anomalies:
            self.site = Site(self.title)

    def target(self, index: int) -> Array | None:
        """An array that an output's gradient may be written straight to, which spares a copy."""
        return None

    def verify(self) -> None:
        """Raise if `backward` could not give the right result."""

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        """The inputs' gradients, given the outputs' `seeds`. None stands for zero.

        A gradient may be written to the input's array in `targets`, where that is not None.
        """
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

    def target(self, index: int) -> Array | None:
        """Its `grad`, unless backward may still read that, as in `y.backward(x.grad)`."""
        grad = self.grad
        is_free = self.request == "write" and not (grad.storage.is_saved or grad.is_sparse)
        return grad if is_free else None


class Linear(Entry):
    """A call with one input and one output, whose gradient needs nothing saved."""

    def __init__(self, source: Array, result: Array, transpose: Callable[[Array], Array]) -> None:
        super().__init__([source], [result])
        self._transpose = transpose

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        assert seeds[0] is not None
        return [self._transpose(seeds[0])]

    def release(self) -> None:
        """It saves nothing, so it stays usable: a view made once may serve many backward passes."""


class ThroughView(Linear):
    """Links an array to a recorded write to one of its views: see `record_through_view`."""


def record_through_view(view: Array) -> None:
    """After a recorded write to `z[0]`, what is computed from `z` depends on that write too."""
    for base in [base() for base in view.bases]:
        if base is not None and base.origin is None and view.spec.size:
            offset = view.device.address(view.buffer) - view.device.address(base.buffer)
            start = offset // view.spec.dtype.itemsize
            ThroughView(view, base, functools.partial(_part_of, start, view.spec))


def _part_of(start: int, spec: Spec, grad: Array) -> Array:
    check(not is_tracked(grad), "a write through a view has no second derivative")
    return grad.view(grad.buffer.reshape(-1)[start : start + spec.size].reshape(spec.shape))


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
    """Walk the tape back from the heads, and return the gradients by origin.

    They are those of each Variable that the heads depend on, and of the origins in `wanted`.
    Without `wanted`, a result may have been written to the Variable's own `grad` already.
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
    totals: dict[Origin, Array | None] = dict.fromkeys(uses)
    kept = set(wanted or ())
    # These gradients are sums of several parts, or go to the caller, so they get no target.
    untargeted = set(totals) if wanted is not None else _repeated(uses, len(totals))
    for seed in seeds:
        seed.storage.is_saved = True

    def accumulate(sources: Iterable[Origin | None], parts: Gradients) -> None:
        for origin, part in zip(sources, parts):
            if origin is not None and part is not None:
                total = totals[origin]
                totals[origin] = part if total is None else add(total, part)

    accumulate([head.origin for head in heads], seeds)
    for entry in entries:
        incoming, is_reached = [], False
        for index in range(entry.count):
            output = entry, index
            total = totals.setdefault(output) if output in kept else totals.pop(output, None)
            incoming.append(total)
            is_reached |= total is not None
        if is_reached and entry.sources:
            if entry is not entries[0]:
                entry.verify()  # again, since a later entry may have written to its target
            targets = [
                None if origin is None or origin in untargeted else origin[0].target(origin[1])
                for origin in entry.sources
            ]
            backward = entry.backward if retain else entry.last_backward
            grads = backward(incoming, targets)
            if entry.site or process.options.anomalies:
                (entry.site or Site(entry.title)).check_backward(incoming, grads)
            accumulate(entry.sources, grads)
        if not retain:
            entry.release()
    return totals


def _reachable(origins: Sequence[Origin]) -> tuple[list[Entry], list[Origin]]:
    """The calls behind the origins, latest first; and each origin, as often as it is used."""
    found: set[Entry] = set()
    uses = list(origins)
    for entry, _ in uses:
        if type(entry) is not Variable and entry not in found:
            found.add(entry)
            uses += filter(None, entry.sources)
    return sorted(found, key=_time, reverse=True), uses


def _repeated(uses: Sequence[Origin], distinct: int) -> set[Origin]:
    if len(uses) == distinct:
        return set()
    return {origin for origin, count in collections.Counter(uses).items() if count > 1}
