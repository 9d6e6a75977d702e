"""Each primitive in ONNX's operators, of opset 17. Composites need no rule."""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..base.dtypes import bool_, float32, int64, is_float
from ..ir import NUMBER, Graph, Node, Value, trace, walk
from ..ops.core.primitive import Substitute
from ..ops.primitives import pointwise as p
from ..ops.primitives.conv import BiasAdd, Conv, ConvDataGrad
from ..ops.primitives.gather import InRange, Take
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
from ..ops.primitives.views import Alias, Reshape, WithGradient
from ..ops.primitives.window import Window
from .builder import Body, Builder, Tensor

OPSET = 17


class Inexpressible(Exception):
    """Raised by a rule where ONNX has no form for a node."""


# Pointwise functions that are one ONNX operator, by their names.
_SAME = {
    "cast": "Identity", "negative": "Neg", "sign": "Sign", "absolute": "Abs", "add": "Add",
    "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max",
    "minimum": "Min", "equal": "Equal", "less": "Less", "less_equal": "LessOrEqual",
    "isnan": "IsNaN", "floor": "Floor", "ceil": "Ceil", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
    "sin": "Sin", "cos": "Cos", "tan": "Tan", "tanh": "Tanh", "sigmoid": "Sigmoid", "erf": "Erf",
    "softplus": "Softplus", "arcsin": "Asin", "arccos": "Acos", "arctan": "Atan", "sinh": "Sinh",
    "cosh": "Cosh", "arcsinh": "Asinh", "arccosh": "Acosh", "arctanh": "Atanh", "relu": "Relu",
    "logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not",
    "where": "Where",
}  # fmt: skip
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "square": lambda b, x: x * x,
    "rsqrt": lambda b, x: 1 / b.Sqrt(x),
    "not_equal": lambda b, x, y: b.Not(b.Equal(x, y)),
    "clip": lambda b, x, low, high: _clip(b, x, low, high),
    "mod": lambda b, x, y: _modulo(b, x, y),
    "expm1": lambda b, x: b.Exp(x) - 1,
    "log1p": lambda b, x: b.Log(1 + x),
    "log2": lambda b, x: b.Log(x) / math.log(2),
    "log10": lambda b, x: b.Log(x) / math.log(10),
    "cbrt": lambda b, x: b.Sign(x) * b.Abs(x) ** (1 / 3),
    "rcbrt": lambda b, x: b.Sign(x) * b.Abs(x) ** (-1 / 3),
    "hypot": lambda b, x, y: b.Sqrt(x * x + y * y),
    "trunc": lambda b, x: b.Sign(x) * b.Floor(b.Abs(x)),
    "round": lambda b, x: b.Sign(x) * (b.Floor(2 * b.Abs(x)) - b.Floor(b.Abs(x))),
    "rint": lambda b, x: b.Ceil(x - 0.5),
    "leak": lambda b, x, gate, slope: _where(b, gate > 0, x, x * slope),
    "elu": lambda b, x, depth: _where(b, x > 0, x, depth * (b.Exp(x) - 1)),
    "normal_cdf": lambda b, x: (b.Erf(x / math.sqrt(2)) + 1) / 2,
    "normalize": lambda b, x, centre, scale, shift: (x - centre) * scale + shift,
    "centre_scale": lambda b, x, centre, scale: (x - centre) * scale,
    "squared_deviation": lambda b, x, centre: (x - centre) ** 2,
    "mask_scale": lambda b, x, keep, scale: x * (keep * scale),
}


def _where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.Where(condition, x, y).known_as(x.dtype)


