"""The sorting primitive."""

from typing import Any

from ...backends import Buffer
from ...base.dtypes import int64, widened
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .movement import normalize_axis


class ArgSort(Primitive):
    """The int64 positions that sort along an axis. Ties keep their order; NaN is the largest."""

    axis: int
    descending: bool

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, int64)

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        wide = x.astype(widened(x.dtype), copy=False)
        if not self.descending:
            return xp.argsort(wide, self.axis, kind="stable")
        # Reversing twice keeps the order of ties. Negating would fail for unsigned integers.
        backward = xp.argsort(xp.flip(wide, self.axis), self.axis, kind="stable")
        return x.shape[self.axis] - 1 - xp.flip(backward, self.axis)


def argsort(x: Value, axis: int = -1, descending: bool = False) -> Value:
    return ArgSort(normalize_axis(axis, x.ndim), descending)(x)
