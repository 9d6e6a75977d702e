"""Primitives that combine the elements along axes."""

import math
from typing import Any, Literal

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, float64, int64, is_float, widened
from ...base.errors import check
from ...ir import Axes, Spec, Value
from ..core.primitive import Compound, Primitive
from .movement import broadcast_to, normalize_axis, replaced
from .pointwise import divide, equal, exp, log, sign, where
from .views import method, with_gradient

Reduction = Literal["sum", "prod", "max", "min"]


def normalize_axes(axes: Axes, ndim: int) -> Shape:
    """Sorted and not negative. None means all."""
    if axes is None:
        return tuple(range(ndim))
    listed = [normalize_axis(axis, ndim) for axis in ([axes] if isinstance(axes, int) else axes)]
    check(len(set(listed)) == len(listed), f"{axes} names an axis twice")
    return tuple(sorted(listed))


def accumulator(dtype: DType) -> DType:
    """The dtype that sums are taken in: at least float32 for floats, and int64 for the rest."""
    return widened(dtype) if is_float(dtype) else int64


class Reduce(Primitive):
    """Reduce along `axes`, which stay with size one. NaN propagates, also through max and min."""

    kind: Reduction
    axes: Shape
    dtype: DType

    @property
    def title(self) -> str:
        return self.kind

    def infer(self, x: Spec) -> Spec:
        is_defined = self.kind in ("sum", "prod") or all(x.shape[axis] for axis in self.axes)
        check(is_defined, f"an empty axis of {x.shape} has no {self.kind}")
        return Spec(tuple(1 if a in self.axes else n for a, n in enumerate(x.shape)), self.dtype)

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        if is_float(x.dtype):
            x = x.astype(accumulator(x.dtype), copy=False)
        # NumPy widens integers a block at a time, where a cast would copy them all.
        wide = {"dtype": accumulator(x.dtype)} if self.kind in ("sum", "prod") else {}
        return getattr(xp, self.kind)(x, axis=self.axes, keepdims=True, **wide)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        if self.kind == "sum":
            return broadcast_to(dy.astype(x.dtype), x.shape)
        if self.kind != "prod":
            return where(equal(x, y), dy, 0, dtype=x.dtype)
        # The product of the others, without dividing by a zero.
        is_zero = equal(x, 0)
        factors = where(is_zero, 1, x)
        other_zeros = reduce("sum", is_zero, self.axes, True, int64) - is_zero
        others = reduce("prod", factors, self.axes, True) / factors
        return where(equal(other_zeros, 0), dy * others, 0, dtype=x.dtype)


@method
def reduce(
    kind: Reduction, x: Value, axes: Axes, keepdims: bool = False, dtype: DType | None = None
) -> Value:
    """Combine in a wide type, and give the result in `dtype`, by default that of `x`."""
    axes, dtype = normalize_axes(axes, x.ndim), x.dtype if dtype is None else dtype
    long_axes = tuple(axis for axis in axes if x.shape[axis] != 1)
    kept = Reduce(kind, long_axes, dtype)(x) if long_axes else x.astype(dtype)
    return kept if keepdims else kept.reshape(n for a, n in enumerate(x.shape) if a not in axes)


@method
def mean(x: Value, axes: Axes, keepdims: bool = False, dtype: DType | None = None) -> Value:
    count = math.prod(x.shape[axis] for axis in normalize_axes(axes, x.ndim))
    dtype = x.dtype if dtype is None else dtype
    if is_float(x.dtype) or is_float(dtype) or not count:
        total = reduce("sum", x, axes, keepdims, widened(x.dtype) if is_float(x.dtype) else float64)
        return divide(total, count, dtype=dtype)
    if x.dtype.itemsize < 8:
        return divide(reduce("sum", x, axes, keepdims, int64), count, dtype=dtype)
    # The sum might overflow, so whole parts and remainders are summed apart.
    parts = x / count
    rest = reduce("sum", x - parts * count, axes, keepdims)
    whole, rest = reduce("sum", parts, axes, keepdims) + rest / count, rest - rest / count * count
    return where(sign(whole) * sign(rest) < 0, whole + sign(rest), whole, dtype=dtype)


class ArgReduce(Primitive):
    """The int64 argmax or argmin along an axis, which stays. The first wins, or any NaN."""

    kind: Literal["max", "min"]
    axis: int

    @property
    def title(self) -> str:
        return f"arg{self.kind}"

    def infer(self, x: Spec) -> Spec:
        check(x.shape[self.axis], f"an empty axis of {x.shape} has no {self.kind}")
        return Spec(replaced(x.shape, self.axis, 1), int64)

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        wide = x.astype(widened(x.dtype), copy=False)
        return getattr(xp, self.title)(wide, axis=self.axis, keepdims=True)


class Softmax(Compound):
    axis: int
    log: bool = False

    def infer(self, *inputs: Spec) -> list[Spec]:
        (x,) = inputs
        check(is_float(x.dtype), f"softmax takes floats, not {x.dtype}")
        return [x]

    def definition(self, x: Value) -> Value:
        wide = x.astype(widened(x.dtype))
        shifted = wide - wide.max(self.axis, keepdims=True)
        powers = exp(shifted)
        total = powers.sum(self.axis, keepdims=True)
        y = shifted - log(total) if self.log else powers / total
        return with_gradient(y.astype(x.dtype), [x], self.gradient)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        if self.log:
            return dy - exp(y) * dy.sum(self.axis, keepdims=True)
        return y * (dy - (dy * y).sum(self.axis, keepdims=True))


def softmax(x: Value, axis: int = -1, log: bool = False) -> Value:
    return Softmax(normalize_axis(axis, x.ndim), log)(x)


class RunningSum(Primitive):
    """The cumulative sum along an axis."""

    axis: int

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        return xp.cumsum(x.astype(accumulator(x.dtype), copy=False), self.axis)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        backwards = (*[slice(None)] * self.axis, slice(None, None, -1))
        return self(dy[backwards])[backwards]
