"""Uncommon uses of modules, metrics, initializers and iterators, and what they must give."""

import math
import pickle

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def dense(key=None):
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"), ["data"], None


def ready(module):
    module.bind([("data", (1, 3))])
    module.init_params(mx.init.Zero())
    return module


@pytest.mark.parametrize("has_buckets", [False, True])
def test_a_partial_set_of_parameters_may_not_hide_a_misspelt_name(has_buckets):
    module = ready(mx.mod.BucketingModule(dense, 1) if has_buckets else mx.mod.Module(*dense()))
    bias, misspelt = {"fc_bias": nd.ones(2)}, {"fc_wieght": nd.ones((2, 3))}
    for given in ((bias | misspelt, {}), (bias, misspelt)):
        with pytest.warns(UserWarning, match="fc_wieght"):
            module.set_params(*given, allow_missing=True)
    module.set_params(bias | misspelt, {}, allow_missing=True, allow_extra=True)
    assert module.get_params()[0]["fc_bias"].sum() == 2
    module.set_params(module.get_params()[0] | misspelt, {})


def test_states_that_go_by_name_reach_their_parameters(tmp_path):
    states = {"fc_weight": nd.zeros((2, 3)), "fc_bias": nd.array([2, 4])}
    (tmp_path / "states").write_bytes(pickle.dumps(states))
    module = ready(mx.mod.Module(*dense()))
    module.init_optimizer(optimizer_params={"momentum": 0.5})
    module.load_optimizer_states(tmp_path / "states")
    module.update()
    assert module.get_params()[0]["fc_bias"].asnumpy().tolist() == [1, 2]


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


def test_a_spatial_transformer_starts_as_the_identity():
    weight, bias = nd.ones((6, 2)), nd.ones(6)
    mx.init.One()("stn_loc_weight", weight)
    mx.init.One()("stn_loc_bias", bias)
    assert weight.sum() == 0 and bias.asnumpy().tolist() == [1, 0, 0, 0, 1, 0]


def test_a_csv_of_integers_is_exact_and_its_getters_give_arrays(tmp_path):
    (tmp_path / "data").write_text(f"{2**53 + 1},-3\n1e2,4.0\n")
    (tmp_path / "labels").write_text("5\n6\n")
    paths = {"data_csv": tmp_path / "data", "label_csv": tmp_path / "labels"}
    rows = mx.io.CSVIter(**paths, data_shape=(2,), batch_size=2, dtype="int64")
    batch = next(rows)
    assert batch.data[0] is rows.getdata() and batch.label[0] is rows.getlabel()
    assert rows.getdata().asnumpy().tolist() == [[2**53 + 1, -3], [100, 4]]
    assert rows.getlabel().dtype == rows.provide_label[0].dtype == np.float32


def test_images_are_refused_with_the_errors_that_scripts_catch():
    image = nd.zeros((3, 4, 4))
    with pytest.raises(ValueError, match="not both"):
        mx.image.imrotate(image, 10, zoom_in=True, zoom_out=True)
    with pytest.raises(TypeError, match="floats"):
        mx.image.imrotate(image.astype("uint8"), 10)
    with pytest.raises(TypeError, match="one angle"):
        mx.image.imrotate(image, nd.array([10, 20]))
    with pytest.raises(ValueError, match="imread"):
        mx.image.imdecode("picture.png")


@pytest.fixture
def picture(tmp_path):
    path = str(tmp_path / "a.png")
    pytest.importorskip("cv2").imwrite(path, np.zeros((4, 4, 3), "uint8"))
    return path


def test_the_pad_of_rolled_over_images_counts_the_last_epochs(picture):
    listed = [[label, picture] for label in range(4)]
    images = mx.image.ImageIter(3, (3, 4, 4), imglist=listed, last_batch_handle="roll_over")
    assert [batch.pad for batch in images] == [0]
    images.reset()
    batch = next(images)
    assert (batch.label[0].asnumpy().tolist(), batch.pad) == ([3, 0, 1], 1)


def test_a_subclass_can_augment_boxes_itself(picture):
    class Halved(mx.image.ImageDetIter):
        def augmentation_transform(self, data, label):
            return super().augmentation_transform(data, label / 2)

    boxes = Halved(1, (3, 4, 4), imglist=[[2, 5, 0, 0, 0, 1, 1, picture]])
    assert next(boxes).label[0].asnumpy().tolist() == [[[0, 0, 0, 0.5, 0.5]]]


@pytest.mark.parametrize("cell", ["inf", "nan", "3000000000", "-1e10"])
def test_a_cell_that_no_integer_holds_is_refused_with_its_line(cell, tmp_path):
    (tmp_path / "data").write_text(f"1\n{cell}\n")
    with pytest.raises(mx.MXNetError, match=r"line 2: .* has no value in int32"):
        mx.io.CSVIter(data_csv=tmp_path / "data", data_shape=(1,), batch_size=1, dtype="int32")
