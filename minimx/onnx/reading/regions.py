"""The operators of detectors."""

import math

from ...base.dtypes import float32, int64
from ...symbol import Symbol, contrib
from .operands import Node, Operand, call, numbers, reads, require


@reads("RoiAlign")
def roi_align(
    node: Node,
    x: Operand,
    rois: Operand,
    samples: Operand,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Symbol:
    require("mode", mode, "avg")
    coordinates = coordinate_transformation_mode if node.opset >= 16 else "output_half_pixel"
    require("coordinate_transformation_mode", coordinates, "half_pixel", "output_half_pixel")
    column = call("expand_dims", call("Cast", samples, dtype=rois.dtype), axis=1)
    return call(
        "_contrib_ROIAlign",
        x,
        call("Concat", column, rois, dim=1),
        pooled_size=(output_height, output_width),
        spatial_scale=spatial_scale,
        sample_ratio=sampling_ratio,
        aligned=coordinates == "half_pixel",
    )


def _corners(boxes: Operand, is_centered: bool) -> Symbol:
    """The lower corner first. A file may give any two that are opposite."""
    first, second = call("split", boxes, num_outputs=2, axis=2)
    if is_centered:
        first, second = first - second / 2, first + second / 2
    return call("Concat", call("_minimum", first, second), call("_maximum", first, second), dim=2)


@reads("NonMaxSuppression")
def suppression(
    node: Node,
    boxes: Operand,
    scores: Operand,
    most: Operand | None = None,
    overlap: Operand | None = None,
    least_score: Operand | None = None,
    *,
    center_point_box: int = 0,
) -> Operand:
    """Rows of (image, class, box). Data decide how many, so the symbol runs node by node."""
    # The axes are (images, classes, boxes, columns).
    column = call("expand_dims", scores, axis=3)
    corners = call("expand_dims", _corners(boxes, bool(center_point_box)), axis=1)
    corners = call("broadcast_like", corners, column, lhs_axes=[1], rhs_axes=[1])
    places = call("Cast", call("_contrib_index_array", scores), dtype=float32)
    survivors = call(
        "_contrib_box_nms",
        call("Concat", places, column, corners, dim=3),
        score_index=3,
        coord_start=4,
        overlap_thresh=(numbers(overlap, "iou_threshold") or [0])[0],
        valid_thresh=(numbers(least_score, "score_threshold") or [-math.inf])[0],
    )
    (count,) = numbers(most, "max_output_boxes_per_class") or [0]
    kept = call("slice", survivors, begin=[None] * 4, end=[None, None, count, 3])
    rows = call("Cast", call("Reshape", kept, shape=(-1, 3)), dtype=int64)
    is_filled = call("Reshape", call("slice_axis", rows, axis=1, begin=0, end=1), shape=-1) >= 0
    return Operand(contrib.boolean_mask(rows, is_filled), int64, (None, 3))
