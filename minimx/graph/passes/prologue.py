"""A convolution applies the BatchNorm and the activation before it as it loads."""

from collections import Counter

from ...ir import Node, Value
from ...ops.core.kernels import Target
from ...ops.primitives.batch_norm import normalize
from ...ops.primitives.conv import Conv
from ...ops.primitives.fused_conv import Activation, ConvWithSums, NormalizedConv
from ...ops.primitives.pointwise import Function, clip, is_result_of, multiply, relu, sigmoid
from ...ops.primitives.views import Number, WithGradient, with_gradient
from ..rewrite import Replacement, has_kernel


def normalize_on_load(node: Node, reads: Counter[Value], target: Target) -> Replacement:
    """Replace conv(activation(normalize(x))) with one node, if a kernel takes it.

    The activated array is then neither written nor saved. It stays in the graph only as the path
    that the gradient takes, and is dropped with the gradient rules.
    """
    op = node.op
    if not (isinstance(op, Conv | ConvWithSums) and op.geometry.window.channel_last):
        return None
    activated, w = node.inputs
    activation, normalized = _activation(activated, reads)
    if reads[activated] != 1 or reads[normalized] != (2 if activation.is_silu else 1):
        return None
    if isinstance(normalized.op, WithGradient):
        normalized = normalized.inputs[0]
    if not (operands := _operands(normalize, normalized)):
        return None
    x, *vectors = operands
    is_per_channel = all(v.shape[-1:] == (v.size,) == x.shape[-1:] for v in vectors)
    if not is_per_channel or x.spec != activated.spec:
        return None
    fused = NormalizedConv(op.geometry, activation, has_sums=isinstance(op, ConvWithSums))
    y, *sums = fused.outputs(x, w, *vectors)
    if not (y.node and has_kernel(y.node, target)):
        return None
    return with_gradient(y, (activated, w, x, *vectors), fused.gradient_by_activation), *sums


def _operands(function: Function, y: Value) -> tuple[Value, ...]:
    """The operands of y if this function computes it, or else none."""
    return y.inputs if is_result_of(y, function) else ()


def _activation(y: Value, reads: Counter[Value]) -> tuple[Activation, Value]:
    """The activation that gives y, which may be the identity, and its operand."""
    if operands := _operands(relu, y):
        return Activation(low=0), operands[0]
    match _operands(clip, y):
        case [x, Value(Number(value=low)), Value(Number(value=high))] if low <= high:
            return Activation(low, high), x
    factors = _operands(multiply, y)
    for x, gate in zip(factors, reversed(factors)):
        for operand in _operands(sigmoid, gate):
            is_x = operand is x or (_times_one(operand) is x and reads[operand] == 1)
            if is_x and reads[gate] == 1:
                return Activation(is_silu=True), x
    return Activation(), y


def _times_one(y: Value) -> Value | None:
    """The x in 1 * x, as Swish has it with its default slope."""
    match _operands(multiply, y):
        case [x, Value(Number(value=1))] | [Value(Number(value=1)), x]:
            return x
    return None
