"""Detectors and loops, exported with open sizes, run in ONNX Runtime, and imported again."""

import numpy as np
import pytest

import minimx as mx

from support.calling import assert_close

onnxruntime = pytest.importorskip("onnxruntime")
sym = mx.sym


def forward(symbol, values):
    arrays = {name: mx.nd.array(a, dtype=a.dtype) for name, a in values.items()}
    return [y.asnumpy() for y in symbol.bind(mx.cpu(), arrays, aux_states=arrays).forward()]


def assert_both_ways(symbol, params, patterns, feeds, path):
    shapes = {name: x.shape for name, x in feeds[0].items()}
    mx.onnx.export_model(
        symbol, params, shapes, "f", path, dynamic=True, dynamic_input_shapes=patterns
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    imported, args, states = mx.onnx.import_model(path)
    for feed in feeds:
        wanted = forward(symbol, params | feed)
        assert_close(session.run(None, feed), wanted, "float32")
        assert_close(forward(imported, args | states | feed), wanted, "float32")


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("f")


def test_a_detector_ships_whole_for_images_of_each_size(tmp_path):
    x, anchors, rows = sym.var("x"), [], []
    for stage in range(2):
        x = sym.Convolution(
            x, sym.var(f"w{stage}"), kernel=(3, 3), stride=(2, 2), num_filter=14, no_bias=True
        )
        anchors.append(sym.contrib.MultiBoxPrior(x, sizes=(0.5,), ratios=(1, 2), clip=True))
        rows.append(x.transpose((0, 2, 3, 1)).reshape((0, -1, 7)))
    rows = sym.concat(*rows, dim=1)
    scores = rows.slice_axis(2, 4, None).transpose((0, 2, 1)).softmax(axis=1)
    shifts = rows.slice_axis(2, 0, 4).flatten()
    found = sym.contrib.MultiBoxDetection(scores, shifts, sym.concat(*anchors, dim=1), nms_topk=30)
    params = {"w0": normal(14, 1, 3, 3) / 3, "w1": normal(14, 14, 3, 3) / 11}
    feeds = [{"x": normal(*shape)} for shape in [(2, 1, 16, 21), (1, 1, 7, 8)]]
    assert_both_ways(found, params, [(None, 1, None, None)], feeds, tmp_path / "a")


@pytest.mark.parametrize("options", [{"id_index": 0, "topk": 20}, {"in_format": "center"}])
def test_suppression_takes_odd_boxes_and_any_number_of_them(options, tmp_path):
    rows = np.random.default_rng(0).random((2, 40, 6), "f")  # many boxes are inside out
    rows[..., 0] = np.resize([-1, -7, 0, 90000], 40)
    rows[:, ::2, 4:] += 1
    rows[0, :3, 1:3] = [[np.nan, 0], [2, np.nan], [3, -np.inf]]
    feeds = [{"x": x} for x in (rows, rows[:1, :5], -abs(rows))]
    found = sym.contrib.box_nms(sym.var("x"), overlap_thresh=0.3, **options)
    assert_both_ways(found, {}, [(None, None, 6)], feeds, tmp_path / "a")


@pytest.mark.parametrize(
    "options", [{"aligned": True}, {"position_sensitive": True, "sample_ratio": 2}]
)
def test_roi_align_takes_regions_of_no_image(options, tmp_path):
    rois = [
        [0, 1, 2, 9, 14],
        [1, -5, 3, 40, 3.5],
        [-1, 0, 0, 4, 4],
        [2, 0, 0, 4, 4],
        [0, np.inf, 0, 4, 4],
    ]
    rois = np.array(rois, "f")
    feeds = [{"x": normal(2, 12, 8, 9), "r": rois}, {"x": normal(1, 12, 5, 4), "r": rois[:2]}]
    y = sym.contrib.ROIAlign(
        sym.var("x"), sym.var("r"), pooled_size=(2, 3), spatial_scale=0.5, **options
    )
    assert_both_ways(y, {}, [(None, 12, None, None), (None, 5)], feeds, tmp_path / "a")


def test_foreach_loops_over_sequences_of_each_length(tmp_path):
    x, w = sym.var("x"), sym.var("w")

    def step(rows, state):
        state = (sym.dot(rows[0], w) + state).tanh()
        return [state, state.slice(begin=(1,), end=(None,)).mean() * rows[1]], state

    outputs, last = sym.contrib.foreach(step, [x, x.sum((1, 2))], x.sum(0).zeros_like())
    feeds = [{"x": normal(*shape)} for shape in [(4, 2, 3), (1, 5, 3)]]
    symbol = sym.Group([*outputs, last])
    assert_both_ways(symbol, {"w": normal(3, 3)}, [(None, None, 3)], feeds, tmp_path / "a")


def test_fixed_sizes_hold_after_an_import_but_for_the_batch(tmp_path):
    pooled = sym.var("x").mean((1, 2)).reshape((-1, 1))
    net = mx.onnx.import_to_gluon(
        mx.onnx.export_model(pooled, {}, [(1, 2, 3)], "f", tmp_path / "a")
    )
    assert net(mx.nd.ones((4, 2, 3))).asnumpy().tolist() == [[1]] * 4
    for shape in (1, 3, 2), (1, 1, 3):
        with pytest.raises(mx.MXNetError, match=r"x_\w*declare"):
            net(mx.nd.ones(shape))


def test_batch_norm_comes_back_with_its_states_and_constants_stay_constant(tmp_path):
    y = sym.BatchNorm(sym.var("x"), fix_gamma=False, momentum=0.5, name="b")
    params = {
        f"b_{name}": np.ones(3, "f") for name in ("gamma", "beta", "moving_mean", "moving_var")
    }
    symbol = sym.broadcast_mul(y, sym.contrib.MultiBoxPrior(y).sum())
    path = mx.onnx.export_model(symbol, params, [(2, 3, 4, 4)], "f", tmp_path / "a")
    _, args, states = mx.onnx.import_model(path)
    assert [list(args), list(states)] == [["b_gamma", "b_beta"], ["b_moving_mean", "b_moving_var"]]
    net = mx.onnx.import_to_gluon(path, mx.cpu())
    with mx.autograd.record():
        net(mx.nd.full((2, 3, 4, 4), 3, mx.cpu()))
    assert net.params["b_moving_mean"].data().asnumpy().tolist() == [2, 2, 2]
