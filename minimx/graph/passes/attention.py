"""Attention, as users write it, becomes one node that keeps its scores out of memory.

The form is `softmax(q @ k') @ v`. Casts, reshapes of the batch, factors and one mask may stand
around the softmax. The kernel takes a mask only as an added bias in the operands' type. So plain
primitives turn the mask into such a bias, and correct the rows in which every key is masked.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...backends.device import quiet_context
from ...base.dtypes import bool_, float16, is_float, widened
from ...ir import NUMBER, Node, Value
from ...ops.core.kernels import Target
from ...ops.primitives import pointwise as p
from ...ops.primitives.attention import Attention, AttentionGrad
from ...ops.primitives.matmul import MatMul
from ...ops.primitives.movement import Broadcast, Fill, move_axis
from ...ops.primitives.reduction import Softmax, reduce
from ...ops.primitives.views import Number, Reshape, stop_gradient
from ..rewrite import Replacement, has_kernel

_HIDING_SCORE = -9000  # a score below this is meant to get no weight; scripts use -10000 and less
_LOWEST_BIAS = float(np.finfo(float16).min)  # a running maximum must stay finite
_COARSE_STEP = 8  # between floats this far apart, scores of a usual size are rounded away


class _Mask(NamedTuple):
    """`masked` is the scores plus `array`; or, given a `fill`, the scores where `array` holds."""

    masked: Value
    array: Value
    scale: float  # what is applied after it
    fill: float | None = None


class _Form(NamedTuple):
    product: Value  # of q and k
    scale: float
    mask: _Mask | None
    zeroes_empty_rows: bool  # as a softmax with lengths does


def fuse_attention(node: Node, reads: Counter[Value], target: Target, trains: bool) -> Replacement:
    """Replace the second product, if kernels take the node: its definition would be slower."""
    op = node.op
    if not isinstance(op, MatMul) or op.transpose_a or not all(x.size for x in node.inputs):
        return None
    form = _match(node.inputs[0], reads)
    if form is None:
        return None
    product, scale, mask, zeroes_empty_rows = form
    first, (q, k), v = product.op, product.inputs, node.inputs[1]
    assert isinstance(first, MatMul)
    # Mixed precision widens v to meet the float32 weights.
    v = v.inputs[0] if p.is_float_cast(v) and v.inputs[0].dtype == q.dtype else v
    (q, q_scale), (k, k_scale) = _unscaled(q, reads), _unscaled(k, reads)
    batch = (mask.masked if mask else product).shape[:-2]
    q, k, v = (
        (move_axis(x, -1, -2) if is_transposed else x).reshape((*batch, length, -1))
        for x, is_transposed, length in (
            (q, first.transpose_a, product.shape[-2]),
            (k, not first.transpose_b, product.shape[-1]),
            (v, op.transpose_b, product.shape[-1]),
        )
    )
    if not (q.dtype == v.dtype and is_float(q.dtype) and q.size):
        return None
    attention, made = Attention(scale * q_scale * k_scale), []

    def attend(*operands: Value) -> Value:
        y, log_sums = attention.outputs(*operands)
        made.append(y)
        if trains:
            made.append(AttentionGrad(attention.scale).outputs(y, y, log_sums, *operands)[0])
        return y

    if mask is None:
        y = attend(q, k, v)
    elif mask.fill is None:
        y = _with_added_mask(attend, q, k, v, mask)
    else:
        of_empty_row = 1 / v.shape[-2] if math.isfinite(mask.fill) else math.nan
        y = _with_chosen_keys(attend, q, k, v, mask, 0 if zeroes_empty_rows else of_empty_row)
    if not all(value.node and has_kernel(value.node, target) for value in made):
        return None
    return y.reshape(node.outputs[0].shape).astype(node.outputs[0].dtype)


def _match(weights: Value, reads: Counter[Value]) -> _Form | None:
    """Read `weights` as a softmax of scaled, perhaps masked scores that nothing else reads."""
    x, kept = _behind_views(weights, reads), None
    if p.is_result_of(x, p.where) and reads[x] == 1 and _number(x.inputs[2]) == 0:
        kept, x = x.inputs[0], _behind_views(x.inputs[1], reads)
    if x.op != Softmax(x.ndim - 1) or reads[x] != 1:
        return None
    scores, scale = _scaled_scores(x.inputs[0], reads)
    candidates = [(scores, None)] if isinstance(scores.op, MatMul) else _masks(scores, scale)
    for inner, mask in candidates:
        product, factor = _scaled_scores(inner, reads)
        is_product = isinstance(product.op, MatMul) and product.shape[-2:] == weights.shape[-2:]
        is_private = reads[scores] == reads[product] == 1 and product.size == weights.size
        hides_the_same = kept is None or (mask and mask.fill is not None and mask.array is kept)
        if is_product and is_private and hides_the_same:
            return _Form(product, scale * factor, mask, kept is not None)
    return None


def _masks(masked: Value, scale: float) -> Sequence[tuple[Value, _Mask | None]]:
    """The ways to read a value as scores under a mask."""
    if p.is_result_of(masked, p.add):
        pairs = masked.inputs, masked.inputs[::-1]
        return [(x, _Mask(masked, array, scale)) for x, array in pairs if array.spec != NUMBER]
    if p.is_result_of(masked, p.where):
        holds, x, y = masked.inputs
        for scores, other, is_shown in ((x, y, True), (y, x, False)):
            fill = _number(other)
            if fill is not None and fill * scale < _HIDING_SCORE and holds.dtype == bool_:
                rounded = float(quiet_context().run(masked.dtype.type, fill))
                return [(scores, _Mask(masked, holds if is_shown else ~holds, scale, rounded))]
    return []


def _with_added_mask(
    attend: Callable[..., Value], q: Value, k: Value, v: Value, mask: _Mask
) -> Value:
    """Attention with a mask that is added to the scores.

    16 bits may not hold the mask, so each row's maximum is subtracted, which a softmax ignores.
    Where that maximum is huge, as in a row of padding, the user's sum would have rounded the
    scores away. Zeroing that row's query gives the same weights.
    """
    array = _compact(mask.array, q.ndim).astype(widened(mask.masked.dtype))
    top = stop_gradient(array.max(-1, keepdims=True))
    dtype = mask.masked.dtype
    epsilon = 2**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype).eps)
    keeps_scores = abs(top) * epsilon < _COARSE_STEP
    bias = p.maximum((array - top) * mask.scale, _LOWEST_BIAS, dtype=q.dtype)
    return attend(q * keeps_scores, k, v, bias)


def _with_chosen_keys(
    attend: Callable[..., Value], q: Value, k: Value, v: Value, mask: _Mask, of_empty_row: float
) -> Value:
    """Attention with a boolean mask. A query that sees no key gives each `of_empty_row`."""
    shown = _compact(mask.array, q.ndim)
    shows_any, is_seen = (reduce("max", shown.astype(q.dtype), axis, True) > 0 for axis in (-1, -2))
    bias = p.where(shown | ~shows_any, 0, _LOWEST_BIAS, dtype=q.dtype)
    # Padding may hold anything, and a bias would not hide NaN.
    q, k = p.where(shows_any, q, 0), p.where(move_axis(is_seen, -1, -2), k, 0)
    if shown.shape[-2] > 1:
        q, k = _with_broken_keys_moved(q, k, shown)
    y = attend(q, k, v, bias)
    totals = reduce("sum", v, -2, True, widened(v.dtype))
    weights = p.where(shows_any, 0, of_empty_row, dtype=totals.dtype)
    return p.where(shows_any, y, weights * totals, dtype=y.dtype)


def _with_broken_keys_moved(q: Value, k: Value, shown: Value) -> tuple[Value, Value]:
    """Zero the keys that are not finite, and put NaN in the queries that may see them.

    In the kernel such a key would spoil every query, since a bias cannot hide NaN.
    """
    is_broken = p.isnan(reduce("sum", stop_gradient(k) * 0, -1, True))
    meets = (shown & move_axis(is_broken, -1, -2)).astype(q.dtype)
    is_spoiled = reduce("max", meets, -1, True) > 0
    return q + p.where(is_spoiled, math.nan, 0, dtype=q.dtype), p.where(is_broken, 0, k)


def _compact(x: Value, ndim: int, depth: int = 4) -> Value:
    """The smallest array of `ndim` axes that broadcasts to x, looking `depth` functions back."""
    if x.spec == NUMBER:
        return x
    if isinstance(x.op, Broadcast):
        return _compact(x.inputs[0], ndim, depth)
    if isinstance(x.op, p.Pointwise) and depth:
        x = x.op(*(_compact(operand, ndim, depth - 1) for operand in x.inputs))
    return x.reshape((1,) * (ndim - x.ndim) + x.shape)


def _behind_views(x: Value, reads: Counter[Value]) -> Value:
    """Look through casts, and through reshapes of the batch, that nothing else reads."""
    while reads[x] == 1 and (
        p.is_float_cast(x) or (isinstance(x.op, Reshape) and x.inputs[0].shape[-2:] == x.shape[-2:])
    ):
        (x,) = x.inputs
    return x


def _unscaled(x: Value, reads: Counter[Value]) -> tuple[Value, float]:
    """x as an array times a positive factor, which may be 1."""
    is_quotient = p.is_result_of(x, p.divide)
    if reads[x] == 1 and (is_quotient or p.is_result_of(x, p.multiply)):
        for array, other in (x.inputs,) if is_quotient else (x.inputs, x.inputs[::-1]):
            if array.spec == x.spec and 0 < (number := _number(other) or 0) < math.inf:
                return array, 1 / number if is_quotient else number
    return x, 1.0


def _scaled_scores(x: Value, reads: Counter[Value]) -> tuple[Value, float]:
    """Look through any number of views and factors, and give the product of the latter."""
    scale = 1.0
    while True:
        inner, factor = _unscaled(_behind_views(x, reads), reads)
        if inner is x:
            return x, scale
        x, scale = inner, scale * factor


def _number(x: Value, depth: int = 4) -> float | None:
    """The value of all of x's elements, if it is a constant such as `ones_like(x) * -1e9`."""
    if isinstance(x.op, Number):
        return x.op.value
    if not (depth and isinstance(x.op, p.Pointwise | Fill | Broadcast | Reshape)):
        return None
    numbers = [_number(operand, depth - 1) for operand in x.inputs]
    if None in numbers:
        return None
    if isinstance(x.op, Reshape):
        return numbers[0]
    elements = [
        n if v.spec == NUMBER else np.full(1, n, v.dtype) for v, n in zip(x.inputs, numbers)
    ]
    result = np.empty(1, x.dtype)
    quiet_context().run(x.op.compute, np, elements, [result])
    return float(result[0])
