"""Sizes that stay open until the model runs.

The model is translated at several sizes. The translations must have one form, and each constant
that differs between them is computed from the shape of an earlier tensor instead.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import float64, is_float
from ..base.errors import MXNetError, check
from .builder import Builder, Call, Tensor, names_read

_LEAST = 37  # Short axes are tried at multiples of this, which no other size is likely to equal.
_UNEVEN_TRIALS = 4


def _units(given: Sequence[int]) -> list[int]:
    return [size if size >= _LEAST else max(size, 1) * _LEAST for size in given]


def multiples(given: Sequence[int]) -> list[Shape]:
    """Sizes that keep the given ones' divisors. Each changes alone once, and then all do."""
    count, units = len(given), _units(given)
    raised = [[0] * count, *np.eye(count, dtype=int).tolist(), [2] * count]
    return [
        tuple(unit * (2 + place + count * steps[place]) for place, unit in enumerate(units))
        for steps in raised
    ]


def uneven(given: Sequence[int]) -> list[Shape]:
    """Sizes at which strides leave remainders. A model need not accept them."""
    first, draw = multiples(given)[0], random.Random(0).randrange
    drawn = [tuple(n + draw(n) for n in first) for _ in range(_UNEVEN_TRIALS)]
    return [tuple(n + 1 for n in first), tuple(n - 1 for n in first), *drawn]


class _Count(NamedTuple):
    """The product of some sizes of a tensor, and its value in each trial."""

    tensor: str
    axes: Shape
    values: Shape


def _counts(trials: Sequence[Builder], tensors: Sequence[str]) -> Iterator[_Count]:
    """Those that change between the trials, each for the first tensor that has it."""
    seen: set[Shape] = set()
    for name in tensors:
        shapes = [trial.shapes.get(name, ()) for trial in trials]
        changing = [axis for axis, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1]
        for length in range(1, len(changing) + 1):
            for axes in itertools.combinations(changing, length):
                values = tuple(math.prod(shape[axis] for axis in axes) for shape in shapes)
                if values not in seen and len(set(values)) > 1:
                    seen.add(values)
                    yield _Count(name, axes, values)


def _lines(counts: Shape, values: Any, rtol: float) -> Iterator[tuple[Any, Any, Any]]:
    """Slopes and offsets for each column of values, and which columns are on their line.

    Lines through zero come first: the rounding of a large float would pass for an offset.
    """
    x = np.array(counts, float)[:, None]
    low, high = x.argmin(), x.argmax()
    slope = (values[high] - values[low]) / (x[high] - x[low])
    for a, offset in (values[high] / x[high], 0), (slope, values[low] - slope * x[low]):
        yield a, offset, np.isclose(a * x + offset, values, rtol, 0).all(axis=0)


def _computed(
    b: Builder, constants: Sequence[np.ndarray[Any, Any]], counts: Iterator[_Count]
) -> Tensor | None:
    """A tensor that equals the constant of each trial, with each element linear in one count."""
    shape, dtype = constants[0].shape, constants[0].dtype
    if any(constant.shape != shape for constant in constants):
        return None
    values = np.stack(constants).reshape(len(constants), -1).astype(float)
    is_open = (values != values[0]).any(axis=0)
    offsets, total = np.where(is_open, 0, values[0]), b.constant(0, float64)
    for count in counts:
        for slope, offset, fits in _lines(count.values, values, 1e-6 if is_float(dtype) else 1e-12):
            if (chosen := fits & is_open).any():
                sizes = b.Gather(b.Shape(Tensor(b, count.tensor, dtype)), count.axes)
                product = b.ReduceProd(b.Cast(sizes, to=float64), keepdims=0)
                total = total + product * np.where(chosen, slope, 0).reshape(shape)
                offsets, is_open = np.where(chosen, offset, offsets), is_open & ~chosen
        if not is_open.any():
            total = total + offsets.reshape(shape)
            return (total if is_float(dtype) else b.Round(total)).astype(dtype)
    return None


def check_slices(long: Builder, short: Builder) -> None:
    """A slice that ends beyond a short input would be taken to have its full length."""
    cutting = [{call.label for call in b.calls if call.kind == "Slice"} for b in (long, short)]
    idle = ", ".join(sorted(cutting[0] - cutting[1]))
    check(not idle, f"the sizes cannot stay open: only longer inputs are cut by {idle}")


def leave_open(trials: Sequence[Builder], inputs: Sequence[str]) -> None:
    """Make the first translation right for the sizes of all."""
    b, *others = trials
    for other in others:
        pairs = zip(b.calls, other.calls)
        culprit = next((ours.label for ours, theirs in pairs if ours != theirs), b.calls[-1].label)
        check(
            b.calls == other.calls, f"the sizes cannot stay open: they change how {culprit} works"
        )
    changing = {
        name
        for name, array in b.constants.items()
        if not all(np.array_equal(array, it.constants[name], equal_nan=True) for it in others)
    }
    calls, b.calls, earlier = b.calls, [], list(inputs)
    for call in calls:
        b.label = call.label
        for name in sorted(changing & names_read([call])):
            changing.remove(name)
            constants = [trial.constants.pop(name) for trial in trials]
            # The nearest tensor has been through the same strides, and has rounded alike.
            nearest = [*(x for x in call.inputs if x in earlier), *reversed(earlier)]
            value = _computed(b, constants, _counts(trials, nearest))
            if value is None:
                raise MXNetError(
                    f"the sizes cannot stay open: {call.label} depends on them too closely"
                )
            b.calls.append(Call("Identity", (value.name,), (name,), {}, call.label))
        b.calls.append(call)
        earlier += call.outputs
