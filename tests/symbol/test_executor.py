"""The executor: its memory plan, its replay, and what it may write where."""

import itertools

import numpy as np
import pytest

import minimx as mx

from conftest import HAS_ONEDNN

SHAPES = {"data": (8, 2, 10, 9), "softmax_label": (8,)}


def layers(F, data, label, p, w):
    net = F.Convolution(data, w["conv_weight"], w["conv_bias"], kernel=(3, 3), num_filter=6)
    states = [w[f"norm_{name}"] for name in ("gamma", "beta", "moving_mean", "moving_var")]
    net = F.Activation(F.BatchNorm(net, *states, fix_gamma=False), act_type="tanh")
    net = F.Dropout(F.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="avg"), p=p)
    net = F.FullyConnected(net, w["fc_weight"], w["fc_bias"], num_hidden=4)
    return F.SoftmaxOutput(net, label)


NAMES = "conv_weight conv_bias norm_gamma norm_beta fc_weight fc_bias".split()  # noqa: SIM905
STATES = ["norm_moving_mean", "norm_moving_var"]


def symbol(p):
    variables = {name: mx.sym.var(name) for name in NAMES + STATES}
    return layers(mx.sym, mx.sym.var("data"), mx.sym.var("softmax_label"), p, variables)


def problem():
    rng = np.random.default_rng(0)
    net = symbol(0)
    arguments, _, states = net.infer_shape(**SHAPES)
    shapes = dict(zip(net.list_arguments() + STATES, arguments + states))
    weights = {
        name: rng.uniform(-0.3, 0.3, shapes[name]) + ("var" in name) for name in NAMES + STATES
    }
    batches = [(rng.normal(size=SHAPES["data"]), rng.integers(0, 4, 8)) for _ in range(20)]
    return weights, batches


def rate(step):
    return 0.1 * 0.9**step


def train_module(ctx, p):
    weights, batches = problem()
    module = mx.mod.Module(symbol(p), context=ctx)
    module.bind([("data", SHAPES["data"])], [("softmax_label", (8,))])
    module.set_params(*({n: mx.nd.array(weights[n]) for n in names} for names in (NAMES, STATES)))
    module.init_optimizer(optimizer_params={"momentum": 0.9})
    mx.random.seed(5)
    for step, (data, label) in enumerate(batches):
        module._optimizer.set_learning_rate(rate(step))
        module.forward_backward(mx.io.DataBatch([mx.nd.array(data)], [mx.nd.array(label)]))
        module.update()
    arguments, states = module.get_params()
    return {name: array.asnumpy() for name, array in (arguments | states).items()}, module


def train_eagerly(p):
    weights, batches = problem()
    arrays = {name: mx.nd.array(value) for name, value in weights.items()}
    momenta = {name: mx.nd.zeros_like(arrays[name]) for name in NAMES}
    for name in NAMES:
        arrays[name].attach_grad()
    mx.random.seed(5)
    for step, (data, label) in enumerate(batches):
        with mx.autograd.record():
            output = layers(mx.nd, mx.nd.array(data), mx.nd.array(label), p, arrays)
        output.backward()
        for name, mom in momenta.items():
            w, numbers = arrays[name], {"lr": rate(step), "momentum": 0.9, "rescale_grad": 1 / 8}
            mx.nd.sgd_mom_update(w, w.grad, mom, out=w, **numbers)
    return {name: array.asnumpy() for name, array in arrays.items()}


def assert_same(got, want):
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("p", [0, 0.4])
def test_twenty_steps_match_eager_ones_and_the_cpu(p, ctx, full_precision):
    trained, module = train_module(ctx, p)
    assert_same(trained, train_eagerly(p))
    with mx.cpu():
        assert_same(trained, train_module(mx.cpu(), p)[0])
    assert np.abs(trained["fc_weight"] - problem()[0]["fc_weight"]).max() > 0.05
    graphs = int(ctx.device_type == "gpu")
    assert mx.explain(module).graphs == dict.fromkeys(["forward", "backward", "update"], graphs)


def bound(ctx, p=0.5, **options):
    executor = symbol(p).simple_bind(ctx, **options, **SHAPES)
    weights, batches = problem()
    executor.copy_params_from(weights | dict(zip(SHAPES, batches[0])))
    return executor


def test_each_replay_draws_another_mask(ctx):
    executor = mx.sym.Dropout(mx.sym.var("x")).bind(ctx, [mx.nd.ones(500)])
    masks = [executor.forward(is_train=True)[0].asnumpy() for _ in range(5)]
    assert all((a != b).mean() > 0.3 for a, b in itertools.combinations(masks, 2))
    assert mx.explain(executor).graphs["forward"] == (ctx.device_type == "gpu")


def test_a_second_backward_gives_the_same_gradients(ctx, monkeypatch):
    monkeypatch.setenv("MXNET_ENFORCE_DETERMINISM", "1")
    mx.base.cache.clear_caches()
    executor = bound(ctx)
    for _ in range(3):
        executor.forward(is_train=True)
        states = [state.asnumpy() for state in executor.aux_arrays]
        executor.backward()
        first = [grad.asnumpy() for grad in executor.grad_arrays]
        for grad in executor.grad_arrays:
            grad[:] = np.nan
        executor.backward()
        np.testing.assert_equal([grad.asnumpy() for grad in executor.grad_arrays], first)
        np.testing.assert_equal([state.asnumpy() for state in executor.aux_arrays], states)


