"""Normalization within each example, which is the same in training and in inference."""

import math
from collections.abc import Sequence
from typing import Literal

from ....base.attributes import Few, Positive, Shape
from ....base.errors import check
from ....ir import Value
from ...core.registry import NamedOperator, composite
from ...primitives.batch_norm import centred, moments, normalize, standardize
from ...primitives.movement import broadcast_to, normalize_axis, pad_zeros, replaced
from ...primitives.pointwise import multiply, rsqrt, square
from ...primitives.reduction import mean
from ...primitives.views import with_gradient
from ..tensor.unary import widen


def _check_axes(shape: Shape, least: int) -> None:
    check(len(shape) >= least, f"data needs at least {least} axes, not shape {shape}")


def _affine_shapes(size: int) -> dict[str, Shape]:
    return {"gamma": (size,), "beta": (size,)}


def _with_statistics(op: NamedOperator) -> tuple[str, ...]:
    return ("output", "mean", "std") if vars(op)["output_mean_var"] else ("output",)


def _layer_gradient(
    dy: Value, y: Value, x: Value, gamma: Value, beta: Value, centre: Value, inverse: Value
) -> tuple[Value, Value, Value]:
    """The closed form has two sums along a row, where differentiating the statistics has five."""
    along, across = ([at for at, size in enumerate(v.shape) if size == 1] for v in (centre, gamma))
    standard, d_standard = centred(widen(x), centre, inverse), dy * gamma
    shift, slope = (mean(d, along, keepdims=True) for d in (d_standard, d_standard * standard))
    dx = (d_standard - shift - standard * slope) * inverse
    d_gamma, d_beta = (d.sum(across, keepdims=True) for d in (dy * standard, dy))
    return dx.astype(x.dtype), d_gamma.astype(gamma.dtype), d_beta.astype(beta.dtype)


@composite(
    "LayerNorm",
    input_shapes=lambda op, data: _affine_shapes(data[normalize_axis(op.axis, len(data))]),
    output_names=_with_statistics,
)
def layer_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Sequence[Value]:
    """Normalize along one axis, then scale and shift each place along it.

        y = (data - mean) / sqrt(variance + eps) * gamma + beta

    The mean and the biased variance are taken along `axis`. The result has the data's shape.

    gamma: The scale: a vector as long as the axis.
    beta: The shift, likewise.
    output_mean_var: Whether to return the mean and sqrt(variance + eps) as well, with size one
        along the axis.
    """
    axis, x = normalize_axis(axis, data.ndim), widen(data)
    spread = replaced((1,) * x.ndim, axis, x.shape[axis])
    centre, variance = moments(x, [axis])
    inverse = rsqrt(variance + eps)
    gamma, beta = gamma.reshape(spread), beta.reshape(spread)
    y = normalize(x, centre, inverse * gamma, beta)
    y = with_gradient(y, (data, gamma, beta, centre, inverse), _layer_gradient)
    return [
        part.astype(data.dtype) for part in ((y, centre, 1 / inverse) if output_mean_var else (y,))
    ]


@composite(
    "GroupNorm",
    input_shapes=lambda op, data: _affine_shapes(op.num_groups),
    output_names=_with_statistics,
)
def group_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    *,
    num_groups: Positive = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Sequence[Value]:
    """Normalize each group of channels of each example, then scale and shift it.

        y = (data - mean) / sqrt(variance + eps) * gamma + beta

    The mean and the biased variance are taken over a group's channels and all positions.

    data: Has shape (batch, channels, *sizes), as the result does.
    gamma: The scale: one for each group, not for each channel.
    beta: The shift, likewise.
    num_groups: The number of groups of neighbouring channels.
    output_mean_var: Whether to return the mean and sqrt(variance + eps) as well, each of shape
        (batch, num_groups).
    """
    _check_axes(data.shape, 3)
    batch, channels = data.shape[:2]
    fits = channels > 0 and channels % num_groups == 0
    check(fits, f"{channels} channels do not split into {num_groups} groups")
    x = data.reshape((batch, num_groups, channels // num_groups, math.prod(data.shape[2:])))
    centre, variance = moments(x, [2, 3])
    inverse = rsqrt(variance + eps)
    gamma, beta = (broadcast_to(widen(each)[:, None, None], centre.shape) for each in (gamma, beta))
    y = standardize(x, gamma, beta, centre, inverse).reshape(data.shape)
    statistics = (centre, 1 / inverse) if output_mean_var else ()
    return [y, *(part[..., 0, 0].astype(data.dtype) for part in statistics)]


def _instance_shapes(op: NamedOperator, data: Shape) -> dict[str, Shape]:
    _check_axes(data, 3)
    return _affine_shapes(data[1])


@composite("InstanceNorm", input_shapes=_instance_shapes)
def instance_norm(data: Value, gamma: Value, beta: Value, *, eps: float = 1e-3) -> Value:
    """Normalize each channel of each example, then scale and shift it.

        y = (data - mean) / sqrt(variance + eps) * gamma + beta

    The mean and the biased variance are taken over the positions.

    data: Has shape (batch, channels, *sizes), as the result does.
    gamma: The scale: one for each channel.
    beta: The shift, likewise.
    """
    return group_norm(data, gamma, beta, num_groups=data.shape[1], eps=eps)[0]


@composite("L2Normalization", same_shape=True)
def l2_normalization(
    data: Value,
    *,
    eps: float = 1e-10,
    mode: Literal["instance", "channel", "spatial"] = "instance",
) -> Value:
    """Divide by the Euclidean norm.

        y = data / sqrt(sum(data * data) + eps)

    The data and the result have shape (batch, channels, *sizes); for "instance", (batch, ...).

    eps: Added to the sum of the squares, against division by zero.
    mode: The norm is that of each example, of the channels at each position, or of each
        channel's map.
    """
    _check_axes(data.shape, 1 if mode == "instance" else 3)
    axes = {"instance": range(1, data.ndim), "channel": [1], "spatial": range(2, data.ndim)}[mode]
    x = widen(data)
    return multiply(x, rsqrt(square(x).sum(axes, keepdims=True) + eps), dtype=data.dtype)


@composite("LRN", same_shape=True)
def local_response_norm(
    data: Value, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2.0, nsize: Few
) -> Value:
    """x / (knorm + alpha / nsize * s) ^ beta, where s sums the squares of neighbouring channels.

    This is AlexNet's local response normalization, of data of shape (batch, channels, ...).

    alpha: The weight of the squares.
    beta: The exponent.
    knorm: The constant.
    nsize: The number of channels in the window. An even one reaches as far as the odd one below.
    """
    _check_axes(data.shape, 2)
    x, channels, reach = widen(data), data.shape[1], (nsize - 1) // 2
    squares = pad_zeros(square(x), [(0, 0), (reach, reach), *[(0, 0)] * (x.ndim - 2)])
    first, *others = (squares[:, index : index + channels] for index in range(2 * reach + 1))
    return multiply(x, (knorm + alpha / nsize * sum(others, first)) ** -beta, dtype=data.dtype)
