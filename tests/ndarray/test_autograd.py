"""The tape."""

import pytest

import minimx as mx


def test_a_write_through_a_view_stops_backward(ctx):
    x, w = mx.nd.ones((2, 2)), mx.nd.ones((2, 2))
    w.attach_grad()
    with mx.autograd.record():
        y = x * w
    x[1][0] = 5
    with pytest.raises(mx.MXNetError, match="changed in place"):
        y.backward()


def test_a_script_may_mark_a_gradient_as_stale():
    x = mx.nd.ones(2)
    x.attach_grad()
    assert not x._fresh_grad
    with mx.autograd.record():
        (x + 1).backward()
    assert x._fresh_grad
    x._fresh_grad = False
    assert not x._fresh_grad


WRITES = {
    "assignment": lambda z, y: z[1].__setitem__(slice(None), y),
    "nested": lambda z, y: z.reshape(-1)[2:].__setitem__(slice(None), y),
    "copyto": lambda z, y: y.copyto(z[1]),
    "out": lambda z, y: mx.nd.relu(y, out=z[1]),
    "in place": lambda z, y: z.__setitem__(1, z[1].__iadd__(y)),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_through_a_view_keeps_its_gradient(write, ctx):
    x, z = mx.nd.array([5, 6]), mx.nd.zeros((2, 2))
    x.attach_grad()
    with mx.autograd.record():
        WRITES[write](z, x * 1)
        loss = z * mx.nd.array([[1, 2], [3, 4]])
    loss.backward()
    assert x.grad.asnumpy().tolist() == [3, 4]


def test_grad_gives_a_list_even_for_one_variable(ctx):
    x = mx.nd.array([[1, 2], [3, 4]], ctx)
    x.attach_grad()
    with mx.autograd.record():
        (grad,) = mx.autograd.grad(x * x, x)
    assert grad.asnumpy().tolist() == [[2, 4], [6, 8]]


def test_the_second_derivative_of_a_linear_function_is_zero(ctx):
    x, w = mx.nd.array([1, 2], ctx), mx.nd.array([3, 4], ctx)
    x.attach_grad()
    w.attach_grad()
    x.grad[:] = 7
    with mx.autograd.record():
        (slope,) = mx.autograd.grad(x * 5, x, create_graph=True)
        (mixed,) = mx.autograd.grad(x * w, x, create_graph=True)
    slope.backward()
    assert x.grad.asnumpy().tolist() == [0, 0]
    assert [g.asnumpy().tolist() for g in mx.autograd.grad(mixed, [x, w])] == [[0, 0], [1, 1]]