def test_each_gradient_obeys_its_own_request(ctx):
    once = bound(ctx, p=0)
    once.forward(is_train=True)
    once.backward()
    executor = bound(
        ctx, p=0, grad_req={"conv_weight": "add", "conv_bias": "null", "data": "write"}
    )
    for _ in range(3):
        executor.forward(is_train=True)
        executor.backward()
    assert executor.grad_dict["conv_bias"] is None
    for name, times in (("conv_weight", 3), ("data", 1)):
        want = times * once.grad_dict[name].asnumpy()
        np.testing.assert_allclose(executor.grad_dict[name].asnumpy(), want, rtol=1e-4, atol=1e-5)


def test_backward_refuses_after_a_needed_array_has_changed(ctx):
    executor = bound(ctx)
    executor.forward(is_train=True)
    executor.arg_dict["data"][0] = 0
    with pytest.raises(mx.MXNetError, match="changed after forward"):
        executor.backward()


def test_backward_follows_a_forward_in_inference_mode(ctx):
    x, grad = mx.nd.array([1, 2]), mx.nd.zeros(2)
    executor = mx.sym.Dropout(mx.sym.square(mx.sym.var("x"))).bind(ctx, [x], [grad])
    executor.forward()
    executor.backward()
    assert grad.asnumpy().tolist() == [2, 4]


def test_a_gradient_may_be_bound_to_its_own_argument(ctx):
    a, b = mx.nd.array([[1, 2], [3, 4]]), mx.nd.array([[5, 6], [7, 8]])
    executor = mx.sym.dot(mx.sym.var("a"), mx.sym.var("b")).bind(ctx, [a, b], [a, b])
    executor.forward(is_train=True)
    executor.backward()
    assert a.asnumpy().tolist() == [[11, 15], [11, 15]]
    assert b.asnumpy().tolist() == [[4, 4], [6, 6]]


def test_misaligned_and_overlapping_arrays(ctx):
    values = np.arange(40, dtype="float32")
    x = mx.nd.array(values)
    mx.nd.broadcast_mul(x[1:33], x[2:3], out=x[3:35])
    values[3:35] = values[1:33] * values[2]
    np.testing.assert_equal(x.asnumpy(), values)
    grad = mx.nd.zeros(9)
    executor = mx.sym.square(mx.sym.var("x")).bind(ctx, [x[1:9]], [grad[1:]], "add")
    for _ in range(3):
        executor.forward(is_train=True)
        executor.backward()
    np.testing.assert_equal(grad.asnumpy(), [0, *(6 * values[1:9])])


def test_a_refused_copy_changes_nothing(ctx):
    executor = bound(ctx)
    before = executor.arg_dict["fc_bias"].asnumpy()
    with pytest.raises(mx.MXNetError, match=r"conv_bias has shape \(7,\), but must have \(6,\)"):
        executor.copy_params_from({"fc_bias": mx.nd.ones(4), "conv_bias": mx.nd.ones(7)})
    np.testing.assert_equal(executor.arg_dict["fc_bias"].asnumpy(), before)


def test_explain_names_nodes_and_kernels(ctx):
    net = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), num_filter=4, cudnn_off=True, name="c")
    with mx.without_passes("all"):
        explanation = mx.explain(net.simple_bind(ctx, x=(1, 2, 5, 5)))
    rows = {row.operator: row for row in explanation.rows}
    assert {"Conv", "BiasAdd", "ConvDataGrad", "ConvWeightGrad", "BiasGrad"} <= rows.keys()
    assert rows["Conv"].node == rows["BiasGrad"].node == "c"
    on_cpu = "onednn_conv" if HAS_ONEDNN else "reference"
    assert rows["Conv"].kernel == {"cpu": on_cpu, "gpu": "im2col_conv"}[ctx.device_type]
    assert ("cudnn_conv declined: cudnn_off is set" in str(explanation)) == (
        ctx.device_type == "gpu"
    )
    with pytest.raises(mx.MXNetError, match="explain takes"):
        mx.explain(net)


def test_a_reshaped_executor_keeps_the_modes_it_was_bound_in():
    with mx.np_shape():
        executor = mx.sym.sum(mx.sym.var("x")).simple_bind(mx.cpu(), x=(3,))
    assert executor.reshape(x=(2,)).forward()[0].shape == ()


def test_a_gradient_that_is_not_requested_keeps_its_array_unwritten(ctx):
    x, y, dx, dy = (mx.nd.full(2, n) for n in (2, 3, 7, 7))
    product = mx.sym.var("x") * mx.sym.var("y")
    executor = product.bind(ctx, [x, y], [dx, dy], ["write", "null"])
    executor.backward([mx.nd.full(2, 5, dtype="int32"), mx.nd.ones(9)])  # and without forward
    assert executor.grad_dict["y"] is dy
    assert (dx.asnumpy().tolist(), dy.asnumpy().tolist()) == ([15, 15], [7, 7])


def test_a_smaller_executor_shares_the_outputs(ctx):
    executor = (mx.sym.var("x") + 1).simple_bind(ctx, x=(3,))
    executor.reshape(x=(2,)).forward()
    executor.reshape(allow_up_sizing=True, x=(4,)).forward(x=np.ones(4))
    assert executor.outputs[0].asnumpy().tolist() == [1, 1, 0]


def test_subgraph_back_ends_are_refused_by_name():
    with pytest.raises(mx.MXNetError, match="subgraph back ends"):
        mx.sym.var("x").optimize_for("MKLDNN")
