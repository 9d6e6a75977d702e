"""The vision operators and options that the suite `vision` leaves out."""

from __future__ import annotations

import numpy as np

from .vision import boxes, feature_map, picture
from harness.case import Suite
from harness.operators import MAIN_MODES, Attrs, check, check_formula
from harness.trial import Trial

suite = Suite("detection_options", floor=0.5)


def regions(t: Trial, count: int, scale: float) -> np.ndarray:
    """Regions for two maps of about 8x9 pixels. Some reach over the edges."""
    return np.hstack([t.whole((count, 1), 0, 1), (boxes(t, (count,)) * 13 - 2.5) / scale])


@suite.case(form=["odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up", "size"])
def bilinear_resize_modes(t: Trial, form: str) -> None:
    attrs: Attrs = {"mode": form, "align_corners": t.flag()}
    if form == "odd_scale":
        attrs.update(scale_height=t.real(0.5, 2), scale_width=t.real(0.5, 2))
    check(t, "contrib.BilinearResize2D", [t.normal(feature_map(t))], attrs)


@suite.case(repeat=2)
def adaptive_avg_pooling_enlarges(t: Trial) -> None:
    attrs = {"output_size": t.shape(2, 6, 13)}
    check(t, "contrib.AdaptiveAvgPooling2D", [t.normal(feature_map(t))], attrs)


@suite.case(mode=MAIN_MODES)
def spatial_transformer(t: Trial, mode: str) -> None:
    """The points stay inside the image."""
    loc = t.uniform((2, 6), -0.1, 0.1) + np.float32([0.7, 0, 0, 0, 0.7, 0])
    attrs = {"target_shape": t.shape(2), "transform_type": "affine", "sampler_type": "bilinear"}
    check(t, "SpatialTransformer", [t.normal(feature_map(t)), loc], attrs, mode)


@suite.case(repeat=3)
def roi_pooling_edges(t: Trial) -> None:
    rois = regions(t, 8, 0.25)
    rois[0, 0], rois[1, 1:] = -1, 100
    attrs = {"pooled_size": t.shape(2, 2, 7), "spatial_scale": 0.25}
    check(t, "ROIPooling", [t.distinct((2, 2, 8, 9)), rois], attrs, wrt=[0])


@suite.case(ratio=[-1, 3], aligned=[False, True], sensitive=[False, True])
def roi_align_edges(t: Trial, ratio: int, aligned: bool, sensitive: bool) -> None:
    rois = regions(t, 6, 0.5)
    rois[0, 3:] += 90
    rois[1, 3:] = rois[1, 1:3] + t.uniform((2,), 0.1, 0.9)
    attrs = {"pooled_size": (2, 3), "spatial_scale": 0.5, "sample_ratio": ratio}
    attrs.update(aligned=aligned, position_sensitive=sensitive)
    check(t, "contrib.ROIAlign", [t.normal((2, 12, 8, 9)), rois], attrs, wrt=[0])


@suite.case(repeat=2, group=[0, 2], mode=MAIN_MODES)
def psroi_pooling(t: Trial, group: int, mode: str) -> None:
    attrs = {"spatial_scale": 0.5, "output_dim": 2, "pooled_size": 4, "group_size": group}
    inputs = [t.normal((2, 2 * (group or 4) ** 2, 8, 9)), regions(t, 4, 0.5)]
    check(t, "contrib.PSROIPooling", inputs, attrs, mode, wrt=[0])


@suite.case(classes=[0, 1, 2], group=[1, 2], mode=MAIN_MODES)
def deformable_psroi_pooling(t: Trial, classes: int, group: int, mode: str) -> None:
    parts = t.pick([0, 2])
    attrs: Attrs = {"spatial_scale": 0.5, "output_dim": 4, "group_size": group, "pooled_size": 4}
    attrs.update(part_size=parts, sample_per_part=2, trans_std=0.1, no_trans=not classes)
    inputs = [t.normal((2, 4 * group**2, 8, 9)), regions(t, 3, 0.5)]
    if classes:
        inputs.append(t.normal((3, 2 * classes, parts or 4, parts or 4)))
    check(t, "contrib.DeformablePSROIPooling", inputs, attrs, mode, wrt=[0, 2][: len(inputs) - 1])


