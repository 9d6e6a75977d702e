"""Indexing and assignment."""

import numpy as np
import pytest

import minimx as mx


def test_an_assignment_is_differentiated(ctx):
    w, target = mx.nd.array([1, 2]), mx.nd.zeros((3, 2))
    w.attach_grad()
    with mx.autograd.record():
        target[1:] = w * w
    target.backward()
    assert w.grad.asnumpy().tolist() == [4, 8]


def test_an_index_out_of_range_is_refused(ctx):
    with pytest.raises(IndexError):
        mx.nd.ones((2, 2))[mx.nd.array([0, 2])]


ITEMS = [0, -1, slice(None), slice(None, None, -2), slice(1, 1), None, ..., True]
ITEMS += [[2, 0, -1], np.array([[1], [1]]), np.array([True, False, True]), np.eye(3, dtype=bool)]


@pytest.mark.parametrize("seed", range(8))
def test_any_key_selects_and_differentiates_as_numpy_says(seed, ctx):
    rng, values = np.random.default_rng(seed), np.arange(81.0).reshape(3, 3, 3, 3)
    for _ in range(60):
        key = tuple(ITEMS[index] for index in rng.integers(len(ITEMS), size=rng.integers(1, 5)))
        x = mx.nd.array(values)
        x.attach_grad()
        try:
            expected = np.atleast_1d(values[key])
        except IndexError:
            with pytest.raises(IndexError):
                x[key]
            continue
        with mx.autograd.record():
            y = x[key]
        np.testing.assert_array_equal(
            y.asnumpy(), expected.astype("float32"), str(key), strict=True
        )
        y.backward()
        counts = np.bincount(expected.astype(int).ravel(), minlength=81)
        np.testing.assert_array_equal(x.grad.asnumpy().ravel(), counts, str(key))


def test_the_gradient_follows_the_mask_that_was_used(ctx):
    x, mask = mx.nd.ones(3), mx.nd.array([1, 0, 0], dtype="bool")
    x.attach_grad()
    with mx.autograd.record():
        y = x[mask]
    mask[:] = mx.nd.array([0, 0, 1], dtype="bool")
    y.backward()
    assert x.grad.asnumpy().tolist() == [1, 0, 0]
