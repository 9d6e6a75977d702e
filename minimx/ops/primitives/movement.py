"""Primitives that make arrays or move their elements, and helpers built on them."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, int64, widened
from ...base.errors import check, check_argument
from ...ir import NUMBER, Operand, Spec, Value
from ..core.primitive import Primitive
from .pointwise import broadcast_shapes, number_as, unbroadcast
from .views import as_value, method


def normalize_axis(axis: int, ndim: int) -> int:
    check(-ndim <= axis < ndim, f"axis {axis} is out of range for {ndim} axes")
    return axis % ndim


def replaced(sizes: Sequence[int], axis: int, *replacement: int) -> Shape:
    """The sizes with the one at `axis` replaced by any number of others."""
    return (*sizes[:axis], *replacement, *sizes[axis + 1 :])


class Fill(Primitive):
    """An array in which every element is the given number."""

    spec: Spec

    def infer(self, number: Spec) -> Spec:
        check(number == NUMBER, f"an array is filled with a number, not with {number}")
        check(min(self.spec.shape, default=0) >= 0, f"{self.spec.shape} has a negative size")
        return self.spec

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        outputs[0][...] = number_as(inputs[0], widened(self.spec.dtype))


def full(spec: Spec, number: Operand) -> Value:
    return Fill(spec)(as_value(number))


def zeros(spec: Spec) -> Value:
    return full(spec, 0)


class Iota(Primitive):
    """0, 1, ... size - 1, in int64."""

    size: int

    def infer(self) -> Spec:
        return Spec((self.size,), int64)

    def reference(self, xp: Any) -> Buffer:
        return xp.arange(self.size, dtype=int64)


def iota(size: int, axis: int = 0, ndim: int = 1) -> Value:
    """0, 1, ... size - 1 in int64, along one of `ndim` axes."""
    return Iota(size)().reshape(replaced((1,) * ndim, axis % ndim, size))


class Constant(Primitive):
    spec: Spec
    content: bytes

    def infer(self) -> Spec:
        return self.spec

    def array(self) -> Buffer:
        return np.frombuffer(self.content, self.spec.dtype).reshape(self.spec.shape)

    def reference(self, xp: Any) -> Buffer:
        return xp.asarray(self.array())


def constant(values: Any, dtype: DType) -> Value:
    """An array that is known while tracing, such as a table of indices."""
    array = np.asarray(values).astype(dtype)
    return Constant(Spec(array.shape, dtype), array.tobytes())()


class Broadcast(Primitive):
    """Repeat along axes of size one. To the same shape it is a plain copy."""

    shape: Shape

    @property
    def title(self) -> str:
        return "Copy"

    def infer(self, x: Spec) -> Spec:
        fits = broadcast_shapes(x.shape, self.shape) == self.shape
        check(fits, f"cannot broadcast {x.shape} to {self.shape}")
        return x.with_shape(self.shape)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        outputs[0][...] = inputs[0]

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return unbroadcast(dy, x.spec)


def broadcast_to(x: Value, shape: Iterable[int]) -> Value:
    target = tuple(shape)
    return x if target == x.shape else Broadcast(target)(x)


class Transpose(Primitive):
    axes: Shape

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(x.shape[axis] for axis in self.axes)

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        return x.transpose(self.axes)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return dy.transpose(self.axes.index(axis) for axis in range(x.ndim))


@method
def transpose(x: Value, axes: Iterable[int]) -> Value:
    order = tuple(normalize_axis(axis, x.ndim) for axis in axes)
    check(sorted(order) == list(range(x.ndim)), f"{order} does not name each of {x.ndim} axes once")
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return x.reshape(x.shape[axis] for axis in order)
    return Transpose(order)(x)


def order_after_moving(ndim: int, source: Shape, destination: Shape) -> list[int]:
    """The axes, of which some have moved to new positions and the others keep their order."""

    def positions(axes: Shape) -> list[int]:
        is_in_range = all(-ndim <= axis < ndim for axis in axes)
        check_argument(is_in_range, f"axis {axes} is out of range for {ndim} axes")
        found = [axis % ndim for axis in axes]
        check_argument(len(set(found)) == len(found), f"{axes} names an axis twice")
        return found

    sources, destinations = positions(source), positions(destination)
    check_argument(len(sources) == len(destinations), "give one destination for each source")
    order = [axis for axis in range(ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return order


def move_axis(x: Value, source: int, destination: int) -> Value:
    return x.transpose(order_after_moving(x.ndim, (source,), (destination,)))


def _slices(ranges: Iterable[range]) -> tuple[slice, ...]:
    return tuple(
        slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges
    )


class Slice(Primitive):
    ranges: tuple[range, ...]  # the indices to keep, for each axis

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(map(len, self.ranges))

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        return x[_slices(self.ranges)]

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return Unslice(self.ranges, x.shape)(dy)


class Unslice(Primitive):
    """Place an array at the ranges of a larger one, which is zero elsewhere."""

    ranges: tuple[range, ...]
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        check(x.shape == tuple(map(len, self.ranges)), f"{x.shape} does not fill {self.ranges}")
        return x.with_shape(self.shape)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        outputs[0][...] = 0
        outputs[0][_slices(self.ranges)] = inputs[0]

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return Slice(self.ranges)(dy)


@method
def subscript(x: Value, key: Any) -> Value:
    """NumPy's basic indexing: integers, slices, None and an ellipsis."""
    ranges, shape = subscript_ranges(x.shape, key)
    is_whole = ranges == tuple(map(range, x.shape))
    return (x if is_whole else Slice(ranges)(x)).reshape(shape)


