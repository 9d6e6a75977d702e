"""Sizes that stay open until the model runs.

The model is translated at several sizes. The translations must have one form, and each constant
that differs between them is computed from the shape of an earlier tensor instead.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import float64, is_float
from ..base.errors import MXNetError, check
from .builder import Builder, Call, Origin, Tensor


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


def difference(ours: Sequence[Call], theirs: Sequence[Call]) -> Origin | None:
    """Where two translations first differ in more than their constants."""
    for one, other in itertools.zip_longest(ours, theirs):
        if one is None or other is None:
            return (one or other).origin
        if one != other:
            has_bodies = "body" in one.attributes and "body" in other.attributes
            bodies = (call.attributes["body"].calls for call in (one, other))
            return (has_bodies and difference(*bodies)) or one.origin
    return None


def leave_open(trials: Sequence[Builder], inputs: Sequence[str]) -> None:
    """Make the first translation right for the sizes of all."""
    b, *others = trials
    for other in others:
        culprit = difference(b.calls, other.calls)
        check(not culprit, f"the sizes cannot stay open: they change how {culprit} works")
    changing = {
        name
        for name, array in b.constants.items()
        if not all(np.array_equal(array, it.constants[name], equal_nan=True) for it in others)
    }
    b.calls = _opened(trials, b.calls, list(inputs), changing)


def _opened(
    trials: Sequence[Builder], calls: Sequence[Call], earlier: list[str], changing: set[str]
) -> list[Call]:
    """The calls, with others before them that compute the changing constants."""
    b, opened = trials[0], list[Call]()
    for call in calls:
        if body := call.attributes.get("body"):
            visible = [*earlier, *(name for name, _ in body.inputs)]
            body.calls[:] = _opened(trials, body.calls, visible, changing)
        b.calls, b.origin = opened, call.origin
        inputs = [_fitted(trials, call, x, earlier) if x in changing else x for x in call.inputs]
        opened.append(call._replace(inputs=tuple(inputs)))
        earlier += call.outputs
    return opened


def _fitted(trials: Sequence[Builder], call: Call, name: str, earlier: Sequence[str]) -> str:
    """The name of what takes the place of a changing constant that a call reads."""
    b, constants = trials[0], [trial.constants[name] for trial in trials]
    is_shape = call.kind == "Reshape" and name == call.inputs[1]
    if is_shape and all(it.shape == constants[0].shape and it.all() for it in constants):
        is_open = np.ptp(constants, axis=0) > 0
        if is_open.sum() == 1:
            return b.constant(np.where(is_open, -1, constants[0])).name
    # The nearest tensor has been through the same strides, and has rounded alike.
    nearest = [*(x for x in call.inputs if x in earlier), *reversed(earlier)]
    value = _computed(b, constants, _counts(trials, nearest))
    if value is None:
        raise MXNetError(f"the sizes cannot stay open: {call.origin} depends on them too closely")
    return value.name
