"""Op fusion: a convolution takes in its epilogue, and max pooling records its taps."""

import math
from collections import Counter
from collections.abc import Sequence

from ...base.dtypes import float32, is_float
from ...ir import Node, Op, Value, labelled
from ...ops.primitives.batch_norm import normalize
from ...ops.primitives.conv import BiasAdd, Conv, Geometry
from ...ops.primitives.fused_conv import FusedConv
from ...ops.primitives.movement import concatenate
from ...ops.primitives.pointwise import Pointwise, add, clip, relu
from ...ops.primitives.pooling import MaxPool, Pool
from ...ops.primitives.views import Number
from ..rewrite import Replacement


def fuse_into_convolution(node: Node, reads: Counter[Value], trains: bool) -> Replacement:
    """Fuse a bias, then a residual, then a ReLU into a convolution, which keeps its label."""

    def extended(y: Value, op: Op, *more: Value) -> Value:
        with labelled(y.label):
            return op(*y.inputs, *more)

    def is_open(y: Value) -> bool:
        return isinstance(y.op, FusedConv) and y.op.ceiling is None and reads[y] == 1

    match node.outputs[0]:
        case Value(BiasAdd(), [Value(Conv(geometry=geometry)) as y, bias]) if reads[y] == 1:
            return extended(y, FusedConv(geometry), bias)
        case Value(
            Pointwise(function=function), [Value(Conv(geometry=geometry)) as y, *vectors]
        ) if function is normalize and not trains and reads[y] == 1:
            return _with_scales(y, geometry, vectors, node.outputs[0])
        case Value(Pointwise(function=function), operands) as z if z.spec == operands[0].spec:
            pass
        case _:
            return None
    if function is add and operands[0].spec == operands[1].spec:
        for y, residual in (operands, operands[::-1]):
            if y.op and is_open(y) and len(y.inputs) == 3:
                return extended(y, y.op, residual)
    y, *limits = operands
    numbers = [limit.op.value for limit in limits if isinstance(limit.op, Number)]
    is_relu6 = function is clip and len(numbers) == 2 and numbers[0] == 0 < numbers[1]
    if y.op and is_open(y) and (function is relu or (is_relu6 and not trains)):
        return extended(y, y.op.replace(ceiling=numbers[1] if is_relu6 else math.inf))
    return None


def _with_scales(y: Value, geometry: Geometry, vectors: Sequence[Value], z: Value) -> Replacement:
    """Fuse BatchNorm for inference into a 16-bit convolution, as a scale and a shift."""
    channels = y.shape[-1]
    is_per_channel = all(v.size == channels and v.shape[-1:] == (channels,) for v in vectors)
    is_narrow = y.dtype.itemsize == 2 and z.spec == y.spec
    if not (is_per_channel and is_narrow and geometry.window.channel_last and channels % 4 == 0):
        return None
    centre, scale, shift = (vector.reshape((1, -1)).astype(float32) for vector in vectors)
    rows = concatenate([scale, shift - centre * scale], 0)
    with labelled(y.label):
        return FusedConv(geometry, scales=True)(*y.inputs, rows)


def record_maxima(node: Node, reads: Counter[Value]) -> Replacement:
    """Let max pooling note which tap won, in a byte, so that backward needs neither x nor y."""
    op, (y, *_) = node.op, node.outputs
    if isinstance(op, Pool) and op.kind == "max" and is_float(y.dtype):
        fits = math.prod(op.window.kernel) <= MaxPool.MOST_TAPS
        return MaxPool(**op.parameters()).outputs(*node.inputs)[0] if fits else None
    return None