@suite.case(tf32=True, repeat=2)
def deformable_convolution_edges(t: Trial) -> None:
    inputs = [t.normal((2, 2, 4, 5)), t.off_grid((2, 18, 4, 5), 2), t.normal((3, 2, 3, 3))]
    attrs = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 3, "no_bias": True, "layout": "NCHW"}
    check(t, "contrib.DeformableConvolution", inputs, attrs)


@suite.case(tf32=True, groups=[1, 2], offset_groups=[1, 2])
def modulated_deformable_convolution(t: Trial, groups: int, offset_groups: int) -> None:
    """Forward only: MXNet has the gradient on GPUs alone."""
    taps = 6 * offset_groups
    inputs = [t.normal((1, 4, 5, 6)), t.off_grid((1, 2 * taps, 3, 4), 2), t.normal((1, taps, 3, 4))]
    inputs += [t.normal((2, 4 // groups, 3, 2)), t.normal((2,))]
    attrs: Attrs = {"kernel": (3, 2), "pad": (1, 0), "stride": (2, 1), "dilate": (1, 2)}
    attrs.update(num_filter=2, num_group=groups, num_deformable_group=offset_groups)
    check(t, "contrib.ModulatedDeformableConvolution", inputs, attrs, wrt=())


@suite.case(repeat=2, form=["matches only", "options"])
def multibox_target_options(t: Trial, form: str) -> None:
    """The second image has no objects, and the third has rows after the end of its list."""
    label = np.concatenate([t.whole((3, 4, 1), 0, 2), boxes(t, (3, 4)), t.normal((3, 4, 1))], -1)
    label[1], label[2, 2] = -1, -1
    attrs: Attrs = {"overlap_threshold": 0}
    if form == "options":
        attrs = {"overlap_threshold": 0.7, "negative_mining_thresh": 0.7, "ignore_label": -3}
        attrs.update(negative_mining_ratio=0.7, variances=(1, 2, 3, 4))
    inputs = [boxes(t, (1, 50)), label, t.normal((3, 4, 50))]
    check(t, "contrib.MultiBoxTarget", inputs, attrs, wrt=())


@suite.case(repeat=2, nms_threshold=[0.4, 0])
def multibox_detection_layout(t: Trial, nms_threshold: float) -> None:
    """Suppressed rows stay in their places."""
    scores = np.ascontiguousarray(t.probabilities((2, 12, 3)).transpose(0, 2, 1))
    attrs = {"nms_threshold": nms_threshold, "threshold": 0.35, "variances": (0.2, 0.1, 0.3, 0.1)}
    inputs = [scores, t.normal((2, 48)), boxes(t, (1, 12))]
    check(t, "contrib.MultiBoxDetection", inputs, attrs, wrt=())


@suite.case(form=["columns", "background", "center"], mode=MAIN_MODES)
def box_nms_options(t: Trial, form: str, mode: str) -> None:
    shape = (2, 2, 9)
    columns = [boxes(t, shape), t.distinct((*shape, 1)), t.whole((*shape, 2), 0, 2)]
    attrs: Attrs = {"coord_start": 0, "score_index": 4, "id_index": 6, "overlap_thresh": 0.3}
    attrs.update(
        {"background": {"background_id": 1}, "center": {"out_format": "center"}}.get(form, {})
    )
    inputs, wrt = [np.concatenate(columns, -1)], () if form == "center" else [0]
    check(t, "contrib.box_non_maximum_suppression", inputs, attrs, mode, wrt=wrt)


@suite.case(ascend=[False, True], ndim=[2, 3], mode=MAIN_MODES)
def bipartite_matching(t: Trial, ascend: bool, ndim: int, mode: str) -> None:
    attrs = {"is_ascend": ascend, "threshold": t.real(-1, 1)}
    check(t, "contrib.bipartite_matching", [t.distinct(t.shape(ndim))], attrs, mode, wrt=())


@suite.case(mode=MAIN_MODES)
def box_encode(t: Trial, mode: str) -> None:
    inputs = [t.whole((2, 7), -1, 1), t.whole((2, 7), 0, 2), boxes(t, (2, 7)), boxes(t, (2, 3))]
    inputs += [t.normal((4,)), t.uniform((4,), 0.1, 1)]
    check(t, "contrib.box_encode", inputs, {}, mode, wrt=())


@suite.case(form=["corner", "center"], clip=[-1, 0.2])
def box_decode(t: Trial, form: str, clip: float) -> None:
    attrs = {f"std{at}": t.real(0.1, 1) for at in range(4)} | {"format": form, "clip": clip}
    check(t, "contrib.box_decode", [t.normal((2, 5, 4)), boxes(t, (1, 5))], attrs, wrt=())


@suite.case(op=["Proposal", "MultiProposal"], form=["plain", "repeats", "corners"], mode=MAIN_MODES)
def proposal(t: Trial, op: str, form: str, mode: str) -> None:
    """The boxes with the score -1, whose order MXNet leaves open, never get among the best."""
    batch = 1 + (op == "MultiProposal")
    inputs = [t.distinct((batch, 12, 6, 7)) / 5 + 0.5, t.normal((batch, 24, 6, 7), scale=0.3)]
    inputs.append(np.float32([[45, 56, 1.5], [48, 43, 1]][:batch]))
    attrs: Attrs = {"scales": (2, 3), "feature_stride": 8, "rpn_min_size": 6, "threshold": 0.4}
    attrs.update(rpn_pre_nms_top_n=30, rpn_post_nms_top_n=40 if form == "repeats" else 8)
    attrs.update(output_score=form != "plain", iou_loss=form == "corners")
    check(t, f"contrib.{op}", inputs, attrs, mode, wrt=())


@suite.case(interp=[0, 1, 2, 3, 4], grows=[False, True], dtype=["uint8", "float32"])
def image_resize_methods(t: Trial, interp: int, grows: bool, dtype: str) -> None:
    """Bytes and floats take different paths through OpenCV."""
    image = t.nd(t.whole((13, 11, 3), 0, 255, dtype)).as_in_context(t.mx.cpu())
    size = t.shape(2, 14, 20) if grows else t.shape(2, 3, 10)
    resized = t.mx.nd.image.resize(image, size, interp=interp)
    t.expect("output", resized)


@suite.case(op=["brightness", "contrast", "hue"], channels=[1, 3])
def image_colors(t: Trial, op: str, channels: int) -> None:
    """With equal bounds nothing is random. MXNet's saturation takes its grey from blue alone."""
    if op == "hue" and channels == 1:
        op = "saturation"
    factor = t.real(0.1, 1.9)
    image = t.uniform((4, 5, channels), 0, 255)
    attrs = {"min_factor": factor, "max_factor": factor}
    check(t, f"image.random_{op}", [image], attrs, wrt=())


@suite.case(dtype=["uint8", "float32"])
def image_lighting(t: Trial, dtype: str) -> None:
    alpha = (t.real(-1, 1), t.real(-1, 1), t.real(-1, 1))
    check_formula(
        t,
        lambda F, x: F.image.random_brightness(F.image.adjust_lighting(x, alpha), 1.5, 1.5),
        [picture(t, False, dtype)],
        wrt=(),
    )


@suite.case(op=["flip_left_right", "flip_top_bottom", "brightness", "color_jitter", "lighting"])
def image_randomness(t: Trial, op: str) -> None:
    """The standard deviation of one value over many draws."""
    attrs, spread = {
        "brightness": ({"min_factor": 0.5, "max_factor": 1.5}, 100 / 12**0.5),
        "color_jitter": (
            {"brightness": 0.5, "contrast": 0, "saturation": 0, "hue": 0},
            100 / 12**0.5,
        ),
        "lighting": ({"alpha_std": 0.1}, 3.17),
    }.get(op, ({}, 50))
    image = np.zeros((2, 2, 3), "float32")
    image[0, 0] = 100
    source, augment = t.mx.nd.array(image, t.mx.cpu()), getattr(t.mx.nd.image, f"random_{op}")
    values = [augment(source, **attrs).asnumpy()[0, 0, 0] for _ in range(1000)]
    t.expect("has the spread", bool(abs(np.std(values) / spread - 1) < 0.15))
