"""Gluon under `set_np`: the same numbers and kernels as with NDArrays, in the arrays of `mx.np`."""

import numpy as onp
import pytest

import minimx as mx
from minimx import autograd, gluon, np, npx
from minimx.base.faces import in_face
from minimx.base.nesting import leaves
from minimx.contrib import amp
from minimx.gluon import nn
from minimx.gluon.data.vision import transforms
from minimx.ops.core.options import process


@pytest.fixture
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()


def chain(*blocks):
    net = nn.HybridSequential()
    net.add(*blocks)
    return net


def convnet():
    return chain(
        nn.Conv2D(4, 3, activation="relu"),
        nn.BatchNorm(),
        nn.MaxPool2D(),
        nn.Flatten(),
        nn.Dense(3),
    )


def joined():
    net = gluon.contrib.nn.HybridConcurrent(1)
    net.add(nn.Dense(2), nn.HybridLambda("tanh"))
    return net


BLOCKS = {
    "convnet": (convnet, [(2, 1, 6, 6)]),
    "joined": (joined, [(2, 3)]),
    "norms": (lambda: chain(nn.LayerNorm(), nn.PReLU(), nn.ELU(), nn.Swish()), [(2, 3)]),
    "lstm": (lambda: gluon.rnn.LSTM(3, bidirectional=True), [(4, 2, 5)]),
    "cell": (lambda: gluon.rnn.ResidualCell(gluon.rnn.GRUCell(3)), [(2, 3), [(2, 3)]]),
    "l2": (gluon.loss.L2Loss, [(4,), (4,)]),
    "cross entropy": (lambda: gluon.loss.SoftmaxCELoss(sparse_label=False), [(2, 3), (2, 3)]),
}


def filled(shapes, ctx):
    if isinstance(shapes, list):
        return [filled(shape, ctx) for shape in shapes]
    return mx.nd.array(onp.sin(onp.arange(onp.prod(shapes))).reshape(shapes), ctx)


def one_step(name, way, ctx):
    make, shapes = BLOCKS[name]
    mx.random.seed(1)
    net, inputs = make(), in_face(filled(shapes, ctx), npx.is_np_array())
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize(way == "hybrid")
    inputs[0].attach_grad()
    with autograd.record():
        outputs = leaves((mx.compile(net) if way == "compiled" else net)(*inputs))
    outputs[0].backward()
    params = net.collect_params().values()
    if params:
        gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}).step(1)
    return [*outputs, inputs[0].grad, *(param.data() for param in params)]


@pytest.mark.parametrize("way", ["eager", "hybrid", "compiled"])
@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_trains_as_with_ndarrays(name, way, ctx):
    expected = one_step(name, way, ctx)
    found = mx.util.use_np(one_step)(name, way, ctx)
    for ours, theirs in zip(found, expected, strict=True):
        assert (type(ours), type(theirs)) == (np.ndarray, mx.nd.NDArray)
        onp.testing.assert_allclose(ours.asnumpy(), theirs.asnumpy(), rtol=1e-5, atol=1e-6)


class Residual(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.dense = nn.Conv2D(8, 3, padding=1), nn.BatchNorm(), nn.Dense(3)

    def hybrid_forward(self, F, x):
        F = F.npx if x.is_numpy else F
        return F.log_softmax(self.dense(F.relu(self.norm(self.conv(x)) + x).mean(axis=(2, 3)) * 2))


@pytest.mark.parametrize("way", ["hybrid", "compiled"])
def test_a_network_compiles_to_the_same_kernels(way, ctx):
    def kernels():
        net = Residual()
        net.initialize(ctx=ctx)
        net.hybridize(way == "hybrid")
        net = mx.compile(net) if way == "compiled" else net
        with autograd.record():
            y = net(in_face(filled((2, 8, 6, 6), ctx), npx.is_np_array()))
        y.backward()
        return [row.kernel for row in mx.explain(net).rows]

    assert mx.util.use_np(kernels)() == kernels()


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_a_block_of_the_user_inside_a_built_in_one_gets_its_own_face(numpy_mode, is_hybrid):
    class Doubled(nn.Dense):
        def hybrid_forward(self, F, x, weight, bias):
            return super().hybrid_forward(F, x, F.np.abs(weight), bias) * F.np.ones(()) * 2

    net = gluon.contrib.nn.HybridConcurrent(1)
    net.add(Doubled(1), nn.HybridLambda(lambda F, x: F.np.square(x)))
    net.initialize(mx.init.Constant(-1))
    net.hybridize(is_hybrid)
    assert net(np.array([[1, 2]])).tolist() == [[6, 1, 4]]


def test_a_layer_refuses_a_mixture(numpy_mode):
    with pytest.raises(TypeError, match=r"L2Loss.*as_np_ndarray.*as_nd_ndarray"):
        gluon.loss.L2Loss()(np.ones(2), mx.nd.ones(2))
    assert npx.is_np_array()


def test_a_parameter_keeps_its_face_and_shares_its_memory():
    with mx.util.np_array(), mx.np_shape():
        net = nn.Dense(2)
        net.initialize()
        assert net.weight.shape == (2, -1)
        net(np.ones((1, 3)))
    net.weight.data()[:] = 1
    assert isinstance(net.weight.grad(), np.ndarray)
    assert net(np.ones((1, 3))).tolist() == [[3, 3]]


def test_initializers_and_optimizers_of_the_user_get_its_arrays(numpy_mode):
    class Ramp(mx.init.Initializer):
        def _init_weight(self, name, data):
            data[:] = np.arange(data.size).reshape(data.shape)

    class Summed(mx.optimizer.Optimizer):
        def create_state(self, index, weight):
            return np.zeros_like(weight)

        def update(self, index, weight, grad, state):
            state += np.sign(grad)
            weight -= state

    net = nn.Dense(1, use_bias=False)
    net.initialize(Ramp())
    trainer = gluon.Trainer(net.collect_params(), Summed())
    for _ in range(2):
        with autograd.record():
            y = net(np.array([[5, -5]]))
        y.backward()
        trainer.step(1)
    assert net.weight.data().tolist() == [[-3, 4]]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "thread_pool": 1}])
