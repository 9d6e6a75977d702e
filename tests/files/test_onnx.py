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
    "random|sample|shuffle|_update|ROIPooling|RROI|Proposal|MultiBoxTarget|matching|erase"
    "|_image_resize|scatter_nd|CTCLoss|erfinv|gamma|Custom"
    "|potr|trsm|gelqf|syevd|inverse|_det$|slogdet|fft|all_finite|_slice_assign$"
    "|maketrian|col2im|histogram|index_copy|_set_nd|_backward_gather|sketch|retain"  # which scatter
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


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8", "float32"])
def test_masks_of_any_dtype_combine(dtype, tmp_path):
    x, values = sym.var("x"), np.arange(12).astype(dtype)
    mask = ((x > 2) & ~(x >= 9).reshape((-1,)) | (x == 0)) ^ (x % 2 == 1).astype(dtype)
    path = mx.onnx.export_model(mask, {}, [values.shape], [dtype], tmp_path / "a.onnx")
    expected = ((values > 2) & ~(values >= 9) | (values == 0)) ^ (values % 2 == 1)
    np.testing.assert_array_equal(run(path, x=values)[0], expected.astype(dtype), strict=True)


def test_bits_of_other_integers_are_refused(tmp_path):
    x = sym.var("x")
    with pytest.raises(mx.MXNetError, match="cannot be exported to ONNX: _and"):
        mx.onnx.export_model((x > 2) & x, {}, [(3,)], ["int32"], tmp_path / "a.onnx")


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
    symbol = sym.Group([sym.gamma(x, name="g"), sym.erfinv(x, name="e"), sym.relu(x)])
    with pytest.raises(mx.MXNetError, match=r"ONNX: gamma \(g\); erfinv \(e\)$"):
        mx.onnx.export_model(symbol, {}, [(2, 6)], np.float32, path)
    with pytest.raises(mx.MXNetError, match="not parameters are x, f_weight, f_bias"):
        mx.onnx.export_model(sym.FullyConnected(x, num_hidden=1, name="f"), {}, [(2, 6)])
    with pytest.raises(mx.MXNetError, match="open: _contrib_div_sqrt_dim 'd' depends on them too"):
        scaled = sym.contrib.div_sqrt_dim(x.transpose(), name="d")
        mx.onnx.export_model(scaled, {}, [(2, 6)], np.float32, path, dynamic=True)
    with pytest.raises(mx.MXNetError, match="cannot stay open, as others do not fit: Reshape 'r'"):
        fixed = x.reshape((3, 4), name="r")
        mx.onnx.export_model(fixed, {}, [(2, 6)], np.float32, path, dynamic=True)
    with pytest.raises(mx.MXNetError, match="cannot stay open: they change how mean 'm' works"):
        pair = x.slice(begin=(0,), end=(2,)).mean(0, name="m")
        mx.onnx.export_model(pair, {}, [(2, 6)], np.float32, path, dynamic=True)
    assert not path.exists()


def through_onnx(symbol, path, params=None, **feeds):
    shapes, dtypes = (
        {n: getattr(x, what) for n, x in feeds.items()} for what in ("shape", "dtype")
    )
    return run(mx.onnx.export_model(symbol, params or {}, shapes, dtypes, path), **feeds)


def random_parameters(symbol, **shapes):
    found = zip(symbol.list_arguments(), symbol.infer_shape(**shapes)[0])
    rng = np.random.default_rng(0)
    return {n: rng.uniform(-1, 1, shape).astype("f") for n, shape in found if n not in shapes}


def convolved(x, **options):
    return sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=16, **options)


def pooled(x, **options):
    return sym.Pooling(x, **{"kernel": (3, 3), "stride": (2, 2)} | options)


