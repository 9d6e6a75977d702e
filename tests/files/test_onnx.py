"""Export to ONNX, checked in ONNX Runtime."""

import re

import numpy as np
import pytest

import minimx as mx

from support.calling import SAMPLES, assert_close, inputs_of, label
from support.random_graphs import RandomNetwork

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
sym = mx.sym


def run(path, **feeds):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, feeds)


def ours(symbol, values):
    arrays = {name: mx.nd.array(a, dtype=a.dtype) for name, a in values.items()}
    return [y.asnumpy() for y in symbol.bind(mx.cpu(), arrays, aux_states=arrays).forward()]


# The operators that cannot be exported.
REFUSED = re.compile(
    "random|sample|shuffle|_update|ROI|Proposal|MultiBox(Target|Detection)|box_nms|matching|erase"
    "|_image_resize|scatter_nd|CTCLoss|erfinv|gamma|Custom"
)


@pytest.mark.parametrize(("name", "sample"), SAMPLES, ids=label)
def test_each_operator_agrees_or_is_refused_by_name(name, sample, tmp_path):
    dtype = "float32" if {"float32", "bfloat16"} & set(sample.dtypes) else sample.dtypes[0]
    values = {f"x{at}": x for at, x in enumerate(inputs_of(name, sample, dtype))}
    if not all(x.size for x in values.values()):
        pytest.skip("an input is empty")
    symbol = getattr(sym._internal, name)(*map(sym.var, values), **sample.attrs)
    shapes, dtypes = (
        {n: getattr(x, what) for n, x in values.items()} for what in ("shape", "dtype")
    )
    try:
        path = mx.onnx.export_model(symbol, {}, shapes, dtypes, tmp_path / "a.onnx")
    except mx.MXNetError as error:
        assert f"cannot be exported to ONNX: {mx.ops.lookup(name).name} (" in str(error)
        assert REFUSED.search(name)
        return
    wanted = {item.name for item in onnx.load(path).graph.input}
    assert_close(run(path, **{n: values[n] for n in wanted}), ours(symbol, values), dtype)


@pytest.mark.parametrize("seed", range(8))
def test_one_dynamic_export_serves_each_batch_size(seed, tmp_path):
    network = RandomNetwork(seed)
    params = {name: mx.nd.array(a) for name, a in network.values().items() if name != "data"}
    path = mx.onnx.export_model(
        network.symbol, params, [network.shape], [np.float32], tmp_path / "a", dynamic=True
    )
    for batch in (1, 5):
        data = np.random.normal(size=(batch, *network.shape[1:])).astype("float32")
        assert_close(
            run(path, data=data), ours(network.symbol, network.values() | {"data": data}), "float32"
        )


def test_sizes_that_follow_from_the_batch_follow_it_at_run_time(tmp_path):
    x = sym.var("x")
    cell = mx.gluon.rnn.LSTM(4, input_size=3, bidirectional=True)
    cell.initialize()
    symbol = sym.Group(
        [x.mean(axis=1), x.reshape((-1, 3)).flip(0), sym.pick(x, x.sum(2) * 0), cell(x)]
    )
    params = {name: param.data() for name, param in cell.collect_params().items()}
    options = {"dynamic": True, "dynamic_input_shapes": [(2, None, 3)], "run_shape_inference": True}
    path = mx.onnx.export_model(symbol, params, [(2, 4, 3)], np.float32, tmp_path / "a", **options)
    for batch in (1, 7):
        values = {n: a.asnumpy() for n, a in params.items()} | {
            "x": np.random.rand(2, batch, 3).astype("f")
        }
        assert_close(run(path, x=values["x"]), ours(symbol, values), "float32")


def test_files_in_labels_out_and_names_kept(tmp_path):
    net = sym.SoftmaxOutput(
        sym.FullyConnected(sym.var("t0"), num_hidden=2, name="fc"), name="softmax"
    )
    params = {"fc_weight": mx.nd.ones((2, 3)), "fc_bias": mx.nd.ones(2)}
    mx.model.save_checkpoint(tmp_path / "m", 3, net, params, {})
    files, target = (tmp_path / "m-symbol.json", tmp_path / "m-0003.params"), tmp_path / "m.onnx"
    assert (
        mx.contrib.onnx.export_model(*files, input_shape=[(1, 3)], onnx_file_path=target) == target
    )
    graph = onnx.load(target).graph
    assert [[end.name for end in side] for side in (graph.input, graph.output)] == [
        ["t0"],
        ["softmax_output"],
    ]


def test_one_error_lists_what_cannot_be_exported(tmp_path):
    x, path = sym.var("x"), tmp_path / "a"
    symbol = sym.Group([sym.gamma(x, name="g"), sym.contrib.box_nms(x, name="nms"), sym.relu(x)])
    with pytest.raises(mx.MXNetError, match=r"ONNX: gamma \(g\); _contrib_box_nms \(nms\)$"):
        mx.onnx.export_model(symbol, {}, [(2, 6)], np.float32, path)
    with pytest.raises(mx.MXNetError, match="not parameters are x, f_weight, f_bias"):
        mx.onnx.export_model(sym.FullyConnected(x, num_hidden=1, name="f"), {}, [(2, 6)])
    with pytest.raises(mx.MXNetError, match="only the batch size can stay open"):
        mx.onnx.export_model(x + 1, {}, [(2, 6)], dynamic=True, dynamic_input_shapes=[(None, None)])
    with pytest.raises(mx.MXNetError, match="cannot stay open: outer depends on it too closely"):
        square = sym.dot(x, x, transpose_b=True).reshape((-1, 1), name="outer")
        mx.onnx.export_model(square, {}, [(2, 6)], np.float32, path, dynamic=True)
    assert not path.exists()
