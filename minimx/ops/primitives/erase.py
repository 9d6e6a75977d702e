"""Filling boxes in each sample of a batch."""

import functools
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import float32, float64
from ...base.errors import check
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .movement import zeros


class Erase(Primitive):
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
                spread = [
                    n if position in (0, axis) else 1 for position, n in enumerate(data.shape)
                ]
                sides.append(((first <= index) & (index < after)).reshape(spread))
            erased |= functools.reduce(xp.logical_and, sides)
        return xp.where(erased, self.spread(fill), data)

    def gradient(
        self, dy: Value, y: Value, data: Value, anchor: Value, shape: Value, fill: Value
    ) -> Value:
        return self(dy, anchor, shape, zeros(Spec((1,), dy.dtype)))


def named_axes(layout: str, axis_names: str) -> list[int]:
    is_layout = layout.startswith("N") and layout.isalpha() and len(set(layout)) == len(layout)
    check(is_layout, f"layout must be distinct letters that start with N, not {layout!r}")
    for letter in axis_names:
        check(letter in layout[1:], f"axis {letter!r} is not among a sample's axes, {layout[1:]!r}")
    are_distinct = axis_names and len(set(axis_names)) == len(axis_names)
    check(are_distinct, f"axis_names must be one or more distinct letters, not {axis_names!r}")
    return [layout.index(letter) for letter in axis_names]
