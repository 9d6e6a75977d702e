"""The `*_update` operators and the rarer optimizers, where MXNet's records do not reach."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd
from minimx.imperative import dispatch


def values(*arrays):
    return [array.asnumpy().tolist() for array in arrays]


@pytest.mark.parametrize("scale", [0, np.inf, np.nan])
def test_adamw_changes_nothing_after_an_overflow(scale, ctx):
    weight, mean, var, master = nd.ones(2, dtype="float16"), nd.ones(2), nd.ones(2), nd.ones(2)
    grad = nd.array([np.inf, 1], dtype="float16")
    nd.contrib.mp_adamw_update(weight, grad, mean, var, master, scale, 0.1, 1, wd=0.5, out=weight)
    assert values(weight, mean, var, master) == [[1, 1]] * 4


def test_lamb_keeps_steps_that_are_too_small_for_the_weight(ctx):
    weight, master, one = nd.ones(1, dtype="float16"), nd.ones(1), nd.ones(1)
    for _ in range(16):
        nd.mp_lamb_update_phase2(weight, one, one, one, master, lr=2**-14, out=weight)
    assert values(weight, master) == [[1 - 2**-10]] * 2


def test_a_schedule_needs_no_new_plans(ctx):
    lists = [[nd.ones(2), nd.ones(3)] for _ in range(4)]
    plans = []
    for step in range(1, 4):
        rates = [0.1 / step, 0.2 / step]
        nd.contrib.multi_adamw_update(*lists, 1.0, rates, [0, 0], rates, out=lists[0])
        nd.contrib.multi_lamb_update(*lists, [step, step], rates, [0, 0], out=lists[0])
        plans.append(len(dispatch._traced_calls))
    assert plans[0] == plans[2]


def test_one_flag_covers_several_checks(ctx):
    flag, finite = nd.ones(1), nd.ones(3, dtype="float16")
    seen = []
    for array in (finite, finite / 0, finite):
        nd.multi_all_finite(finite, array, num_arrays=2, init_output=False, out=flag)
        seen.append(flag.asscalar())
    assert seen == [1, 0, 0]
    assert nd.all_finite(finite, out=flag).asscalar() == 1


def test_squares_are_summed_beyond_16_bits(ctx):
    assert values(nd.multi_sum_sq(nd.full(2, 512, dtype="float16"), num_arrays=1)) == [[2**19]]


def test_reset_arrays_clears_nan_too(ctx):
    arrays = nd.array([np.nan, 1]), nd.ones((1, 1), dtype="int32")
    nd.reset_arrays(*arrays, num_arrays=2)
    assert values(*arrays) == [[0, 0], [[0]]]


def test_adamw_decays_apart_from_the_gradient(ctx):
    updater = mx.optimizer.get_updater(mx.optimizer.create("adamw", learning_rate=0.1, wd=0.5))
    weight = nd.array([2, 2])
    updater([0], [nd.array([-300, 0])], [weight])
    np.testing.assert_allclose(weight.asnumpy(), [2, 1.9], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lars", {"momentum": 0.9, "eta": 0.5}),
        ("lbsgd", {"momentum": 0.9, "batch_scale": 2}),
        ("dcasgd", {"momentum": 0.9}),
        ("dcasgd", {}),
        ("groupadagrad", {}),
    ],
)
def test_weights_step_together_as_alone_and_resume(name, options, ctx):
    def train(count, pause=None):
        updater = mx.optimizer.get_updater(mx.optimizer.create(name, **options))
        weights = [nd.ones((2, 3)) for _ in range(count)]
        for step in range(6):
            if step == pause:
                saved = updater.get_states(dump_optimizer=True)
                updater = mx.optimizer.get_updater(mx.optimizer.SGD())
                updater.set_states(saved)
            updater.optimizer.set_learning_rate(0.1 / (1 + step))
            grads = [nd.arange(step, step + 6).reshape((2, 3)) for _ in weights]
            updater(list(range(count)), grads, weights)
        return weights[-1].asnumpy()

    alone = train(1)
    assert abs(alone - 1).min() > 1e-3
    np.testing.assert_allclose(train(5, pause=3), alone, rtol=1e-6)


def test_group_adagrad_refuses_a_weight_decay():
    updater = mx.optimizer.get_updater(mx.optimizer.contrib.GroupAdaGrad(wd=0.1))
    with pytest.raises(mx.MXNetError, match="no weight decay"):
        updater(0, nd.ones((2, 2)), nd.ones((2, 2)))
