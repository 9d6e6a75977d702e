"""Convolution, its two gradients, and the bias."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, widened
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .movement import broadcast_to, replaced
from .window import Slices, Window

Tuning = Literal["off", "limited_workspace", "fastest"]
_CACHE_BYTES = 4 << 20  # patches that stay in a processor's cache multiply fastest


class Geometry(NamedTuple):
    """One convolution y = x * w, and the hints on how to compute it."""

    window: Window
    groups: int
    x: Shape
    w: Shape
    y: Shape
    workspace_bytes: int
    cudnn_off: bool = False
    cudnn_tune: Tuning | None = None


class _Patches:
    """The reference kernels' common part: x as a matrix of patches, a block at a time.

    Arrays are seen as (channels, batch, *spatial), so that one product serves a whole block.
    """

    def __init__(self, xp: Any, geometry: Geometry, dtype: DType) -> None:
        self.xp, self.window, self.groups = xp, geometry.window, geometry.groups
        self.dtype = widened(dtype)
        self.batch, self.channels, self.sizes = self.window.split(geometry.x)
        _, self.filters, self.places = self.window.split(geometry.y)
        self.taps = math.prod(self.window.kernel)
        place_bytes = (self.channels * self.taps + self.filters) * self.dtype.itemsize
        weight_bytes = math.prod(geometry.w) * self.dtype.itemsize
        room = (
            min(geometry.workspace_bytes - 3 * weight_bytes, max(_CACHE_BYTES, weight_bytes))
            // place_bytes
        )
        self._spans: list[list[range]] = []
        for size in reversed((self.batch, *self.places)):
            step = max(min(size, room), 1)
            self._spans.insert(
                0, [range(size)[index : index + step] for index in range(0, size, step)]
            )
            room //= max(size, 1)

    def samples(self) -> list[slice]:
        return [slice(span.start, span.stop) for span in self._spans[0]]

    def blocks(self) -> Iterator[tuple[Sequence[range], Slices]]:
        """The places of each block of y, as ranges and as an index."""
        for places in itertools.product(*self._spans[1:]):
            yield places, (slice(None), slice(None), *(slice(p.start, p.stop) for p in places))

    def matrix(self, block: Buffer) -> Buffer:
        """A block of y as (groups, filters of a group, places)."""
        return block.astype(self.dtype, order="C").reshape(
            self.groups, len(block) // self.groups, -1
        )

    def weights(self, w: Buffer) -> Buffer:
        """w as (groups, filters of a group, patch)."""
        w = self.window.by_channel(w).swapaxes(0, 1).astype(self.dtype, copy=False)
        return w.reshape(self.groups, self.filters // self.groups, -1)

    def gather(self, x: Buffer, places: Sequence[range]) -> Buffer:
        """The patches at the places, as (groups, patch, places)."""
        allocate = self.xp.zeros if any(self.window.pad) else self.xp.empty
        patches = allocate((self.channels, self.taps, x.shape[1], *map(len, places)), self.dtype)
        for tap, index, inside in self.window.taps(self.sizes, places):
            patches[:, tap][..., *index] = x[..., *inside]
        return patches.reshape(self.groups, self.channels // self.groups * self.taps, -1)

    def scatter(self, patches: Buffer, x: Buffer, places: Sequence[range]) -> None:
        """Add patches back to where `gather` finds them."""
        patches = patches.reshape(self.channels, self.taps, x.shape[1], *map(len, places))
        for tap, index, inside in self.window.taps(self.sizes, places):
            x[..., *inside] += patches[:, tap][..., *index]


class Conv(Primitive):
    """y from x and w."""

    geometry: Geometry

    def infer(self, x: Spec, w: Spec) -> Spec:
        return x.with_shape(self.geometry.y)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        patches = _Patches(xp, self.geometry, inputs[0].dtype)
        x, y = map(patches.window.by_channel, (inputs[0], outputs[0]))
        w = patches.weights(inputs[1])
        for samples in patches.samples():
            for places, index in patches.blocks():
                block = y[:, samples][index]
                block[...] = (w @ patches.gather(x[:, samples], places)).reshape(block.shape)

    def gradient(self, dy: Value, y: Value, x: Value, w: Value) -> tuple[Value, Value]:
        return ConvDataGrad(self.geometry)(dy, w), ConvWeightGrad(self.geometry)(x, dy)


class ConvDataGrad(Primitive):
    """dx from dy and w. It is also a deconvolution's forward pass."""

    geometry: Geometry

    def infer(self, dy: Spec, w: Spec) -> Spec:
        return dy.with_shape(self.geometry.x)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        patches = _Patches(xp, self.geometry, inputs[0].dtype)
        dy, dx = map(patches.window.by_channel, (inputs[0], outputs[0]))
        w = patches.weights(inputs[1]).swapaxes(1, 2)
        for samples in patches.samples():
            total = dx[:, samples].astype(patches.dtype, copy=False)  # apart only for 16 bits
            total[...] = 0
            for places, index in patches.blocks():
                patches.scatter(w @ patches.matrix(dy[:, samples][index]), total, places)
            if total.dtype != dx.dtype:
                dx[:, samples] = total

    def gradient(self, d: Value, dx: Value, dy: Value, w: Value) -> tuple[Value, Value]:
        return Conv(self.geometry)(d, w), ConvWeightGrad(self.geometry)(d, dy)


class ConvWeightGrad(Primitive):
    """dw from x and dy."""

    geometry: Geometry

    def infer(self, x: Spec, dy: Spec) -> Spec:
        return x.with_shape(self.geometry.w)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        patches = _Patches(xp, self.geometry, inputs[0].dtype)
        x, dy = map(patches.window.by_channel, inputs)
        dw = patches.window.by_channel(outputs[0]).swapaxes(0, 1)
        total = xp.zeros(dw.shape, patches.dtype)
        for samples in patches.samples():
            for places, index in patches.blocks():
                columns = patches.gather(x[:, samples], places).swapaxes(1, 2)
                total += (patches.matrix(dy[:, samples][index]) @ columns).reshape(dw.shape)
                del columns  # before the next block's are gathered
        dw[...] = total

    def gradient(self, d: Value, dw: Value, x: Value, dy: Value) -> tuple[Value, Value]:
        return ConvDataGrad(self.geometry)(dy, d), Conv(self.geometry)(x, d)


class BiasAdd(Primitive):
    """Add one value to each channel."""

    axis: int
    cudnn_off: bool = False

    def infer(self, x: Spec, bias: Spec) -> Spec:
        return x

    def spread(self, shape: Shape) -> Shape:
        """The shape in which a bias broadcasts against an array."""
        return replaced((1,) * len(shape), self.axis, shape[self.axis])

    def reference(self, xp: Any, x: Buffer, bias: Buffer) -> Buffer:
        return x + bias.reshape(self.spread(x.shape))

    def gradient(self, dy: Value, y: Value, x: Value, bias: Value) -> tuple[Value, Value]:
        return dy, BiasGrad(self.axis, self.cudnn_off)(dy)


class BiasGrad(Primitive):
    """Sum each channel."""

    axis: int
    cudnn_off: bool = False

    def infer(self, dy: Spec) -> Spec:
        return dy.with_shape([dy.shape[self.axis]])

    def reference(self, xp: Any, dy: Buffer) -> Buffer:
        return dy.astype(widened(dy.dtype), copy=False).sum(replaced(range(dy.ndim), self.axis))

    def gradient(self, d: Value, d_bias: Value, dy: Value) -> Value:
        return broadcast_to(d.reshape(BiasAdd(self.axis).spread(dy.shape)), dy.shape)
