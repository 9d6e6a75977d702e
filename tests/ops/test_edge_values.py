"""Operators on values at the edges of their domains and types."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def test_values_that_cannot_be_computed_get_a_clear_error():
    with pytest.raises(mx.MXNetError, match="too near zero"):
        nd.smooth_l1(nd.ones(2), scalar=1e-200)
    with pytest.raises(mx.MXNetError, match="not bool"):
        nd.image.random_brightness(nd.ones((2, 2, 3), dtype="bool"), 0.5, 1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_clip_with_crossed_bounds_tests_the_upper_one_first(ctx, dtype):
    assert nd.clip(nd.array([0, 2, 4], dtype=dtype), 3, 1).asnumpy().tolist() == [3, 1, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_index_beyond_int64_is_clipped_to_the_near_end(ctx, dtype):
    x, far = nd.arange(3), nd.array([np.inf, -np.inf, 1.9], dtype=dtype)
    assert nd.take(x, far).asnumpy().tolist() == [2, 0, 1]
    assert nd.pick(x.tile((3, 1)), far).asnumpy().tolist() == [2, 0, 1]


def test_a_ctc_label_length_that_cannot_be_gives_nan(ctx):
    lengths = nd.array([-1, 1, 3])
    options = {"label_lengths": lengths, "use_label_lengths": True}
    loss = nd.ctc_loss(nd.zeros((4, 3, 2)), nd.ones((3, 2)), **options).asnumpy()
    assert np.isnan(loss).tolist() == [True, False, True]


@pytest.mark.parametrize("name", ["SoftmaxOutput", "SVMOutput"])
@pytest.mark.parametrize("label", [3, -1, np.nan])
def test_an_output_layer_refuses_to_train_on_a_label_that_is_no_class(name, label, ctx):
    x = mx.nd.zeros((2, 3))
    x.attach_grad()
    with mx.autograd.record():
        y = getattr(mx.nd, name)(x, mx.nd.array([0, label]))
    assert y.asnumpy().shape == (2, 3)
    with pytest.raises(mx.MXNetError, match="label that is not from 0 to 2"):
        y.backward()
        x.grad.asnumpy()


@pytest.mark.parametrize("chance", [-0.5, np.nan])
def test_multinomial_refuses_what_is_no_probability(chance, ctx):
    with pytest.raises(mx.MXNetError, match="negative or not finite"):
        mx.nd.random.multinomial(mx.nd.array([1, chance])).asnumpy()
