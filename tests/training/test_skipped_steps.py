"""A step that overflows in float16 changes nothing."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd
from minimx.backends import Device
from minimx.contrib import amp
from minimx.ops.core.options import process

OVERFLOWS = [False, True, True, False, False, True, False, False, False, True, False, False]


@pytest.fixture(autouse=True)
def float16():
    amp.init()
    yield
    process.update(precision=None)


def network():
    mx.random.seed(0)
    net = gluon.nn.HybridSequential(prefix="net_")  # Nadam depends on the order of the names
    with net.name_scope():
        net.add(gluon.nn.Dense(4, use_bias=False), gluon.nn.BatchNorm(), gluon.nn.Dense(2))
    net.initialize()
    return net


def options():
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
    return {"learning_rate": 0.1, "lr_scheduler": schedule}


def batches(overflows):
    rng = np.random.default_rng(0)
    for overflow in overflows:
        yield nd.full((8, 3), 1e9) if overflow else nd.array(rng.normal(size=(8, 3)))


def with_trainer(overflows, optimizer, hybridized):
    net = network()
    net.hybridize(hybridized)
    trained = net.collect_params(".*(weight|bias|gamma|beta)")
    trainer = gluon.Trainer(trained, optimizer, options())
    amp.init_trainer(trainer)
    trainer._amp_loss_scaler.values = 64, 0
    for x in batches(overflows):
        with autograd.record(), amp.scale_loss((net(x) - 1).square().mean(), trainer) as loss:
            loss.backward()
        trainer.step(1)
    values = [param.data().asnumpy() for param in net.collect_params().values()]
    return values, trainer._updater


def with_module(overflows, optimizer, hybridized):
    symbol = mx.sym.LinearRegressionOutput(network()(mx.sym.var("data")), name="softmax")
    module = mx.mod.Module(symbol, context=mx.current_context())
    module.bind([("data", (8, 3))], [("softmax_label", (8, 2))])
    module.init_params()
    module.init_optimizer(optimizer=optimizer, optimizer_params=options())
    module._updater.scaler.values = 64, 0
    for x in batches(overflows):
        module.forward_backward(mx.io.DataBatch([x], [nd.ones((8, 2))]))
        module.update()
    return [a.asnumpy() for part in module.get_params() for a in part.values()], module._updater


@pytest.mark.parametrize("optimizer", ["adam", "nadam", "sgd", "lamb"])
@pytest.mark.parametrize(
    ("train", "hybridized"), [(with_trainer, False), (with_trainer, True), (with_module, True)]
)
@pytest.mark.parametrize("lag", [0, 5])
def test_training_equals_that_without_the_skipped_steps(
    train, hybridized, optimizer, lag, ctx, monkeypatch
):
    """With a lag, the host learns of a skip only some steps later, as it does from a GPU."""
    expected, _ = train([False] * OVERFLOWS.count(False), optimizer, hybridized)
    started, read_later = [], Device.read_later

    def lagging(device, buffer):
        started.append(read_later(device, buffer))
        number = len(started)
        return lambda wait: (
            started[number - 1](True) if wait or len(started) >= number + lag else None
        )

    monkeypatch.setattr(Device, "read_later", lagging)
    got, updater = train(OVERFLOWS, optimizer, hybridized)
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3, atol=1e-4)
    assert updater.progress()[1]["num_update"] == OVERFLOWS.count(False)


def test_a_skip_does_not_undo_the_scripts_own_write(ctx):
    net = network()
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    amp.init_trainer(trainer)
    for x in batches([True, True]):
        with autograd.record(), amp.scale_loss(net(x).sum(), trainer) as loss:
            loss.backward()
        trainer.step(1)
        assert net[1].running_mean.data().asnumpy().tolist() in ([0] * 4, [7] * 4)
        expected = net[1].running_mean.data().asnumpy().tolist()
        net[1].running_mean.data()[:] = 7
    assert expected == [7] * 4


@pytest.mark.gpu
def test_steps_do_not_wait_for_the_gpu():
    import cupy

    with mx.gpu():
        net, x, busy = network(), nd.ones((8, 3)), nd.ones((8192, 8192), dtype="float64")
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", options())
    amp.init_trainer(trainer)
    for is_warm in [False] * 3 + [True]:
        nd.waitall()
        for _ in range(20 * is_warm + 1):
            nd.dot(busy, busy)
        behind = cupy.cuda.Stream.null.record()
        for _ in range(8):
            with autograd.record(), amp.scale_loss(net(x).sum(), trainer) as loss:
                loss.backward()
            trainer.step(1)
    assert not behind.done
