"""Each primitive in ONNX's operators, of opset 17. Most composites need no rule."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..base.dtypes import bool_, float32, float64, int64, is_float, widened
from ..ir import NUMBER, Graph, Node, Spec, Value, trace, walk
from ..ops.core.primitive import Substitute
from ..ops.primitives import pointwise as p
from ..ops.primitives.conv import BiasAdd, Conv, ConvDataGrad
from ..ops.primitives.gather import InRange, Take
from ..ops.primitives.guard import Guard
from ..ops.primitives.matmul import MatMul
from ..ops.primitives.movement import (
    Broadcast,
    Concat,
    Constant,
    Fill,
    Iota,
    Slice,
    Transpose,
    Unslice,
    concatenate,
)
from ..ops.primitives.pooling import Pool, PoolGrad
from ..ops.primitives.recurrence import Recurrence
from ..ops.primitives.reduction import ArgReduce, Reduce, RunningSum, Softmax
from ..ops.primitives.sort import ArgSort
from ..ops.primitives.suppression import Suppress
from ..ops.primitives.taps import GatherTaps
from ..ops.primitives.views import Alias, Reshape, WithGradient
from ..ops.primitives.window import Window
from .builder import Builder, Inexpressible, Tensor
from .detection import suppress
from .pointwise import pointwise

OPSET = 17

# Takes the builder, a primitive and its operands.
Rule = Callable[..., Tensor]


def _on_channel_first(
    b: Builder, window: Window, make: Callable[..., Tensor], *arrays: Tensor
) -> Tensor:
    if not window.channel_last:
        return make(*arrays)
    last = window.ndim + 1
    moved = (b.Transpose(x, perm=(0, last, *range(1, last))) for x in arrays)
    return b.Transpose(make(*moved), perm=(0, *range(2, last + 1), 1))


def _convolution(b: Builder, op: Conv | ConvDataGrad, x: Tensor, w: Tensor) -> Tensor:
    window, groups, large, _, small, *_ = op.geometry
    sizes = {"kernel_shape": window.kernel, "strides": window.stride, "dilations": window.dilate}
    make = functools.partial(b.Conv, **sizes, pads=window.pad * 2, group=groups)
    if isinstance(op, ConvDataGrad):
        spans = zip(
            window.split(large)[2], window.split(small)[2], window.stride, window.reach, window.pad
        )
        after = [(n - 1) * s + reach - pad - size for size, n, s, reach, pad in spans]
        pads, extra = (*window.pad, *(max(n, 0) for n in after)), [max(-n, 0) for n in after]
        make = functools.partial(
            b.ConvTranspose, **sizes, pads=pads, output_padding=extra, group=groups
        )
    return _on_channel_first(b, window, make, x, w)


def pool(b: Builder, op: Pool, x: Tensor, convention: str = "valid") -> Tensor:
    window, sizes = op.window, op.window.split(op.x)[2]
    before, after = window.pad, window.pad_after(op.x, op.y)
    # This much padding gives the convention's result at every size, so that sizes can stay open.
    if convention == "full":
        after = tuple(pad + stride - 1 for pad, stride in zip(before, window.stride))
    elif convention == "same":
        after = tuple(size - 1 for size in window.kernel)
    if op.kind == "max" and window.kernel == sizes and not any(before) and convention != "same":
        axes = tuple(axis for axis in range(1, len(op.x)) if axis != window.channel_axis)
        return _reduce(b, Reduce("max", axes, x.dtype), op.x, x)

    def slide(kind: str, x: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
        options: dict[str, Any] = {"kernel_shape": window.kernel, "strides": window.stride}
        if all(max(pads) < k for *pads, k in zip(before, after, window.kernel)):
            options["pads"] = (*before, *after)
        else:
            x = b.Pad(x, (0, 0, *before, 0, 0, *after), x.like(-np.inf if kind == "max" else 0))
        if kind == "max":
            return b.MaxPool(x, **options)
        return b.AveragePool(x, **options, count_include_pad=1)

    def largest(x: Tensor) -> Tensor:
        """MaxPool passes over NaN, and gives a finite number for a window of -inf."""
        rank = b.Cast(x > -np.inf, to=x.dtype) + 2 * b.Cast(b.IsNaN(x), to=x.dtype)
        top, y = (slide("max", each, before, after) for each in (rank, x))
        return b.where(top > 1, np.nan, b.where(top < 1, -np.inf, y))

    def average(x: Tensor) -> Tensor:
        y, area = slide("avg", x, before, after), math.prod(window.kernel)
        counted = before if op.kind == "avg" else (0,) * window.ndim
        if op.kind == "sum":
            return y * area
        if before == after == counted:
            return y
        ones = b.Expand(x.like(1), (1, 1, *(n + 2 * pad for n, pad in zip(sizes, counted))))
        left, right = ([n - pad for n, pad in zip(side, counted)] for side in (before, after))
        return y / b.Max(slide("avg", ones, left, right), x.like(1 / area))

    if is_float(x.dtype):
        return _on_channel_first(b, window, largest if op.kind == "max" else average, x)
    if op.kind != "max" or x.dtype.itemsize > 4:
        raise Inexpressible  # ONNX pools floats, which could not hold every result
    return _on_channel_first(b, window, largest, x.astype(float64)).astype(x.dtype)


def _repeat_pixels(b: Builder, op: PoolGrad, x: Tensor) -> Tensor:
    window = op.window
    if op.kind != "sum" or window.kernel != window.stride or any(window.pad):
        raise Inexpressible
    scales = b.constant(window.join(1, 1, window.stride), float32)
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.Resize(x, None, scales, **modes)


def _slice(b: Builder, ranges: Sequence[range], shape: Sequence[int], x: Tensor) -> Tensor:
    axes = [axis for axis, span in enumerate(ranges) if span != range(shape[axis])]
    spans = [ranges[axis] or range(0) for axis in axes]
    stops = [span.stop if span.stop >= 0 else -(2**62) for span in spans]
    return b.Slice(x, [span.start for span in spans], stops, axes, [span.step for span in spans])


def _unslice(b: Builder, op: Unslice, x: Tensor) -> Tensor:
    if any(span.step != 1 and len(span) > 1 for span in op.ranges):
        raise Inexpressible
    after = [size - span.start - len(span) for size, span in zip(op.shape, op.ranges)]
    return b.Pad(x, [span.start for span in op.ranges] + after)


def _has_nan(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    return b.ReduceMax(b.Cast(b.IsNaN(x), to=float32), axes=axes) > 0


def _reduce(b: Builder, op: Reduce, shape: Sequence[int], x: Tensor) -> Tensor:
    if not is_float(x.dtype):
        return _reduce_integers(b, op, shape, x.astype(int64)).astype(op.dtype)
    if op.kind in ("max", "min"):
        (y,) = b.call(f"Reduce{op.kind.title()}", x, axes=op.axes)
        return b.where(_has_nan(b, x, op.axes), np.nan, y).astype(op.dtype)
    x = x.astype(widened(x.dtype))
    y = b.ReduceSum(x, op.axes) if op.kind == "sum" else b.ReduceProd(x, axes=op.axes)
    return y.astype(op.dtype)


def _reduce_integers(b: Builder, op: Reduce, shape: Sequence[int], x: Tensor) -> Tensor:
    """ONNX Runtime's ReduceSum and ReduceProd go through float64, which has only 53 bits."""
    if op.kind in ("max", "min"):
        return b.call(f"Reduce{op.kind.title()}", x, axes=op.axes)[0]
    result = tuple(1 if axis in op.axes else n for axis, n in enumerate(shape))
    if 0 in shape:
        return b.full(Spec(result, int64), int(op.kind == "prod"))
    for axis in op.axes:
        running = b.CumSum(x, axis) if op.kind == "sum" else _running_product(b, x, axis)
        x = b.Gather(running, [-1], axis=axis)
    return x


