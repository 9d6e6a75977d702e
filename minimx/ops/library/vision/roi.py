"""Pooling regions of interest into bins.

A region is a row (sample, left, top, right, bottom). One whose sample is not in the batch gives
zeros, and any other that is not finite gives NaN. Regions get no gradient.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....base.attributes import Few, NonNegative, Positive, Shape
from ....base.dtypes import DType, check_float, int64
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.gather import take
from ...primitives.movement import broadcast_to, constant, iota
from ...primitives.pointwise import ceil, clip, equal, floor, maximum, relu, where
from ...primitives.regions import RegionMax, RegionSum
from ...primitives.special import round_half_away
from ...primitives.views import stop_gradient
from ..tensor.unary import widen
from .checks import check_shape, map_shape
from .warping import interpolate, within


def _checked(rois: Value) -> Value:
    check(rois.shape[1:] == (5,), f"rois must have shape (regions, 5), not {rois.shape}")
    return widen(stop_gradient(rois))


class _Regions(NamedTuple):
    data: Value  # widened
    samples: Value
    exists: Value
    is_undefined: Value
    spans: list[tuple[Value, Value]]  # the start and the end along y and x, each (regions, 1)

    @staticmethod
    def of(data: Value, rois: Value) -> "_Regions":
        batch, rois = map_shape(data.shape)[0], _checked(rois)
        is_absent = (rois[:, 0] <= -1) | (rois[:, 0] >= batch)
        is_finite = abs(rois).max(1) < math.inf
        exists = is_finite & ~is_absent
        rois = where(exists[:, None], rois, 0)
        spans = [(rois[:, index, None], rois[:, index + 2, None]) for index in (2, 1)]
        samples = rois[:, 0].astype(int64)
        return _Regions(widen(data), samples, exists, ~(is_finite | is_absent), spans)

    def blanks(self, dtype: DType) -> Value:
        """What an empty bin of each region holds, in the shape (regions, 1, 1, 1)."""
        return where(self.is_undefined, math.nan, 0, dtype=dtype).reshape((-1, 1, 1, 1))

    def sums(self, weights: Sequence[Value], groups: Shape = (1, 1)) -> Value:
        """By (regions, bins, pixels) weights for each axis, of each bin's own group of channels.

        The groups are interleaved with the pixels, so that the weights pick them as well.
        """
        batch, channels, height, width = self.data.shape
        depth, dtype = channels // math.prod(groups), self.data.dtype
        maps = self.data.reshape((batch, depth, *groups, height, width))
        maps = maps.transpose((0, 4, 2, 5, 3, 1))
        maps = maps.reshape((batch, height * groups[0], width * groups[1], depth))
        rows, columns = (_in_own_group(x.astype(dtype), n) for x, n in zip(weights, groups))
        sums = RegionSum()(maps, self.samples, rows * self.exists[:, None, None], columns)
        return (sums + self.blanks(dtype)).transpose((0, 3, 1, 2))


def _group_of(bins: int, groups: int) -> Value:
    return constant(np.arange(bins) * groups // bins, int64)


def _in_own_group(weights: Value, groups: int) -> Value:
    if groups == 1:
        return weights
    count, bins, pixels = weights.shape
    is_own = equal(_group_of(bins, groups)[:, None, None], iota(groups))
    return where(is_own, weights[..., None], 0).reshape((count, bins, pixels * groups))


def _check_bins(pooled_size: Shape) -> None:
    check(len(pooled_size) == 2, f"pooled_size {pooled_size} must be 2 positive sizes")


def _check_groups(data: Value, output_dim: int, groups: Shape) -> None:
    channels = data.shape[1]
    check(
        channels == output_dim * groups[0] * groups[1],
        f"{channels} channels are not {output_dim} for each of {groups[0]}x{groups[1]} groups",
    )


@composite("ROIPooling")
def roi_pooling(
    data: Value, rois: Value, *, pooled_size: tuple[Few, ...], spatial_scale: float
) -> Value:
    """The maximum in each bin of each region, after rounding to whole pixels. An empty bin is 0.

    Maps of shape (batch, channels, height, width) give (regions, channels, *pooled_size).

    rois: Rows of (sample, left, top, right, bottom).
    pooled_size: The number of bins along the height and the width.
    spatial_scale: The size of the maps over that of the image which the regions refer to.
    """
    _check_bins(pooled_size)
    map_shape(data.shape)
    check_float(data.dtype)
    return RegionMax(pooled_size, spatial_scale).outputs(data, _checked(rois))[0]


def _align_weights(start: Value, length: Value, bins: int, size: int, ratio: int) -> Value:
    """The (regions, bins, pixels) share of each pixel in the mean of each bin's samples."""
    step, pixel = (length / bins)[..., None, None], iota(size, 0, 2)
    begin = start[..., None, None] + iota(bins, 0, 3) * step
    count = ratio if ratio > 0 else maximum(ceil(step), 1)
    gap = step / count
    if ratio > 0:
        number = iota(ratio)
    else:
        # The number of samples depends on data. They lie over half a pixel apart, though, so
        # the five that are nearest to a pixel include all that give it any weight.
        number = where(step > 1, relu(floor((pixel - 1 - begin) / gap - 0.5)), 0) + iota(5)
        number = where(step > 0, number, count)
    index = begin + gap * number + gap / 2
    is_used = (number < count) & (index >= -1) & (index <= size)
    return (where(is_used, relu(1 - abs(clip(index, 0, size - 1) - pixel)), 0) / count).sum(3)


