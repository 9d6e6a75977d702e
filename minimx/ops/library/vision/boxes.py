"""Bounding boxes: their overlaps, their codes relative to anchors, suppression and matching."""

import math
from typing import Literal, NamedTuple, TypeAlias

from ....base.attributes import NonNegative
from ....base.dtypes import int64
from ....base.errors import check
from ....ir import Spec, Value
from ...core.by_name import check_rank
from ...core.registry import composite, numbered
from ...primitives.gather import take, take_along
from ...primitives.movement import broadcast_to, concatenate, constant, iota, zeros
from ...primitives.pointwise import exp, log, maximum, minimum, not_equal, relu, where
from ...primitives.reduction import reduce
from ...primitives.sort import argsort
from ...primitives.suppression import Match, Suppress
from ..tensor.unary import widen
from .checks import check_countable, check_shape, detached_as

Format: TypeAlias = Literal["corner", "center"]


class Boxes(NamedTuple):
    """Boxes as two arrays of (x, y) pairs."""

    low: Value
    high: Value

    @staticmethod
    def around(center: Value, size: Value) -> "Boxes":
        half = size / 2
        return Boxes(center - half, center + half)

    @staticmethod
    def of(rows: Value, format: Format = "corner") -> "Boxes":
        check(rows.shape[-1:] == (4,), f"boxes have 4 coordinates each, not shape {rows.shape}")
        first, second = widen(rows[..., :2]), widen(rows[..., 2:])
        return Boxes(first, second) if format == "corner" else Boxes.around(first, second)

    @property
    def center(self) -> Value:
        return (self.low + self.high) / 2

    @property
    def size(self) -> Value:
        return self.high - self.low

    def rows(self, format: Format = "corner") -> Value:
        return concatenate(self if format == "corner" else (self.center, self.size), -1)

    def overlap(self, other: "Boxes") -> Value:
        """The intersection over the union, with broadcasting."""
        width, height = (
            relu(
                minimum(self.high[..., axis], other.high[..., axis])
                - maximum(self.low[..., axis], other.low[..., axis])
            )
            for axis in (0, 1)
        )
        one, another = (size[..., 0] * size[..., 1] for size in (self.size, other.size))
        shared = width * height
        return where(shared <= 0, 0, shared / (one + another - shared))

    def encode(self, targets: "Boxes") -> Value:
        """The shifts, and the logarithms of the stretches, that turn these boxes into others."""
        size = self.size
        return concatenate([(targets.center - self.center) / size, log(targets.size / size)], -1)

    def decode(self, codes: Value, most_stretch: float = math.inf) -> "Boxes":
        size, stretch = self.size, exp(minimum(codes[..., 2:], most_stretch))
        return Boxes.around(self.center + codes[..., :2] * size, stretch * size)


def take_rows(rows: Value, indices: Value) -> Value:
    """For (batch, n, columns) rows, those at the (batch, m) indices."""
    return take_along(rows, indices[..., None], 1)


def survivors(
    rule: Suppress, order: Value, corners: Value, classes: Value, eligible: Value
) -> Value:
    """Whether each of the boxes that `order` lists survives, if they are taken in that order."""
    listed = (take_along(x, order, 1) for x in (classes, eligible))
    return rule(take_rows(corners, order), *listed)


@composite("_contrib_box_iou")
def box_iou(lhs: Value, rhs: Value, *, format: Format = "corner") -> Value:
    """The intersection over union of each box in `lhs` with each in `rhs`. Its gradient is zero.

    Boxes of shapes (N, 4) and (M, 4) give (N, M). Each may have any number of leading axes.

    format: "corner" is (left, top, right, bottom), and "center" is (x, y, width, height).
    """
    check_rank(lhs.ndim + rhs.ndim - 2)
    spread = lhs.reshape((*lhs.shape[:-1], *[1] * (rhs.ndim - 1), *lhs.shape[-1:]))
    return detached_as(Boxes.of(spread, format).overlap(Boxes.of(rhs, format)), lhs)


