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


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_a_correlation_does_not_depend_on_an_offset(ctx, average):
    metric = mx.metric.PearsonCorrelation(average=average)
    label, pred = (nd.array(x, dtype="float64") + 1.7e9 for x in ([0, 1, 2, 3, 4], [0, 2, 1, 4, 3]))
    metric.update([label], [pred])
    metric.update([label[::-1]], [pred[::-1]])
    assert metric.get()[1] == pytest.approx(0.8)


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("name", ["f1", "mcc"])
def test_a_binary_score_refuses_a_third_class(ctx, name, average):
    metric, preds = mx.metric.create(name, average=average), [nd.array([[0, 1], [1, 0], [1, 0]])]
    for labels in ([1, 0, 2], [1, 0, -1], [1, 0, 0.5]):
        metric.update([nd.array(labels)], preds)
        with pytest.raises(ValueError, match="two classes"):
            metric.get()
        metric.reset()
    metric.update([nd.array([1, -1, -1])], preds)
    assert metric.get()[1] == 1


def test_errors_pair_each_label_with_its_own_prediction(ctx):
    metric, maps = mx.metric.MAE(), nd.arange(24).reshape(2, 3, 4)
    metric.update([maps], [maps.expand_dims(1)])
    assert metric.get()[1] == 0


@pytest.mark.parametrize("name", ["acc", "mse", "pearsonr"])
def test_labels_in_another_layout_are_refused(name):
    pred = nd.ones((2, 5, 3, 4) if name == "acc" else (2, 3, 4))
    with pytest.raises(mx.MXNetError, match="another order"):
        mx.metric.create(name).update([nd.ones((2, 4, 3))], [pred])


def test_a_custom_metric_does_not_add_up_in_float16():
    metric, large = mx.metric.np(lambda label, pred: pred.max()), nd.full(1, 60000, dtype="float16")
    metric.update([large] * 2, [large] * 2)
    assert metric.get()[1] == 60000


@pytest.mark.parametrize("kind", [mx.metric.Loss, mx.metric.CompositeEvalMetric])
def test_a_misspelt_output_is_refused(kind):
    with pytest.raises(KeyError, match="outptu"):
        kind(output_names=["outptu"]).update_dict({}, {"output": nd.ones(1)})
