"""The sorting primitive."""

from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import int64, widened
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .movement import normalize_axis, replaced


class ArgSort(Primitive):
    """The first `count` of the int64 positions that sort along an axis.

    Ties keep their order, and NaN is the largest.
    """

    axis: int
    descending: bool
    count: int

    def infer(self, x: Spec) -> Spec:
        return Spec(replaced(x.shape, self.axis, self.count), int64)

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        rows = xp.moveaxis(x.astype(widened(x.dtype), copy=False), self.axis, -1)
        if xp is np and 8 * self.count < rows.shape[-1]:
            places = self._candidates(rows)
            order = self._order(np, np.take_along_axis(rows, places, -1))
            return np.moveaxis(np.take_along_axis(places, order, -1), -1, self.axis)
        return xp.moveaxis(self._order(xp, rows), -1, self.axis)

    def _order(self, xp: Any, rows: Buffer) -> Buffer:
        if not self.descending:
            return xp.argsort(rows, -1, kind="stable")[..., : self.count]
        # Reversing twice keeps the order of ties. Negating would fail for unsigned integers.
        backward = xp.argsort(rows[..., ::-1], -1, kind="stable")
        return rows.shape[-1] - 1 - backward[..., ::-1][..., : self.count]

    def _candidates(self, rows: Buffer) -> Buffer:
        """Positions among which the wanted ones are, found in linear time."""
        last = -self.count if self.descending else self.count - 1
        bound = np.partition(rows, last, -1)[..., last, None]
        is_beaten = rows < bound if self.descending else rows > bound
        return np.argsort(is_beaten, -1, kind="stable")[..., : (~is_beaten).sum(-1).max()]


def argsort(x: Value, axis: int = -1, descending: bool = False, most: int | None = None) -> Value:
    """With `most`, only so many of the first positions."""
    axis = normalize_axis(axis, x.ndim)
    return ArgSort(axis, descending, x.shape[axis] if most is None else min(most, x.shape[axis]))(x)
