"""The region proposals of Faster R-CNN. Its boxes are in pixels, and include their last one."""

import math

from ....base.attributes import NonNegative, Positive, Shape
from ....base.dtypes import bool_, int64
from ....base.errors import check
from ....ir import Spec, Value
from ...core.registry import Composite, operator
from ...primitives.gather import take_along
from ...primitives.movement import broadcast_to, concatenate, constant, full, iota, zeros
from ...primitives.pointwise import floor, maximum, minimum, where
from ...primitives.reduction import reduce
from ...primitives.sort import argsort
from ...primitives.suppression import Suppress
from ..tensor.unary import widen
from .boxes import Boxes, take_rows
from .checks import check_countable, detached_as, map_shape, pixel_grid


@operator("_contrib_MultiProposal")
class MultiProposal(Composite):
    """The best regions of each image, as rows of (sample, left, top, right, bottom).

    If too few survive suppression, they are repeated. The gradient is zero.

    The regions have shape (batch * rpn_post_nms_top_n, 5), and their scores one column.

    cls_prob: Has shape (batch, 2 * anchors, height, width): background first, then objects.
    bbox_pred: Regressions of shape (batch, anchors * 4, height, width).
    im_info: The height and the width of each image, and the scale by which it was resized.
    rpn_pre_nms_top_n: How many of the best boxes take part in suppression; all unless positive.
    rpn_post_nms_top_n: The number of regions for each image.
    threshold: A box goes if its intersection over union with a better survivor is larger.
    rpn_min_size: A box with a shorter side, before the image was resized, gets the score -1.
    scales: The anchors' sizes, in strides.
    ratios: The anchors' heights over their widths.
    feature_stride: The pixels of the image for each of the maps.
    output_score: Whether the scores are a second output.
    iou_loss: Whether the regressions are shifts of the corners.
    """

    rpn_pre_nms_top_n: int = 6000
    rpn_post_nms_top_n: Positive = 300
    threshold: float = 0.7
    rpn_min_size: NonNegative = 16
    scales: tuple[float, ...] = (4.0, 8.0, 16.0, 32.0)
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    feature_stride: Positive = 16
    output_score: bool = False
    iou_loss: bool = False

    def output_names(self) -> tuple[str, ...]:
        return ("output", "score") if self.output_score else ("output",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        batch, channels, *sizes = map_shape(data, "cls_prob")
        anchors = len(self.scales) * len(self.ratios)
        check(
            channels == 2 * anchors, f"{channels} channels are not 2 for each of {anchors} anchors"
        )
        return {"bbox_pred": (batch, 4 * anchors, *sizes), "im_info": (batch, 3)}

    def _sides(self) -> list[tuple[float, float]]:
        """The width and the height of each anchor."""
        is_sound = all(0 < ratio < math.inf for ratio in self.ratios)
        check(self.ratios and is_sound, f"ratios {self.ratios} must be positive and finite")
        sides = []
        for ratio in self.ratios:
            width = math.floor(math.sqrt(math.floor(self.feature_stride**2 / ratio)) + 0.5)
            height = math.floor(width * ratio + 0.5)
            sides += [(width * scale, height * scale) for scale in self.scales]
        return sides

    def _candidates(self, cls_prob: Value, bbox_pred: Value, info: Value) -> tuple[Value, Value]:
        """Scores and corners, of shape (batch, pixels, anchors, 1 or 4)."""
        batch, channels, height, width = cls_prob.shape
        scores, codes = (
            widen(x).transpose((0, 2, 3, 1)).reshape((batch, height * width, channels // 2, n))
            for x, n in ((cls_prob[:, channels // 2 :], 1), (bbox_pred, 4))
        )
        pixels = pixel_grid(height, width, codes.dtype).reshape((-1, 1, 2))
        stride = self.feature_stride
        anchors = Boxes.around((pixels + 0.5) * stride, constant(self._sides(), codes.dtype))
        moved = Boxes.of(anchors.rows() + codes) if self.iou_loss else anchors.decode(codes)
        extent, least = info[..., 1::-1], info[..., 2:] * self.rpn_min_size
        low, high = (maximum(minimum(x, extent - 1), 0) for x in (moved.low, moved.high - 1))
        is_small = (high - low + 1 < least).max(3, keepdims=True)
        is_padding = (pixels >= floor(extent / stride)).max(3, keepdims=True)
        growth = is_small * least / 2
        return where(is_small | is_padding, -1, scores), Boxes(low - growth, high + growth).rows()

    def lower(self, cls_prob: Value, bbox_pred: Value, im_info: Value) -> list[Value]:
        scores, corners = self._candidates(cls_prob, bbox_pred, widen(im_info)[:, None, None])
        shape, wanted = (scores.shape[0], math.prod(scores.shape[1:])), self.rpn_post_nms_top_n
        scores, corners = scores.reshape(shape), corners.reshape((*shape, 4))
        check_countable(shape[0], "images", cls_prob.dtype)
        contenders = self.rpn_pre_nms_top_n if self.rpn_pre_nms_top_n > 0 else None
        order = argsort(-scores, 1, most=contenders)  # a score of NaN comes last
        alive = Suppress(self.threshold, most_survivors=wanted)(
            take_rows(corners, order) + (iota(4) > 1),
            zeros(order.spec),
            full(Spec(order.shape, bool_), 1),
        )
        kept = take_along(order, argsort(alive, 1, descending=True, most=wanted), 1)
        chosen = take_along(kept, iota(wanted)[None] % reduce("sum", alive, 1, True, int64), 1)
        samples = broadcast_to(iota(shape[0], 0, 3).astype(corners.dtype), (*chosen.shape, 1))
        rois = concatenate([samples, take_rows(corners, chosen)], 2).reshape((-1, 5))
        outputs = rois, take_along(scores, chosen, 1).reshape((-1, 1))
        return [detached_as(x, cls_prob) for x in outputs[: len(self.output_names())]]


@operator("_contrib_Proposal")
class Proposal(MultiProposal):
    """MultiProposal under its older name, which MXNet limits to one image."""
