"""Gluon's losses."""

import numpy as np
import pytest

import minimx as mx
from minimx import gluon


def normal(*shape, seed=0):
    return mx.nd.array(np.random.RandomState(seed).randn(*shape))


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_sdml_loss(is_hybrid):
    loss = gluon.loss.SDMLLoss(0.1)
    loss.hybridize(is_hybrid)
    got = loss(normal(4, 3), normal(4, 3, seed=1)).asnumpy()
    np.testing.assert_allclose(got, [2.1338, 6.4215, 0.9444, 9.755], atol=1e-4)
