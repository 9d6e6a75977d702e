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
