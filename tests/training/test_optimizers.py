"""One launch for all tensors, subclasses, and saved states."""

import os
import pickle

import numpy as np
import pytest

import minimx as mx

NAMES = sorted(
    name
    for name, kind in mx.optimizer.Optimizer.opt_registry.items()
    if "minimx" in kind.__module__ and name != "sgld"  # which is random
)


def arrays(shapes, seed, dtype):
    rng = np.random.default_rng(seed)
    return [mx.nd.array(rng.normal(size=shape), dtype=dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", NAMES)
def test_all_tensors_at_once_agree_with_one_at_a_time(name, dtype, ctx):
    shapes, results = [(3, 5), (1,), (2049,), *[(2,)] * 40], []
    for at_once in (True, False):
        schedule = mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=0.1)
        options = {"lr_scheduler": schedule, "wd": 0.1, "clip_gradient": 1, "multi_precision": True}
        if name == "groupadagrad":
            del options["wd"]  # which it refuses
        update = mx.optimizer.get_updater(mx.optimizer.create(name, **options))
        weights, grads = arrays(shapes, 0, dtype), arrays(shapes, 1, dtype)
        for _ in range(4):
            if at_once:
                update(list(range(len(shapes))), grads, weights)
            else:
                for index, pair in enumerate(zip(grads, weights)):
                    update(index, *pair)
        results.append(np.concatenate([weight.asnumpy().ravel() for weight in weights]))
        if at_once and name not in ("lamb", "lars", "lbsgd", "groupadagrad"):  # which reduce
            (batch,) = update.optimizer._batches.values()
            assert sum(step.plan is not None for step in batch.bound.frame.program.steps) == 1
    np.testing.assert_allclose(*results, rtol=1e-4 if dtype == "float32" else 2e-3, atol=1e-5)


def test_sgld_takes_half_a_step_and_adds_noise(ctx):
    optimizer = mx.optimizer.SGLD(learning_rate=0.25, wd=1, clip_gradient=3)
    weight = mx.nd.ones(5, ctx)
    mx.random.seed(1)
    mx.optimizer.get_updater(optimizer)([0], [mx.nd.full(5, 9, ctx)], [weight])
    mx.random.seed(1)
    np.testing.assert_allclose(weight, 0.5 + mx.nd.random.normal(0, 0.5, 5, ctx=ctx), atol=1e-6)


class Halving(mx.optimizer.SGD):
    def update(self, index, weight, grad, state):
        super().update(index, weight, grad / 2, state)


def test_a_subclass_keeps_its_own_update_and_its_states_load():
    update, weight = mx.optimizer.get_updater(Halving(learning_rate=1.0)), mx.nd.zeros(2)
    update([0], [mx.nd.ones(2)], [weight])
    assert weight.asnumpy().tolist() == [-0.5, -0.5]
    other = mx.optimizer.get_updater(mx.optimizer.SGD())
    other.set_states(update.get_states(dump_optimizer=True))
    assert (type(other.optimizer), other.optimizer.num_update) == (Halving, 1)


def test_loading_states_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(mx.MXNetError, match="mkdir; only arrays"):
        mx.optimizer.get_updater(mx.optimizer.SGD()).set_states(pickle.dumps({0: Trap()}))
    assert not (tmp_path / "made").exists()


def test_a_module_resumes_exactly(ctx, tmp_path):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")
    net = mx.sym.SoftmaxOutput(net, name="softmax")
    data = mx.io.NDArrayIter(np.random.normal(size=(12, 4)), np.arange(12) % 3, 4)

    def fit(module, first, last):
        options = {"lr_scheduler": mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1)}
        mx.random.seed(0)
        module.fit(
            data, optimizer="adam", optimizer_params=options, begin_epoch=first, num_epoch=last
        )
        return module

    unbroken = fit(mx.mod.Module(net, context=ctx), 0, 3)
    fit(mx.mod.Module(net, context=ctx), 0, 1).save_checkpoint(tmp_path / "net", 1, True)
    resumed = fit(mx.mod.Module.load(tmp_path / "net", 1, True, context=ctx), 1, 3)
    for name, value in unbroken.get_params()[0].items():
        np.testing.assert_array_equal(resumed.get_params()[0][name], value)


@pytest.mark.parametrize("name", ["sgd", "adam", "rmsprop", "ftrl"])
def test_a_rate_that_was_given_comes_before_a_default(name):
    def first_rate(schedule, **options):
        return mx.optimizer.create(name, lr_scheduler=schedule, **options).learning_rate

    schedules = mx.lr_scheduler
    assert first_rate(schedules.CosineScheduler(9, base_lr=0.3)) == 0.3
    assert first_rate(schedules.FactorScheduler(9, base_lr=0.3)) == 0.3
    assert first_rate(schedules.CosineScheduler(9), learning_rate=0.001) == 0.001
    assert first_rate(schedules.FactorScheduler(9)) == mx.optimizer.create(name).learning_rate