@composite("_contrib_ROIAlign")
def roi_align(
    data: Value,
    rois: Value,
    *,
    pooled_size: tuple[Few, ...],
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Value:
    """The mean of a grid of bilinear samples in each bin of each region.

    Maps of shape (batch, channels, height, width) give (regions, channels, *pooled_size). Unlike
    ROIPooling, it rounds no coordinate.

    rois: Rows of (sample, left, top, right, bottom).
    pooled_size: The number of bins along the height and the width.
    spatial_scale: The size of the maps over that of the image which the regions refer to.
    sample_ratio: The samples along each side of a bin; its length rounded up unless positive.
    position_sensitive: Whether each bin has channels of its own, as in PSROIPooling.
    aligned: Whether a pixel's centre is at 0.5, not 0. If not, a region spans at least a pixel.
    """
    _check_bins(pooled_size)
    regions, weights = _Regions.of(data, rois), []
    for (start, end), bins, size in zip(regions.spans, pooled_size, data.shape[2:]):
        start, end = (edge * spatial_scale - 0.5 * aligned for edge in (start, end))
        length = end - start if aligned else maximum(end - start, 1)
        weights.append(_align_weights(start, length, bins, size, sample_ratio))
    groups = pooled_size if position_sensitive else (1, 1)
    _check_groups(data, data.shape[1] // math.prod(groups), groups)
    return regions.sums(weights, groups).astype(data.dtype)


def _whole_span(span: tuple[Value, Value], scale: float) -> tuple[Value, Value]:
    """The start and the length of a span that includes its last pixel of the image."""
    start = round_half_away(span[0]) * scale
    return start, maximum((round_half_away(span[1]) + 1) * scale - start, 0.1)


@composite("_contrib_PSROIPooling")
def psroi_pooling(
    data: Value,
    rois: Value,
    *,
    spatial_scale: float,
    output_dim: Positive,
    pooled_size: Few,
    group_size: NonNegative = 0,
) -> Value:
    """The mean in each bin of each region, of channels that belong to the bin's position.

    The result has shape (regions, output_dim, pooled_size, pooled_size).

    data: Its channels are ordered as (output_dim, group_size, group_size).
    rois: Rows of (sample, left, top, right, bottom).
    spatial_scale: The size of the maps over that of the image which the regions refer to.
    output_dim: The number of output channels.
    pooled_size: The number of bins along each side.
    group_size: The number of positions along each side; `pooled_size` if 0.
    """
    regions, weights = _Regions.of(data, rois), []
    for span, size in zip(regions.spans, data.shape[2:]):
        start, length = (x[..., None] for x in _whole_span(span, spatial_scale))
        step, place, pixel = length / pooled_size, iota(pooled_size, 0, 2), iota(size)
        inside = (pixel >= floor(place * step + start)) & (pixel < ceil((place + 1) * step + start))
        weights.append(inside / maximum(inside.astype(step.dtype).sum(2, keepdims=True), 1))
    groups = (group_size or pooled_size,) * 2
    _check_groups(data, output_dim, groups)
    return regions.sums(weights, groups).astype(data.dtype)


@composite(
    "_contrib_DeformablePSROIPooling",
    input_names=lambda op: ("data", "rois") if op.no_trans else ("data", "rois", "trans"),
)
def deformable_psroi_pooling(
    data: Value,
    rois: Value,
    trans: Value | None = None,
    *,
    spatial_scale: float,
    output_dim: Positive,
    group_size: Positive,
    pooled_size: Few,
    part_size: NonNegative = 0,
    sample_per_part: Positive = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Value:
    """PSROIPooling with bilinear samples, in bins that are moved by offsets.

    The result has shape (regions, output_dim, pooled_size, pooled_size).

    data: Its channels are ordered as (output_dim, group_size, group_size).
    rois: Rows of (sample, left, top, right, bottom).
    trans: Offsets along x and y as fractions of the region, of shape (regions, classes * 2,
        part_size, part_size). The output channels are split evenly among the classes.
    spatial_scale: The size of the maps over that of the image which the regions refer to.
    output_dim: The number of output channels.
    group_size: The number of positions along each side.
    pooled_size: The number of bins along each side.
    part_size: The number of offsets along each side; `pooled_size` if 0.
    sample_per_part: The samples along each side of a bin.
    trans_std: A factor for the offsets.
    no_trans: Whether to do without offsets.
    """
    regions, (batch, _, *sizes), count = _Regions.of(data, rois), data.shape, rois.shape[0]
    _check_groups(data, output_dim, (group_size,) * 2)
    classes, moves = 1, list[Value | float]((0, 0))
    if trans is not None:
        classes, parts = max(map_shape(trans.shape, "trans")[1] // 2, 1), part_size or pooled_size
        check_shape("trans", trans, (count, 2 * classes, parts, parts))
        check(
            output_dim % classes == 0, f"{output_dim} outputs do not split into {classes} classes"
        )
        part = iota(pooled_size) * parts / pooled_size
        spread = take(take(widen(trans), part, 2), part, 3) * trans_std
        moves = [spread[:, 1::2], spread[:, ::2]]
    # The points' axes are the samples along y and x, then (regions, classes, bins, bins).
    shape = (sample_per_part, sample_per_part, count, classes, pooled_size, pooled_size)
    outside, points = ~regions.exists[:, None, None, None], []
    for axis, (span, size) in enumerate(zip(regions.spans, sizes)):
        start, length = (x[..., None, None] for x in _whole_span(span, spatial_scale))
        step = length / pooled_size
        index = iota(pooled_size, axis, 2) * step + (start - 0.5) + moves[axis] * length
        index = index + iota(sample_per_part, axis, 6) * (step / sample_per_part)
        index = broadcast_to(index, shape).reshape((sample_per_part**2, *shape[2:]))
        outside = outside | (index < -0.5) | (index > size - 0.5)
        points.append(index)
    y, x = (within(index, size, outside) for index, size in zip(points, sizes))
    counts = maximum((~outside).astype(regions.data.dtype).sum(0), 1)
    share, positions = output_dim // classes, group_size**2
    maps = regions.data.reshape((batch * classes, share, positions, *sizes))
    maps = maps.transpose((0, 2, 1, 3, 4)).reshape((-1, share, *sizes))
    which = regions.samples[:, None, None, None] * classes + iota(classes, 0, 3)
    group = _group_of(pooled_size, group_size)
    sums = interpolate(maps, which * positions + group[:, None] * group_size + group, y, x)
    means = (sums / counts[..., None]).transpose((0, 1, 4, 2, 3))
    means = means.reshape((count, output_dim, pooled_size, pooled_size))
    return (means + regions.blanks(means.dtype)).astype(data.dtype)
