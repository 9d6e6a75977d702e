"""Parameters: their types, values and files."""

import copy

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon
from minimx.gluon import nn


def test_cast_reaches_a_parameter_that_was_assigned():
    block = gluon.Block()
    block.weight = gluon.Parameter("weight", shape=(2,))
    block.initialize()
    block.cast("float16")
    assert block.weight.data().dtype == np.float16


class Scale(nn.HybridBlock):
    def __init__(self, dtype):
        super().__init__()
        self.factor = self.params.get("factor", shape=2, dtype=dtype, init="ones")

    def hybrid_forward(self, F, x, factor):
        return x * factor


@pytest.mark.parametrize("is_initialized", [False, True])
def test_infer_type_settles_open_dtypes_and_checks_the_others(is_initialized):
    net, x = Scale(None), mx.nd.ones(2, dtype="float64")
    net.hybridize()
    if is_initialized:
        net.initialize()
        net(x.astype("float32"))
    net.infer_type(x)
    if not is_initialized:
        net.initialize()
    assert net(x).dtype == net.factor.data().dtype == np.float64
    with pytest.raises(mx.MXNetError, match="float32"):
        Scale("float32").infer_type(x)


def test_values_that_do_not_fit_are_assertion_errors():
    net = nn.Dense(2, in_units=2)
    net.initialize()
    with pytest.raises(AssertionError, match="cannot take"):
        net.weight.set_data(mx.nd.ones((3, 3)))
    with pytest.raises(AssertionError, match="allow_missing"):
        net.params.load_dict({})


def test_gradients_and_states_are_where_scripts_look_for_them():
    param = gluon.Parameter("w", shape=2)
    assert param._grad is None
    param.initialize()
    trainer = gluon.Trainer([param], "sgd", {"learning_rate": 1, "momentum": 0.5})
    with autograd.record():
        (param.data() * 3).backward()
    trainer.step(1)
    assert param._grad[0] is param.grad()
    assert not trainer._update_on_kvstore
    assert trainer._updaters[0].states[0].asnumpy().tolist() == [-3, -3]


def pair():
    """An eager network, and a hybridized copy that has been called often enough to replay."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, activation="tanh"), nn.Flatten(), nn.Dense(5, "tanh"), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    net(batch(0))
    hybrid = copy.deepcopy(net)
    hybrid.hybridize()
    for _ in range(3):
        with autograd.record():
            y = hybrid(batch(0))
        y.backward()
    return net, hybrid


def batch(seed):
    return mx.nd.array(np.random.default_rng(seed).normal(size=(3, 2, 5, 5)))


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-4, atol=1e-5)


def test_a_failed_load_changes_nothing(tmp_path):
    net = pair()[0]
    before = [param.data().copy() for param in net.collect_params().values()]
    values = {key: p.data() + 1 for key, p in net._collect_params_with_prefix().items()}
    mx.nd.save(tmp_path / "x.params", values | {"3.bias": mx.nd.ones(7)})
    with pytest.raises(mx.MXNetError, match=r"x.params: .*bias has shape \(2,\).*\(7,\)"):
        net.load_parameters(tmp_path / "x.params")
    assert_same([param.data() for param in net.collect_params().values()], before)