IMAGE_LAYERS = {
    "strides and a mean": lambda x: pooled(
        convolved(convolved(x, stride=(2, 2)), stride=(3, 2)), global_pool=True, pool_type="avg"
    ).flatten(),
    "global maximum": lambda x: pooled(x, global_pool=True),
    "maximum": lambda x: pooled(x, pad=(1, 1)),
    "rounding up": lambda x: pooled(pooled(x, pooling_convention="full"), pool_type="sum"),
    "average, rounding up": lambda x: pooled(
        x, pool_type="avg", pad=(1, 0), pooling_convention="full"
    ),
    "average inside": lambda x: pooled(x, pool_type="avg", pad=(1, 1), count_include_pad=False),
    "rows of a detector": lambda x: pooled(x).transpose((0, 2, 3, 1)).reshape((0, -1, 2)).softmax(),
    "normalized": lambda x: sym.InstanceNorm(pooled(x)),
    "up and cropped": lambda x: sym.slice_like(
        sym.Deconvolution(convolved(x, stride=(2, 2)), kernel=(4, 4), stride=(2, 2), num_filter=2),
        x,
        axes=(2, 3),
    ),
    "upsampled": lambda x: sym.UpSampling(x, scale=2, sample_type="nearest"),
    "same": lambda x: pooled(x, pool_type="avg", pooling_convention="same"),
    "resized": lambda x: sym.contrib.BilinearResize2D(x, scale_height=0.7, scale_width=2),
    "pooled and resized": lambda x: sym.contrib.BilinearResize2D(
        sym.contrib.AdaptiveAvgPooling2D(x, output_size=(3, 5)), x, mode="like", align_corners=False
    ),
    "reflected": lambda x: x.pad(mode="reflect", pad_width=(0, 0, 0, 0, 1, 2, 2, 1)),
    "relu": lambda x: convolved(x).relu(),
    "relu6": lambda x: convolved(x).clip(0, 6),
    "residual": lambda x: (convolved(convolved(x)) + convolved(x)).relu(),
    "leaky": lambda x: sym.LeakyReLU(convolved(x)),
    "sigmoid and tanh": lambda x: convolved(x).sigmoid() + convolved(x).tanh(),
    "dense": lambda x: sym.FullyConnected(x.sum((2, 3)), num_hidden=20).relu(),
}


@pytest.mark.parametrize("layer", IMAGE_LAYERS)
def test_one_export_serves_images_of_each_size(layer, tmp_path):
    symbol = IMAGE_LAYERS[layer](sym.var("x"))
    params = random_parameters(symbol, x=(1, 2, 16, 16))
    options = {"dynamic": True, "dynamic_input_shapes": [(None, 2, None, None)]}
    path = mx.onnx.export_model(symbol, params, [(1, 2, 16, 16)], "f", tmp_path / "a", **options)
    for shape in (1, 2, 16, 16), (3, 2, 9, 14), (2, 2, 23, 11):
        x = np.random.default_rng(0).normal(size=shape).astype("f")
        assert_close(run(path, x=x), ours(symbol, params | {"x": x}), "float32")


def head(x, end, begin=0):
    return x.slice(begin=(begin,), end=(end,))


