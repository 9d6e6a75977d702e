"""Rules that put nodes into the forms which loop fusion does best with."""

import math
from collections import Counter

from ...base.dtypes import float64, is_float, widened
from ...codegen.reductions import Form, form_of, runs_of
from ...ir import Node, Value
from ...ops.primitives.batch_norm import column_sums, squared_deviation
from ...ops.primitives.conv import BiasAdd, BiasGrad, ConvDataGrad
from ...ops.primitives.movement import Unslice, broadcast_to
from ...ops.primitives.pointwise import Pointwise, divide, is_float_cast, relu, square
from ...ops.primitives.pooling import Pool, PoolGrad
from ...ops.primitives.reduction import Reduce, Softmax, accumulator, reduce
from ...ops.primitives.views import Number, Reshape, unreshaped
from ..rewrite import Replacement

_SHORT_RUN = 64  # of elements that are too few to be read on their own at full speed


def plain_forms(node: Node, reads: Counter[Value]) -> Replacement:
    """Write a bias and its gradient as a plain addition and sum, and merge chains of reshapes."""
    match node.op, node.inputs:
        case Reshape(shape=shape), [x]:
            return unreshaped(x).reshape(shape)
        case BiasAdd() as op, [x, bias]:
            return x + bias.reshape(op.spread(x.shape))
        case BiasGrad(axis=axis), [dy] if axis == dy.ndim - 1:
            return reduce("sum", dy, range(axis))
    return None


def open_softmax(node: Node, reads: Counter[Value]) -> Replacement:
    """Replace Softmax with its definition, which can be fused and recomputed."""
    return node.op.definition(*node.inputs) if isinstance(node.op, Softmax) else None


def blocks_as_axes(node: Node, reads: Counter[Value]) -> Replacement:
    """Pooling whose windows tile the map becomes a reshape and a sum; its gradient, a broadcast."""
    op, y = node.op, node.outputs[0]
    if not (isinstance(op, Pool | PoolGrad) and op.kind in ("sum", "avg") and is_float(y.dtype)):
        return None
    window, x = op.window, node.inputs[0]
    sides = window.join(1, 1, window.kernel)
    is_tiled = window.kernel == window.stride and not any(window.pad)
    if not (is_tiled and x.size and op.x == tuple(n * side for n, side in zip(op.y, sides))):
        return None
    blocks = [n for pair in zip(op.y, sides) for n in pair]
    count = math.prod(sides) if op.kind == "avg" else 1
    if isinstance(op, Pool):
        x = reduce("sum", x.reshape(blocks), range(1, len(blocks), 2), dtype=widened(x.dtype))
    else:
        x = broadcast_to(x.reshape(n for size in op.y for n in (size, 1)), blocks)
    return (divide(x, count, dtype=y.dtype) if count > 1 else x.astype(y.dtype)).reshape(y.shape)


def strides_as_slices(node: Node, reads: Counter[Value]) -> Replacement:
    """A strided 1x1 convolution's dx is mostly zeros: compute the rest, and Unslice that."""
    op = node.op
    if not (isinstance(op, ConvDataGrad) and all(x.size for x in node.inputs)):
        return None
    old, window = op.geometry, op.geometry.window
    if max(window.kernel) > 1 or max(window.stride) == 1 or any(window.pad):
        return None
    ranges = tuple(range(0, n, step) for n, step in zip(old.x, window.join(1, 1, window.stride)))
    dense = old._replace(window=window._replace(stride=window.kernel), x=tuple(map(len, ranges)))
    return Unslice(ranges, old.x)(ConvDataGrad(dense)(*node.inputs))


def variance_in_one_pass(node: Node, reads: Counter[Value]) -> Replacement:
    """sum((x - mean)**2) becomes sum(x**2) - sum(x)**2 / n, in a wider type.

    This is for reductions too long for a loop to hold x until the mean is known.
    """
    match node.outputs[0]:
        case Value(
            Reduce(kind="sum", axes=axes),
            [
                Value(
                    Pointwise(function=deviation), [x, Value(Pointwise(function=over), [total, n])]
                )
            ],
        ) as y if (deviation, over) == (squared_deviation, divide) and form_of(node) is Form.TOTAL:
            pass
        case _:
            return None
    is_sum = isinstance(total.op, Reduce) and total.op.kind == "sum" and total.inputs == (x,)
    is_mean = is_sum and total.shape == y.shape and n.op == Number(x.size // y.size)
    if not (is_mean and is_float(x.dtype) and x.dtype != float64):
        return None
    sums, squares = column_sums(_narrowest(x), axes)
    return relu(squares - square(sums) / n, dtype=y.dtype)


def _narrowest(x: Value) -> Value:
    """The 16-bit floats of which x is a wider copy, or else x."""
    whole = unreshaped(x)
    if is_float_cast(whole) and whole.inputs[0].dtype.itemsize == 2:
        return whole.inputs[0].reshape(x.shape)
    return x


def long_runs_first(node: Node, reads: Counter[Value], least_bytes: int) -> Replacement:
    """Split a reduction whose innermost run is short into two, so that the first reads long runs.

    GroupNorm with its channels last then sums each channel, and after that each group's few.
    """
    op = node.op
    if not (isinstance(op, Reduce) and form_of(node) is Form.TOTAL):
        return None
    (x,), (*others, (length, is_reduced)) = node.inputs, runs_of(node.inputs[0].shape, op.axes)
    if not (is_reduced and others and length < _SHORT_RUN and x.spec.nbytes >= least_bytes):
        return None
    last_kept = max(axis for axis, size in enumerate(node.outputs[0].shape) if size > 1)
    first = [axis for axis in op.axes if axis < last_kept]
    partial = reduce(op.kind, x, first, True, accumulator(x.dtype))
    return reduce(op.kind, partial, op.axes, True, op.dtype)