def _running_product(b: Builder, x: Tensor, axis: int) -> Tensor:
    so_far, factor = inputs = [Tensor(b, next(b.names), x.dtype) for _ in range(2)]
    with b.body(inputs) as body:
        b.end(body, [so_far * factor] * 2)
    ones = b.Gather(x, 0, axis=axis) * 0 + 1
    axes = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    return b.call("Scan", ones, x, count=2, body=body, num_scan_inputs=1, **axes)[1]


def _arg_reduce(b: Builder, op: ArgReduce, x: Tensor) -> Tensor:
    (place,) = b.call(f"Arg{op.kind.title()}", x, axis=op.axis)
    if not is_float(x.dtype):
        return place
    first_nan = b.ArgMax(b.Cast(b.IsNaN(x), to=float32), axis=op.axis)
    return b.where(_has_nan(b, x, [op.axis]), first_nan, place)


def _argsort(b: Builder, op: ArgSort, size: int, x: Tensor) -> Tensor:
    def order(key: Tensor, k: int = op.count) -> Tensor:
        return b.call("TopK", key, [k], count=2, axis=op.axis, largest=int(op.descending))[1]

    if not is_float(x.dtype):
        return order(x.astype(int64))
    # TopK cannot compare NaN. It keeps the order of ties, so a second sort moves only the NaN.
    is_nan = b.IsNaN(x).known_as(bool_)
    by_value = order(b.where(is_nan, 0, x), size)
    by_kind = order(b.GatherElements(is_nan.astype(float32), by_value, axis=op.axis))
    return b.GatherElements(by_value, by_kind, axis=op.axis)


def _softmax(b: Builder, op: Softmax, x: Tensor) -> Tensor:
    if not (op.log and x.dtype == float64):
        return b.call("LogSoftmax" if op.log else "Softmax", x, axis=op.axis)[0]
    shifted = x - b.ReduceMax(x, axes=[op.axis])  # ONNX Runtime's own hides NaN in this type
    return shifted - b.Log(b.ReduceSum(b.Exp(shifted), [op.axis]))


def _for_sums(x: Tensor) -> Tensor:
    """ONNX has no sums of short integers."""
    return x if is_float(x.dtype) else x.astype(int64)