CUTS = {
    "first": lambda x: head(x, 50).mean(),
    "last": lambda x: head(x, None, -50).mean(),
    "beyond all trials": lambda x: head(x, 1000).mean() - x.mean(),
    "twice": lambda x: head(head(x, 50), 40).mean(),
    "in pairs": lambda x: head(x, 50).reshape((-1, 2)).mean(0),
    "tied": lambda x: (head(x, 50) * head(x * 2, 50)).mean() + head(x, 20).mean(),
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_slice_of_an_open_axis_keeps_what_each_input_has(cut, tmp_path):
    symbol = CUTS[cut](sym.var("x"))
    path = mx.onnx.export_model(symbol, {}, [(100,)], "f", tmp_path / "a", dynamic=True)
    for size in 4, 30, 100, 1200:
        x = np.arange(size, dtype="f")
        assert_close(run(path, x=x), ours(symbol, {"x": x}), "float32")


def test_a_given_size_of_one_stays_open(tmp_path):
    path = mx.onnx.export_model(
        sym.var("x").mean(), {}, [(1, 3)], "f", tmp_path / "a", dynamic=True
    )
    assert_close(run(path, x=np.ones((4, 3), "f")), [[1]], "float32")


def test_open_sizes_are_shared_only_where_the_model_ties_them(tmp_path):
    a, b, c = map(sym.var, "abc")
    symbol = sym.Group([(a + b).mean(), c.mean()])
    options = {"dynamic": True, "dynamic_input_shapes": [(None, None)] * 3}
    path = mx.onnx.export_model(symbol, {}, [(4, 4)] * 3, "f", tmp_path / "a", **options)
    feeds = {"a": np.ones((2, 3), "f"), "b": np.ones((2, 3), "f"), "c": np.ones((5, 7), "f")}
    assert_close(run(path, **feeds), [[2], [1]], "float32")


SENSITIVE = {
    "max": lambda x: x.max((1, 3)),
    "min": lambda x: x.min(),
    "argmax": lambda x: x.argmax(3),
    "argmin": lambda x: x.argmin(2),
    "argsort": lambda x: x.argsort(),
    "topk": lambda x: x.topk(k=3, ret_typ="value"),
    "maximum": lambda x: sym.maximum(x, x.flip(3)) + sym.minimum(0.5, x),
    "clip": lambda x: x.clip(-1, 1),
    "unary": lambda x: sym.concat(x.relu(), x.sign(), x.round(), x.rint(), x.trunc(), x.cbrt()),
    "remainder": lambda x: sym.concat(x % 3, 3 % x),
    "hypot": lambda x: sym.hypot(x, x.flip(3)),
    "softmax": lambda x: sym.concat(x.softmax(), x.log_softmax(), x.softmax(axis=1)),
    "soft units": lambda x: sym.concat(
        sym.Activation(x, "softrelu"), sym.LeakyReLU(x, act_type="elu"), x.expm1(), x.abs().log1p()
    ),
}


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("layer", SENSITIVE | IMAGE_LAYERS)
def test_nan_and_infinity_reach_the_same_outputs(layer, special, tmp_path, monkeypatch):
    monkeypatch.setenv("MINIMX_ONEDNN", "0")  # so that the reference kernels say what is right
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 2, 12, 20)).astype("f")
    x[0].flat[rng.integers(x[0].size, size=3)] = special
    x[1, 0, :4, :4] = special
    symbol = (SENSITIVE | IMAGE_LAYERS)[layer](sym.var("x"))
    params = random_parameters(symbol, x=x.shape)
    got = through_onnx(symbol, tmp_path / "a", params, x=x)
    assert_close(got, ours(symbol, params | {"x": x}), "float32")


@pytest.mark.parametrize(
    ("layer", "values", "expected"),
    [
        (lambda x: x % 7, [1e9, 123456792, -5], [6, 4, 2]),
        (lambda x: x % -7, [1e9, -14, -5], [-1, 0, -5]),
        (lambda x: x.rint() - x, [2**23 + 1, 0.5, -1.5], [0, -0.5, -0.5]),
        (sym.round, [3e38, 0.49999997, -2.5], [3e38, 0, -3]),
        (lambda x: sym.hypot(x * 0.75, x), [4e30, 4e-30, 0], [5e30, 5e-30, 0]),
        (sym.expm1, [1e-10, -1e-5], [1e-10, -9.99995e-6]),
        (sym.log1p, [1e-10, -1e-5], [1e-10, -1.000005e-5]),
    ],
)
def test_large_and_small_floats_keep_their_digits(layer, values, expected, tmp_path):
    (got,) = through_onnx(layer(sym.var("x")), tmp_path / "a", x=np.array(values, "f"))
    np.testing.assert_allclose(got, np.array(expected, "f"), rtol=1e-6)


def test_log_softmax_keeps_nan_in_float64(tmp_path):
    x = np.array([[1, np.nan], [0, 0]])
    got = through_onnx(sym.var("x").log_softmax(), tmp_path / "a", x=x)
    assert_close(got, [[[np.nan] * 2, [np.log(0.5)] * 2]], "float64")


