"""In layers, detection and sampling, a result is right in its type, or the call is refused."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd

EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


def affine(x):
    ones = nd.ones(x.shape[1], dtype=x.dtype)
    return ones, ones


# name: (the function, the size of its data)
LAYERS = {
    "LayerNorm": (lambda x: nd.LayerNorm(x, *affine(x), axis=1), 1000),
    "InstanceNorm": (lambda x: nd.InstanceNorm(x, *affine(x)), 1000),
    "L2Normalization": (nd.L2Normalization, 1000),
    "LRN": (lambda x: nd.LRN(x, nsize=3), 1000),
    "lp pooling": (lambda x: nd.Pooling(x, kernel=(2, 2), pool_type="lp", p_value=2), 1000),
    "global average": (lambda x: nd.Pooling(x, global_pool=True, pool_type="avg"), 10000),
    "adaptive pooling": (lambda x: nd.contrib.AdaptiveAvgPooling2D(x, output_size=3), 10000),
    "softmax": (lambda x: nd.softmax(x, axis=1), 4),
    "log_softmax": (lambda x: nd.log_softmax(x.flatten()), 1),
    "SoftmaxActivation": (lambda x: nd.SoftmaxActivation(x, mode="channel"), 4),
    "softsign": (nd.softsign, 30),
    "gelu": (lambda x: nd.LeakyReLU(x, act_type="gelu"), 2),
    "CTC": (lambda x: nd.CTCLoss(x.reshape(64, 2, 8), nd.ones((2, 3))), 10),
}


@pytest.mark.parametrize("dtype", EPSILONS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_in_16_bits_rounds_only_its_results(name, dtype, ctx):
    (function, size), rng = LAYERS[name], np.random.default_rng(0)
    data = nd.array(rng.normal(size=(2, 8, 8, 8)) * size).astype(dtype)
    head = nd.array(rng.uniform(100, 1000, function(data).shape)).astype(dtype)

    def results(dtype):
        x = data.astype(dtype)
        x.attach_grad()
        with autograd.record():
            y = function(x)
        y.backward(head.astype(dtype))
        return [array.astype("float64").asnumpy() for array in (y, x.grad)]

    for got, want in zip(results(dtype), results("float64")):
        np.testing.assert_allclose(got, want, EPSILONS[dtype], 1e-4 * abs(want).max())


def half(*shape):
    return nd.ones(shape, dtype="float16")


@pytest.mark.parametrize(
    "call",
    [
        lambda: nd.contrib.bipartite_matching(half(1, 3000), threshold=0),
        lambda: nd.contrib.MultiBoxDetection(half(1, 3000, 1), half(1, 4), half(1, 1, 4)),
        lambda: nd.contrib.MultiBoxTarget(half(1, 1, 4), half(1, 1, 5), half(1, 3000, 1)),
        lambda: nd.contrib.MultiProposal(half(3000, 24, 1, 1), half(3000, 48, 1, 1), half(3000, 3)),
        lambda: nd.contrib.arange_like(half(2050)),
        lambda: nd.contrib.arange_like(half(4), start=3000),
        lambda: nd.contrib.arange_like(nd.ones(257, dtype="uint8")),
        lambda: nd.contrib.arange_like(nd.ones(258, dtype="bfloat16")),
        lambda: nd.random.multinomial(nd.ones(3000), dtype="float16"),
        lambda: nd.image.normalize(nd.ones((3, 1, 1), dtype="uint8"), 3, 2),
    ],
)
def test_results_that_their_type_cannot_hold_are_refused(call):
    with pytest.raises(mx.MXNetError, match=r"(float16|uint8) cannot"):
        call()


def test_positions_that_their_type_holds_are_exact(ctx):
    assert nd.contrib.arange_like(half(2049)).asnumpy().tolist() == list(range(2049))
    assert nd.contrib.arange_like(half(3), start=4096, step=4).asnumpy().tolist() == [
        4096,
        4100,
        4104,
    ]


def test_an_integer_range_beyond_the_digits_of_its_bounds_is_refused():
    with pytest.raises(mx.MXNetError, match=r"below 2 \*\* 53"):
        nd.arange(2**60, 2**60 + 3, dtype="int64")


def test_the_average_of_large_integers_is_exact(ctx):
    x = nd.array(np.array([[[2**60 + 1] * 2 + [-3, -4]]]), dtype="int64")
    y = nd.Pooling(x, kernel=2, stride=2, pool_type="avg")
    assert y.asnumpy().ravel().tolist() == [2**60 + 1, -3]


@pytest.mark.parametrize("low", [2**62, -(2**63), 2**63 - 5])
def test_random_integers_cover_a_narrow_range_far_from_zero(low, ctx):
    drawn = nd.random.randint(low, low + 5, 200, dtype="int64").asnumpy().tolist()
    assert set(drawn) == set(range(low, low + 5))


@pytest.mark.parametrize(("low", "high"), [(0, 2**63), (-(2**63), 2**63), (-5, 2**58)])
def test_random_integers_of_a_wide_range_have_all_their_digits(low, high, ctx):
    drawn = nd.random.randint(low, high, 1000, dtype="int64").asnumpy().tolist()
    assert {(x - low) * 8 // (high - low) for x in drawn} == {x % 8 for x in drawn} == set(range(8))


@pytest.mark.parametrize("dtype", EPSILONS)
def test_uniform_samples_in_16_bits_stay_below_their_bound(dtype, ctx):
    drawn = nd.random.uniform(1, 2, 20000, dtype=dtype).astype("float32").asnumpy()
    assert (drawn.min(), drawn.max()) == (1, 2 - EPSILONS[dtype])


@pytest.mark.parametrize("like", [nd.zeros_like, nd.ones_like])
def test_a_like_operator_gives_the_type_that_it_is_asked_for(like, ctx):
    assert [like(half(2), dtype=dtype).dtype for dtype in ("int64", None)] == [np.int64, np.float16]
