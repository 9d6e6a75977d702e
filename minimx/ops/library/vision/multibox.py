"""The operators of the single-shot detector: anchors, training targets and detections."""

import math

from ....base.attributes import NonNegative
from ....base.dtypes import DType, int64
from ....base.errors import check
from ....ir import Spec, Value
from ...core.registry import composite
from ...primitives.gather import take, take_along
from ...primitives.movement import broadcast_to, concatenate, constant, iota, pad_zeros, zeros
from ...primitives.pointwise import clip as clamp, equal, isnan, maximum, where
from ...primitives.reduction import ArgReduce, reduce, softmax
from ...primitives.sort import argsort
from ...primitives.suppression import Match, Suppress
from ..tensor.unary import widen
from .boxes import Boxes, survivors, take_rows
from .checks import check_countable, check_shape, detached_as, pixel_grid

_VARIANCES = (0.1, 0.1, 0.2, 0.2)


def _variances(variances: tuple[float, ...], dtype: DType) -> Value:
    check(len(variances) == 4, f"variances {variances} must have 4 values")
    return constant(variances, dtype)


def _anchor_count(anchor: Value) -> int:
    fits = anchor.ndim == 3 and anchor.shape[::2] == (1, 4)
    check(fits, f"anchor must have shape (1, anchors, 4), not {anchor.shape}")
    return anchor.shape[1]


@composite("_contrib_MultiBoxPrior")
def multibox_prior(
    data: Value,
    *,
    sizes: tuple[float, ...] = (1.0,),
    ratios: tuple[float, ...] = (1.0,),
    clip: bool = False,
    steps: tuple[float, ...] = (-1.0, -1.0),
    offsets: tuple[float, ...] = (0.5, 0.5),
) -> Value:
    """The corners of the anchors at each pixel of a map, as fractions of it: (1, anchors, 4).

    A pixel has each size with the first ratio, then each other ratio with the first size. So a map
    of shape (N, C, H, W) has H * W * (len(sizes) + len(ratios) - 1) anchors.

    data: The maps, of which only the shape is read.
    sizes: The anchors' sizes, as fractions of the height.
    ratios: The anchors' widths over their heights.
    clip: Whether the corners are kept between 0 and 1.
    steps: The distance between pixels along y and x; the inverse of their number unless positive.
    offsets: Where in a pixel the centre lies, along y and x.
    """
    check(data.ndim >= 4 and all(data.shape[2:4]), f"data needs a height and a width: {data.shape}")
    check(
        sizes and ratios and min(ratios) > 0, f"sizes {sizes} and ratios {ratios} make no anchors"
    )
    check(len(steps) == 2 and steps[0] * steps[1] >= 0, f"steps {steps} must be 2 of one sign")
    fits = len(offsets) == 2 and all(0 <= offset <= 1 for offset in offsets)
    check(fits, f"offsets {offsets} must be 2 numbers from 0 to 1")
    (height, width), dtype = data.shape[2:4], widen(data).dtype
    steps = steps if min(steps) > 0 else (1 / height, 1 / width)
    pixels = pixel_grid(height, width, dtype).reshape((-1, 1, 2))
    centers = (pixels + constant(offsets[::-1], dtype)) * constant(steps[::-1], dtype)
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    sides = [(s * math.sqrt(r) * height / width, s / math.sqrt(r)) for s, r in kinds]
    corners = Boxes.around(centers, constant(sides, dtype)).rows().reshape((1, -1, 4))
    return (clamp(corners, 0, 1) if clip else corners).astype(data.dtype)


def _first(costs: Value, counts: Value) -> Value:
    """Whether each element is among the `counts` least of its row."""
    return argsort(argsort(costs, 1), 1) < counts


