"""Training that resumes from a checkpoint equals unbroken training."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd


def start(first_number, dtype):
    """With 8 as the first number, the layer "dense10_" sorts before "dense8_"."""
    net = gluon.nn.HybridSequential()
    for number in range(first_number, first_number + 4):
        net.add(
            gluon.nn.Dense(4, "tanh", in_units=4, prefix=f"dense{number}_"), gluon.nn.Dropout(0.3)
        )
    net.cast(dtype)
    net.initialize(mx.init.Xavier())
    options = {"learning_rate": 0.01, "multi_precision": True}
    return net, gluon.Trainer(net.collect_params(), "adam", options)


def train(net, trainer, dtype):
    x = nd.array(np.random.default_rng(0).normal(size=(8, 4)), dtype=dtype)
    for _ in range(4):
        with autograd.record():
            loss = (net(x) - x).square()
        loss.backward()
        trainer.step(8)
    return net(x).asnumpy()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("states_first", [False, True])
def test_with_other_names_dropout_and_masters(dtype, states_first, ctx, tmp_path):
    net, trainer = start(0, dtype)
    train(net, trainer, dtype)
    net.save_parameters(tmp_path / "p")
    trainer.save_states(tmp_path / "s")
    unbroken = train(net, trainer, dtype)
    mx.random.seed(99)
    net, trainer = start(8, dtype)
    loads = [
        lambda: net.load_parameters(tmp_path / "p"),
        lambda: trainer.load_states(tmp_path / "s"),
    ]
    for load in reversed(loads) if states_first else loads:
        load()
    np.testing.assert_array_equal(train(net, trainer, dtype), unbroken)


def test_states_of_other_parameters_are_refused(tmp_path):
    start(0, "float32")[1].save_states(tmp_path / "s")
    trainer = gluon.Trainer(gluon.nn.Dense(1).collect_params(), "adam")
    with pytest.raises(mx.MXNetError, match="states of 8 parameters, not 2"):
        trainer.load_states(tmp_path / "s")


def one_weight(optimizer, dtype="float32", **options):
    weight = gluon.Parameter("weight", shape=1, dtype=dtype, init=mx.init.Constant(2))
    weight.initialize()
    trainer = gluon.Trainer([weight], optimizer, options)

    def step():
        with autograd.record():
            loss = weight.data() * 2
        loss.backward()
        trainer.step(1)
        return float(weight.data())

    return weight, step


@pytest.mark.parametrize("optimizer", ["sgd", "sgld"])
def test_a_master_follows_a_weight_that_is_set(optimizer, ctx):
    weight, step = one_weight(optimizer, "float16", learning_rate=1e-3, multi_precision=True)
    step()
    weight.data()[:] = 8
    assert step() == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize(
    "optimizer", ["sgd", "adam", "adadelta", "ftml", "ftrl", "rmsprop", "lamb"]
)
def test_a_factor_of_zero_freezes_a_parameter(optimizer, ctx):
    weight, step = one_weight(optimizer)
    weight.lr_mult = 0
    assert [step(), step()] == [2, 2]
    weight.lr_mult = 1
    assert -5 < step() < 2


def test_a_variables_factor_reaches_an_optimizer_object():
    weight = mx.sym.var("weight", lr_mult=0)
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), weight, num_hidden=1, name="fc")
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (1, 1))])
    module.init_params(mx.init.One())
    module.init_optimizer(optimizer=mx.optimizer.SGD(learning_rate=1.0))
    module.forward_backward(mx.io.DataBatch([nd.ones((1, 1))]))
    module.update()
    assert {n: float(a) for n, a in module.get_params()[0].items()} == {"weight": 1, "fc_bias": -1}
