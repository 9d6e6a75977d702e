"""The operators with which the layout pass moves arrays into its own forms, and back."""

import math
from collections.abc import Sequence
from typing import Any

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType
from ...ir import Spec, Value
from ..core.primitive import Compound, Primitive
from .movement import concatenate, pad_zeros
from .pointwise import identity, is_result_of
from .window import Window


class Repack(Primitive):
    """Transpose, pad and cast in one pass, as from float32 NCHW to padded float16 NHWC.

    Each input has three axes. Its last two are swapped, it is cut or padded with zeros to its
    shape in `shapes`, and it is converted to `dtype`.
    """

    shapes: tuple[Shape, ...]
    dtype: DType

    def infer(self, *arrays: Spec) -> list[Spec]:
        return [Spec(shape, self.dtype) for shape in self.shapes]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        for source, target in zip(inputs, outputs):
            swapped = source.swapaxes(1, 2)
            common = tuple(slice(min(sizes)) for sizes in zip(swapped.shape, target.shape))
            if swapped[common].size < target.size:
                target[...] = 0
            target[common] = swapped[common]

    def gradient(self, dy: Any, y: Any, *arrays: Value) -> Sequence[Value]:
        back = Repack(tuple(array.shape for array in arrays), arrays[0].dtype)
        return back.outputs(*([dy] if len(arrays) == 1 else dy))


def uncast(x: Value) -> Value:
    """The wider float that x is a cast of, or else x. A kernel that reads that can do the cast."""
    if is_result_of(x, identity):
        (source,) = x.inputs
        if source.dtype.kind == "f" and source.dtype.itemsize > x.dtype.itemsize:
            return source
    return x


def repack(x: Value, seen_as: Shape, shape: Shape) -> Value:
    """One array through Repack, unless no element has to move."""
    lead, rows, columns = seen_as
    if shape == (lead, columns, rows) and 1 in (rows, columns):
        return x.reshape(shape)
    return Repack((shape,), x.dtype)(uncast(x).reshape(seen_as))


def channels_last(x: Value, channels: int, lead: int | None = None) -> Value:
    """Axis 1 moved to the end and padded to `channels`; the first axis padded to `lead`."""
    first, own, *sizes = x.shape
    area, lead = math.prod(sizes), first if lead is None else lead
    return repack(x, (first, own, area), (lead, area, channels)).reshape((lead, *sizes, channels))


def channels_first(x: Value, channels: int) -> Value:
    """The inverse of `channels_last`."""
    lead, *sizes, own = x.shape
    area = math.prod(sizes)
    return repack(x, (lead, area, own), (lead, channels, area)).reshape((lead, channels, *sizes))


def resized(x: Value, channels: int) -> Value:
    """The last axis cut, or padded with zeros."""
    *sizes, own = x.shape
    if own == channels:
        return x
    rows = math.prod(sizes)
    return repack(x, (rows, 1, own), (rows, channels, 1)).reshape((*sizes, channels))


class SpaceToDepth(Compound):
    """NCHW images as channel-last ones, in which a pixel holds what the window covers from one
    place, in the order (channel, row, column), and then zeros.
    """

    window: Window
    result: Spec

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [self.result]

    def definition(self, x: Value) -> Value:
        (batch, *places, channels), (kernel, stride, pad, *_) = self.result.shape, self.window
        spans = [(n - 1) * s + 1 for n, s in zip(places, stride)]
        after = [
            max(n + k - 1 - p - own, 0) for n, k, p, own in zip(spans, kernel, pad, x.shape[2:])
        ]
        x = pad_zeros(x.astype(self.result.dtype), [(0, 0), (0, 0), *zip(pad, after)])
        taps = [
            x[:, :, None, row : row + spans[0] : stride[0], column : column + spans[1] : stride[1]]
            for row in range(kernel[0])
            for column in range(kernel[1])
        ]
        return channels_last(concatenate(taps, 2).reshape((batch, -1, *places)), channels)
