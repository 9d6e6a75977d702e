"""The sizes at which a model is translated, so that all that depends on its open sizes shows."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.attributes import Shape
from ..base.errors import MXNetError
from ..ir import Spec
from .translation import Cut, Translation

_LEAST = 37  # Short axes are tried at multiples of this, which no other size is likely to equal.
_UNEVEN_TRIALS = 4
_SHRINKINGS = 1, 2, 4, 8  # for models with a greatest size, such as that of a table of anchors

Place = tuple[str, int]  # an input, and one of its axes
Translator = Callable[..., Translation]  # takes the inputs' specs, and maybe the lengths of cuts


class Inputs(NamedTuple):
    """The inputs as they were given, and the groups of their axes that share an open size."""

    specs: Mapping[str, Spec]
    groups: Sequence[Sequence[Place]]

    @property
    def given(self) -> list[int]:
        return [self.specs[name].shape[axis] for (name, axis), *_ in self.groups]

    def shapes(self, sizes: Sequence[Any]) -> dict[str, tuple[Any, ...]]:
        chosen = {place: size for group, size in zip(self.groups, sizes) for place in group}
        return {
            name: tuple(chosen.get((name, axis), n) for axis, n in enumerate(spec.shape))
            for name, spec in self.specs.items()
        }

    def at(self, sizes: Sequence[int]) -> dict[str, Spec]:
        return {n: self.specs[n].with_shape(shape) for n, shape in self.shapes(sizes).items()}


def _multiples(given: Sequence[int], shrinking: int) -> list[Shape]:
    """Sizes that keep the divisors of given / shrinking. Each changes alone, and then all do."""
    parts = (size // math.gcd(size, shrinking) for size in given)
    units = [size if size >= _LEAST else max(size, 1) * _LEAST for size in parts]
    count = len(units)
    raised = [[0] * count, *np.eye(count, dtype=int).tolist(), [2] * count]
    return [
        tuple(unit * (2 + place + count * steps[place]) for place, unit in enumerate(units))
        for steps in raised
    ]


def _uneven(first: Shape) -> list[Shape]:
    """Sizes at which strides leave remainders. A model need not accept them."""
    draw = random.Random(0).randrange
    drawn = [tuple(n + draw(n) for n in first) for _ in range(_UNEVEN_TRIALS)]
    return [tuple(n + 1 for n in first), tuple(n - 1 for n in first), *drawn]


def _at_multiples(translated: Translator, inputs: Inputs) -> dict[Shape, Translation]:
    errors = []
    for shrinking in _SHRINKINGS:
        try:
            return {it: translated(inputs.at(it)) for it in _multiples(inputs.given, shrinking)}
        except MXNetError as error:
            errors.append(error)
    raise MXNetError(f"the sizes cannot stay open, as others do not fit: {errors[0]}")


def grouped(translated: Translator, specs: Mapping[str, Spec], places: Sequence[Place]) -> Inputs:
    """Open axes that were given one size share it, where the model does not let them differ."""
    alike: dict[int, list[Place]] = {}
    for name, axis in places:
        alike.setdefault(specs[name].shape[axis], []).append((name, axis))
    groups = list(alike.values())
    # The heights of two images may have to stay together, so whole axes are tried first.
    by_axis = [[p for p in places if p[1] == axis] for axis in {axis for _, axis in places}]
    for leaving in (*by_axis, *([place] for place in places)):
        for group in list(groups):
            parts = [[p for p in group if (p in leaving) == side] for side in (True, False)]
            if all(parts):
                parted = sorted([*(other for other in groups if other != group), *parts])
                with contextlib.suppress(MXNetError):
                    _at_multiples(translated, Inputs(specs, parted))
                    groups = parted
    return Inputs(specs, sorted(groups, key=lambda group: places.index(group[0])))


def _shortened(
    translated: Translator, first: Translation, cuts: Sequence[Cut]
) -> Iterator[Translation]:
    """Translations in which these slices keep less.

    `x[:50]` has 50 rows in every trial, and `x[:5000]` as many as x, but neither always has.
    """
    by_length: dict[int, list[Cut]] = {}
    for cut in cuts:
        by_length.setdefault(first.cuts[cut][1], []).append(cut)
    for length, alike in by_length.items():
        # What follows may tie cuts to each other, or split a length into equal parts.
        for chosen in dict.fromkeys([*((cut,) for cut in alike), tuple(alike)]):
            for less in (n for n in range(1, length) if length % n == 0):
                with contextlib.suppress(MXNetError):
                    yield translated(first.inputs, dict.fromkeys(chosen, length - less))
                    break


def _open_cuts(trials: Sequence[Translation]) -> list[Cut]:
    return [cut for cut in trials[0].cuts if len({it.cuts[cut][0] for it in trials}) > 1]


def _form(trial: Translation) -> tuple[Any, ...]:
    """All but its numbers."""
    b = trial.builder
    return b.calls, list(map(len, b.shapes.values())), [it.shape for it in b.constants.values()]


def trials_for(translated: Translator, inputs: Inputs) -> list[Translation]:
    """The model at several values of the open sizes."""
    as_given = translated(inputs.specs)  # first, so that its errors are not blamed on open sizes
    if not inputs.groups:
        return [as_given]
    by_sizes = _at_multiples(translated, inputs)
    for sizes in _uneven(next(iter(by_sizes))):
        with contextlib.suppress(MXNetError):
            by_sizes[sizes] = translated(inputs.at(sizes))
    trials = list(by_sizes.values())
    tried: list[Cut] = []
    while cuts := [cut for cut in _open_cuts(trials) if cut not in tried]:  # one may feed another
        tried += cuts
        trials += _shortened(translated, trials[0], cuts)
    # Small sizes may by chance make a node idle, or drop an axis. If not, they count too.
    small = [as_given]
    for least in 2, 3:
        with contextlib.suppress(MXNetError):
            small.append(translated(inputs.at(range(least, least + len(inputs.groups))[::-1])))
    return trials + [it for it in small if _form(it) == _form(trials[0])]
