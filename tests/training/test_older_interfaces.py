"""What old scripts call: PythonLossModule, CachedOp and load_dict."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd, sym


def test_the_deprecated_autograd_is_refused_by_name():
    with pytest.raises(mx.MXNetError, match=r"deprecated contrib\.autograd"):
        mx.contrib.autograd.grad_and_loss(nd.relu)


def test_a_loss_in_python_trains_as_the_operator_does(ctx, full_precision):
    data, labels = np.random.normal(size=(8, 3)), np.random.normal(size=(8, 1))
    scores = sym.FullyConnected(sym.var("data"), num_hidden=1, name="dense")
    loss = mx.mod.PythonLossModule(grad_func=lambda y, label: (y - label).asnumpy())
    chain = mx.mod.SequentialModule().add(mx.mod.Module(scores, label_names=None, context=ctx))
    chain.add(loss, take_labels=True, auto_wiring=True)
    whole = mx.mod.Module(sym.LinearRegressionOutput(scores, name="softmax"), context=ctx)
    results = []
    for module in chain, whole:
        batches = mx.io.NDArrayIter(data, labels, 4)
        module.fit(batches, eval_metric="mse", initializer=mx.init.One(), num_epoch=2)
        results.append(
            [*module.predict(batches).asnumpy().flat, module.score(batches, "mse")[0][1]]
        )
    np.testing.assert_allclose(*results, rtol=1e-5)


def test_a_symbol_as_a_function(ctx):
    function = nd.CachedOp(sym.BatchNorm(sym.var("x") * 2, momentum=0, fix_gamma=False))
    x, gamma, beta, mean, var = nd.array([[1], [3]]), *(nd.ones(1) for _ in range(4))
    beta.attach_grad()
    with mx.autograd.record():
        y = function(x, gamma, beta, mean, var)
    y.backward()
    np.testing.assert_allclose(y.asnumpy().ravel(), [0, 2], atol=1e-3)
    assert (mean.asscalar(), beta.grad.asscalar()) == (4, 2)
    with pytest.raises(mx.MXNetError, match="has 5 inputs, not 1"):
        function(x)


def test_a_bucketing_module_from_dicts():
    def generate(key):
        return sym.var("data") * sym.var("weight"), ["data"], None

    symbols, params = {2: generate(2)[0] + 1}, {"weight": nd.array([[2, 3]])}
    module = mx.mod.BucketingModule.load_dict(symbols, generate, 2, params)
    module.bind([("data", (1, 2))], for_training=False)
    module.forward(
        mx.io.DataBatch([nd.ones((1, 2))], bucket_key=2, provide_data=[("data", (1, 2))])
    )
    assert module.get_outputs()[0].asnumpy().tolist() == [[3, 4]]


def test_feedforward_predicts_with_the_symbol_and_the_parameters_that_it_has_now():
    x, data = np.ones((1, 1), "float32"), mx.sym.var("data")
    model = mx.model.FeedForward(mx.sym.FullyConnected(data, num_hidden=1, no_bias=True, name="fc"))
    for value in range(5):
        model.arg_params = None  # the next array may get the address of the last
        model.arg_params = {"fc_weight": mx.nd.array([[value]])}
        assert model.predict(x).item() == value
    model.symbol = mx.sym.FullyConnected(-data, num_hidden=1, no_bias=True, name="fc")
    assert model.predict(x).item() == -4


@pytest.mark.parametrize(("dtype", "value"), [("float16", 300), ("uint8", 200)])
def test_a_monitors_statistic_does_not_overflow(dtype, value):
    executor = mx.sym.identity(mx.sym.var("x")).bind(mx.cpu(), [mx.nd.full(2, value, dtype=dtype)])
    monitor = mx.mon.Monitor(1, pattern="x")
    monitor.install(executor)
    monitor.tic()
    executor.forward()
    assert monitor.toc() == [(1, "x", f"{value}.0\t")]
