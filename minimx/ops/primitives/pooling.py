"""Pooling over a sliding window, and its gradient."""

import functools
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, is_float, uint8, widened
from ...base.errors import MXNetError, check
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .reduction import accumulator
from .window import Slices, Window

# "avg" counts the padding in its divisor, and "avg_inside" does not.
Kind = Literal["max", "sum", "avg", "avg_inside"]


class _Pooled(Primitive):
    window: Window
    kind: Kind
    x: Shape
    y: Shape

    @property
    def title(self) -> str:
        return f"{self.name} ({self.kind})"

    def taps(self) -> Iterator[tuple[int, Slices, Slices]]:
        """Each tap's number, an index into y, and the index into x that it meets."""
        lead = (slice(None),) * (1 if self.window.channel_last else 2)
        sizes, places = self.window.split(self.x)[2], self.window.split(self.y)[2]
        for number, index, inside in self.window.taps(sizes, [range(n) for n in places]):
            yield number, (*lead, *index), (*lead, *inside)

    def divisors(self, xp: Any, dtype: DType) -> Buffer:
        """What an average divides by at each place."""
        window, counts = self.window, []
        sizes, places = window.split(self.x)[2], window.split(self.y)[2]
        for size, count, k, s, p in zip(sizes, places, window.kernel, window.stride, window.pad):
            start, margin = np.arange(count) * s - p, p if self.kind == "avg" else 0
            counts.append((np.minimum(start + k, size + margin) - start.clip(-margin)).clip(1))
        table = functools.reduce(np.multiply.outer, counts)
        return xp.asarray(table.reshape(window.join(1, 1, places)).astype(dtype))


class Pool(_Pooled):
    def infer(self, x: Spec) -> Spec:
        return x.with_shape(self.y)

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        x = x.astype(accumulator(x.dtype), copy=False)
        lowest = -np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
        combine, start = (xp.maximum, lowest) if self.kind == "max" else (xp.add, 0)
        y = xp.full(self.y, start, x.dtype)
        for _, index, inside in self.taps():
            combine(y[index], x[inside], out=y[index])
        if not self.kind.startswith("avg"):
            return y
        divisors = self.divisors(xp, y.dtype)
        return y / divisors if is_float(y.dtype) else xp.sign(y) * (abs(y) // divisors)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        backward = PoolGrad(**self.parameters())
        return backward(dy, x, y) if self.kind == "max" else backward(dy)


class PoolGrad(_Pooled):
    """Takes dy and, for "max", x and y. A window's gradient goes to its first maximum."""

    def infer(self, dy: Spec, *forward: Spec) -> Spec:
        return dy.with_shape(self.x)

    def reference(self, xp: Any, dy: Buffer, *forward: Buffer) -> Buffer:
        dy = dy.astype(accumulator(dy.dtype), copy=False)
        dx = xp.zeros(self.x, dy.dtype)
        if self.kind != "max":
            share = dy if self.kind == "sum" else dy / self.divisors(xp, dy.dtype)
            for _, index, inside in self.taps():
                dx[inside] += share[index]
            return dx
        x, y = (array.astype(dy.dtype, copy=False) for array in forward)
        unclaimed, is_nan = xp.ones(self.y, bool), x != x
        for _, index, inside in self.taps():
            wins = ((x[inside] == y[index]) | is_nan[inside]) & unclaimed[index]
            unclaimed[index] ^= wins
            dx[inside] += xp.where(wins, dy[index], dy.dtype.type(0))
        return dx

    def gradient(self, d: Value, dx: Value, dy: Value, *forward: Value) -> Value:
        check(self.kind != "max", "max pooling has no second derivative")
        return Pool(**self.parameters())(d)


class MaxPool(_Pooled):
    """Max pooling that also gives the tap of each first maximum, so that backward needs no x."""

    MOST_TAPS = 255  # which also stands for a window that covers only padding

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        return x.with_shape(self.y), Spec(self.y, uint8)

    def reference(self, xp: Any, x: Buffer) -> tuple[Buffer, Buffer]:
        x = x.astype(widened(x.dtype), copy=False)
        y, taps = Pool(**self.parameters()).reference(xp, x), xp.full(self.y, self.MOST_TAPS, uint8)
        is_nan = x != x
        for number, index, inside in self.taps():
            loses = (x[inside] != y[index]) & ~is_nan[inside]
            xp.minimum(taps[index], (loses.view(uint8) * uint8.type(255)) | number, out=taps[index])
        return y, taps

    def gradient(self, dy: tuple[Value, Value], y: tuple[Value, Value], x: Value) -> Value:
        return Unpool(**self.parameters())(dy[0], y[1])


class Unpool(_Pooled):
    """The gradient of MaxPool: each element goes to the tap that was recorded for it."""

    def infer(self, dy: Spec, taps: Spec) -> Spec:
        return dy.with_shape(self.x)

    def reference(self, xp: Any, dy: Buffer, taps: Buffer) -> Buffer:
        dy = dy.astype(widened(dy.dtype), copy=False)
        dx = xp.zeros(self.x, dy.dtype)
        for number, index, inside in self.taps():
            dx[inside] += xp.where(taps[index] == number, dy[index], dy.dtype.type(0))
        return dx

    def gradient(self, *_: Value) -> Value:
        raise MXNetError("max pooling has no second derivative")