def _clip(b: Builder, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Runtimes fuse Clip into a convolution, but it takes only single bounds that are in order."""
    least, most = (b.constants.get(bound.name, np.empty(0)) for bound in (low, high))
    if is_float(x.dtype) and least.shape == most.shape == () and least <= most:
        return b.Clip(x, low, high)
    return _where(b, x > high, high, b.Max(x, low))


def _modulo(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    is_zero = b.Equal(y, y.like(0))
    y = _where(b, is_zero, y.like(1), y)
    return _where(
        b, is_zero, x.like(0), x - b.Floor(x / y) * y if is_float(x.dtype) else b.Mod(x, y)
    )


def _pointwise(b: Builder, op: p.Pointwise, node: Node, *operands: Any) -> Tensor:
    name, specs = op.function.name, [value.spec for value in node.inputs]
    dtype = op.operand_dtype(specs)
    if not is_float(dtype) and not op.function.takes_integers:
        dtype = float32
    dtypes = [bool_ if name.startswith("logical") else dtype] * len(operands)
    dtypes[0] = bool_ if name == "where" else dtypes[0]
    tensors = [
        x.astype(kind) if isinstance(x, Tensor) else b.constant(x, kind)
        for x, kind in zip(operands, dtypes)
    ]
    if name in _SAME:
        (result,) = b.call(_SAME[name], *tensors)
    elif name in _FORMULAS:
        result = _FORMULAS[name](b, *tensors)
    else:
        raise Inexpressible
    return result.known_as(bool_ if op.function.is_predicate else dtype).astype(
        node.outputs[0].dtype
    )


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


def _pool(b: Builder, op: Pool, x: Tensor) -> Tensor:
    window, area = op.window, math.prod(op.window.kernel)
    before, after = window.pad, window.pad_after(op.x, op.y)

    def pool(x: Tensor) -> Tensor:
        options: dict[str, Any] = {"kernel_shape": window.kernel, "strides": window.stride}
        if all(max(pads) < k for *pads, k in zip(before, after, window.kernel)):
            options["pads"] = (*before, *after)
        else:
            x = b.Pad(x, (0, 0, *before, 0, 0, *after), x.like(-np.inf if op.kind == "max" else 0))
        if op.kind == "max":
            return b.MaxPool(x, **options)
        return b.AveragePool(x, **options, count_include_pad=1)

    y = _on_channel_first(b, window, pool, x)
    factors = np.asarray(area / (op.divisors(np, float32) if op.kind.startswith("avg") else 1))
    return y if op.kind == "max" or (factors == 1).all() else y * factors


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


def _reduce(b: Builder, op: Reduce, x: Tensor) -> Tensor:
    x = x.astype(op.dtype if is_float(op.dtype) else x.dtype if is_float(x.dtype) else int64)
    if op.kind == "sum":
        return b.ReduceSum(x, op.axes).astype(op.dtype)
    return b.call(f"Reduce{op.kind.title()}", x, axes=op.axes)[0].astype(op.dtype)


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
    outer, b.calls = b.calls, []
    inputs = [Tensor(b, next(b.names), value.dtype) for value in step.inputs[:3]]
    failures: list[str] = []
    (fresh,) = translate(b, step, [*inputs, *parameters], failures)
    outputs = fresh, b.Identity(fresh)
    body = Body(b.calls, *([(x.name, x.dtype) for x in part] for part in (inputs, outputs)))
    b.calls = outer
    if failures:
        raise Inexpressible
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
            return _pointwise(b, op, node, *operands)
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
        case InRange():
            return b.Mod(x, op.size)
        case Reduce():
            return _reduce(b, op, *operands)
        case ArgReduce():
            return b.call(f"Arg{op.kind.title()}", x, axis=op.axis)
        case ArgSort():
            return b.call(
                "TopK", x, [shape[op.axis]], count=2, axis=op.axis, largest=int(op.descending)
            )[1]
        case RunningSum():
            return b.CumSum(x, op.axis)
        case Softmax():
            return b.call("LogSoftmax" if op.log else "Softmax", x, axis=op.axis)
        case MatMul():
            return _matmul(b, op, y.ndim, *operands)
        case Conv() | ConvDataGrad():
            return _convolution(b, op, *operands)
        case BiasAdd():
            return b.Add(x, b.Reshape(operands[1], op.spread(shape)))
        case Pool():
            return _pool(b, op, *operands)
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
    b: Builder, graph: Graph, inputs: Sequence[Tensor], failures: list[str]
) -> list[Tensor]:
    """The graph's outputs. The label of each node that ONNX cannot express joins `failures`."""
    known: dict[Any, Any] = dict(zip(graph.inputs, inputs))
    for node in needed_nodes(graph):
        b.label = node.label or b.label
        try:
            result = _apply(b, node, *map(known.get, node.inputs))
        except Inexpressible:
            failures.append(node.label)
            result = [Tensor(b, "", value.dtype) for value in node.outputs]
        for value, item in zip(
            node.outputs, result if isinstance(result, list | tuple) else [result]
        ):
            known[value] = item.known_as(value.dtype) if isinstance(item, Tensor) else item
    return [known[value] for value in graph.outputs]
