"""Constant folding around BatchNorm: into the weights before it, or of the bias before it."""

from collections import Counter

from ...ir import Node, Value, labelled
from ...ops.primitives.batch_norm import BatchNormalize, normalize
from ...ops.primitives.conv import BiasAdd, Conv
from ...ops.primitives.pointwise import is_result_of, multiply
from ...ops.primitives.relayout import uncast
from ..rewrite import Replacement


def fold_batch_norm(node: Node, reads: Counter[Value]) -> Replacement:
    """In inference, BatchNorm(conv(x, w)) becomes conv(x, w * scale) + bias."""
    if not is_result_of(node.outputs[0], normalize):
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
    if y.dtype.itemsize < 4:  # rounded weights would not cancel a large mean: see FusedConv.scales
        if bias is None:
            return None
        centre = vectors[0] - uncast(bias).reshape(vectors[0].shape)
        return node.op(y, centre, *vectors[1:])
    centre, scale, shift = (vector.reshape((-1,)) for vector in vectors)
    w = multiply(uncast(w), scale.reshape((-1, *[1] * (w.ndim - 1))), dtype=w.dtype)
    bias = normalize(0 if bias is None else uncast(bias), centre, scale, shift, dtype=w.dtype)
    with labelled(y.label):
        return adding(y.op(x, w), bias)


def drop_bias_before_norm(node: Node, reads: Counter[Value]) -> Replacement:
    """In training, BatchNorm(x + bias) is BatchNorm(x): the bias only moves the batch's mean."""
    match node.outputs[0]:
        case Value(BatchNormalize() as op, [Value(BiasAdd(axis=axis), [x, bias]), gamma, beta]):
            if axis == op.axis:
                bias = uncast(bias).astype(beta.dtype)
                zero = 0 * bias * bias  # a NaN bias must still spoil the result and the gradients
                y, mean, variance = op.outputs(x, gamma + zero, beta + zero)
                return y, mean + bias, variance + zero
    return None
