"""What an operator's rule for complete shapes says about shapes with unknown sizes.

The rule is tried with several sizes in the place of the unknown ones. What comes out the same
does not depend on them, and an output size that grows with one of them can be solved for it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias, TypeVar

from ..base.attributes import Shape
from ..base.errors import MXNetError
from ..base.modes import modes
from ..ops.core.registry import NamedOperator

Partial: TypeAlias = tuple[int | None, ...]  # None is an unknown size

K = TypeVar("K")
Rule: TypeAlias = Callable[[Sequence[Shape]], Mapping[K, Shape]]

_PROBE = 840  # most small numbers divide it


def _filled(shapes: Sequence[Partial], *sizes: int) -> list[Shape]:
    """With the given sizes, in turn along the axes, in the place of unknown ones."""
    return [
        tuple(sizes[axis % len(sizes)] if n is None else n for axis, n in enumerate(shape))
        for shape in shapes
    ]


def _attempt(rule: Rule[K], shapes: Sequence[Shape]) -> Mapping[K, Shape] | None:
    with contextlib.suppress(MXNetError):
        return rule(shapes)
    return None


def _probe_size(op: NamedOperator, rule: Rule[K], shapes: Sequence[Partial]) -> int | None:
    """A size that the rule accepts. A parameter, such as `num_group`, may have to divide it."""
    counts = {n for n in op.parameters().values() if isinstance(n, int) and n > 1}
    sizes = (_PROBE * count for count in (1, *sorted(counts)))
    return next((n for n in sizes if _attempt(rule, _filled(shapes, n)) is not None), None)


def forward(op: NamedOperator, rule: Rule[K], shapes: Sequence[Partial]) -> dict[K, Partial]:
    """The rule's results, as far as they are the same whatever the unknown sizes are."""
    if all(None not in shape for shape in shapes):
        return {key: tuple(shape) for key, shape in rule(_filled(shapes, 0)).items()}
    size = _probe_size(op, rule, shapes)
    if size is None or _attempt(rule, _filled(shapes, 2 * size)) is None:
        return {}
    # A short axis shows a slice that stops early, and unequal ones an aspect ratio.
    fills = (size,), (2 * size,), (1,), (size, 2 * size), (2 * size, size)
    trials = [trial for fill in fills if (trial := _attempt(rule, _filled(shapes, *fill)))]
    # A slice that starts beyond all probes is empty only for them.
    may_be_empty = any(0 in shape for shape in shapes)

    def agreed(sizes: Sequence[int]) -> int | None:
        return sizes[0] if len(set(sizes)) == 1 and (sizes[0] or may_be_empty) else None

    results = {key: [trial[key] for trial in trials] for trial in trials[:1] for key in trial}
    return {
        key: tuple(map(agreed, zip(*found)))
        for key, found in results.items()
        if len(set(map(len, found))) == 1
    }


def backward(
    op: NamedOperator, rule: Rule[K], shapes: Sequence[Partial], wanted: Mapping[K, Partial]
) -> Iterator[tuple[int, Partial]]:
    """The numbers of the inputs that the wanted results say more about, and their shapes."""
    probe = _probe_size(op, rule, shapes)
    if probe is None:
        return

    def resized(axis: int, changed: Sequence[int], size: int, others: int) -> Mapping[K, Shape]:
        given = [_with(s, axis, size) if i in changed else s for i, s in enumerate(shapes)]
        return _attempt(rule, _filled(given, others)) or {}

    for axis in sorted({axis for shape in shapes for axis, n in enumerate(shape) if n is None}):
        lacking = [index for index, shape in enumerate(shapes) if shape[axis : axis + 1] == (None,)]
        # Where they may differ, as the inputs of a broadcast may, no output decides them.
        if len(lacking) > 1 and any(resized(axis, [index], 1, probe) for index in lacking):
            continue
        if (size := _solve(functools.partial(resized, axis, lacking), probe, wanted)) is not None:
            yield from ((index, _with(shapes[index], axis, size)) for index in lacking)


def _with(shape: Partial, axis: int, size: int) -> Partial:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _solve(
    sized: Callable[[int, int], Mapping[K, Shape]], probe: int, wanted: Mapping[K, Partial]
) -> int | None:
    """The only size that gives one of the wanted ones, whatever the other unknown sizes are.

    If concat(x, y) has 7 columns and y has 4, a probe of 840 for x gives 844, and one of 1680
    gives 1684. On the line through these, 7 is at 3.
    """
    trials = sized(probe, probe), sized(2 * probe, probe), sized(2 * probe, 2 * probe)
    for key, shape in wanted.items():
        columns = zip(shape, *(trial.get(key, ()) for trial in trials))
        for place, (goal, low, high, with_others) in enumerate(columns):
            if goal is None or low == high or high != with_others:
                continue
            guess = probe + Fraction((goal - low) * probe, high - low)
            least = 0 if modes.np_shape else 1
            # A stride, or the end of a slice, gives the neighbouring sizes the same result.
            near = (n for n in range(int(guess) - 1, int(guess) + 2) if n >= least)
            hits = [n for n in near if sized(n, probe).get(key, ())[place : place + 1] == (goal,)]
            if hits == [guess]:
                return hits[0]
    return None
