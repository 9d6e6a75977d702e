"""Mixed precision."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon
from minimx.contrib import amp
from minimx.ops.core.options import process

nn = gluon.nn
RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.normal(size=(16, 3, 8, 8)), RNG.integers(0, 4, 16)


@pytest.fixture(autouse=True)
def back_to_float32():
    yield
    process.update(precision=None)


def network(hybridize=True):
    mx.random.seed(0)
    np.random.seed(0)
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Conv2D(6, 3), nn.BatchNorm(), nn.Activation("tanh"), nn.AvgPool2D(), nn.Dense(4))
    net.initialize(mx.init.Xavier())
    net.hybridize(hybridize)
    return net


def step(net, trainer, images=IMAGES, factor=1, before_update=lambda: None):
    dtype = net[0].weight.dtype
    with autograd.record():
        scores = net(mx.nd.array(images, dtype=dtype))
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(scores, mx.nd.array(LABELS)) * factor
        if process.options.precision:
            with amp.scale_loss(loss, trainer) as scaled:
                autograd.backward(scaled)
        else:
            loss.backward()
    before_update()
    trainer.step(len(images) * factor)
    return loss.mean().asscalar() / factor


def trainer_for(net, optimizer="sgd", **options):
    options = {"learning_rate": 0.1, "momentum": 0.9} | options if optimizer == "sgd" else None
    trainer = gluon.Trainer(net.collect_params(), optimizer, options)
    if process.options.precision:
        amp.init_trainer(trainer)
    return trainer


def weights(net):
    return np.concatenate([p.data().asnumpy().ravel() for p in net.collect_params(".*t$").values()])


def scale_of(trainer):
    return trainer._amp_loss_scaler.loss_scale


def with_scale(trainer, scale, good_steps=0):
    if trainer._amp_loss_scaler:
        trainer._amp_loss_scaler.values = scale, good_steps
    return trainer


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("hybridize", [False, True])
def test_gluon_trains_as_in_float32(dtype, hybridize, ctx):
    net = network()
    trainer = trainer_for(net)
    exact = [step(net, trainer) for _ in range(8)]
    amp.init(dtype)
    net = network(hybridize)
    trainer = with_scale(trainer_for(net), 128)
    np.testing.assert_allclose([step(net, trainer) for _ in range(8)], exact, atol=0.03)
    assert exact[-1] < exact[0] / 2
    assert {param.data().dtype for param in net.collect_params().values()} == {np.float32}
    assert np.dtype(net(mx.nd.array(IMAGES)).dtype).name == dtype


def test_each_operator_gets_its_type(ctx):
    amp.init(fp32_ops=["relu"], conditional_fp32_ops=[("Activation", "act_type", ["tanh"])])
    x = mx.nd.ones((2, 3))
    half = mx.nd.FullyConnected(x, x, num_hidden=2, no_bias=True)
    results = [half, half.exp(), mx.nd.Activation(half, "sigmoid"), half.relu()]
    results += [mx.nd.Activation(half, "tanh"), half + x[:, :2], half.astype("float64").relu()]
    assert [np.dtype(y.dtype).itemsize for y in results] == [2, 2, 2, 4, 4, 4, 8]


class Plain(mx.optimizer.Optimizer):
    def update(self, index, weight, grad, state):
        weight -= 0.1 * self.rescale_grad * grad


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lamb", Plain])
def test_an_overflow_skips_the_step_and_halves_the_scale(optimizer, ctx):
    amp.init()
    net = network()
    trainer = trainer_for(net, optimizer() if optimizer is Plain else optimizer)
    step(net, with_scale(trainer, 64))
    before = weights(net)
    for halvings in (1, 2, 3):
        step(net, trainer, factor=1e9)
        assert scale_of(trainer) == 64 / 2**halvings
    np.testing.assert_equal(weights(net), before)
    step(net, with_scale(trainer, 8, good_steps=1999))
    assert scale_of(trainer) == 16
    assert 0 < np.abs(weights(net) - before).max() < 0.2


def test_the_scale_saves_small_gradients_and_unscale_gives_the_true_ones(ctx):
    found = []
    for is_mixed in (False, True):
        if is_mixed:
            amp.init()
        net = network()
        trainer = trainer_for(net)

        def look(net=net, trainer=trainer, is_mixed=is_mixed):
            if is_mixed:
                amp.unscale(trainer)
            found.append(net[0].weight.grad().asnumpy() * 1e8)

        step(net, trainer, factor=1e-8, before_update=look)
        found.append(weights(net))
    np.testing.assert_allclose(found[2], found[0], atol=0.02 * np.abs(found[0]).max())
    np.testing.assert_allclose(found[3], found[1], atol=1e-3)


def test_the_scale_is_saved_with_the_states(ctx, tmp_path):
    amp.init()
    net = network()
    step(net, trainer := with_scale(trainer_for(net), 32, good_steps=7))
    trainer.save_states(tmp_path / "states")
    (resumed := trainer_for(net)).load_states(tmp_path / "states")
    assert resumed._amp_loss_scaler.values == (32, 8)


def test_a_cast_network_keeps_float32_masters(ctx):
    net = network()
    net.cast("float16")
    trainer = trainer_for(net, multi_precision=True)
    with autograd.record():
        net(mx.nd.array(IMAGES, dtype="float16")).square().backward()
    trainer.step(16)
    states = trainer._updater.states.values()
    assert {a.dtype for state in states if isinstance(state, tuple) for a in state} == {np.float32}
    assert net[0].weight.data().dtype == np.float16


@pytest.mark.parametrize("contexts", [1, 2])
@pytest.mark.parametrize("head", ["SoftmaxOutput", "MakeLoss", "plain"])
def test_a_module_scales_its_own_loss(head, contexts, ctx):
    scores, label = network()(mx.sym.var("data")), mx.sym.var("softmax_label")
    loss = -mx.sym.pick(mx.sym.log_softmax(scores), label)
    symbol = {
        "SoftmaxOutput": mx.sym.SoftmaxOutput(scores, label, grad_scale=1e-8),
        "MakeLoss": mx.sym.MakeLoss(loss, grad_scale=1e-8),
        "plain": loss * 1e-8,
    }[head]
    devices = [ctx, mx.cpu(1)][:contexts]
    batch, found = mx.io.DataBatch([mx.nd.array(IMAGES)], [mx.nd.array(LABELS)]), []
    for is_mixed in (False, True):
        if is_mixed:
            amp.init()
        mx.random.seed(0)
        module = mx.mod.Module(symbol, context=devices)
        module.bind([("data", IMAGES.shape)], [("softmax_label", (16,))])
        module.init_params(mx.init.Xavier())
        module.init_optimizer(optimizer_params={"rescale_grad": 1e7, "learning_rate": 0.1})
        for _ in range(3):
            module.forward_backward(batch)
            grad = module._exec_group.grad_arrays[0][0].asnumpy() * 1e8
            module.update()
        found.append((grad, module.get_params()[0]["net_conv0_weight"].asnumpy()))
    for mixed, exact in zip(*found):
        np.testing.assert_allclose(mixed, exact, atol=0.03 * np.abs(exact).max())
    assert module._updater.scaler.values == (2**16, 3)


def test_mistakes_are_named():
    trainer = gluon.Trainer(network().collect_params(), "sgd")
    with pytest.raises(mx.MXNetError, match=r"call amp\.init first"):
        amp.init_trainer(trainer)
    with pytest.raises(mx.MXNetError, match="init_trainer"), amp.scale_loss([], trainer):
        pass
    with pytest.raises(mx.MXNetError, match="float16 or bfloat16, not float64"):
        amp.init("float64")
    with pytest.raises(mx.MXNetError, match="no operator 'Convolutoin'"):
        amp.init(fp32_ops=["Convolutoin"])


def test_a_module_keeps_the_precision_that_it_was_bound_with():
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
    module.bind([("data", (4, 5))], [("softmax_label", (4,))])
    module.init_params()
    amp.init()
    module.forward_backward(mx.io.DataBatch([mx.nd.ones((3, 5))], [mx.nd.zeros(3)]))
    assert "float16" not in str(mx.explain(module))
