"""clip_global_norm."""

import numpy as np
import pytest

import minimx as mx
from minimx.gluon.utils import clip_global_norm


@pytest.mark.parametrize(
    ("dtype", "value", "max_norm"),
    [
        ("float16", 50000, 0.1),
        ("bfloat16", 1e30, 1),
        ("float32", 1e30, 1),
        ("float32", 1e-30, 1e-29),
        ("float64", 1e100, 1),
    ],
)
def test_clipping_leaves_the_wanted_norm(ctx, dtype, value, max_norm):
    grads = [mx.nd.full(5000, value, dtype=dtype) for _ in range(2)]
    assert clip_global_norm(grads, max_norm) == pytest.approx(100 * value, rel=0.01, abs=0)
    left = np.linalg.norm([grad.asnumpy().astype("float64") for grad in grads])
    assert left == pytest.approx(max_norm, rel=0.01, abs=0)


@pytest.mark.parametrize("value", [0, 1e-10, 0.1])
def test_gradients_within_the_norm_stay_as_they_are(ctx, value):
    grad = mx.nd.full(1, value)
    clip_global_norm([grad], 2 * value)
    assert grad.asscalar() == np.float32(value)


def test_integers_and_a_negative_norm_are_refused():
    with pytest.raises(ValueError, match="int32"):
        clip_global_norm([mx.nd.ones(2, dtype="int32")], 1)
    with pytest.raises(ValueError, match="max_norm"):
        clip_global_norm([mx.nd.ones(2)], -1)
