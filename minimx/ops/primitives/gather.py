"""Reading and adding at computed positions: two primitives, each the other's gradient."""

import math
from typing import Any

from ...backends import Buffer
from ...base.dtypes import int64, is_float, widened
from ...base.errors import OutOfRangeError, check
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .movement import iota, normalize_axis, replaced
from .pointwise import minimum

_BEYOND_ANY_AXIS = 2.0**62


class Take(Primitive):
    """The slices along `axis` at int64 indices. An index past either end means that end."""

    axis: int

    def infer(self, x: Spec, indices: Spec) -> Spec:
        check(x.shape[self.axis] or not indices.size, f"cannot take from the empty {x}")
        return x.with_shape(replaced(x.shape, self.axis, *indices.shape))

    def reference(self, xp: Any, x: Buffer, indices: Buffer) -> Buffer:
        return xp.take(x, xp.clip(indices, 0, x.shape[self.axis] - 1), self.axis)

    def gradient(self, dy: Value, y: Value, x: Value, indices: Value) -> Value:
        return ScatterAdd(self.axis, x.shape[self.axis])(dy, indices)


class ScatterAdd(Primitive):
    """Sum slices into `size` places along `axis`. Indices are as for Take."""

    axis: int
    size: int

    def infer(self, updates: Spec, indices: Spec) -> Spec:
        after = self.axis + indices.ndim
        fits = updates.shape[self.axis : after] == indices.shape
        check(fits, f"{updates} does not match the indices {indices} at axis {self.axis}")
        return updates.with_shape((*updates.shape[: self.axis], self.size, *updates.shape[after:]))

    def reference(self, xp: Any, updates: Buffer, indices: Buffer) -> Buffer:
        shape = self.infer(Spec(updates.shape, updates.dtype), Spec(indices.shape, int64)).shape
        dtype = widened(updates.dtype) if is_float(updates.dtype) else int64
        total = xp.zeros(shape, dtype)
        if updates.size:
            places = (*[slice(None)] * self.axis, xp.clip(indices, 0, self.size - 1))
            xp.add.at(total, places, updates.astype(dtype, copy=False))
        return total

    def gradient(self, dy: Value, y: Value, updates: Value, indices: Value) -> Value:
        return Take(self.axis)(dy, indices)


def as_indices(x: Value) -> Value:
    """Truncated to int64. A CPU would make a float that is too large for that negative."""
    return minimum(x, _BEYOND_ANY_AXIS, dtype=int64) if is_float(x.dtype) else x.astype(int64)


def take(x: Value, indices: Value, axis: int = 0) -> Value:
    """Indices of any dtype are truncated to integers, and clipped to the axis."""
    return Take(normalize_axis(axis, x.ndim))(x, as_indices(indices))


def scatter_add(updates: Value, indices: Value, size: int, axis: int = 0) -> Value:
    return ScatterAdd(axis, size)(updates, as_indices(indices))


def take_along(x: Value, indices: Value, axis: int) -> Value:
    """NumPy's `take_along_axis`, for indices that are in range."""
    axis = normalize_axis(axis, x.ndim)
    flat = indices.astype(int64) * math.prod(x.shape[axis + 1 :])
    for other, size in enumerate(x.shape):
        if other != axis and size != 1:
            flat = flat + iota(size, other, x.ndim) * math.prod(x.shape[other + 1 :])
    return take(x.reshape((x.size,)), flat)


class InRange(Primitive):
    """int64 indices from -size to size - 1, made non-negative. Any other is an error.

    A GPU does not stop for it: there the error comes at the next wait.
    """

    size: int

    def infer(self, indices: Spec) -> Spec:
        return indices

    def reference(self, xp: Any, indices: Buffer) -> Buffer:
        for index in (int(indices.min()), int(indices.max())):
            if not -self.size <= index < self.size:
                raise OutOfRangeError(f"index {index} is out of range for size {self.size}")
        return indices % self.size
