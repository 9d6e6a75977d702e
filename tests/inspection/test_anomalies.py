import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd, sym


class Root(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.sqrt(x) * 2


def network(form):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(2, weight_initializer="ones", prefix="fc_"), Root(prefix="root_"))
    net.initialize()
    net.hybridize(form == "hybridized")
    net(nd.ones((1, 2)))
    return net, mx.compile(net) if form == "compiled" else net


FORMS = pytest.mark.parametrize("form", ["eager", "hybridized", "compiled"])
LINE = r"\n  called at .*test_anomalies.py, line \d+: return F.sqrt\(x\) \* 2$"


@FORMS
def test_the_forward_pass_names_operator_layer_and_line(ctx, form):
    _, run = network(form)
    x = -nd.ones((1, 2))
    assert np.isnan(run(x).asnumpy()).all()
    with autograd.detect_anomaly(), pytest.raises(FloatingPointError) as error:
        run(x)
    assert error.match(f"^Root 'root': sqrt gave NaN{LINE}")
    assert np.isnan(run(x).asnumpy()).all()


@FORMS
def test_the_backward_pass_names_the_call_that_was_recorded(ctx, form):
    _, run = network(form)
    with autograd.detect_anomaly(), pytest.raises(mx.MXNetError) as error:
        with autograd.record():
            y = run(nd.zeros((1, 2)))
        y.backward()
    assert error.match(f"^Root 'root': the gradient of sqrt gave infinity{LINE}")


def test_a_scope_around_either_pass_checks_the_gradient(ctx):
    x = nd.zeros(2)
    x.attach_grad()
    with autograd.detect_anomaly(), autograd.record():
        inside = x.sqrt()
    with autograd.record():
        outside = x.sqrt()
    with pytest.raises(FloatingPointError, match="the gradient of sqrt gave infinity"):
        inside.backward()
    with autograd.detect_anomaly(), pytest.raises(FloatingPointError, match="gradient of sqrt"):
        outside.backward()


def test_an_input_that_was_at_fault_is_named(ctx):
    net, _ = network("hybridized")
    net[0].weight.set_data(nd.array([[1, np.nan], [1, 1]]))
    with autograd.detect_anomaly(), pytest.raises(mx.MXNetError) as error:
        net(nd.array([[np.inf, 1]]))
    assert error.match("input 0 already held infinity; the parameter fc_weight already held NaN")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_infinities_can_be_allowed(ctx, dtype):
    zero = nd.zeros(2, dtype=dtype)
    with autograd.detect_anomaly(allow_infinity=True):
        mask = zero.log()
        with pytest.raises(mx.MXNetError, match="gave NaN"):
            mask * zero
    with autograd.detect_anomaly(), pytest.raises(mx.MXNetError, match="log gave infinity"):
        zero.log()


def test_a_function_of_the_users_is_checked(ctx):
    class Broken(autograd.Function):
        def forward(self, x):
            return x + 1

        def backward(self, dy):
            return nd.array([np.nan])

    x = nd.ones(1)
    x.attach_grad()
    with autograd.detect_anomaly(), autograd.record():
        y = Broken()(x)
        with pytest.raises(mx.MXNetError, match="the gradient of Broken gave NaN"):
            y.backward()


def root_symbol():
    return sym.sqrt(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), name="root")


def test_an_executor_names_the_node_and_otherwise_computes_the_same(ctx):
    executor = root_symbol().simple_bind(ctx, data=(1, 1))
    executor.arg_dict["fc_weight"][:] = 1
    (output,) = executor.outputs
    with autograd.detect_anomaly():
        executor.forward(True, data=nd.array([[4]]))
        executor.backward()
        assert (output.asscalar(), executor.grad_dict["fc_weight"].asscalar()) == (2, 1)
        with pytest.raises(mx.MXNetError, match="sqrt 'root': sqrt gave NaN"):
            executor.forward(True, data=nd.array([[-1]]))
        executor.forward(True, data=nd.array([[0]]))
        with pytest.raises(mx.MXNetError, match="node 'root': the gradient of sqrt gave infinity"):
            executor.backward()
    assert np.isnan(executor.forward(True, data=nd.array([[-1]]))[0].asscalar())


def test_a_symbol_block_names_the_node(ctx):
    block = gluon.SymbolBlock(root_symbol(), sym.var("data"))
    block.initialize("ones")
    with autograd.detect_anomaly(), pytest.raises(mx.MXNetError, match="'root': sqrt gave NaN"):
        block(nd.array([[-2]]))


def test_healthy_training_is_unchanged(ctx):
    def trained():
        net, _ = network("hybridized")
        trainer = gluon.Trainer(net.collect_params(), "adam")
        for _ in range(2):
            with autograd.record():
                y = net(nd.array([[1, 2]]))
            y.backward()
            trainer.step(1)
        return net[0].weight.data().asnumpy()

    with autograd.detect_anomaly():
        checked = trained()
    np.testing.assert_allclose(checked, trained(), rtol=1e-6)
