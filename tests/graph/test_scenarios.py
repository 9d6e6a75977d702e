"""One list of scenarios, through eager calls, hybridized blocks and executors alike."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd
from minimx.contrib import amp
from minimx.ops.core.options import process


class Eager:
    """`run(x)` gives `function(F, x)`, and a call that gives x's gradient."""

    def __init__(self, function):
        self.block = mx.gluon.nn.HybridLambda(function)

    def run(self, x, request="write"):
        x.attach_grad(request)
        with autograd.record():
            y = self.block(x)
        return y, lambda: y.backward(retain_graph=True) or x.grad


class Hybridized(Eager):
    def __init__(self, function):
        super().__init__(function)
        self.block.hybridize()


class Bound:
    def __init__(self, function):
        self.symbol = function(mx.sym, mx.sym.var("x"))

    def run(self, x, request="write"):
        executor = self.symbol.bind(x.context, [x], [nd.zeros_like(x)], request)
        return executor.forward(True)[0], lambda: executor.backward() or executor.grad_arrays[0]


@pytest.fixture(params=[Eager, Hybridized, Bound])
def way(request, ctx):
    return request.param


def test_threads_draw_apart(way, ctx):
    noise = way(lambda F, x: x + F.random.uniform(shape=(5000,)))

    def draws(_):
        with ctx:
            return [noise.run(nd.zeros(5000))[0].asnumpy()[:4].tobytes() for _ in range(60)]

    with ThreadPoolExecutor(3) as pool:
        assert len({draw for own in pool.map(draws, range(3)) for draw in own}) == 180


def test_threads_get_their_own_gradients(way, ctx):
    cube = way(lambda F, x: x * x * x)

    def gradients(value):
        with ctx:
            return {float(cube.run(nd.full(999, value))[1]().mean()) for _ in range(30)}

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(gradients, (1, 2, 3))) == [{3}, {12}, {27}]


class Square(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.x = in_data[0].copy()
        self.assign(out_data[0], req[0], self.x * self.x)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 2 * self.x * out_grad[0])


@mx.operator.register("square_with_state")
class SquareProp(mx.operator.CustomOpProp):
    def create_operator(self, *facts):
        return Square()


def test_each_call_of_a_custom_operator_has_its_own_state(way):
    square = way(lambda F, x: F.Custom(x, op_type="square_with_state"))
    for _ in range(3):
        calls = [square.run(nd.array([value])) for value in (1, 10)]
        assert [float(backward()) for _, backward in calls] == [2, 20]


def test_backward_refuses_a_changed_input(way):
    x = nd.ones(3)
    _, backward = way(lambda F, x: x * x).run(x)
    x[0] = 5
    with pytest.raises(mx.MXNetError, match="changed"):
        backward()


@pytest.mark.parametrize(("request_", "expected"), [("write", 6), ("add", 18)])
def test_repeated_backward_obeys_the_request(way, request_, expected):
    _, backward = way(lambda F, x: x * x).run(nd.array([3]), request_)
    assert [float(backward()) for _ in range(3)][-1] == expected


def test_mixed_precision_applies_from_its_start(way):
    dense = way(lambda F, x: F.FullyConnected(x, x, num_hidden=2, no_bias=True))
    assert dense.run(nd.ones((2, 2)))[0].dtype == np.float32
    amp.init()
    try:
        y, backward = dense.run(nd.ones((2, 2)))
        assert y.dtype == np.float16 and backward().asnumpy().tolist() == [[4, 4], [4, 4]]
    finally:
        process.update(precision=None)


def test_an_interrupted_call_that_moved_the_statistics_is_seen_by_inference(ctx, full_precision):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Conv2D(2, 1, in_channels=2), mx.gluon.nn.BatchNorm(in_channels=2))
    net.initialize(mx.init.One())
    net.hybridize()
    x, calls_left = nd.random.normal(shape=(2, 2, 2, 2)), 0

    def interrupt(frame, event, argument):
        nonlocal calls_left
        calls_left -= event == "call" and frame.f_code.co_name not in ("__del__", "<genexpr>")
        if not calls_left:
            raise KeyboardInterrupt

    for _ in range(2):
        with autograd.train_mode():
            net(x)
        net(x)
    for point in range(1, 1000):
        moved, calls_left = x + point % 5, point
        with pytest.raises(KeyboardInterrupt), autograd.train_mode():
            sys.setprofile(interrupt)
            net(moved)
            sys.setprofile(None)
            raise KeyboardInterrupt
        expected = net[1](net[0](x))
        np.testing.assert_allclose(net(x).asnumpy(), expected.asnumpy(), atol=1e-4)
        if calls_left > 0:
            break
    assert 10 < point < 999
