"""Hybridized blocks that feed each other hand their gradients straight on, and these are right."""

import numpy as np
import pytest

from minimx import autograd, gluon, nd


def chain(f, g, h, x):
    return [h(g(f(x)))]


def fork(f, g, h, x):
    y = f(x)
    return [g(y) + h(y)]


def head_in_the_middle(f, g, h, x):
    y = f(x)
    return [y, h(g(y))]


def repeated(f, g, h, x):
    return [h(g(f(g(f(x)))))]


def swapped(f, g, h, x):
    return [h(f(g(x)))]


def cut_short(f, g, h, x):
    return [f(x)]


FORMS = [chain, fork, head_in_the_middle, repeated, swapped, cut_short]


@pytest.mark.parametrize("retain", [False, True])
@pytest.mark.parametrize("same_input", [False, True])
def test_gradients_agree_with_eager_ones_as_the_wiring_changes(
    ctx, full_precision, retain, same_input
):
    eager = [gluon.nn.Dense(4, "tanh", in_units=4) for _ in range(3)]
    hybrid = [gluon.nn.Dense(4, "tanh", in_units=4, params=block.params) for block in eager]
    for plain, block in zip(eager, hybrid):
        plain.initialize("xavier")
        block.hybridize()
    x = None
    for at in np.random.randint(len(FORMS), size=40):
        if x is None or not same_input:
            x = nd.random.normal(shape=(2, 4))
            x.attach_grad()
        arrays, found = [x, *(block.weight.data() for block in eager)], []
        for blocks in (eager, hybrid):
            for array in arrays:
                array.grad[:] = 0
            with autograd.record():
                heads = FORMS[at](*blocks, x)
            for _ in range(1 + retain):
                autograd.backward(heads, retain_graph=retain)
            found.append(np.concatenate([array.grad.asnumpy() for array in arrays]))
        np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-6)


def test_a_loss_that_many_networks_share_keeps_its_frames(ctx):
    nets, loss = [gluon.nn.Dense(2, in_units=2) for _ in range(8)], gluon.loss.L2Loss()
    for block in (*nets, loss):
        block.initialize()
        block.hybridize()
    x, frames = nd.ones((3, 2)), set()
    for net in nets * 2:
        with autograd.record():
            value = loss(net(x), x)
        value.backward()
        frames.add(loss._frames()["backward"])
    assert len(frames) == 2
