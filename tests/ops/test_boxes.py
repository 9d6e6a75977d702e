"""Boxes and regions with unusual arguments."""

import numpy as np

from minimx import nd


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
