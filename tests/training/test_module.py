"""Module."""

import pickle

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def test_a_module_refuses_surplus_head_gradients():
    module = mx.mod.Module(mx.sym.relu(mx.sym.var("data")), label_names=None)
    module.bind([("data", (2, 2))], inputs_need_grad=True)
    module.init_params()
    module.forward(mx.io.DataBatch([nd.ones((2, 2))]))
    with pytest.raises(mx.MXNetError, match="2 head gradients for 1 outputs"):
        module.backward([nd.ones((2, 2))] * 2)


def dense(key=None):
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"), ["data"], None


def ready(module):
    module.bind([("data", (1, 3))])
    module.init_params(mx.init.Zero())
    return module


@pytest.mark.parametrize("has_buckets", [False, True])
def test_a_partial_set_of_parameters_may_not_hide_a_misspelt_name(has_buckets):
    module = ready(mx.mod.BucketingModule(dense, 1) if has_buckets else mx.mod.Module(*dense()))
    bias, misspelt = {"fc_bias": nd.ones(2)}, {"fc_wieght": nd.ones((2, 3))}
    for given in ((bias | misspelt, {}), (bias, misspelt)):
        with pytest.warns(UserWarning, match="fc_wieght"):
            module.set_params(*given, allow_missing=True)
    module.set_params(bias | misspelt, {}, allow_missing=True, allow_extra=True)
    assert module.get_params()[0]["fc_bias"].sum() == 2
    module.set_params(module.get_params()[0] | misspelt, {})


def test_states_that_go_by_name_reach_their_parameters(tmp_path):
    states = {"fc_weight": nd.zeros((2, 3)), "fc_bias": nd.array([2, 4])}
    (tmp_path / "states").write_bytes(pickle.dumps(states))
    module = ready(mx.mod.Module(*dense()))
    module.init_optimizer(optimizer_params={"momentum": 0.5})
    module.load_optimizer_states(tmp_path / "states")
    module.update()
    assert module.get_params()[0]["fc_bias"].asnumpy().tolist() == [1, 2]


def test_a_spatial_transformer_starts_as_the_identity():
    weight, bias = nd.ones((6, 2)), nd.ones(6)
    mx.init.One()("stn_loc_weight", weight)
    mx.init.One()("stn_loc_bias", bias)
    assert weight.sum() == 0 and bias.asnumpy().tolist() == [1, 0, 0, 0, 1, 0]


def test_a_new_shape_on_every_call_keeps_the_parameters_and_few_executors(ctx):
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=2, name="c")
    net = mx.sym.SoftmaxOutput(net, multi_output=True, name="prob")
    module = mx.mod.Module(net, label_names=None, context=ctx)
    module.bind([("data", (1, 1, 5, 5))], for_training=False)
    with pytest.raises(
        mx.MXNetError, match=r"c_bias is given with shape \(3,\), but must have \(2,\)"
    ):
        module.set_params({"c_weight": mx.nd.zeros((2, 1, 3, 3)), "c_bias": mx.nd.ones(3)}, {})
    module.set_params({"c_bias": mx.nd.log(mx.nd.array([1, 3]))}, {}, allow_missing=True)
    for size in range(3, 30):
        output = module.predict(np.ones((1, 1, size, 40 - size)))
        assert output.shape == (1, 2, size - 2, 38 - size)
        np.testing.assert_allclose(output.asnumpy()[0, 1], 0.75, rtol=1e-5)
    assert len(module._exec_group._by_shapes) <= 4
