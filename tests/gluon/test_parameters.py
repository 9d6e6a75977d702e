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


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_block_computes_with_what_a_subclass_of_parameter_gives(ctx, hybridize):
    class Scaled(gluon.Parameter):
        factor = 1

        def data(self, ctx=None):
            return super().data(ctx) * self.factor

    net = nn.Dense(1, in_units=2)
    net.params._params[net.weight.name] = net.weight = Scaled(net.weight.name, shape=(1, 2))
    net.initialize("ones", ctx)
    net.hybridize(hybridize)
    for factor in (2, 3, 4):
        net.weight.factor = factor
        with autograd.record():
            y = net(mx.nd.array([[1, 2]], ctx))
        y.backward()
        assert y.asscalar() == 3 * factor
        assert net.weight.grad().asnumpy().tolist() == [[factor, 2 * factor]]
        assert net.bias.grad().asscalar() == 1


def test_a_failed_load_changes_nothing(tmp_path):
    net = pair()[0]
    before = [param.data().copy() for param in net.collect_params().values()]
    values = {key: p.data() + 1 for key, p in net._collect_params_with_prefix().items()}
    mx.nd.save(tmp_path / "x.params", values | {"3.bias": mx.nd.ones(7)})
    with pytest.raises(mx.MXNetError, match=r"x.params: .*bias has shape \(2,\).*\(7,\)"):
        net.load_parameters(tmp_path / "x.params")
    assert_same([param.data() for param in net.collect_params().values()], before)


def test_a_failed_load_names_everything_that_is_wrong(tmp_path):
    mx.nd.save(
        tmp_path / "p", {"0.weight": mx.nd.ones(1), "0.bias": mx.nd.ones(1), "9.x": mx.nd.ones(1)}
    )
    net = nn.Sequential()
    net.add(nn.Dense(2, prefix="a_"), nn.Dense(2))
    with pytest.raises(ValueError, match=r"(?s)lacks 1.weight.*for 9.x.*a_weight.*a_bias"):
        net.load_parameters(tmp_path / "p")


def test_a_parameter_without_a_value_raises_what_scripts_catch():
    param = gluon.Parameter("w", shape=1)
    with pytest.raises(ValueError, match="w has no value"):
        param.reset_ctx(mx.cpu())
    with pytest.raises(AssertionError, match="w has no value"):
        param.set_data(mx.nd.ones(1))


def test_a_failed_initializer_leaves_the_old_value():
    param = gluon.Parameter("w", shape=1)
    param.initialize("ones")
    with pytest.raises(mx.MXNetError, match="two axes"):
        param.initialize(mx.init.Xavier(), force_reinit=True)
    assert param.data().asscalar() == 1


@pytest.mark.parametrize(("dtype", "value"), [("float16", 60000), ("uint8", 200), ("float32", 0.9)])
def test_copies_that_agree_are_saved_as_they_are(tmp_path, dtype, value):
    params = gluon.ParameterDict()
    params.get("w", shape=1, dtype=dtype, grad_req="null", init=mx.init.Constant(value))
    params.initialize(ctx=[mx.cpu(index) for index in range(3)])
    params.save(tmp_path / "p")
    assert mx.nd.load(tmp_path / "p")["w"].asnumpy() == np.array(value, dtype)


def test_a_misspelt_attribute_is_refused():
    params = nn.Dense(1).collect_params()
    with pytest.raises(ValueError, match="did you mean 'lr_mult'"):
        params.setattr("lr_mul", 0)


def holder(container):
    net, layer = gluon.Block(), nn.Dense(1, in_units=1)
    layer.initialize()
    net.held = container(layer)
    return net, layer


@pytest.mark.filterwarnings("ignore:.*not its children")
@pytest.mark.parametrize("save", ["save_parameters", "save_params"])
@pytest.mark.parametrize("container", [lambda x: [x], lambda x: {"a": (x,)}, lambda x: [x.weight]])
def test_what_is_only_in_a_container_is_not_left_out_of_a_file(tmp_path, container, save):
    outer = nn.Sequential(prefix="")
    net, layer = holder(container)
    outer.add(net)
    with pytest.raises(mx.MXNetError, match=r"Block\.held would not be saved"):
        getattr(outer, save)(tmp_path / "p")
    outer.add(layer)
    getattr(outer, save)(tmp_path / "p")
    assert len(mx.nd.load(tmp_path / "p")) == 2


def test_a_parameter_that_is_no_attribute_is_not_left_out_of_a_file(tmp_path):
    net = gluon.Block()
    net.params.get("weight", shape=1)
    net.initialize()
    with pytest.raises(mx.MXNetError, match="would not be saved"):
        net.save_parameters(tmp_path / "p")


@pytest.mark.parametrize("kind", [nn.BatchNorm, nn.LayerNorm, nn.InstanceNorm, nn.GroupNorm])
def test_a_grad_req_for_all_does_not_train_what_a_norm_was_told_to_keep(kind):
    params = kind(scale=False, center=False).collect_params()
    params.setattr("grad_req", "add")
    assert {param.grad_req for param in params.values()} == {"null"}


def test_a_symbol_block_lists_its_statistics_last():
    x = mx.sym.var("x")
    y = mx.sym.FullyConnected(mx.sym.BatchNorm(x, name="a"), num_hidden=1, no_bias=True, name="b")
    names = ["a_gamma", "a_beta", "b_weight", "a_moving_mean", "a_moving_var"]
    assert list(gluon.SymbolBlock(y, x).collect_params()) == names


def test_a_symbol_blocks_statistics_take_no_gradient_and_its_factors_hold():
    x, gamma = mx.sym.var("x"), mx.sym.var("gamma", lr_mult=0.5, wd_mult=0)
    params = gluon.SymbolBlock(mx.sym.BatchNorm(x, gamma, name="n"), x).collect_params()
    params.setattr("grad_req", "add")
    assert [param.grad_req for param in params.values()] == ["add", "add", "null", "null"]
    assert (params["gamma"].lr_mult, params["gamma"].wd_mult) == (0.5, 0)


@pytest.mark.parametrize(("text", "weight"), [(mx.init.Constant(3).dumps(), 3), ("<an object>", 2)])
def test_an_operators_initializer_is_for_its_weight(text, weight):
    x = mx.sym.var("x")
    block = gluon.SymbolBlock(mx.sym.FullyConnected(x, num_hidden=1, attr={"__init__": text}), x)
    block.initialize(mx.init.Constant(2))
    assert block(mx.nd.ones((1, 1))).asscalar() == weight


def test_a_trainer_refuses_to_leave_out_layers_in_a_list():
    net = mx.gluon.Block()
    net.layers = [mx.gluon.nn.Dense(1, in_units=1)]
    net.layers[0].initialize()
    with pytest.warns(UserWarning), pytest.raises(mx.MXNetError, match="would not be trained"):
        mx.gluon.Trainer(net.collect_params(), "sgd")


@pytest.mark.parametrize("given", [(), ("xavier",)])
def test_verbose_holds_for_one_call_of_initialize(given, caplog):
    caplog.set_level("INFO")
    nn.Dense(1, in_units=1, prefix="loud_").initialize(*given, verbose=True)
    nn.Dense(1, in_units=1, prefix="quiet_").initialize(*given)
    assert "loud_weight" in caplog.text and "quiet_" not in caplog.text


def test_a_batch_cannot_be_split_into_no_parts():
    with pytest.raises(ValueError, match="num_slice must be at least 1"):
        gluon.utils.split_and_load(mx.nd.ones(2), [])
