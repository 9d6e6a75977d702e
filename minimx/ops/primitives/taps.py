"""Weighted sums of gathered elements (taps), which is what every interpolation comes to.

A bilinear sample, for example, is a point with four taps. The table is (outer, size, inner). Each
tap has an index into the table's middle axis and a weight: both are (taps, points). Values at the
points are (outer, points, inner). A tap outside the table reads zero. One whose weight is zero
reads nothing, not even NaN. All but the indices are float32 or float64.

The three primitives are the derivatives of one form, which is linear in the table, the weights and
the values. So each has the other two for its gradients.
"""

import math
from typing import Any

from ...backends import Buffer
from ...base.dtypes import DType, int32, int64
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .gather import take
from .movement import full, replaced
from .pointwise import equal, where


def index_type(size: int) -> DType:
    return int32 if size < 2**31 else int64


def _read(xp: Any, table: Buffer, indices: Buffer, is_used: Buffer) -> Buffer:
    """What one tap of each point finds."""
    last = table.shape[1] - 1
    rows = xp.take(table, xp.clip(indices, 0, last), 1)
    rows[:, ~(is_used & (indices >= 0) & (indices <= last))] = 0
    return rows


class GatherTaps(Primitive):
    """The values, from the table, the indices and the weights."""

    def infer(self, table: Spec, indices: Spec, weights: Spec) -> Spec:
        return table.with_shape(replaced(table.shape, 1, indices.shape[1]))

    def reference(self, xp: Any, table: Buffer, indices: Buffer, weights: Buffer) -> Buffer:
        total = xp.zeros(replaced(table.shape, 1, indices.shape[1]), table.dtype)
        for index, weight in zip(indices, weights) if table.size else ():
            total += _read(xp, table, index, weight != 0) * weight[:, None]
        return total

    def definition(self, table: Value, indices: Value, weights: Value) -> Value:
        """In plain primitives, for export."""
        is_unused = equal(weights, 0) | (indices < 0) | (indices >= table.shape[1])
        return (where(is_unused[..., None], 0, take(table, indices, 1)) * weights[..., None]).sum(1)

    def gradient(
        self, dy: Value, y: Value, table: Value, indices: Value, weights: Value
    ) -> tuple[Value, None, Value]:
        d_table = ScatterTaps(table.shape[1])(dy, indices, weights)
        return d_table, None, DotTaps()(table, indices, dy)


class ScatterTaps(Primitive):
    """The table, from the values, the indices and the weights, which are ones if left out."""

    size: int

    def infer(self, values: Spec, *taps: Spec) -> Spec:
        return values.with_shape(replaced(values.shape, 1, self.size))

    def reference(self, xp: Any, values: Buffer, indices: Buffer, *weights: Buffer) -> Buffer:
        total = xp.zeros(replaced(values.shape, 1, self.size), values.dtype)
        factors = weights[0] if weights else xp.ones(indices.shape, total.dtype)
        for index, weight in zip(indices, factors):
            used = xp.flatnonzero((weight != 0) & (index >= 0) & (index < self.size))
            if used.size:
                terms = values[:, used] * weight[used, None]
                xp.add.at(total, (slice(None), index[used]), terms)
        return total

    def gradient(
        self, d: Value, table: Value, values: Value, indices: Value, *weights: Value
    ) -> list[Value | None]:
        if not weights:
            return [GatherTaps()(d, indices, full(Spec(indices.shape, d.dtype), 1))]
        return [GatherTaps()(d, indices, *weights), None, DotTaps()(d, indices, values)]


class DotTaps(Primitive):
    """The weights, from the table, the indices and the values."""

    def infer(self, table: Spec, indices: Spec, values: Spec) -> Spec:
        return table.with_shape(indices.shape)

    def reference(self, xp: Any, table: Buffer, indices: Buffer, values: Buffer) -> Buffer:
        dots = xp.zeros(indices.shape, table.dtype)
        for tap, index in enumerate(indices if table.size else ()):
            dots[tap] = xp.einsum("opi,opi->p", _read(xp, table, index, True), values)
        return dots

    def gradient(
        self, d: Value, dots: Value, table: Value, indices: Value, values: Value
    ) -> tuple[Value, None, Value]:
        d_table = ScatterTaps(table.shape[1])(values, indices, d)
        return d_table, None, GatherTaps()(table, indices, d)


def gather_taps(x: Value, indices: Value, weights: Value, axis: int = 0) -> Value:
    """The sum of `weights * take(x, indices, axis)` over the first axis of those two."""
    taps, *points = indices.shape
    flat = taps, math.prod(points)
    indices = indices.astype(index_type(x.shape[axis])).reshape(flat)
    table = x.reshape((math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])))
    weights = weights.astype(x.dtype).reshape(flat)
    return GatherTaps()(table, indices, weights).reshape(replaced(x.shape, axis, *points))
