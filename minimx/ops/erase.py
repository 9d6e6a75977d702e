"""Erase: fill boxes in each sample of a batch, as NVIDIA DALI's operator of that name does."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import Buffer
from ..base.attributes import Shape
from ..base.dtypes import DType, float32, float64
from ..base.errors import MXNetError, check
from ..ir import Spec, Value
from .movement import constant, zeros
from .pointwise import number_as
from .registry import Operator, composite


class Erase(Operator):
    """Takes data, anchor and shape of (samples, regions, axes), and the fill values.

    The regions and the fill values are inputs, so that new ones need no new plan.
    """

    layout: str
    axis_names: str
    normalized_anchor: bool
    normalized_shape: bool
    centered_anchor: bool

    @property
    def axes(self) -> list[int]:
        return named_axes(self.layout, self.axis_names)

    def infer(self, data: Spec, anchor: Spec, shape: Spec, fill: Spec) -> Spec:
        layout, count = self.layout, len(self.axes)
        check(data.ndim == len(layout), f"data of shape {data.shape} is not in layout {layout!r}")
        for name, given in (("anchor", anchor.shape), ("shape", shape.shape)):
            fits = len(given) == 3 and given[2] == count
            check(fits, f"{name} must be an array of (samples, regions, {count}), not {given}")
            batch = data.shape[0]
            check(given[0] == batch, f"{name} has {given[0]} samples, but data has {batch}")
        first, second = anchor.shape[1], shape.shape[1]
        check(first == second, f"anchor has {first} regions a sample, but shape has {second}")
        channels = data.shape[layout.index("C")] if "C" in layout else 1
        check(
            fill.size in (1, channels),
            f"fill_value must be one value or one per channel ({channels}), not {fill.size}",
        )
        return data

    def spread(self, fill: Buffer) -> Buffer:
        """The fill values in the shape that broadcasts against a sample."""
        return fill.reshape([-1 if letter == "C" else 1 for letter in self.layout[1:]])

    def bounds(self, xp: Any, sizes: Shape, anchor: Buffer, shape: Buffer) -> tuple[Buffer, Buffer]:
        """Each region's first index along the named axes, and the one after its last.

        Every step rounds to float32, as in DALI. A kernel must take the same steps.
        """
        lengths = xp.asarray([sizes[axis] for axis in self.axes], float64)
        start, size = anchor.astype(float32), shape.astype(float32)
        if self.normalized_anchor:
            start *= lengths.astype(float32)
        if self.normalized_shape:
            size *= lengths.astype(float32)
        if self.centered_anchor:
            start -= size / 2
        ends = xp.stack([start, start + size])
        ends = xp.where(ends[0] < ends[1], ends, 0)  # which NaN fails too
        low, high = xp.clip(ends.astype(float64), 0, lengths).astype(np.int64)
        return low, high

    def reference(
        self, xp: Any, data: Buffer, anchor: Buffer, shape: Buffer, fill: Buffer
    ) -> Buffer:
        low, high = self.bounds(xp, data.shape, anchor, shape)
        erased = xp.zeros(data.shape, bool)
        for region in range(anchor.shape[1]):
            sides = []
            for column, axis in enumerate(self.axes):
                index = xp.arange(data.shape[axis])
                first, after = low[:, region, column, None], high[:, region, column, None]
                spread = [n if at in (0, axis) else 1 for at, n in enumerate(data.shape)]
                sides.append(((first <= index) & (index < after)).reshape(spread))
            erased |= functools.reduce(xp.logical_and, sides)
        return xp.where(erased, self.spread(fill), data)

    def gradient(
        self, dy: Value, y: Value, data: Value, anchor: Value, shape: Value, fill: Value
    ) -> Value:
        return self(dy, anchor, shape, zeros(Spec((1,), dy.dtype)))


@composite("erase", any_dtype=("anchor", "shape"))
def erase(
    data: Value,
    anchor: Value,
    shape: Value,
    *,
    layout: str = "NCHW",
    axis_names: str = "HW",
    fill_value: tuple[float, ...] = (0,),
    normalized_anchor: bool = False,
    normalized_shape: bool = False,
    centered_anchor: bool = False,
) -> Value:
    """Fill regions of each sample: from trunc(start) to trunc(start + size), within the array.

    anchor: Where each region starts, as (samples, regions, axes).
    shape: Each region's size, likewise. A region of size zero erases nothing.
    layout: A letter for each axis of the data. N comes first, and C is the channels.
    axis_names: The axes that a region's numbers refer to. The others are covered whole.
    fill_value: One value, or one per channel.
    normalized_anchor: Whether an anchor is a fraction of the axis's length.
    normalized_shape: Whether a size is a fraction of the axis's length.
    centered_anchor: Whether an anchor is the region's centre.
    """
    op = Erase(layout, axis_names, normalized_anchor, normalized_shape, centered_anchor)
    return op(data, anchor, shape, constant(fill_array(fill_value, data.dtype), data.dtype))


@composite("_erase_regions", output_dtypes=lambda op, shared: [float32])
def erase_regions(*, values: tuple[float, ...], sizes: Shape) -> Value:
    """The anchors or the shapes that a symbol was given as lists.

    values: The array's elements.
    sizes: Its shape, (samples, regions, axes).
    """
    with np.errstate(over="ignore"):
        return constant(values, float32).reshape(sizes)


def named_axes(layout: str, axis_names: str) -> list[int]:
    is_layout = layout.startswith("N") and layout.isalpha() and len(set(layout)) == len(layout)
    check(is_layout, f"layout must be distinct letters that start with N, not {layout!r}")
    for letter in axis_names:
        check(letter in layout[1:], f"axis {letter!r} is not among a sample's axes, {layout[1:]!r}")
    are_distinct = axis_names and len(set(axis_names)) == len(axis_names)
    check(are_distinct, f"axis_names must be one or more distinct letters, not {axis_names!r}")
    return [layout.index(letter) for letter in axis_names]


def fill_array(values: Sequence[float], dtype: DType) -> Buffer:
    try:
        with np.errstate(over="ignore"):
            return np.array([number_as(value, dtype) for value in values], dtype)
    except MXNetError as error:
        raise MXNetError(f"fill_value {error}") from None