def test_a_loader_gives_its_arrays(numpy_mode, options):
    steps = transforms.Compose([transforms.Resize(2), transforms.ToTensor(), np.sign])
    images, labels = np.ones((20, 4, 4, 3), "uint8"), np.arange(20)
    dataset = gluon.data.ArrayDataset(images, labels).transform_first(steps)
    ((x, y),) = gluon.data.DataLoader(dataset, 20, **options)
    assert x.tolist() == onp.ones((20, 3, 2, 2)).tolist()
    assert y.tolist() == list(range(20))


def test_helpers_and_metrics_take_its_arrays(numpy_mode):
    parts = gluon.utils.split_and_load([3.0, 4.0], [mx.cpu(0), mx.cpu(1)])
    assert gluon.utils.clip_global_norm(parts, 2.5) == 5
    assert [part.tolist() for part in parts] == [[1.5], [2]]
    metric = mx.metric.create(["acc", "f1"])
    metric.update([np.array([1]), np.array([0])], [np.array([[0, 1]])] * 2)
    assert metric.get()[1] == pytest.approx([0.5, 2 / 3])


@pytest.mark.parametrize("way", ["hybrid", "compiled"])
def test_an_export_loads_and_converts_to_onnx(numpy_mode, tmp_path, way):
    runtime = pytest.importorskip("onnxruntime")
    net, x = Residual(), filled((2, 8, 4, 4), mx.cpu()).as_np_ndarray()
    net.initialize()
    net.hybridize(way == "hybrid")
    net = mx.compile(net) if way == "compiled" else net
    expected = net(x).asnumpy()
    symbol, params = net.export(tmp_path / "net")
    found = gluon.SymbolBlock.imports(symbol, "data", params)(x)
    assert isinstance(found, np.ndarray)
    onp.testing.assert_allclose(found.asnumpy(), expected, atol=1e-6)
    path = mx.onnx.export_model(symbol, params, [x.shape], "float32", str(tmp_path / "net.onnx"))
    (found,) = runtime.InferenceSession(path).run(None, {"data": x.asnumpy()})
    onp.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_compiled_function_sees_the_values_of_parameters_change(numpy_mode):
    net = nn.Dense(1, in_units=2)
    net.initialize(mx.init.One())
    function = mx.compile(lambda x: {"y": (x * net.weight.data()).sum()})
    assert function(np.ones(2))["y"].tolist() == 2
    net.weight.set_data(np.array([[3, 4]]))
    assert function(np.ones(2))["y"].tolist() == 7


@pytest.mark.parametrize("product", ["dot", "matmul", "tensordot"])
def test_a_product_settles_the_shape_of_a_weight(numpy_mode, product):
    class Product(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(-1, 2), allow_deferred_init=True)

        def hybrid_forward(self, F, x, weight):
            axes = [([1], [0])] if product == "tensordot" else []
            return getattr(F.np, product)(x, weight, *axes)

    net = Product()
    net.initialize(mx.init.One())
    assert net(np.ones((1, 3))).tolist() == [[3, 3]]


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_mixed_precision_widens_what_would_overflow(numpy_mode, is_hybrid, ctx):
    net = chain(nn.Dense(1, use_bias=False), nn.HybridLambda(lambda F, x: F.np.square(x).sum()))
    net.initialize(mx.init.One(), ctx)
    net.hybridize(is_hybrid)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    x = np.full((1, 1), 512, ctx=ctx)
    amp.init()
    try:
        assert net[0](x).dtype == "float16"
        assert net(x).tolist() == 512**2
        amp.init_trainer(trainer)
        with autograd.record(), amp.scale_loss(net(x / 2048), trainer) as scaled:
            scaled.backward()
        trainer.step(1)
    finally:
        process.update(precision=None)
    assert net[0].weight.data().tolist() == [[0.875]]


def test_gradients_come_in_the_face_of_their_arrays(numpy_mode):
    class Doubling(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, dy):
            return np.add(dy, dy)

    x = np.array([3.0])
    x.attach_grad()
    with autograd.record():
        y = gluon.loss.L2Loss()(Doubling()(x), np.zeros(1))
    assert autograd.grad(y, x)[0].tolist() == [6]


def test_stores_updaters_and_embeddings_take_its_arrays(numpy_mode, tmp_path):
    store, weight = mx.kv.create(), np.zeros(1)
    store.init(0, np.ones(1))
    store.set_optimizer(mx.optimizer.Signum(learning_rate=0.25))
    store.pushpull(0, [np.ones(1), np.ones(1)], weight)
    assert weight.tolist() == [0.75]
    (tmp_path / "words").write_text("a 1 2\n")
    embedding = mx.contrib.text.embedding.CustomEmbedding(tmp_path / "words")
    embedding.update_token_vectors("a", embedding.get_vecs_by_tokens("a") + np.ones(2))
    assert embedding.idx_to_vec.tolist() == [[0, 0], [2, 3]]
