"""Suppression and ROIAlign, through the operators that ONNX has for them."""

import numpy as np

from ..base.dtypes import bool_, float32, int64
from ..ops.primitives.suppression import Suppress
from .builder import Builder, Inexpressible, Tensor

_ALL = 2**31 - 1


def _corners(b: Builder, boxes: Tensor) -> Tensor:
    """A box that is inside out or not finite overlaps nothing. ONNX would turn the first around."""
    boxes = boxes.astype(float32)
    boxes = b.where(b.ReduceSum(b.Abs(boxes), [2]) < np.inf, boxes, 0)
    low, high = (b.Slice(boxes, [start], [start + 2], [2]) for start in (0, 2))
    return b.Concat(low, b.Max(low, high), axis=2)


def suppress(
    b: Builder, op: Suppress, boxes: Tensor, classes: Tensor, eligible: Tensor, most: int = _ALL
) -> Tensor:
    """Only the first `most` boxes take part.

    NonMaxSuppression wants a row of scores for each class. These fall along the boxes, so that it
    takes them in their order, and are zero for a box of another class.
    """
    if op.threshold < 0 or op.most_survivors:
        raise Inexpressible
    shape = b.Shape(eligible).known_as(int64)
    boxes, classes, eligible = (b.Slice(x, [0], [most], [1]) for x in (boxes, classes, eligible))
    count = b.size(boxes, 1)
    ranks = (count - b.positions(count)).astype(float32) * eligible.astype(float32)
    is_own = b.Equal(b.Unsqueeze(classes, [1]), b.Unsqueeze(b.Unique(classes), [1]))
    scores = b.where(is_own, b.Unsqueeze(ranks, [1]), 0)
    # ONNX removes a box whose overlap is more than the threshold, which must be at most 1.
    below = float(np.nextafter(np.float32(op.threshold), np.float32(0)))
    threshold = min(below if op.inclusive else op.threshold, 1)
    limits = b.constant([_ALL]), b.constant([threshold], float32), b.constant([0], float32)
    chosen = b.NonMaxSuppression(_corners(b, boxes), scores, *limits).known_as(int64)
    places = b.Gather(chosen, [0, 2], axis=1)  # of the rows (image, class, box)
    ones = b.Expand(ranks.like(1), b.size(places, 0))
    return b.ScatterND(b.Expand(ranks.like(0), shape), places, ones).astype(bool_)


def roi_align(
    b: Builder,
    maps: Tensor,
    rois: Tensor,
    *,
    pooled_size: tuple[int, ...],
    spatial_scale: float,
    sample_ratio: int,
    position_sensitive: bool,
    aligned: bool,
) -> Tensor:
    """RoiAlign refuses a region of no image, and would take forever over an endless one."""
    samples, last = b.Slice(rois, [0], [1], [1]), b.size(maps, 0).astype(rois.dtype)
    is_absent = b.Or(b.LessOrEqual(samples, rois.like(-1)), b.LessOrEqual(last, samples))
    is_finite = b.ReduceSum(b.Abs(rois), [1]) < np.inf
    exists = b.And(is_finite, b.Not(is_absent))
    rois = b.where(exists, rois, 0)
    y = b.RoiAlign(
        maps,
        b.Slice(rois, [1], [5], [1]),
        b.Gather(rois, 0, axis=1).astype(int64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=pooled_size[0],
        output_width=pooled_size[1],
        sampling_ratio=max(sample_ratio, 0),
        spatial_scale=float(spatial_scale),
    )
    blanks = b.where(b.Or(is_finite, is_absent), rois.like(0), np.nan)
    y = b.where(b.Unsqueeze(exists, [2, 3]), y, b.Unsqueeze(blanks, [2, 3]))
    if not position_sensitive:
        return y
    # Of each group of channels, the n-th bin reads the n-th.
    bins = pooled_size[0] * pooled_size[1]
    own = np.arange(bins).reshape(pooled_size) * (bins + 1)
    depth = b.size(y, 1) / bins
    return b.Gather(b.Reshape(y, b.joined([0], depth, [bins * bins])), own, axis=2)
