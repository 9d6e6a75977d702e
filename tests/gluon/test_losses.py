"""Gluon's losses."""

import numpy as np
import pytest

import minimx as mx
from minimx import gluon


def normal(*shape, seed=0):
    return mx.nd.array(np.random.RandomState(seed).randn(*shape))


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_sdml_loss(is_hybrid):
    loss = gluon.loss.SDMLLoss(0.1)
    loss.hybridize(is_hybrid)
    got = loss(normal(4, 3), normal(4, 3, seed=1)).asnumpy()
    np.testing.assert_allclose(got, [2.1338, 6.4215, 0.9444, 9.755], atol=1e-4)


class Around(gluon.HybridBlock):
    def __init__(self, loss):
        super().__init__()
        self.loss = loss

    def hybrid_forward(self, F, *args):
        return self.loss(*args)


@pytest.fixture(params=["eager", "hybridized", "inside a graph", "bound"])
def run(request, ctx):
    """Calls a loss in each of the ways in which it can run."""

    def call(loss, *arrays):
        if request.param == "bound":
            given = {f"x{index}": array for index, array in enumerate(arrays)}
            return loss(*map(mx.sym.var, given)).bind(ctx, given).forward()[0].asnumpy()
        block = Around(loss) if request.param == "inside a graph" else loss
        block.hybridize(request.param != "eager")
        return block(*arrays).asnumpy()

    return call


ELEMENTWISE = [
    "L1Loss",
    "L2Loss",
    "HuberLoss",
    "HingeLoss",
    "SquaredHingeLoss",
    "LogisticLoss",
    "SigmoidBCELoss",
]


@pytest.mark.parametrize("name", [*ELEMENTWISE, "SoftmaxCELoss"])
def test_a_flat_weight_weighs_each_sample(run, name):
    loss, weights = getattr(gluon.loss, name)(), np.array([1, 0, 2])
    pred, label = normal(3, 2 if name == "SoftmaxCELoss" else 1), mx.nd.ones(3)
    want = loss(pred, label).asnumpy() * weights
    np.testing.assert_allclose(run(loss, pred, label, mx.nd.array(weights)), want, rtol=1e-5)


def test_weights_may_have_the_shape_of_the_labels(run):
    weights = normal(2, 4, 5).abs()
    loss = gluon.loss.SoftmaxCELoss(axis=1)
    got = run(loss, mx.nd.zeros((2, 3, 4, 5)), mx.nd.zeros((2, 4, 5)), weights)
    np.testing.assert_allclose(got, np.log(3) * weights.asnumpy().mean((1, 2)), rtol=1e-5)


def test_weights_of_cosine_and_ctc_losses_may_be_flat_or_a_column(run):
    weights = mx.nd.array([1, 0, 2])
    cosine, pair = gluon.loss.CosineEmbeddingLoss(), (normal(3, 4), normal(3, 4, seed=1))
    want = cosine(*pair, mx.nd.ones(3)) * weights.reshape(3, 1)
    np.testing.assert_allclose(run(cosine, *pair, mx.nd.ones(3), weights), want.asnumpy(), 1e-5)
    ctc, given = gluon.loss.CTCLoss(), (normal(3, 4, 3), mx.nd.zeros((3, 1)))
    lengths = mx.nd.full(3, 4), mx.nd.ones(3)
    got = run(ctc, *given, *lengths, weights.reshape(3, 1))
    np.testing.assert_allclose(got, (ctc(*given) * weights).asnumpy(), rtol=1e-5)


def test_a_weight_for_each_column_broadcasts(run):
    got = run(gluon.loss.L1Loss(), mx.nd.ones((3, 2)), mx.nd.zeros((3, 2)), mx.nd.array([1, 3]))
    assert got.tolist() == [2, 2, 2]


@pytest.mark.parametrize(("shape", "weights"), [((3, 3), (3,)), ((3, 2), (3,)), ((3, 1), (3, 2))])
def test_a_weight_that_would_miss_its_samples_is_refused(run, shape, weights):
    with pytest.raises(mx.MXNetError, match="sample_weight"):
        run(gluon.loss.L2Loss(), mx.nd.ones(shape), mx.nd.ones(shape), mx.nd.ones(weights))


def test_a_saved_loss_has_only_mxnets_operators_and_never_averages_its_weights():
    symbol = gluon.loss.L1Loss()(*map(mx.sym.var, "xyw"))
    loaded = mx.sym.load_json(symbol.tojson())
    given = {"x": mx.nd.ones((3, 1)), "y": mx.nd.zeros(3)}
    assert loaded.eval(**given, w=mx.nd.array([[1], [0], [2]]))[0].asnumpy().tolist() == [1, 0, 2]
    with pytest.raises(mx.MXNetError):
        loaded.eval(**given, w=mx.nd.array([1, 0, 2]))


@pytest.mark.parametrize("name", [*ELEMENTWISE, "PoissonNLLLoss"])
def test_a_label_is_reshaped_but_never_reordered(run, name):
    loss, pred, label = getattr(gluon.loss, name)(), normal(2, 3, 4, 5), mx.nd.ones((2, 3, 4, 5))
    want = loss(pred, label).asnumpy()
    np.testing.assert_allclose(run(loss, pred, label.reshape(2, 60)), want, rtol=1e-5)
    with pytest.raises(mx.MXNetError, match="another order"):
        run(loss, pred, label.transpose((0, 2, 3, 1)))


