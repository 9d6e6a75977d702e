"""The layout pass: channel-first networks run channel-last.

A convolution's result gets a channel-last copy. Each operator that can work on copies then does,
and gives a copy in turn. The original is made from the copy only if something still reads it.
"""

import math
from collections import Counter
from collections.abc import Sequence

from ...base.attributes import Shape
from ...base.dtypes import DType, float64, is_float
from ...ir import NUMBER, Graph, Node, Spec, Value
from ...ops.primitives import pointwise as p
from ...ops.primitives.batch_norm import BatchNormalize, normalize
from ...ops.primitives.conv import BiasAdd, Conv, ConvDataGrad, Geometry
from ...ops.primitives.gather import Take
from ...ops.primitives.movement import Broadcast, Concat, Slice, Unslice
from ...ops.primitives.pointwise import leak
from ...ops.primitives.pooling import Pool, PoolGrad
from ...ops.primitives.reduction import Reduce, Softmax
from ...ops.primitives.relayout import SpaceToDepth, channels_first, channels_last, resized, uncast
from ..rewrite import Replacement, rewrite

# A copy may have spare channels, which convolutions multiply by zero. These keep them finite.
_KEEP_PADDING_FINITE = {
    p.identity,
    p.add,
    p.multiply,
    p.relu,
    p.clip,
    p.tanh,
    p.sigmoid,
    leak,
    normalize,
}
_FEW_CHANNELS = 4  # too few for tensor cores, so a stem gathers neighbouring pixels into them
_SMALL_PATCH = 32


def channel_last(graph: Graph, alignment: int = 0) -> Graph:
    """With an `alignment` in bytes, the channels of convolutions are padded to a multiple of it."""
    return rewrite(graph, _Layout(alignment).rule)


def _last(sizes: Sequence[int], channels: int | None = None) -> Shape:
    return (sizes[0], *sizes[2:], sizes[1] if channels is None else channels)


def _axis(axis: int, ndim: int) -> int:
    return _last(range(ndim)).index(axis)


