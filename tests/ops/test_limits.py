"""The limits that the manual promises are enforced before any work, and memory is linear below."""

import tracemalloc

import pytest

import minimx as mx
from minimx import autograd, nd

HUGE = 10**9  # a call that began its work would not end


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda: nd.split(nd.ones(65537), 65537, axis=0), "65,536 outputs"),
        (lambda: nd.split(nd.ones(1), HUGE, axis=0), "65,536 outputs"),
        (lambda: nd.split_v2(nd.ones(65537), 65537), "65,536 outputs"),
        (lambda: nd.ROIPooling(nd.ones((1, 1, 2, 2)), nd.zeros((1, 5)), (1, 4097), 1), "4096"),
        (
            lambda: nd.contrib.ROIAlign(nd.ones((1, 1, 2, 2)), nd.zeros((1, 5)), (4097, 1), 1),
            "4096",
        ),
        (lambda: mx.sym.ROIPooling(pooled_size=(1, 4097), spatial_scale=1), "4096"),
        (lambda: mx.gluon.rnn.LSTM(1, HUGE), "num_layers.*4096"),
        (lambda: mx.gluon.rnn.RNN(1, 4097), "num_layers.*4096"),
        (lambda: nd.ones(1).reshape((1,) * 33), "32 axes"),
        (lambda: nd.ones((1,) * 32).reshape((-4, 1, 1, -2)), "32 axes"),
        (lambda: nd.reshape(nd.ones(1), (1,) * 33), "32 axes"),
        (lambda: nd.ones((1,) * 32).expand_dims(0, inplace=True), "32 axes"),
        (lambda: nd.tile(nd.ones(1), (1,) * 100_000), "32 axes"),
        (lambda: nd.ones((1,) * 33), "32 axes"),
        (lambda: nd.contrib.box_iou(*[nd.ones((1,) * 20 + (4,))] * 2), "32 axes"),
        (lambda: nd.random.normal(shape=(1,) * 33), "32 axes"),
        (lambda: nd.random.randint(0, 2, (1,) * 33), "32 axes"),
        (lambda: nd.random.uniform(nd.zeros(1), nd.ones(1), (1,) * 32), "32 axes"),
        (lambda: nd.random.multinomial(nd.ones(2), (1,) * 33), "32 axes"),
    ],
)
def test_a_call_beyond_a_limit_is_refused(call, limit):
    with pytest.raises(mx.MXNetError, match=limit):
        call()


@pytest.mark.parametrize(
    "resize",
    [
        lambda x: nd.contrib.BilinearResize2D(x, height=1, width=8000),
        lambda x: nd.contrib.AdaptiveAvgPooling2D(x, output_size=(1, 2999)),
    ],
)
def test_resizing_takes_linear_memory(resize):
    resize(nd.ones((1, 1, 1, 2)))  # for its imports
    x = nd.ones((1, 1, 1, 4000))
    x.attach_grad()
    tracemalloc.start()
    with autograd.record():
        y = resize(x)
    y.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert x.grad.sum().asscalar() == pytest.approx(y.size)
