"""Rules that put one operator in the place of a few."""

import math
from collections import Counter

from ..base.dtypes import float64, is_float
from ..ir import Node, Value, labelled
from ..ops.alias import Number, Reshape, WithGradient, unreshaped
from ..ops.batch_norm import BatchNormalize, column_sums, normalize
from ..ops.conv import BiasAdd, BiasGrad, Conv
from ..ops.fused import ConvWithSums, FusedConv
from ..ops.packing import uncast
from ..ops.pointwise import Pointwise, add, clip, multiply, relu
from ..ops.pooling import MaxPool, Pool
from ..ops.reduction import reduce
from ..ops.registry import Operator
from .rewrite import Replacement


def drop_gradient_rules(node: Node, reads: Counter[Value]) -> Replacement:
    """Once no gradient is to be taken, they only hide what lies behind them."""
    return node.inputs[0] if isinstance(node.op, WithGradient) else None


def plain_forms(node: Node, reads: Counter[Value]) -> Replacement:
    """For pointwise fusion: a bias is an addition like any other, and two reshapes may cancel."""
    match node.op, node.inputs:
        case Reshape(shape=shape), [x]:
            return unreshaped(x).reshape(shape)
        case BiasAdd() as op, [x, bias]:
            return x + bias.reshape(op.spread(x.shape))
        case BiasGrad(axis=axis), [dy] if axis == dy.ndim - 1:
            return reduce("sum", dy, range(axis))
    return None


def fold_batch_norm(node: Node, reads: Counter[Value]) -> Replacement:
    """With fixed statistics, scale a convolution's weights in the place of its result."""
    if not (isinstance(node.op, Pointwise) and node.op.function is normalize):
        return None
    (y, *vectors), bias = node.inputs, None
    if isinstance(y.op, BiasAdd) and reads[y] == 1:
        y, bias = y.inputs
    if not (isinstance(y.op, Conv) and reads[y] == 1):
        return None
    geometry, (x, w) = y.op.geometry, y.inputs
    adding = BiasAdd(geometry.window.channel_axis, geometry.cudnn_off)
    if any(vector.shape != adding.spread(y.shape) for vector in vectors):
        return None
    centre, scale, shift = (vector.reshape((-1,)) for vector in vectors)
    w = multiply(uncast(w), scale.reshape((-1, *[1] * (w.ndim - 1))), dtype=w.dtype)
    bias = normalize(0 if bias is None else uncast(bias), centre, scale, shift, dtype=w.dtype)
    with labelled(y.node.label if y.node else ""):
        return adding(y.op(x, w), bias)


def drop_bias_before_norm(node: Node, reads: Counter[Value]) -> Replacement:
    """Subtracting the batch's mean takes a bias out again, so it only moves that mean."""
    match node.outputs[0]:
        case Value(BatchNormalize() as op, [Value(BiasAdd(axis=axis), [x, bias]), gamma, beta]):
            if axis == op.axis:
                bias = uncast(bias).astype(beta.dtype)
                y, mean, variance = op.outputs(x, gamma, beta + 0 * bias)  # so that NaN shows
                return y, mean + bias, variance
    return None


def fuse_into_convolution(node: Node, reads: Counter[Value], trains: bool) -> Replacement:
    """A bias, then a residual, then a ReLU. The result keeps the convolution's name."""

    def extended(y: Value, op: Operator, *more: Value) -> Value:
        with labelled(y.node.label if y.node else ""):
            return op(*y.inputs, *more)

    def is_open(y: Value) -> bool:
        return isinstance(y.op, FusedConv) and y.op.ceiling is None and reads[y] == 1

    match node.outputs[0]:
        case Value(BiasAdd(), [Value(Conv(geometry=geometry)) as y, bias]) if reads[y] == 1:
            return extended(y, FusedConv(geometry), bias)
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


def record_maxima(node: Node, reads: Counter[Value]) -> Replacement:
    """A byte for each maximum spares backward the search for it, and its input being saved."""
    op, (y, *_) = node.op, node.outputs
    if isinstance(op, Pool) and op.kind == "max" and is_float(y.dtype):
        fits = math.prod(op.window.kernel) <= MaxPool.MOST_TAPS
        return MaxPool(**op.parameters()).outputs(*node.inputs)[0] if fits else None
    return None


def statistics_in_one_pass(node: Node, reads: Counter[Value]) -> Replacement:
    """Take a batch's moments from sums, which a convolution may leave as it goes."""
    op = node.op
    if not isinstance(op, BatchNormalize):
        return None
    x, gamma, beta = node.inputs
    if op.axis != x.ndim - 1 or x.dtype == float64:  # there is nothing wider to sum it in
        return None
    if isinstance(x.op, Conv) and x.op.geometry.window.channel_last and reads[x] == 1:
        with labelled(x.node.label if x.node else ""):
            x, *sums = ConvWithSums(x.op.geometry).outputs(*x.inputs)
        return op.by_sums(x, gamma, beta, *sums)
    return op.by_sums(x, gamma, beta, *column_sums(x, op.other_axes(x)))