class _Layout:
    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._copies: dict[Value, Value] = {}
        self._made: dict[tuple[Value, int], Value] = {}

    def rule(self, node: Node, reads: Counter[Value]) -> Replacement:
        op, arrays = node.op, (*node.inputs, *node.outputs)
        if not all(value.size for value in arrays):
            return None
        results: Sequence[Value] | None
        if isinstance(op, Conv | ConvDataGrad):
            is_fit = not op.geometry.window.channel_last and node.outputs[0].dtype != float64
            results = [self._convolution(op, *node.inputs)] if is_fit else None
        else:
            results = self._follow(node) if any(v in self._copies for v in node.inputs) else None
        if results is None:
            return None
        channel_last_copy, *vectors = results
        original = channels_first(channel_last_copy, node.outputs[0].shape[1])
        self._copies[original] = channel_last_copy
        return original, *(resized(vector, original.shape[1]) for vector in vectors)

    def _copy(self, x: Value, channels: int | None = None) -> Value:
        """x channel-last, with this many channels; by default with no spare ones."""
        key = x, channels or x.shape[1]
        if key not in self._made:
            channel_last_copy = self._copies.get(x)
            self._made[key] = (
                channels_last(x, key[1])
                if channel_last_copy is None
                else resized(channel_last_copy, key[1])
            )
        return self._made[key]

    def _width(self, x: Value) -> int:
        return self._copies[x].shape[-1] if x in self._copies else x.shape[1]

    def _padded(self, channels: int, dtype: DType) -> int:
        multiple = max(self._alignment // dtype.itemsize, 1)
        return -(-channels // multiple) * multiple

    def _convolution(self, op: Conv | ConvDataGrad, source: Value, w: Value) -> Value:
        old = op.geometry
        ins, outs = old.x[1], old.y[1]
        if old.groups == 1:
            ins, outs = self._padded(ins, w.dtype), self._padded(outs, w.dtype)
            is_plain = isinstance(op, Conv) and old.window.dilate == (1, 1) and self._alignment
            if is_plain and old.x[1] <= _FEW_CHANNELS and source not in self._copies:
                return self._stem(old, source, w, outs)
        w = channels_last(w, ins // old.groups, outs)
        window = old.window._replace(channel_last=True)
        new = old._replace(window=window, x=_last(old.x, ins), w=w.shape, y=_last(old.y, outs))
        return type(op)(new)(self._copy(source, ins if isinstance(op, Conv) else outs), w)

    def _stem(self, old: Geometry, x: Value, w: Value, filters: int) -> Value:
        """A block of pixels becomes one: a small window whole, else one row of it.

        Blocks must tile the window, since a spare weight of zero would make NaN of an infinity.
        """
        window = old.window
        is_small = math.prod(w.shape[1:]) <= _SMALL_PATCH
        block = window.kernel if is_small else (1, window.kernel[1])
        kernel = window.kernel[0] // block[0], 1
        step = 1 if is_small else window.stride[0]  # the part of the stride that is left to it
        channels = self._padded(x.shape[1] * math.prod(block), x.dtype)
        result = Spec((x.shape[0], (old.y[2] - 1) * step + kernel[0], old.y[3], channels), x.dtype)
        blocks = window._replace(kernel=block, stride=(window.stride[0] // step, window.stride[1]))
        x = SpaceToDepth(blocks, result)(uncast(x))
        w = w.reshape((*w.shape[:2], kernel[0], block[0], kernel[1], block[1]))
        w = w.transpose((0, 1, 3, 5, 2, 4)).reshape((w.shape[0], -1, *kernel))
        w = channels_last(w, channels, filters)
        window = window._replace(kernel=kernel, stride=(step, 1), pad=(0, 0), channel_last=True)
        return Conv(old._replace(window=window, x=x.shape, w=w.shape, y=_last(old.y, filters)))(
            x, w
        )

    def _follow(self, node: Node) -> Sequence[Value] | None:
        """The node on copies: its output's copy, and any further outputs, one for each channel."""
        op, (x, *others), y = node.op, node.inputs, node.outputs[0]
        if any(value.ndim != y.ndim for value in node.inputs if value in self._copies):
            return None
        match op:
            case p.Pointwise():
                return [self._pointwise(op, node.inputs, y)]
            case BiasAdd(axis=1) | BatchNormalize(axis=1):
                keeps_padding_finite = isinstance(op, BiasAdd) or op.eps > 0
                channel_last_copy = self._copy(x, self._width(x) if keeps_padding_finite else None)
                vectors = (resized(vector, channel_last_copy.shape[-1]) for vector in others)
                return op.replace(axis=y.ndim - 1).outputs(channel_last_copy, *vectors)
            case Pool() | PoolGrad() if not (others or op.window.channel_last):
                width, window = self._width(x), op.window._replace(channel_last=True)
                moved = op.replace(window=window, x=_last(op.x, width), y=_last(op.y, width))
                return [moved(self._copies[x])]
            case Reduce():
                axes = tuple(sorted(_axis(axis, x.ndim) for axis in op.axes))
                width = self._width(x) if op.kind == "sum" and 1 not in op.axes else x.shape[1]
                return [op.replace(axes=axes)(self._copy(x, width))]
            case Concat() | Softmax():
                return [op.replace(axis=_axis(op.axis, x.ndim))(*map(self._copy, node.inputs))]
            case Take() if others[0].ndim == 1:
                return [Take(_axis(op.axis, x.ndim))(self._copy(x), *others)]
            case Broadcast():
                return [Broadcast(_last(op.shape))(self._copy(x))]
            case Slice() | Unslice():
                ranges = tuple(op.ranges[axis] for axis in _last(range(x.ndim)))
                shape = {"shape": _last(op.shape)} if isinstance(op, Unslice) else {}
                return [op.replace(ranges=ranges, **shape)(self._copy(x))]
        return None

    def _pointwise(self, op: p.Pointwise, operands: Sequence[Value], y: Value) -> Value:
        channels = width = y.shape[1]
        arrays = {
            x: x.reshape((1,) * (y.ndim - x.ndim) + x.shape) for x in operands if x.spec != NUMBER
        }
        if op.function in _KEEP_PADDING_FINITE and is_float(y.dtype):
            width = max(self._width(x) for x in arrays.values() if x.shape[1] == channels)
        copies = {
            x: self._copy(full, width if full.shape[1] == channels else 1)
            for x, full in arrays.items()
        }
        return op(*(copies.get(x, x) for x in operands))
