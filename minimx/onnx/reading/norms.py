"""Normalizations, and dropout."""

from typing import Any

from ...base.dtypes import widened
from ...base.errors import check
from ...symbol import Symbol
from .operands import Known, Node, Operand, axes_of, call, fixed, reads, require


def _standardized(x: Symbol, axes: list[int], epsilon: float) -> Symbol:
    mean, variance = call("moments", x, axes=axes, keepdims=True)
    return call("broadcast_div", call("broadcast_sub", x, mean), call("sqrt", variance + epsilon))


def _affine(y: Symbol, x: Operand, scale: Operand, bias: Operand) -> Symbol:
    """With a factor and a shift for each channel."""
    shape = [-1] + [1] * (x.ndim - 2)
    factor, shift = (call("Reshape", each, shape=shape) for each in (scale, bias))
    return call("broadcast_add", call("broadcast_mul", y, factor), shift)


@reads("BatchNormalization")
def batch_norm(
    node: Node,
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Symbol:
    require("spatial", spatial, 1)
    if training_mode or len(node.shapes) > 1:  # it always uses the statistics of its input
        return _affine(_standardized(x.symbol, [0, *range(2, x.ndim)], epsilon), x, scale, bias)
    dtype = widened(x.dtype)
    learns = isinstance(mean, Known) and isinstance(variance, Known)
    states = [node.store(each, dtype) for each in (mean, variance)] if learns else [mean, variance]
    operands = (
        it if it.dtype == dtype else call("Cast", it, dtype=dtype) for it in (scale, bias, *states)
    )
    options = {"eps": epsilon, "momentum": momentum, "use_global_stats": not learns}
    return call("BatchNorm", x, *operands, fix_gamma=False, **options)


@reads("InstanceNormalization")
def instance_norm(
    node: Node, x: Operand, scale: Operand, bias: Operand, *, epsilon: float = 1e-5
) -> Symbol:
    return call("InstanceNorm", x, scale, bias, eps=epsilon)


@reads("GroupNormalization")
def group_norm(
    node: Node,
    x: Operand,
    scale: Operand,
    bias: Operand,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Symbol:
    require("stash_type", stash_type, 1)
    if node.opset < 21:  # its parameters were for each group, as MXNet's are
        return call("GroupNorm", x, scale, bias, num_groups=num_groups, eps=epsilon)
    plain = (call(name, shape=[num_groups], dtype=x.dtype) for name in ("_ones", "_zeros"))
    return _affine(call("GroupNorm", x, *plain, num_groups=num_groups, eps=epsilon), x, scale, bias)


@reads("LayerNormalization")
def layer_norm(
    node: Node,
    x: Operand,
    scale: Operand,
    bias: Operand | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Symbol:
    require("stash_type", stash_type, 1)
    (first,) = axes_of(axis, x.ndim)
    is_usual = first == x.ndim - 1 and scale.ndim == 1 and scale.shape != (1,)
    if is_usual and bias is not None and bias.shape == scale.shape:
        return call("LayerNorm", x, scale, bias, eps=epsilon)
    y = _standardized(call("Cast", x, dtype=widened(x.dtype)), list(range(first, x.ndim)), epsilon)
    y = call("broadcast_mul", call("Cast", y, dtype=x.dtype), scale)
    return y if bias is None else call("broadcast_add", y, bias)


@reads("LpNormalization")
def lp_norm(node: Node, x: Operand, *, axis: int = -1, p: int = 2) -> Symbol:
    require("p", p, 1, 2)
    length = call("norm", x, ord=p, axis=axis, keepdims=True)
    return call("broadcast_div", x, length + (length == 0))


@reads("LRN")
def local_response_norm(
    node: Node, x: Operand, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Symbol:
    check(size % 2, f"size={size} is not read, only odd ones")
    return call("LRN", x, nsize=size, alpha=alpha, beta=beta, knorm=bias)


@reads("Dropout")
def dropout(node: Node, x: Operand, ratio: Any = None, training_mode: Any = None) -> Symbol:
    (share,), always = fixed(ratio, "ratio") or [0.5], any(fixed(training_mode, "training_mode"))
    return call("Dropout", x, p=share, mode="always" if always else "training")
