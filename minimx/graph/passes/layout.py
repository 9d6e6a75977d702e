"""The layout pass: each value gets an order of its axes in memory, and perhaps padded channels.

A convolution wants its channels last, and a transpose only renames an order. Each primitive with
a rule here runs on the arrays as they lie in memory, and its result keeps their order. So in

    conv(x).transpose(0, 2, 3, 1) -> layer_norm -> transpose(0, 3, 1, 2) -> conv

nothing moves. A value is put back in its logical order only if a node without a rule reads it.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...base.attributes import Shape
from ...base.dtypes import DType, float64, is_float
from ...ir import NUMBER, Graph, Node, Value
from ...ops.primitives import pointwise as p
from ...ops.primitives.batch_norm import BatchNormalize, normalize
from ...ops.primitives.conv import BiasAdd, Conv, ConvDataGrad
from ...ops.primitives.gather import Take
from ...ops.primitives.gelu import gelu
from ...ops.primitives.matmul import MatMul
from ...ops.primitives.movement import Broadcast, Concat, Slice, Transpose, Unslice
from ...ops.primitives.pooling import Pool, PoolGrad
from ...ops.primitives.reduction import Reduce, Softmax
from ...ops.primitives.relayout import channels_first, channels_last, resized
from ...ops.primitives.views import Reshape, WithGradient, with_gradient
from ..rewrite import Replacement, rewrite
from .stem import FEW_CHANNELS, stem

# Convolutions multiply padded channels by zero, so those must stay finite. These keep them so.
_KEEP_PADDING_FINITE = {
    p.identity, p.add, p.multiply, p.relu, p.clip, p.tanh, p.sigmoid, p.leak, normalize, gelu,
}  # fmt: skip


def choose_layouts(graph: Graph, alignment: int = 0) -> Graph:
    """Run convolutions channel-last, with channels padded to a multiple of `alignment` bytes."""
    return rewrite(graph, _Layouts(alignment, spreads=True).rule)


def cancel_transposes(graph: Graph) -> Graph:
    """Remove the transposes that gradient rules made, keeping the layouts chosen before."""
    return rewrite(graph, _Layouts(0, spreads=False).rule)


class _Laid(NamedTuple):
    """A value as it lies in memory. Axis n of the array is its axis `order[n]`.

    The array's last axis may be longer than the value's.
    """

    array: Value
    order: Shape


def _arranged(sizes: Sequence[Any], order: Iterable[int]) -> tuple[Any, ...]:
    return tuple(sizes[axis] for axis in order)


def _inverse(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))


def _plain(ndim: int) -> Shape:
    return tuple(range(ndim))


def _channel_last(ndim: int) -> Shape:
    return (0, *range(2, ndim), 1)


def _converted(laid: _Laid, shape: Shape, order: Shape, width: int) -> Value:
    """The array of a value of this shape in another order, with a last axis of `width`."""
    array, orders = laid.array, (laid.order, order)
    if len(shape) > 2 and orders == (_plain(len(shape)), _channel_last(len(shape))):
        return channels_last(resized(array, shape[-1]), width)
    if len(shape) > 2 and orders == (_channel_last(len(shape)), _plain(len(shape))):
        return resized(channels_first(array, shape[1]), width)
    if laid.order[-1] != order[-1]:
        array = resized(array, shape[laid.order[-1]])
    return resized(array.transpose(map(laid.order.index, order)), width)


def _matching_runs(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """A reshape as pairs of the old and the new axes that hold the same elements.

    (6, 4, 5) to (2, 3, 20) gives ([0], [0, 1]) and ([1, 2], [2]). Axes of size one are left out.
    """
    olds, news = ([axis for axis, size in enumerate(shape) if size > 1] for shape in (old, new))
    runs = []
    while olds:
        before, after = [olds.pop(0)], [news.pop(0)]
        while excess := math.prod(_arranged(old, before)) - math.prod(_arranged(new, after)):
            run, rest = (after, news) if excess > 0 else (before, olds)
            run.append(rest.pop(0))
        runs.append((before, after))
    return runs


def _rule_on_arrays(rule: Callable[..., Any], orders: Sequence[Shape], *arrays: Value) -> list[Any]:
    """Call a gradient rule on arrays in other orders, by transposing them there and back.

    `cancel_transposes` later removes those transposes.
    """
    result = rule(*(x.transpose(_inverse(order)) for x, order in zip(arrays, orders)))
    parts = [result] if isinstance(result, Value) else result
    return [
        None if part is None else part.transpose(order) for part, order in zip(parts, orders[2:])
    ]


class _Layouts:
    """The rewrite rule, with the layout of each value so far.

    If a node's operands are evenly split between their logical order and another, the other
    wins if it `spreads`.
    """

    def __init__(self, alignment: int, spreads: bool) -> None:
        self._alignment, self._spreads = alignment, spreads
        self._laid: dict[Value, _Laid] = {}
        self._made: dict[tuple[Value, Shape, int], Value] = {}

    def rule(self, node: Node, reads: Counter[Value]) -> Replacement:
        """Run a node on its operands as they lie, and return its result in the logical order.

        That conversion is dead code if all its readers take the laid-out array in their turn.
        """
        op, y = node.op, node.outputs[0]
        if not all(value.size for value in (*node.inputs, *node.outputs)):
            return None
        vectors: Sequence[Value] = ()
        if isinstance(op, Conv | ConvDataGrad):
            is_fit = not op.geometry.window.channel_last and y.dtype != float64
            laid = self._convolution(op, *node.inputs) if is_fit else None
        elif isinstance(op, Transpose):
            array, order = self._of(node.inputs[0])
            laid = _Laid(array, tuple(map(op.axes.index, order)))
        elif not any(x in self._laid for x in node.inputs):
            return None
        elif isinstance(op, BiasAdd | BatchNormalize):
            laid, vectors = self._along_channels(op, *node.inputs)
        else:
            laid = self._follow(node)
        if laid is None:
            return None
        own = _converted(laid, y.shape, _plain(y.ndim), y.shape[-1]) if y.ndim else laid.array
        if own is not laid.array:
            self._laid[own] = laid
        return own, *vectors

    def _of(self, x: Value) -> _Laid:
        return self._laid.get(x) or _Laid(x, _plain(x.ndim))

    def _array(self, x: Value, order: Shape, width: int | None = None) -> Value:
        """x as an array in `order`, which may have more axes, its last padded to `width`."""
        if not order:
            return x
        (array, own), extra = self._of(x), len(order) - x.ndim
        shape = (1,) * extra + x.shape
        key = x, order, width or shape[order[-1]]
        if key not in self._made:
            own = (*range(extra), *(axis + extra for axis in own))
            laid = _Laid(array.reshape((1,) * extra + array.shape), own)
            self._made[key] = _converted(laid, shape, *key[1:])
        return self._made[key]

    def _padded(self, channels: int, dtype: DType) -> int:
        multiple = max(self._alignment // dtype.itemsize, 1)
        return -(-channels // multiple) * multiple

    def _convolution(self, op: Conv | ConvDataGrad, source: Value, w: Value) -> _Laid:
        old, order = op.geometry, _channel_last(source.ndim)
        ins, outs = old.x[1], old.y[1]
        if old.groups == 1:
            ins, outs = self._padded(ins, w.dtype), self._padded(outs, w.dtype)
            is_plain = isinstance(op, Conv) and old.window.dilate == (1, 1) and self._alignment
            if is_plain and old.x[1] <= FEW_CHANNELS and source not in self._laid:
                padded = functools.partial(self._padded, dtype=source.dtype)
                return _Laid(stem(old, source, w, padded), order)
        w = channels_last(w, ins // old.groups, outs)
        x, y = ((*_arranged(shape, order[:-1]), n) for shape, n in ((old.x, ins), (old.y, outs)))
        new = old._replace(window=old.window._replace(channel_last=True), x=x, w=w.shape, y=y)
        array = self._array(source, order, ins if isinstance(op, Conv) else outs)
        return _Laid(type(op)(new)(array, w), order)

    def _along_channels(
        self, op: BiasAdd | BatchNormalize, x: Value, *vectors: Value
    ) -> tuple[_Laid | None, Sequence[Value]]:
        array, order = self._of(x)
        if order[-1] != op.axis:
            return None, ()
        if isinstance(op, BatchNormalize) and op.eps <= 0:  # spare channels would become NaN
            array = self._array(x, order)
        padded = (resized(vector, array.shape[-1]) for vector in vectors)
        y, *statistics = op.replace(axis=x.ndim - 1).outputs(array, *padded)
        return _Laid(y, order), [resized(vector, x.shape[op.axis]) for vector in statistics]

    def _follow(self, node: Node) -> _Laid | None:
        """The result of a node that can keep its operands' order; None if it cannot."""
        op, (x, *others), y = node.op, node.inputs, node.outputs[0]
        match op:
            case p.Pointwise():
                return self._pointwise(op, node.inputs, y)
            case Concat() if order := self._vote(node.inputs):
                arrays = (self._array(part, order) for part in node.inputs)
                return _Laid(Concat(order.index(op.axis))(*arrays), order)
            case MatMul():
                return self._product(op, *node.inputs)
        if x not in self._laid:
            return None
        padded, order = self._laid[x]
        array = self._array(x, order)
        match op:
            case Reshape():
                return self._reshape(x, op.shape)
            case WithGradient():
                orders = [order, order, *(self._of(operand).order for operand in others)]
                rule = functools.partial(_rule_on_arrays, op.rule, orders)
                return _Laid(
                    with_gradient(array, [*map(self._array, others, orders[2:])], rule), order
                )
            case Pool() | PoolGrad() if order[-1] == 1 and not (others or op.window.channel_last):
                order, width = _channel_last(x.ndim), padded.shape[-1]
                sizes = {n: (*_arranged(vars(op)[n], order[:-1]), width) for n in "xy"}
                moved = op.replace(window=op.window._replace(channel_last=True), **sizes)
                return _Laid(moved(self._array(x, order, width)), order)
            case Reduce():
                keeps_padding = op.kind == "sum" and order[-1] not in op.axes
                reduced = tuple(sorted(map(order.index, op.axes)))
                return _Laid(op.replace(axes=reduced)(padded if keeps_padding else array), order)
            case Softmax():
                return _Laid(op.replace(axis=order.index(op.axis))(array), order)
            # A padded map that grows is converted first, while it is still small.
            case Take(axis=taken) if padded.size == x.size or y.size < 2 * x.size:
                count = others[0].ndim
                result = Take(order.index(taken))(array if order[-1] == taken else padded, *others)
                axes = [[a] if a < taken else [a + count - 1] for a in order]
                axes[order.index(taken)] = list(range(taken, taken + count))
                return _Laid(result, tuple(axis for run in axes for axis in run))
            case Broadcast() if x.ndim == y.ndim:
                return _Laid(Broadcast(_arranged(op.shape, order))(array), order)
            case Slice() | Unslice():
                by_axis = {name: _arranged(value, order) for name, value in op.parameters().items()}
                return _Laid(op.replace(**by_axis)(array), order)
        return None

    def _vote(self, operands: Sequence[Value]) -> Shape | None:
        """The order of most of the operands' elements; None if that is the logical one."""
        votes: Counter[Shape] = Counter()
        for x in operands:
            votes[self._of(x).order] += 2 * x.size + (self._spreads == (x in self._laid))
        order = max(votes, key=votes.__getitem__, default=None)
        return (
            order
            if any(x in self._laid and self._laid[x].order == order for x in operands)
            else None
        )

    def _pointwise(self, op: p.Pointwise, operands: Sequence[Value], y: Value) -> _Laid | None:
        whole = [x for x in operands if x.spec != NUMBER and x.shape == y.shape]
        if not (order := self._vote(whole)):
            return None
        channels = width = y.shape[order[-1]]
        if op.function in _KEEP_PADDING_FINITE and is_float(y.dtype):
            width = max(
                laid.array.shape[-1] for laid in map(self._of, whole) if laid.order == order
            )

        def operand(x: Value) -> Value:
            own = ((1,) * y.ndim + x.shape)[order[-1] - y.ndim]
            return x if x.spec == NUMBER else self._array(x, order, width if own == channels else 1)

        return _Laid(op(*map(operand, operands)), order)

    def _reshape(self, x: Value, shape: Shape) -> _Laid | None:
        """Reshape x as it lies. Axes to merge that are apart first move to the longest one."""
        padded, order = self._laid[x]
        runs = sorted(
            _matching_runs(x.shape, shape),
            key=lambda run: order.index(max(run[0], key=x.shape.__getitem__)),
        )
        if not runs:
            return None
        old, new = ([axis for run in runs for axis in run[side]] for side in (0, 1))
        keeps_padding = runs[-1][0] == [order[-1]] and len(runs[-1][1]) == 1
        width = padded.shape[-1] if keeps_padding else None
        array = self._array(x, (*(a for a in range(x.ndim) if a not in old), *old), width)
        if new == sorted(new) and array.size == x.size:
            return _Laid(array.reshape(shape), _plain(len(shape)))
        order = (*(axis for axis in range(len(shape)) if axis not in new), *new)
        return _Laid(array.reshape((*_arranged(shape, order[:-1]), -1)), order)

    def _product(self, op: MatMul, a: Value, b: Value) -> _Laid:
        """A matrix that lies transposed is not moved: the product's transpose flag is flipped."""
        swapped = (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
        flips = [self._of(x).order == swapped for x in (a, b)]
        arrays = (self._array(x, swapped) if flip else x for x, flip in zip((a, b), flips))
        op = op.replace(
            transpose_a=op.transpose_a != flips[0], transpose_b=op.transpose_b != flips[1]
        )
        return _Laid(op(*arrays), _plain(a.ndim))
