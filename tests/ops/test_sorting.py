"""Sorting, top-k and adding at computed positions, at the sizes where a GPU's kernels change."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd
from minimx.base.dtypes import as_dtype

ODD_NUMBERS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40]


def order_of(x, axis, is_ascend):
    """By ranks, which can be negated whatever the type."""
    wide = x if x.dtype.kind in "iub" else x.astype("float64")
    ranks = np.unique(wide, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(ranks if is_ascend else -ranks, axis, kind="stable")


def assert_ordered(x, axis, k):
    for is_ascend in True, False:
        got = nd.topk(nd.array(x, dtype=x.dtype), axis, k, is_ascend=is_ascend, dtype="int64")
        want = order_of(x, axis, is_ascend).take(range(k or x.shape[axis]), axis)
        np.testing.assert_array_equal(got.asnumpy(), want)


@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((5, 1), 1, 0),
        ((700, 3), 1, 2),
        ((3, 37, 5), 1, 0),
        ((2, 2048), 1, 0),
        ((2049, 2), 0, 0),
        ((18500,), 0, 0),
        ((2, 4100), 1, 2500),
        ((2, 301, 3), 1, 1),
        ((2, 16501), 1, 70),
        ((9000,), 0, 2048),
    ],
    ids=str,
)
@pytest.mark.parametrize("distinct", [3, 10**6])
def test_any_axis_is_sorted_stably_with_nan_as_the_largest(shape, axis, k, distinct, ctx):
    rng = np.random.default_rng(0)
    x = rng.choice(rng.normal(size=distinct), shape).astype("float32")
    x.flat[rng.integers(x.size, size=24)] = ODD_NUMBERS * 3
    assert_ordered(x, axis, k)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float64"]
)
@pytest.mark.parametrize("k", [0, 9])
def test_every_bit_of_every_type_counts(dtype, k, ctx):
    dtype, rng = as_dtype(dtype), np.random.default_rng(0)
    x = rng.integers(2 if dtype.kind == "b" else 256, size=(2100, dtype.itemsize), dtype="uint8")
    x[1000:, 1:] = x[0, 1:]  # these differ in their lowest byte alone
    with np.errstate(invalid="ignore"):
        assert_ordered(x.view(dtype)[:, 0], 0, k)


@pytest.mark.parametrize("kernel", ["atomic_scatter_add", "sorted_scatter_add"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_gradient_of_take_sums_in_a_wide_type(kernel, dtype, ctx):
    indices = np.random.default_rng(0).permutation(np.repeat([-3, 0, 2, 9], [1, 4095, 1, 7]))
    table = nd.zeros((2, 5, 3), dtype=dtype)
    table.attach_grad()
    with mx.ops.prefer_kernels(kernel):
        with mx.autograd.record():
            taken = nd.take(table, nd.array(indices), axis=1)
        taken.backward()
    want = np.broadcast_to(np.array([4096, 0, 1, 0, 7])[:, None], table.shape)
    np.testing.assert_array_equal(table.grad.astype("float32").asnumpy(), want)


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_is_an_error_by_the_next_wait(index, ctx):
    x = nd.arange(3)
    with pytest.raises(mx.MXNetError, match="out of range for size 3"):
        nd.gather_nd(x, nd.array([[0, index]])).asnumpy()
    assert nd.gather_nd(x, nd.array([[-3, -1, 2]])).asnumpy().tolist() == [0, 2, 2]
