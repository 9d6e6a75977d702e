import numpy as np

from .images import NO_DERIVATIVE
from .kit import FLOATS, Draw, Error, OpCase, Sample, indices, positive

ANCHORS = np.array([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.625], [0.5, 0.5, 1, 1], [0, 0, 1, 1]]])
SCORED = np.hstack([[[0, 0.5], [0, 0.75], [1, 0.25], [1, -1]], ANCHORS[0]])
ROIS = np.array([[0, 1, 0, 9, 7], [1, -3, 2, 6, 14], [2, 0, 0, 5, 5]])
MAPS = (2, 8, 6, 7)
RPN = {"scales": (1, 2), "ratios": (1,), "rpn_post_nms_top_n": 5, **NO_DERIVATIVE}
AFFINE = {"transform_type": "affine", "target_shape": (3, 4)}
SENSITIVE = {"spatial_scale": 0.5, "output_dim": 2, "group_size": 2, "pooled_size": 3}
WHOLE_MAP = np.array([[1, 0, 0, 6, 5]])


def plain_convolution(x, w):
    patches = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", patches, w)


CASES = [
    OpCase(
        "BilinearSampler",
        [
            Sample("partly outside", (2, 3, 4, 5), Draw((2, 2, 3, 2), -1.4, 1.4),
                   dtypes=("float16", "float32")),
            Sample("empty batch", (0, 3, 4, 5), (0, 2, 3, 2)),
        ],
        [Error("grid has shape", (2, 3, 4, 5), (2, 3, 3, 2))],
    ),
    OpCase(
        "GridGenerator",
        [
            Sample("affine", (2, 6), dtypes=FLOATS, **AFFINE),
            Sample("warp", (2, 2, 3, 4), transform_type="warp"),
        ],
        [Error("target_shape", (2, 6), transform_type="affine")],
    ),
    OpCase(
        "SpatialTransformer",
        [
            Sample("random", (2, 3, 4, 5), sampler_type="bilinear", **AFFINE),
            Sample("identity", (1, 2, 3, 4), np.eye(2, 3).reshape(1, 6), sampler_type="bilinear",
                   expect=lambda x, loc: x, **AFFINE),
        ],
    ),
    OpCase(
        "_contrib_DeformableConvolution",
        [
            Sample("groups", (2, 4, 5, 4), kernel=(3, 2), pad=(1, 0), stride=(2, 1), num_filter=2,
                   num_group=2, num_deformable_group=2, dtypes=("float16", "float32")),
            Sample("no offsets", (1, 2, 4, 4), np.zeros((1, 8, 3, 3)), kernel=(2, 2), num_filter=3,
                   no_bias=True, expect=lambda x, offset, w: plain_convolution(x, w)),
        ],
        [Error("offset has shape", (1, 1, 4, 4), (1, 8, 4, 4), (1, 1, 2, 2), kernel=(2, 2),
               num_filter=1, no_bias=True)],
    ),
    OpCase(
        "_contrib_ModulatedDeformableConvolution",
        [Sample("groups", (2, 4, 5, 4), kernel=(2, 2), dilate=(2, 1), num_filter=3,
                num_deformable_group=2)],
    ),
    OpCase(
        "ROIPooling",
        [
            Sample("edges", MAPS, ROIS, pooled_size=(2, 3), spatial_scale=0.5, dtypes=FLOATS),
            Sample("whole map", MAPS, WHOLE_MAP, pooled_size=(1, 1), spatial_scale=1,
                   expect=lambda x, rois: x[1:].max((2, 3), keepdims=True)),
            Sample("no regions", MAPS, ROIS[:0], pooled_size=(2, 2), spatial_scale=1),
        ],
        [Error("rois must have shape", MAPS, (3, 4), pooled_size=(2, 2), spatial_scale=1)],
    ),
    OpCase(
        "_contrib_ROIAlign",
        [
            Sample("adaptive", MAPS, ROIS, pooled_size=(2, 3), spatial_scale=0.5, dtypes=FLOATS),
            Sample("by position", MAPS, ROIS, pooled_size=(2, 2), spatial_scale=0.5,
                   sample_ratio=2, position_sensitive=True),
            Sample("no area, and no sample", MAPS, [[0, 2, 2, 2, 2], [-1, 0, 0, 3, 3]],
                   pooled_size=(1, 1), spatial_scale=1, aligned=True,
                   expect=lambda x, rois: np.zeros((2, 8, 1, 1))),
            Sample("no regions", MAPS, ROIS[:0], pooled_size=(2, 2), spatial_scale=1),
        ],
        [Error("pooled_size", MAPS, ROIS, pooled_size=(2,), spatial_scale=1)],
    ),
    OpCase(
        "_contrib_PSROIPooling",
        [Sample("edges", MAPS, ROIS, dtypes=FLOATS, **SENSITIVE)],
        [Error("6 channels are not 2 for each", (2, 6, 4, 4), ROIS, **SENSITIVE)],
    ),
    OpCase(
        "_contrib_DeformablePSROIPooling",
        [
            Sample("moved", MAPS, ROIS, (3, 4, 3, 3), sample_per_part=2, trans_std=0.1,
                   **SENSITIVE),
            Sample("in place", MAPS, ROIS, no_trans=True, **SENSITIVE),
        ],
        [Error("trans has shape", MAPS, ROIS, (3, 2, 2, 2), **SENSITIVE)],
    ),
    OpCase(
        "_contrib_box_iou",
        [Sample("pairs", ANCHORS[0, :1], ANCHORS[0], dtypes=FLOATS,
                expect=lambda a, b: np.array([[1, 0.8, 0, 0.25]]))],
        [Error("4 coordinates", (2, 3), (2, 4))],
    ),
    OpCase(
        "_contrib_box_nms",
        [
            Sample("known", SCORED, dtypes=FLOATS,
                   expect=lambda x: np.vstack([x[1:3], -np.ones((2, 6))])),
            Sample("random", Draw((2, 9, 6), 0.1, 1), in_format="center", overlap_thresh=0.2),
            Sample("no boxes", (2, 0, 6)),
            Sample("many", np.array([[0, 2000 - at, at, 0, at + 4, 1] for at in range(1031)]),
                   expect=lambda x: np.vstack([x[::2], -np.ones((515, 6))])),
        ],
        [Error("5 columns do not hold", (3, 5))],
    ),
    OpCase(
        "_contrib_bipartite_matching",
        [Sample("one pair", [[0.5, 0.6], [0.1, 0.2], [0.3, 0.4]], threshold=0, topk=1,
                expect=lambda x: [np.array([1, -1, -1]), np.array([-1, 0])]),
         Sample("rivals", np.add.outer(np.arange(5), np.arange(37))[None], threshold=0,
                dtypes=("float32", "float64"))],
    ),
    OpCase(
        "_contrib_box_encode",
        [Sample("plain", [[1, 0, 1, -1]], indices((1, 4), 4), ANCHORS, ANCHORS, (4,), positive(4),
                **NO_DERIVATIVE)],
    ),
    OpCase(
        "_contrib_box_decode",
        [Sample("no change", np.zeros((1, 4, 4)), ANCHORS, format="corner",
                expect=lambda codes, anchors: anchors)],
        [Error("anchors has shape", (2, 3, 4), (2, 3, 4))],
    ),
    OpCase(
        "_contrib_MultiBoxPrior",
        [Sample("grid", (2, 3, 2, 4), sizes=(0.5, 0.2), ratios=(1, 2), clip=True, dtypes=FLOATS)],
        [Error("offsets", (1, 1, 2, 2), offsets=(2, 0))],
    ),
    OpCase(
        "_contrib_MultiBoxTarget",
        [Sample("fewest negatives", ANCHORS, [[[2, 0.5, 0.5, 1, 1]]], [[[3, 1, 0, 2], [0] * 4]],
                negative_mining_ratio=0.1, minimum_negative_samples=1, dtypes=FLOATS,
                expect=lambda *_: [np.zeros((1, 16)), np.repeat([[0, 0, 1, 0]], 4, 1),
                                   np.array([[-1, 0, 3, -1]])])],
        [Error("cls_pred has shape", (1, 4, 4), (2, 1, 5), (2, 3, 5))],
    ),
    OpCase(
        "_contrib_MultiBoxDetection",
        [Sample("background last", [[[0.5, 0.75, 0.25, 0], [1] * 4]], np.zeros((1, 16)), ANCHORS,
                background_id=1, nms_topk=2, dtypes=FLOATS,
                expect=lambda *_: np.array([[SCORED[1], [-1, *SCORED[0, 1:]],
                                             [-1, *SCORED[2, 1:]], [-1] * 6]]))],
        [Error("loc_pred has shape", (1, 2, 4), (1, 12), (1, 4, 4))],
    ),
    OpCase(
        "_contrib_Proposal",
        [Sample("one image", (1, 4, 3, 4), (1, 8, 3, 4), [[48, 64, 1]], **RPN)],
        [Error("4 channels are not 2 for each of 12", (1, 4, 3, 4), (1, 8, 3, 4), (1, 3))],
    ),
    OpCase(
        "_contrib_MultiProposal",
        [Sample("scores", (2, 4, 3, 4), (2, 8, 3, 4), [[48, 64, 1], [40, 40, 2]],
                output_score=True, **RPN)],
    ),
]  # fmt: skip
