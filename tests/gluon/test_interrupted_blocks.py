"""Ctrl-C at any point leaves a block or a module as it was before the call, or as after it.

MINIMX_FUZZ=N tries N points of each call, in the place of a few.
"""

import inspect
import os
import random
import sys

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd
from minimx.gluon import nn

POINTS = int(os.environ.get("MINIMX_FUZZ", "12"))


def interrupted(call, point):
    """Interrupt at this call inside minimx. Lists each call and its caller's module."""
    calls = []

    def profile(frame, event, arg):
        is_ours = frame.f_globals.get("__name__", "").startswith("minimx")
        is_generator = (
            frame.f_code.co_flags & inspect.CO_GENERATOR
        )  # closing one swallows the interruption
        if event == "call" and is_ours and not is_generator and frame.f_code.co_name != "__del__":
            calls.append((frame.f_code.co_name, frame.f_back.f_globals["__name__"]))
            if len(calls) == point:
                raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return calls


def at_random_points(prepare):
    """For each point, what `prepare` made after its call was interrupted there."""
    for _ in range(2):  # the second time, with the caches that the first has filled
        calls = interrupted(prepare()[1], None)
    assert len(calls) > 20
    points = random.Random(0).sample(range(1, len(calls) + 1), min(POINTS, len(calls)))
    # A block's scopes are left at few points, which chance would miss.
    leaving = "__exit__", "minimx.gluon.hybrid_block"
    points += [n for n, call in enumerate(calls, 1) if call == leaving]
    for point in points:
        subject, call = prepare()
        context, names = mx.current_context(), mx.name.current()
        interrupted(call, point)
        assert mx.current_context() is context and mx.name.current() is names
        assert nn.Flatten(prefix="top_").prefix == "top_"
        yield subject


def network(value=None, is_hybrid=True, is_deferred=False):
    net, size = nn.HybridSequential(prefix="net_"), 0 if is_deferred else 2
    with net.name_scope():
        net.add(nn.Conv2D(2, 1, in_channels=size), nn.BatchNorm(in_channels=size))
        net.add(nn.Dense(1, in_units=size))
    net.hybridize(is_hybrid)
    if value is not None:
        net.initialize(mx.init.Constant(value))
    return net


def state(net):
    """Its values, and what it makes of a batch, after a backward pass has shown it to work."""
    like = net[0].weight.data()
    x = nd.ones((2, 2, 1, 1), like.context, like.dtype)
    with autograd.record(train_mode=False):
        y = net(x)
    y.backward()
    params = net.collect_params().values()
    arrays = [y, net(x), net[0].weight.grad(), *(param.data() for param in params)]
    return [(array.context, array.dtype, array.asnumpy().round(3).tolist()) for array in arrays]


CHANGES = {
    "load": lambda net, path: net.load_parameters(path),
    "load elsewhere": lambda net, path: net.load_parameters(path, mx.cpu(1)),
    "initialize": lambda net, path: net.initialize(mx.init.Constant(3), force_reinit=True),
    "cast": lambda net, path: net.cast("float16"),
    "reset_ctx": lambda net, path: net.collect_params().reset_ctx(mx.cpu(1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_interrupted_change_is_made_wholly_or_not_at_all(ctx, tmp_path, change):
    network(2).save_parameters(tmp_path / "p")

    def prepare():
        net = network(1)
        state(net)
        return net, lambda: CHANGES[change](net, tmp_path / "p")

    net, call = prepare()
    before = state(net)
    call()
    after = state(net)
    assert before != after
    for net in at_random_points(prepare):
        assert state(net) in (before, after)


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_an_interrupted_first_call_can_be_made_again(ctx, is_hybrid):
    def prepare():
        net = network(1, is_hybrid, is_deferred=True)
        return net, lambda: net(nd.ones((2, 2, 1, 1)))

    want = state(network(1))
    for net in at_random_points(prepare):
        net(nd.ones((2, 2, 1, 1)))
        assert state(net) == want


def test_an_interrupted_load_into_a_new_block_can_be_made_again(ctx, tmp_path):
    network(2).save_parameters(tmp_path / "p")

    def prepare():
        net = network(is_deferred=True)
        return net, lambda: net.load_parameters(tmp_path / "p", ctx)

    for net in at_random_points(prepare):
        assert len({param._data is None for param in net.collect_params().values()}) == 1
        net.load_parameters(tmp_path / "p", ctx)
        assert state(net) == state(network(2))


def test_interrupted_set_params_leaves_a_module_with_one_set_of_values(ctx):
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="fc")

    def values(number):
        return {"fc_weight": nd.full((1, 2), number), "fc_bias": nd.full(1, number)}, {}

    def outputs(module):
        module.forward(mx.io.DataBatch([nd.ones((2, 2))]), is_train=False)
        return module.get_outputs()[0].asnumpy().ravel().tolist()

    def prepare():
        module, new = mx.mod.Module(symbol, label_names=None, context=[ctx, mx.cpu(1)]), values(2)
        module.bind([("data", (2, 2))])
        module.set_params(*values(1))
        outputs(module)
        return module, lambda: module.set_params(*new)

    for module in at_random_points(prepare):
        arrays = module.get_params()[0].values()
        (number,) = set(np.concatenate([array.asnumpy().ravel() for array in arrays]))
        assert outputs(module) == [3 * number] * 2