@pytest.mark.parametrize(("is_sparse", "shape"), [(True, (2, 5, 4)), (False, (2, 4, 5, 3))])
def test_cross_entropy_refuses_labels_in_another_layout(run, is_sparse, shape):
    loss = gluon.loss.SoftmaxCELoss(axis=1, sparse_label=is_sparse)
    with pytest.raises(mx.MXNetError, match="shape"):
        run(loss, normal(2, 3, 4, 5), mx.nd.zeros(shape))


def test_a_sure_answer_keeps_its_small_logistic_loss(run):
    pred, label = (mx.nd.array([[x], [-x]], dtype="float64") for x in (40, 1))
    got = run(gluon.loss.LogisticLoss(), pred, label)
    np.testing.assert_allclose(got, [np.log1p(np.exp(-40))] * 2, rtol=1e-6)


def test_a_masked_class_without_a_label_costs_nothing(run):
    pred, label = mx.nd.array([[0, 0, -np.inf]]), mx.nd.array([[1, 0, 0]])
    for loss in gluon.loss.SoftmaxCELoss(sparse_label=False), gluon.loss.KLDivLoss(False):
        np.testing.assert_allclose(run(loss, pred, label), [np.log(2)], rtol=1e-5)


def half(values):
    return mx.nd.array(values, dtype="float16")


def test_float16_losses_of_exact_zeros_and_large_errors_are_finite(run):
    sure = half([[0, 1]])
    assert run(gluon.loss.SigmoidBCELoss(from_sigmoid=True), sure, sure) == 0
    assert run(gluon.loss.KLDivLoss(), half([[-9, 0]]), sure) == 0
    assert run(gluon.loss.L2Loss(), half([[320]]), half([[0]])) == 51200
    assert run(gluon.loss.TripletLoss(), half([[0, 0]]), half([[300, 3]]), half([[300, 1]])) == 9
    pairs = half([[300, 400], [0, 0]]), half([[400, 300], [1, 1]]), half([1, 1])
    np.testing.assert_allclose(
        run(gluon.loss.CosineEmbeddingLoss(), *pairs), [[0.04], [1]], atol=1e-3
    )


@pytest.mark.parametrize("is_hybrid", [False, True])
@pytest.mark.parametrize(
    ("name", "arrays", "want"),
    [
        ("L2Loss", [[[400, 0, 0, 0]], [[0, 0, 0, 0]]], 20000),
        ("SquaredHingeLoss", [[[-299, 1]], [[1, 1]]], 45000),
    ],
)
def test_a_float16_loss_that_fits_is_right(ctx, is_hybrid, name, arrays, want):
    loss = getattr(gluon.loss, name)()
    loss.hybridize(is_hybrid)
    got = loss(*map(half, arrays))
    assert got.dtype == np.float16 and got.asscalar() == pytest.approx(want, rel=1e-3)


def test_integer_predictions_are_refused():
    with pytest.raises(mx.MXNetError, match="prediction is uint8"):
        gluon.loss.L1Loss()(mx.nd.ones((1, 1), dtype="uint8"), mx.nd.zeros((1, 1), dtype="uint8"))


def test_a_flat_label_does_not_broadcast_against_a_column():
    loss, pred, label = gluon.loss.KLDivLoss(), normal(3, 1), mx.nd.ones(3)
    np.testing.assert_allclose(loss(pred, label).asnumpy(), -pred.asnumpy().ravel(), rtol=1e-5)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("label", [255, -1])
def test_a_label_that_is_no_class_must_be_masked_out(label, hybridized, ctx):
    loss, x = mx.gluon.loss.SoftmaxCrossEntropyLoss(), mx.nd.zeros((2, 3))
    loss.hybridize(hybridized)
    x.attach_grad()

    def gradient(mask):
        with mx.autograd.record():
            losses = loss(x, mx.nd.array([0, label])) * mx.nd.array(mask)
        losses.backward()
        return x.grad.asnumpy()

    for _ in range(3):
        np.testing.assert_allclose(gradient([3, 0]), [[-2, 1, 1], [0, 0, 0]], atol=1e-6)
        with pytest.raises(mx.MXNetError, match="label that is not from 0 to 2"):
            gradient([1, 1])


@pytest.mark.parametrize(
    ("loss", "arrays", "want"),
    [
        (gluon.loss.L2Loss(), [[[400, 0, 0, 0]], [[0, 0, 0, 0]]], 20000),
        (gluon.loss.PoissonNLLLoss(from_logits=False), [[[0, 1]], [[0, 1]]], 0.5),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_loss_inside_a_float16_network_is_computed_in_float32(ctx, loss, arrays, want, dtype):
    net = Around(loss)
    net.cast("float16")
    net.hybridize()
    got = net(*(mx.nd.array(values, dtype=dtype) for values in arrays))
    assert got.dtype == np.dtype(dtype) and got.asscalar() == pytest.approx(want, rel=1e-3)


def test_the_casts_of_a_float16_loss_are_not_exported(tmp_path):
    net, arrays = Around(gluon.loss.L2Loss()), (half([[4, 0]]), half([[0, 0]]))
    net.cast("float16")
    net.hybridize()
    net(*arrays)
    symbol_file, _ = net.export(tmp_path / "loss")
    assert "amp_" not in (tmp_path / "loss-symbol.json").read_text()
    assert gluon.SymbolBlock.imports(symbol_file, ["data0", "data1"])(*arrays).asscalar() == 4