@composite(
    "_contrib_MultiBoxTarget", output_names=lambda op: ("loc_target", "loc_mask", "cls_target")
)
def multibox_target(
    anchor: Value,
    label: Value,
    cls_pred: Value,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: NonNegative = 0,
    variances: tuple[float, ...] = _VARIANCES,
) -> list[Value]:
    """Each anchor's regression target, a mask of those that count, and its class plus one.

    Each object gets the best anchor that is left. The background has class 0. All anchors of an
    image without objects are ignored. A box that holds NaN makes its image's regression targets
    NaN. The gradient is zero.

    The targets and the mask have shape (batch, anchors * 4), and the classes (batch, anchors).

    anchor: Corners of shape (1, anchors, 4).
    label: Has shape (batch, objects, 5 or more): a class and four corners. Class -1 ends a list.
    cls_pred: Scores of shape (batch, classes, anchors), which tell the hard negatives.
    overlap_threshold: If positive, any other anchor with a larger overlap gets that object too.
    ignore_label: The class of the anchors that are neither positive nor negative.
    negative_mining_ratio: If positive, only so many negatives for each positive are used: those
        that look least like background.
    negative_mining_thresh: A mined negative overlaps every object by less than this.
    minimum_negative_samples: The fewest negatives to mine.
    variances: What the four parts of a target are divided by.
    """
    count = _anchor_count(anchor)
    fits = label.ndim == 3 and label.shape[1] > 0 and label.shape[2] >= 5
    check(fits, f"label must have shape (batch, objects, 5 or more), not {label.shape}")
    batch, objects, _ = label.shape
    check_shape("cls_pred", cls_pred, (batch, *cls_pred.shape[1:2], count))
    check_countable(cls_pred.shape[1], "classes", anchor.dtype)
    length = where(equal(label[..., 0], -1), iota(objects), objects).min(1, keepdims=True)
    overlaps = Boxes.of(anchor[:, None]).overlap(Boxes.of(label[:, :, None, 1:5]))
    overlaps = where((iota(objects) < length)[..., None], overlaps, -1)
    _, matched = Match(1e-6).outputs(overlaps)
    best, positive = overlaps.max(1), matched >= 0
    truth = take_rows(label, where(positive, matched, ArgReduce("max", 1)(overlaps)[:, 0]))
    if overlap_threshold > 0:
        positive = positive | (best > overlap_threshold)
    negative = ~positive & (length > 0)
    if negative_mining_ratio > 0:
        check(
            negative_mining_thresh > 0,
            f"negative_mining_thresh {negative_mining_thresh} must be positive",
        )
        wanted = reduce("sum", positive, 1, True, best.dtype) * negative_mining_ratio
        wanted = maximum(wanted.astype(int64), minimum_negative_samples)
        negative = negative & (best < negative_mining_thresh)
        background = softmax(widen(cls_pred), 1)[:, 0]
        negative = negative & _first(where(negative, background, math.inf), wanted)
    codes = Boxes.of(anchor).encode(Boxes.of(truth[..., 1:5])) / _variances(variances, best.dtype)
    mask = broadcast_to(positive[..., None], codes.shape)
    classes = where(positive, truth[..., 0] + 1, where(negative, 0, ignore_label))
    codes = where(isnan(best)[..., None], math.nan, where(mask, codes, 0))
    flat = [x.reshape((batch, count * 4)) for x in (codes, mask)]
    return [detached_as(x, anchor) for x in (*flat, classes)]


@composite("_contrib_MultiBoxDetection")
def multibox_detection(
    cls_prob: Value,
    loc_pred: Value,
    anchor: Value,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: NonNegative = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: tuple[float, ...] = _VARIANCES,
    nms_topk: int = -1,
) -> Value:
    """A row (class, score, left, top, right, bottom) for each anchor, from the best score down.

    Classes are numbered without the background; a suppressed row has -1. The gradient is zero.

    The result has shape (batch, anchors, 6).

    cls_prob: Probabilities of shape (batch, classes, anchors).
    loc_pred: Regressions of shape (batch, anchors * 4).
    anchor: Corners of shape (1, anchors, 4).
    clip: Whether the corners are kept between 0 and 1.
    threshold: Rows with a lower score come last, and are all -1.
    background_id: The class that is never detected.
    nms_threshold: A box goes if it overlaps a better survivor by this much. Unless it is above 0
        and at most 1, boxes are neither sorted nor suppressed.
    force_suppress: Whether boxes of different classes remove each other too.
    variances: Factors for the four parts of a regression.
    nms_topk: Only this many of the best boxes can survive; any number unless positive.
    """
    count = _anchor_count(anchor)
    fits = cls_prob.shape[2:] == (count,)
    check(fits, f"cls_prob must have shape (batch, classes, {count}), not {cls_prob.shape}")
    batch, classes, _ = cls_prob.shape
    check_shape("loc_pred", loc_pred, (batch, count * 4))
    check(
        classes > max(background_id, 1),
        f"{classes} classes must include the background, {background_id}, and another",
    )
    check_countable(classes - 1, "classes", cls_prob.dtype)
    others = iota(classes - 1)
    chances = widen(take(cls_prob, where(others < background_id, others, others + 1), 1))
    scores, ids = chances.max(1), ArgReduce("max", 1)(chances)[:, 0]
    codes = widen(loc_pred).reshape((batch, count, 4)) * _variances(variances, scores.dtype)
    corners = Boxes.of(anchor).decode(codes).rows()
    corners = clamp(corners, 0, 1) if clip else corners
    eligible = ~(scores < threshold)  # so that a score of NaN shows in the result
    if 0 < nms_threshold <= 1:
        # NaN sorts last, so it stands for the rows that are not eligible.
        order = argsort(where(eligible, where(isnan(scores), math.inf, -scores), math.nan), 1)
        contenders = order[:, :nms_topk] if nms_topk > 0 else order
        groups = zeros(Spec(ids.shape, int64)) if force_suppress else ids
        rule = Suppress(nms_threshold, inclusive=True)
        alive = survivors(rule, contenders, corners, groups, eligible)
        alive = pad_zeros(alive, [(0, 0), (0, count - alive.shape[1])])
    else:
        order = argsort(eligible, 1, descending=True)
        alive = take_along(eligible, order, 1)
    found = where(eligible[..., None], concatenate([scores[..., None], corners], 2), -1)
    ids = where(alive, take_along(ids, order, 1), -1, dtype=found.dtype)
    return detached_as(concatenate([ids[..., None], take_rows(found, order)], 2), cls_prob)
