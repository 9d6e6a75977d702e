"""Boxes and regions with unusual arguments, and in great numbers."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd

from support.planning import planned


def test_a_match_out_of_range_reads_no_other_images_box(ctx):
    boxes, matches = nd.array([[[0, 0, 1, 1]]] * 3), nd.array([[1], [0], [-1]])
    samples = nd.array([[1], [1], [0]])
    targets, _ = nd.contrib.box_encode(samples, matches, boxes, boxes, nd.zeros(4), nd.ones(4))
    np.testing.assert_array_equal(targets.asnumpy()[:, 0, 0], [np.nan, 0, 0])


def test_boxes_change_their_format_without_suppression(ctx):
    rows = nd.contrib.box_nms(nd.array([[0, 1, 0, 0, 2, 2]]), topk=0, out_format="center")
    assert rows.asnumpy().tolist() == [[0, 1, 1, 1, 2, 2]]


def test_a_region_beyond_int64_ends_at_the_edge(ctx):
    x = nd.arange(4).reshape(1, 1, 2, 2)
    assert nd.ROIPooling(x, nd.array([[0, 0, 0, 1e30, 1]]), (1, 1), 1).asscalar() == 3


def plain_suppression(rows, threshold, topk):
    """For rows of (class, score, corners), each with an area."""
    kept = np.empty((0, 6))
    for row in sorted(rows[rows[:, 1] > 0], key=lambda row: -row[1])[:topk]:
        low, high = np.maximum(kept[:, 2:4], row[2:4]), np.minimum(kept[:, 4:], row[4:])
        shared = (high - low).clip(0).prod(1)
        union = (kept[:, 4:] - kept[:, 2:4]).prod(1) + (row[4:] - row[2:4]).prod() - shared
        if not ((shared / union > threshold) & (kept[:, 0] == row[0])).any():
            kept = np.vstack([kept, row])
    return np.vstack([kept, -np.ones((len(rows) - len(kept), 6))])


@pytest.mark.parametrize(("count", "topk"), [(1, None), (33, None), (700, 70), (2400, None)])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_many_boxes_are_suppressed_as_one_by_one(count, topk, dtype, ctx):
    rows = np.random.default_rng(0).integers(
        (0, -5, 0, 0, 4, 4), (3, 99, 40, 40, 12, 12), (2, count, 6)
    )
    rows[..., 4:] += rows[..., 2:4]
    rows[0, ::7, 1] = 0
    rows = rows.astype(float)
    rows[1, 5::11, 2:] = np.nan
    got = nd.contrib.box_nms(nd.array(rows, dtype=dtype), 0.25, topk=topk or -1, id_index=0)
    np.testing.assert_array_equal(got.asnumpy(), [plain_suppression(x, 0.25, topk) for x in rows])


def test_a_removed_box_removes_no_other(ctx):
    rows = np.array([[0, 2000 - at, at, 0, at + 4, 1] for at in range(1101)])
    got = nd.contrib.box_nms(nd.array(rows)).asnumpy()
    np.testing.assert_array_equal(got, np.vstack([rows[::2], -np.ones((550, 6))]))


@pytest.mark.parametrize("wanted", [5, 1030, 1400])
def test_proposals_end_when_there_are_enough_and_repeat_when_not(wanted, ctx):
    """The anchors are the pixels' cells, so none overlaps another."""
    scores = np.random.default_rng(0).permutation(35 * 37).reshape(35, 37)
    inputs = np.stack([scores, scores])[None], np.zeros((1, 4, 35, 37)), [[35 * 16, 37 * 16, 1]]
    options = {"scales": (1,), "ratios": (1,), "rpn_post_nms_top_n": wanted, "output_score": True}
    _, got = nd.contrib.Proposal(*map(nd.array, inputs), **options)
    np.testing.assert_array_equal(got.asnumpy()[:, 0], np.resize(np.arange(35 * 37)[::-1], wanted))


@pytest.mark.parametrize("shape", [(1, 1), (3, 300), (70, 5), (37, 41)], ids=str)
@pytest.mark.parametrize("topk", [-1, 2])
def test_of_equal_scores_the_first_is_matched(shape, topk, ctx):
    scores = np.random.default_rng(0).integers(6, size=(2, *shape)).astype(float)
    scores[1] = np.where(scores[1] == 5, np.nan, np.arange(shape[1]) % 4)  # the rows all agree
    want = -np.ones((2, shape[0])), -np.ones((2, shape[1]))
    for table, of_row, of_column in zip(scores, *want):
        for row, column in sorted(np.argwhere(table > 1), key=lambda at: -table[tuple(at)]):
            if of_row[row] < 0 and of_column[column] < 0 and (of_row >= 0).sum() != topk:
                of_row[row], of_column[column] = column, row
    got = nd.contrib.bipartite_matching(nd.array(scores), threshold=1, topk=topk)
    for partners, wanted in zip(got, want):
        np.testing.assert_array_equal(partners.asnumpy(), wanted)


def detector(x, dtype):
    F, contrib = mx.sym, mx.sym.contrib
    maps = F.broadcast_mul(x, F.var("weight", shape=(1, 28, 1, 1)).astype(dtype))
    scores, shifts = (
        maps.slice_axis(1, 0, 12).reshape((0, 3, -1)),
        maps.slice_axis(1, 12, 28).flatten(),
    )
    anchors = contrib.MultiBoxPrior(maps, sizes=(0.1, 0.2, 0.3, 0.4))
    labels = x.flatten().slice_axis(1, 0, 15).reshape((0, 3, 5))
    targets, mask, classes = contrib.MultiBoxTarget(anchors, labels, scores, 0.5, -1, 3)
    found = contrib.box_nms(contrib.MultiBoxDetection(scores, shifts, anchors), topk=9)
    boxes = contrib.box_decode(shifts.reshape((0, -1, 4)), anchors)
    overlaps = contrib.box_iou(boxes, anchors.reshape((-1, 4)))
    matches = contrib.bipartite_matching(overlaps, threshold=0.1)[0]
    ones = F.ones(4, dtype=dtype)
    codes = contrib.box_encode(classes, matches, boxes, boxes, ones, ones)[0]
    rois = contrib.MultiProposal(
        maps.slice_axis(1, 0, 6),
        maps.slice_axis(1, 0, 12),
        x.flatten().slice_axis(1, 0, 3),
        scales=(8,),
        rpn_post_nms_top_n=4,
    )
    places = F.topk(shifts, k=5)
    terms = (
        F.smooth_l1((shifts - targets) * mask, scalar=1),
        F.pick(scores.log_softmax(axis=1), classes, axis=1),
        F.scatter_nd(F.gather_nd(shifts, places), places, shape=(2, 2000)),
        shifts.take(places, axis=1, mode="raise").sort(),
        F.CTCLoss(scores.transpose((2, 0, 1)), places),
    )
    return F.add_n(*(term.sum() for term in (*terms, found, codes, rois)))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nothing_in_a_detectors_step_waits_for_a_gpu(dtype):
    steps = planned(lambda x: detector(x.astype(dtype), dtype), (2, 28, 9, 11))
    assert [step.node.op.title for step in steps if not step.plan.capturable] == []
