"""Operators on the patches that a sliding window cuts from maps."""

import itertools
import math

from ....base.attributes import NonNegative, Positive, Shape
from ....base.dtypes import check_float, int64
from ....base.errors import check
from ....ir import Spec, Value, dense_strides
from ...core.registry import composite
from ...primitives.gather import scatter_add, take
from ...primitives.movement import iota, pad_zeros, stack, zeros
from ...primitives.pointwise import where
from ...primitives.window import Window, per_axis
from ..tensor.unary import as_float
from .pooling import pooling


def _patch_places(window: Window, sizes: Shape) -> tuple[Value, Shape]:
    """Where each tap at each of the window's places lies in the padded map, and the map's sizes."""
    padded = tuple(size + 2 * pad for size, pad in zip(sizes, window.pad))
    counts, ndim = window.slide(sizes), window.ndim
    places = zeros(Spec((), int64))
    for axis, stride in enumerate(dense_strides(padded)):
        taps = iota(window.kernel[axis], axis, 2 * ndim) * window.dilate[axis]
        starts = iota(counts[axis], ndim + axis, 2 * ndim) * window.stride[axis]
        places = places + (taps + starts) * stride
    return places.reshape((math.prod(window.kernel), math.prod(counts))), padded


@composite("im2col")
def im2col(
    data: Value, *, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()
) -> Value:
    """The patches that a convolution would read, as (batch, channels * taps, places).

    `taps` is the number of elements in the kernel, and `places` that of the window's positions.

    data: Has shape (batch, channels, *sizes).
    """
    window = Window.of(kernel, stride, pad, dilate, None)
    batch, channels, sizes = window.split(data.shape)
    places, padded = _patch_places(window, sizes)
    maps = pad_zeros(data, [(width, width) for width in (0, 0, *window.pad)])
    patches = take(maps.reshape((batch, channels, math.prod(padded))), places, 2)
    return patches.reshape((batch, channels * places.shape[0], places.shape[1]))


@composite("col2im")
def col2im(
    data: Value,
    *,
    output_size: Shape,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
) -> Value:
    """Put the patches of `im2col` back, summing them where they overlap.

    The result has shape (batch, channels, *output_size).

    data: Has shape (batch, channels * taps, places).
    output_size: The spatial sizes of the result.
    """
    window = Window.of(kernel, stride, pad, dilate, None)
    places, padded = _patch_places(window, per_axis("output_size", output_size, window.ndim, 1))
    taps, count = places.shape
    fits = data.ndim == 3 and data.shape[1] % taps == 0 and data.shape[2] == count
    check(fits, f"data has shape {data.shape}, but must have (batch, channels * {taps}, {count})")
    batch, channels = data.shape[0], data.shape[1] // taps
    maps = scatter_add(data.reshape((batch, channels, taps, count)), places, math.prod(padded), 2)
    inside = (slice(width, size - width) for width, size in zip(window.pad, padded))
    return maps.reshape((batch, channels, *padded))[(..., *inside)]


@composite("Correlation", input_shapes=lambda op, data: {"data2": data})
def correlation(
    data1: Value,
    data2: Value,
    *,
    kernel_size: Positive = 1,
    max_displacement: NonNegative = 1,
    stride1: Positive = 1,
    stride2: Positive = 1,
    pad_size: NonNegative = 0,
    is_multiply: bool = True,
) -> Value:
    """Compare each patch of a map with those nearby in another, as FlowNet does.

    The result has a channel for each displacement, row by row.

    data1: The first maps, as (batch, channels, height, width).
    data2: The second maps, in the same shape.
    kernel_size: The side of a patch, which is odd.
    max_displacement: How far apart two patches may lie along each axis.
    stride1: The step between the patches of the first map.
    stride2: The step between displacements.
    pad_size: The zeros around both maps.
    is_multiply: Whether to take the mean of products, and not of absolute differences.
    """
    check(data1.ndim == 4, f"the maps must have 4 axes, not shape {data1.shape}")
    check(kernel_size % 2, f"kernel_size must be odd, not {kernel_size}")
    check_float(data1.dtype)
    widths = [(width, width) for width in (0, 0, pad_size, pad_size)]
    first, second = (pad_zeros(as_float(data), widths) for data in (data1, data2))
    height, width = (size - 2 * max_displacement for size in first.shape[2:])
    fits = min(height, width) >= kernel_size
    check(fits, f"a patch and its displacements do not fit in the padded map {first.shape[2:]}")

    def shifted(maps: Value, down: int, right: int) -> Value:
        top, left = max_displacement + down, max_displacement + right
        return maps[..., top : top + height, left : left + width]

    centre, reach = shifted(first, 0, 0), max_displacement // stride2 * stride2
    channels = []
    for displacement in itertools.product(range(-reach, reach + 1, stride2), repeat=2):
        other = shifted(second, *displacement)
        # Where two elements are equal, the first counts as the larger for the gradient.
        distance = where(centre < other, other - centre, centre - other)
        channels.append((centre * other if is_multiply else distance).mean(1))
    kernel, stride = (kernel_size, kernel_size), (stride1, stride1)
    means = pooling(stack(channels, 1), kernel=kernel, pool_type="avg", stride=stride)
    return means.astype(data1.dtype)