def subscript_ranges(sizes: Shape, key: Any) -> tuple[tuple[range, ...], Shape]:
    """The indices that a key keeps on each axis, and the shape of its result."""
    items = list(key) if isinstance(key, tuple) else [key]
    unnamed = len(sizes) - sum(item is not None and item is not ... for item in items)
    check(unnamed >= 0, f"{key} indexes more than {len(sizes)} axes")
    index = items.index(...) if ... in items else len(items)
    items[index : index + 1] = [slice(None)] * unnamed
    ranges: list[range] = []
    shape = []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        size = sizes[len(ranges)]
        if isinstance(item, slice):
            check(item.step != 0, "a slice's step must not be zero")
            ranges.append(range(size)[item])
            shape.append(len(ranges[-1]))
        else:
            check(-size <= item < size, f"index {item} is out of range for size {size}")
            ranges.append(range(item % size, item % size + 1))
    return tuple(ranges), tuple(shape)


def slice_along(x: Value, axis: int, part: slice | int) -> Value:
    return x[(*[slice(None)] * normalize_axis(axis, x.ndim), part)]


def pad_zeros(x: Value, widths: Sequence[tuple[int, int]]) -> Value:
    """Add (before, after) zeros along each axis."""
    ranges = tuple(
        range(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)
    )
    shape = tuple(n + sum(width) for n, width in zip(x.shape, widths))
    return x if shape == x.shape else Unslice(ranges, shape)(x)


class Concat(Primitive):
    axis: int

    def infer(self, *parts: Spec) -> Spec:
        first, axis = parts[0], self.axis
        for part in parts:
            fits = part.ndim == first.ndim and part.dtype == first.dtype
            fits = fits and replaced(part.shape, axis) == replaced(first.shape, axis)
            check(fits, f"cannot join {first} and {part} along axis {axis}")
        return first.with_shape(replaced(first.shape, axis, sum(p.shape[axis] for p in parts)))

    def reference(self, xp: Any, *parts: Buffer) -> Buffer:
        return xp.concatenate(parts, self.axis)

    def gradient(self, dy: Value, y: Value, *parts: Value) -> list[Value]:
        ends = [0, *itertools.accumulate(part.shape[self.axis] for part in parts)]
        return [slice_along(dy, self.axis, slice(*span)) for span in itertools.pairwise(ends)]


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    axis = normalize_axis(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 else Concat(axis)(*parts)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    axis = normalize_axis(axis, parts[0].ndim + 1)
    return concatenate([p.reshape((*p.shape[:axis], 1, *p.shape[axis:])) for p in parts], axis)
