"""Metrics."""

import json
import math

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def test_create_honours_keywords_beside_json():
    assert mx.init.create(json.dumps(["xavier", {}]), magnitude=9).magnitude == 9
    with pytest.raises(mx.MXNetError, match="is not JSON"):
        mx.metric.create("[acc")


@pytest.mark.parametrize(
    ("name", "average", "score", "count"),
    [
        ("f1", "macro", 2 / 3, 1),
        ("f1", "micro", 2 / 3, 4),
        ("mcc", "macro", 3**-0.5, 1),
        ("mcc", "micro", 3**-0.5, 4),
    ],
)
def test_the_parts_of_a_batch_have_one_binary_score(name, average, score, count):
    metric = mx.metric.create(name, average=average)
    preds = [nd.array([[0, 1], [1, 0]]), nd.array([[1, 0], [1, 0]], mx.cpu(1))]
    metric.update([nd.array([1, 0]), nd.array([[1], [0]], dtype="int32")], preds)
    assert (metric.get()[1], metric.num_inst) == (pytest.approx(score), count)
    assert metric.sum_metric == pytest.approx(score * count)
    metric.reset_local()
    assert math.isnan(metric.get()[1]) and metric.get_global()[1] == pytest.approx(score)


def test_pcc_correlates_the_classes_of_all_batches():
    labels, classes = np.random.default_rng(0).integers(4, size=(2, 30))
    truth, chosen = (np.eye(4)[x] - np.eye(4)[x].mean(0) for x in (labels, classes))
    expected = (truth * chosen).sum() / np.linalg.norm(truth) / np.linalg.norm(chosen)
    metric = mx.metric.create("pcc")
    metric.update(nd.array(labels[:29]), nd.array(np.eye(4)[classes[:29]]))
    metric.reset_local()
    metric.update(nd.array(labels[29:]), nd.array(classes[29:]))
    assert math.isnan(metric.get()[1]) and metric.get_global()[1] == pytest.approx(expected)
