"""Files as other exporters write them, imported and compared with ONNX Runtime."""

import numpy as np
import pytest

import minimx as mx

from support.calling import assert_close

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("f")


def model(text, opset=18, **stored):
    """From lines of ONNX's own syntax, which make images y of images x."""
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    made = onnx.parser.parse_model(f"{header} g (float[N, 2, H, W] x) => (float[] y) {{ {text} }}")
    arrays = {name: np.asarray(a) for name, a in stored.items()}
    made.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in arrays.items())
    return made


def saved(made, folder, **options):
    onnx.save(made, path := str(folder / "a.onnx"), **options)
    return path


POOL = "kernel_shape=[3, 2], strides=[2, 2]"
RESIZE = "y = Resize<{}, coordinate_transformation_mode={}>(x, , s)"
CASES = {
    "uneven pads": model("y = Conv<pads=[0, 1, 2, 1], strides=[2, 1]>(x, w)", w=normal(4, 2, 3, 3)),
    "same pads": model(
        'y = Conv<auto_pad="SAME_LOWER", strides=[2, 3]>(x, w)', w=normal(4, 2, 3, 2)
    ),
    "transposed": model(
        "y = ConvTranspose<pads=[0, 2, 1, 0], strides=[2, 2], output_padding=[0, 1]>(x, w, b)",
        w=normal(2, 3, 3, 3),
        b=normal(3),
    ),
    "ceil_mode": model(f"y = MaxPool<{POOL}, ceil_mode=1, pads=[1, 1, 1, 1]>(x)"),
    "average inside": model(f"y = AveragePool<{POOL}, ceil_mode=1, pads=[2, 0, 0, 1]>(x)"),
    "average with pads": model(
        f"y = AveragePool<{POOL}, ceil_mode=1, pads=[1, 0, 0, 1], count_include_pad=1>(x)", 19
    ),
    "shuffle": model(
        """s = Shape(x)  n = Gather(s, zero)  h = Gather(s, two)  twice = Mul(h, two)
        a = Unsqueeze<axes=[0]>(n)  b = Unsqueeze<axes=[0]>(twice)  t = Concat<axis=0>(b, a, rest)
        r = Reshape(x, t)  y = Softmax(r)""",
        11,
        zero=0,
        two=2,
        rest=[-1],
    ),
    "pads from sizes": model(
        """s = Shape(x)  after = Mod(s, m)  p = Concat<axis=0>(before, after)
        y = Pad<mode="edge">(x, p)""",
        m=[1, 1, 4, 4],
        before=[0, 0, -1, 2],
    ),
    "half, and a token": model(
        """w = Shape<start=3>(x)  end = Div(w, two)  half = Slice(x, zero, end, three)
        s = Shape<end=3>(x)  t = Concat<axis=0>(s, two)  e = Expand(token, t)
        y = Concat<axis=-1>(e, half)""",
        zero=[0],
        two=[2],
        three=[3],
        token=normal(2, 1, 1),
    ),
    "scalars": model(
        "m = ReduceMean<keepdims=0>(x)  v = Unsqueeze(m, zero)  g = Gather(v, last)  y = Sub(g, x)",
        zero=[0],
        last=-1,
    ),
    "old settings": model(
        """c = Clip<min=-1.0>(x)  p = Pad<pads=[0, 0, 1, 0, 0, 0, 0, 2], value=3.0>(c)
        u = Upsample(p, s)  y = Slice<starts=[1], ends=[-1], axes=[3]>(u)""",
        9,
        s=np.float32([1, 1, 2, 2]),
    ),
    "nearest": model(
        RESIZE.format('mode="nearest"', '"half_pixel"'), s=np.float32([1, 1, 0.6, 1.5])
    ),
    "linear": model(RESIZE.format('mode="linear"', '"align_corners"'), s=np.float32([1, 1, 2, 3])),
    "cubic": model(RESIZE.format('mode="cubic"', '"half_pixel"'), s=np.float32([1, 1, 1.5, 0.75])),
    "activations": model(
        """a = HardSwish(x)  b = PRelu(a, slope)  c = Gelu<approximate="tanh">(b)
        y = LayerNormalization<axis=2>(c, one)""",
        20,
        slope=normal(2, 1, 1),
        one=normal(1, 1),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_with_open_sizes_agrees_at_each_size_after_saving(case, tmp_path):
    path, options = saved(CASES[case], tmp_path), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    symbol, args, _ = mx.onnx.import_model(path)
    symbol = mx.sym.load_json(symbol.tojson())
    for x in normal(1, 2, 6, 7), normal(3, 2, 9, 4):
        (y,) = symbol.bind(mx.cpu(), args | {"x": mx.nd.array(x, mx.cpu())}).forward()
        assert_close([y.asnumpy()], session.run(None, {"x": x}), "float32")


def classifier():
    """As PyTorch writes a fresh network, with one array for all that are equal."""
    return model(
        """mean = Constant<value=float[2, 1, 1] {0.5, -0.5}>()  centred = Sub(x, mean)
        c = Conv(centred, w)  gamma = Identity(ones)
        b = BatchNormalization(c, gamma, zeros, zeros, ones)  r = Clip(b, low)
        p = GlobalAveragePool(r)  features = Flatten(p)  y = Gemm<transB=1>(features, head)""",
        w=normal(4, 2, 3, 3),
        ones=np.ones(4, "f"),
        zeros=np.zeros(4, "f"),
        low=np.float32(0),
        head=normal(3, 4),
    )


def test_an_imported_network_trains_and_saves(tmp_path, ctx):
    path = saved(classifier(), tmp_path, save_as_external_data=True, size_threshold=0)
    symbol, args, states = mx.contrib.onnx.import_model(path)
    assert [list(args), list(states)] == [["w", "gamma", "zeros", "head"], ["zeros_1", "ones_1"]]
    assert "features_output" in symbol.get_internals().list_outputs()
    net = mx.contrib.onnx.import_to_gluon(path, ctx)
    net.hybridize()
    x, labels, losses = mx.nd.array(normal(3, 2, 5, 5)), mx.nd.arange(3), []
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    for _ in range(20):
        with mx.autograd.record():
            losses.append(mx.gluon.loss.SoftmaxCELoss()(net(x), labels).mean())
        losses[-1].backward()
        trainer.step(1)
    assert losses[-1] < losses[0] / 4
    assert net.params["zeros_1"].data().abs().min() > 0
    symbol_file, params_file = net.export(tmp_path / "net")
    again = mx.gluon.SymbolBlock.imports(symbol_file, "x", params_file, ctx)
    assert_close([again(x).asnumpy()], [net(x).asnumpy()], "float32")


def test_metadata_leaves_out_parameters_and_gives_zero_for_open_sizes(tmp_path):
    made = classifier()
    made.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, (4, 2, 3, 3)))
    onnx.helper.set_model_props(made, {"classes": "猫"})
    assert mx.onnx.get_model_metadata(saved(made, tmp_path)) == {
        "input_tensor_data": [("x", (0, 2, 0, 0), 1)],
        "output_tensor_data": [("y", ())],
        "metadata": {"classes": "猫"},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = Det(x)  b = my.Relu(a)  y = Hardmax(b)", "are not read: Det, Hardmax, my.Relu$"),
        (f"y = MaxPool<{POOL}, dilations=[2, 2]>(x)", r"MaxPool 'y': dilations=\[2, 2\]"),
        ("y = Dropout<seed=1>(x)", "attributes are not read: seed"),
        (f"y, at = MaxPool<{POOL}>(x)  z = Abs(at)", "outputs at are not read"),
        (
            "a = Flatten<axis=0>(x)  s = ArgMax<keepdims=0>(a)  y = Reshape(x, s)",
            "shape must not depend",
        ),
        ("y = Relu(nothing)", "nothing before gives 'nothing'"),
        ("y = Relu(x, x)", "Relu 'y': .*input size 2"),
    ],
)
def test_what_is_not_read_is_named(text, cause, tmp_path):
    with pytest.raises(mx.MXNetError, match=cause):
        mx.onnx.import_model(saved(model(text), tmp_path))


def test_a_missing_or_broken_file_is_named(tmp_path):
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "weights"}
    path = saved(classifier(), tmp_path, **options)
    for change in lambda file: file.write_bytes(b"short"), lambda file: file.unlink():
        change(tmp_path / "weights")
        with pytest.raises(mx.MXNetError, match=r"cannot import .*a\.onnx"):
            mx.onnx.import_model(path)
    for content in b"", b"not a model":
        (tmp_path / "a.onnx").write_bytes(content)
        with pytest.raises(mx.MXNetError, match=r"a\.onnx is not a whole ONNX file"):
            mx.onnx.import_model(path)
    with pytest.raises(FileNotFoundError):
        mx.onnx.get_model_metadata(tmp_path / "none")