@composite(
    "_contrib_box_nms",
    "_contrib_box_non_maximum_suppression",
    same_shape=True,
    output_names=lambda op: numbered(1),
)
def box_nms(
    data: Value,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: NonNegative = 2,
    score_index: NonNegative = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Value:
    """Non-maximum suppression. The survivors come first, by score, and the other rows are -1.

    Boxes are taken from the best score down, and each survivor removes the later ones of its class
    that overlap it too much. The result has the data's shape.

    data: Has shape (..., boxes, columns).
    overlap_thresh: A box goes if its intersection over union with a better survivor is larger.
    valid_thresh: Only boxes with a higher score take part.
    topk: Only this many of the best boxes take part; all if negative. 0 keeps every row in place.
    coord_start: The first of the four columns of coordinates.
    score_index: The column of scores.
    id_index: The column of classes; none if negative.
    background_id: The class whose boxes take no part.
    force_suppress: Whether boxes of different classes remove each other too.
    in_format: "corner" is (left, top, right, bottom), and "center" is (x, y, width, height).
    out_format: The same for the output.
    """
    check(data.ndim >= 2, f"data must have shape (..., boxes, columns), not {data.shape}")
    *batch, count, columns = data.shape
    end = coord_start + 4
    for name, index in ("score_index", score_index), ("id_index", id_index):
        check(index < columns, f"{name} {index} is past the {columns} columns")
        check(not coord_start <= index < end, f"{name} {index} is among the coordinates")
    check(end <= columns, f"{columns} columns do not hold 4 coordinates from {coord_start} on")
    rows = widen(data).reshape((math.prod(batch), count, columns))
    scores, boxes = rows[..., score_index], Boxes.of(rows[..., coord_start:end], in_format)
    if out_format != in_format:
        rows = concatenate([rows[..., :coord_start], boxes.rows(out_format), rows[..., end:]], -1)
    if topk == 0:
        return rows.astype(data.dtype).reshape(data.shape)
    eligible, classes = scores > valid_thresh, zeros(Spec(scores.shape, int64))
    if id_index >= 0:
        ids = rows[..., id_index].astype(int64)
        eligible = eligible & not_equal(ids, background_id)
        classes = classes if force_suppress else ids
    costs = where(eligible, -scores, math.nan)
    order = argsort(costs, 1, most=topk if topk > 0 else None)
    alive = survivors(Suppress(overlap_thresh), order, boxes.rows(), classes, eligible)
    to_front = argsort(alive, 1, descending=True)
    # `take` clips, so the places past `topk` repeat the last row. They become -1 below.
    chosen = take(take_along(order, to_front, 1), iota(count), 1)
    is_filled = iota(count) < reduce("sum", alive, 1, True, int64)
    found = where(is_filled[..., None], take_rows(rows, chosen), -1, dtype=data.dtype)
    return found.reshape(data.shape)


@composite("_contrib_bipartite_matching", output_names=lambda op: numbered(2))
def bipartite_matching(
    data: Value, *, is_ascend: bool = False, threshold: float, topk: int = -1
) -> tuple[Value, Value]:
    """Pair rows with columns, best score first. Gives each row's column and each column's row.

    data: Scores of shape (..., rows, columns). What stays without a partner gets -1.
    is_ascend: Whether the lower score is the better one.
    threshold: Only better scores than this make a pair.
    topk: The most pairs; any number unless positive.
    """
    check(data.ndim >= 2, f"data must have shape (..., rows, columns), not {data.shape}")
    batch, sign = data.shape[:-2], -1 if is_ascend else 1
    scores = widen(data).reshape((math.prod(batch), *data.shape[-2:])) * sign
    check_countable(max(data.shape[-2:]), "rows or columns", data.dtype)
    partners = Match(threshold * sign, topk if topk > 0 else None).outputs(scores)
    of_rows, of_columns = (x.astype(data.dtype).reshape((*batch, x.shape[1])) for x in partners)
    return of_rows, of_columns


@composite(
    "_contrib_box_encode",
    output_names=lambda op: numbered(2),
    input_shapes=lambda op, samples: {
        "matches": samples,
        "anchors": (*samples, 4),
        "means": (4,),
        "stds": (4,),
    },
)
def box_encode(
    samples: Value, matches: Value, anchors: Value, refs: Value, means: Value, stds: Value
) -> tuple[Value, Value]:
    """The regression targets of the positive anchors, and a mask of them. The gradient is zero.

    With (x, y) a centre and (w, h) a size, before `means` and `stds` apply:

        target = (ref x - x) / w, (ref y - y) / h, log(ref w / w), log(ref h / h)

    Both results have shape (batch, anchors, 4).

    samples: Has shape (batch, anchors), with 1 for a positive anchor, and 0 or -1 for another.
    matches: The index in `refs` for each anchor. One out of range gives a positive anchor NaN.
    anchors: Corners of shape (batch, anchors, 4).
    refs: The corners of the true boxes, of shape (batch, boxes, 4).
    means: Subtracted from the four parts of a target.
    stds: What the four parts are then divided by.
    """
    check(samples.ndim == 2, f"samples must have shape (batch, anchors), not {samples.shape}")
    check_shape("refs", refs, (samples.shape[0], *refs.shape[1:2], 4))
    exists = ((matches > -1) & (matches < refs.shape[1]))[..., None]
    codes = Boxes.of(anchors).encode(Boxes.of(where(exists, take_rows(refs, matches), math.nan)))
    mask = broadcast_to(samples[..., None] > 0.5, anchors.shape)
    return detached_as(where(mask, (codes - means) / stds, 0), anchors), mask.astype(anchors.dtype)


@composite("_contrib_box_decode")
def box_decode(
    data: Value,
    anchors: Value,
    *,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: Format = "center",
) -> Value:
    """The corners of the boxes that regressions of anchors stand for. The gradient is zero.

    With (x, y, w, h) an anchor and d its regression, a box has:

        centre = x + d[0] * std0 * w, y + d[1] * std1 * h
        size = w * exp(d[2] * std2), h * exp(d[3] * std3)

    The result has shape (batch, anchors, 4).

    data: Has shape (batch, anchors, 4).
    anchors: Has shape (1, anchors, 4).
    std0: A factor for the shift along x.
    std1: A factor for the shift along y.
    std2: A factor for the logarithm of the width's stretch.
    std3: A factor for the logarithm of the height's stretch.
    clip: The most that those logarithms can be, if positive.
    format: Of the anchors: "corner", or "center" for (x, y, width, height).
    """
    check(data.shape[2:] == (4,), f"data must have shape (batch, anchors, 4), not {data.shape}")
    check_shape("anchors", anchors, (1, *data.shape[1:]))
    codes = widen(data)
    codes = codes * constant((std0, std1, std2, std3), codes.dtype)
    boxes = Boxes.of(anchors, format).decode(codes, clip if clip > 0 else math.inf)
    return detached_as(boxes.rows(), data)