def _matmul(b: Builder, op: MatMul, ndim: int, *operands: Tensor) -> Tensor:
    swap = (*range(ndim - 2), ndim - 1, ndim - 2)
    flags = op.transpose_a, op.transpose_b
    return b.MatMul(*(b.Transpose(x, perm=swap) if flag else x for x, flag in zip(operands, flags)))


def _recurrence(b: Builder, op: Recurrence, node: Node, *operands: Tensor) -> Tensor:
    i2h, first, running, *parameters = operands
    functions = {name: getattr(p, name) for name in ("exp", "tanh", "maximum", "clip", "where")}
    xp = SimpleNamespace(**functions, concatenate=concatenate)
    fed_spec, state, running_spec, *others = (value.spec for value in node.inputs)
    rows = [spec.with_shape(spec.shape[1:]) for spec in (fed_spec, running_spec)]
    step = trace(functools.partial(op.advance, xp), [state, *rows, *others])
    inputs = [b.variable(value.spec) for value in step.inputs[:3]]
    with b.body(inputs) as body:
        b.end(body, translate(b, step, [*inputs, *parameters]) * 2)
    _, states = b.call("Scan", first, i2h, running, count=2, body=body, num_scan_inputs=2)
    return b.Concat(b.Unsqueeze(first, [0]), states, axis=0)


def _apply(b: Builder, node: Node, *operands: Any) -> Any:
    op, y = node.op, node.outputs[0]
    x, shape = (operands[0], node.inputs[0].shape) if operands else (None, ())
    match op:
        case Alias() if y.spec == NUMBER or isinstance(op, WithGradient):
            return op.resolve(*operands)
        case Substitute():
            return operands[: op.count]
        case p.Pointwise():
            return pointwise(b, op, node, *operands)
        case Reshape():
            return b.Reshape(x, op.shape, allowzero=int(0 in op.shape))
        case Fill():
            return b.full(op.spec, operands[0])
        case Iota():
            return b.Range(0, op.size, 1)
        case Constant():
            return b.constant(op.array(), op.spec.dtype)
        case Broadcast():
            return b.Expand(x, op.shape)
        case Transpose():
            return b.Transpose(x, perm=op.axes)
        case Slice():
            return _slice(b, op.ranges, shape, operands[0])
        case Unslice():
            return _unslice(b, op, *operands)
        case Concat():
            return b.Concat(*operands, axis=op.axis)
        case Take():
            return b.Gather(x, b.Clip(operands[1], 0, shape[op.axis] - 1), axis=op.axis)
        case GatherTaps():
            return translate(b, trace(op.definition, [v.spec for v in node.inputs]), operands)
        case Guard():  # ONNX cannot raise an error
            return x
        case InRange():
            return b.Mod(x, op.size)
        case Reduce():
            return _reduce(b, op, shape, *operands)
        case ArgReduce():
            return _arg_reduce(b, op, *operands)
        case ArgSort():
            return _argsort(b, op, shape[op.axis], *operands)
        case RunningSum():
            return b.CumSum(_for_sums(operands[0]), op.axis).astype(y.dtype)
        case Softmax():
            return _softmax(b, op, *operands)
        case MatMul():
            return _matmul(b, op, y.ndim, *map(_for_sums, operands)).astype(y.dtype)
        case Conv() | ConvDataGrad():
            return _convolution(b, op, *operands)
        case BiasAdd():
            return b.Add(x, b.Reshape(operands[1], op.spread(shape)))
        case Pool():
            return pool(b, op, *operands)
        case Suppress():
            return suppress(b, op, *operands)
        case PoolGrad():
            return _repeat_pixels(b, op, operands[0])
        case Recurrence():
            return _recurrence(b, op, node, *operands)
    raise Inexpressible


def needed_nodes(graph: Graph) -> list[Node]:
    """Without what only gradients read, such as labels."""

    def operands(node: Node) -> Sequence[Value]:
        if isinstance(node.op, Substitute):
            return node.inputs[: node.op.count]
        return node.op.reads(node.inputs) if isinstance(node.op, Alias) else node.inputs

    return walk(graph.outputs, set(graph.inputs), operands)


def translate(
    b: Builder, graph: Graph, inputs: Sequence[Tensor], rules: Mapping[type, Rule] | None = None
) -> list[Tensor]:
    """The graph's outputs. `rules` take the place of those for some primitives."""
    if graph.draws:
        raise Inexpressible
    known: dict[Any, Any] = dict(zip(graph.inputs, inputs))
    for node in needed_nodes(graph):
        operands = [known.get(value) for value in node.inputs]
        rule = (rules or {}).get(type(node.op))
        result = rule(b, node.op, *operands) if rule else _apply(b, node, *operands)
        for value, item in zip(
            node.outputs, result if isinstance(result, list | tuple) else [result]
        ):
            known[value] = item.known_as(value.dtype) if isinstance(item, Tensor) else item
    b.shapes |= {x.name: value.shape for value, x in known.items() if isinstance(x, Tensor)}
    return [known[value] for value in graph.outputs]