def test_short_integers_are_summed_and_pooled(tmp_path):
    x, values = sym.var("x"), np.array([[[3, -4, 5]]], "int8")
    layers = sym.cumsum(x, axis=2), sym.dot(x, x, transpose_b=True), sym.Pooling(x, kernel=(2,))
    got = through_onnx(sym.Group(layers), tmp_path / "a", x=values)
    assert [y.ravel().tolist() for y in got] == [[3, -1, 4], [50], [3, 5]]


def test_float16_is_widened_for_a_number_or_a_sum_that_it_cannot_hold(tmp_path):
    x = sym.var("x")
    got = through_onnx(
        sym.Group([x / 1e5, x.mean()]), tmp_path / "a", x=np.full(4, 50000, "float16")
    )
    assert_close(got, [[0.5] * 4, [50000]], "float16")


LARGE = [2**61 + 1, -(2**31) - 3, 2**32, 2**31 + 5]


@pytest.mark.parametrize(
    ("layer", "values", "expected"),
    [
        (sym.sum, LARGE, [sum(LARGE)]),
        (sym.prod, [[2**31 + 1, 3], [2**29 + 1, -1]], [-3 * (2**31 + 1) * (2**29 + 1)]),
        (lambda x: sym.concat(x.max(), x.min(), dim=0), LARGE, [max(LARGE), min(LARGE)]),
        (lambda x: x**3, [2**20 + 1, -3], [(2**20 + 1) ** 3, -27]),
        (lambda x: x ** x.flip(0), [3, -1, 101, 39], [3**39, -1, 0, 39**3]),
        (lambda x: x % 7, LARGE, [n % 7 for n in LARGE]),
        (lambda x: x / x.flip(0), [2**61 + 3, 0, -7, 2], [2**60 + 1, 0, 0, 0]),
        (sym.relu, LARGE, [max(n, 0) for n in LARGE]),
        (sym.sign, LARGE, [1, -1, 1, 1]),
        (lambda x: x.clip(0, 9), LARGE, [9, 0, 9, 9]),
        (lambda x: sym.maximum(x, x.flip(0)), LARGE, list(map(max, LARGE, LARGE[::-1]))),
        (sym.sqrt, [(2**26 + 1) ** 2], [2**26 + 1]),
        (sym.sort, LARGE, sorted(LARGE)),
        (lambda x: sym.dot(x, x), [2**30 + 1, 1], [(2**30 + 1) ** 2 + 1]),
    ],
)
def test_integers_do_not_pass_through_floats(layer, values, expected, tmp_path):
    (got,) = through_onnx(layer(sym.var("x")), tmp_path / "a", x=np.array(values, "int64"))
    assert got.tolist() == expected


def test_a_label_that_is_an_output_is_exported_only_if_its_shape_is_given(tmp_path):
    x, label = sym.var("x"), sym.var("label")
    symbol = sym.Group([sym.SoftmaxOutput(x, label), label])
    for shapes in [(2, 3)], [(2, 3), (2,)]:
        graph = onnx.load(mx.onnx.export_model(symbol, {}, shapes, "f", tmp_path / "a")).graph
        assert len(graph.input) == len(graph.output) == len(shapes)


def test_the_file_carries_metadata_as_text(tmp_path):
    model = sym.var("x").relu(), {}, [(2,)], "f", tmp_path / "a"
    texts = {"classes": '["chat", "猫\n"]', "": ""}
    stored = onnx.load(mx.onnx.export_model(*model, metadata=texts)).metadata_props
    assert {item.key: item.value for item in stored} == texts
    for wrong, cause in ({"size": 64}, "not a string"), ({"name": "\udcff"}, "UTF-8"):
        with pytest.raises(mx.MXNetError, match=cause):
            mx.onnx.export_model(*model, metadata=wrong)
