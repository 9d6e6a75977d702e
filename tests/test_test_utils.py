"""`mx.test_utils` accepts what is right and refuses what is wrong."""

import numpy as np
import pytest

import minimx as mx
from minimx import test_utils as utils

A, B = np.array([[1.0, -2], [3, 4]]), np.array([[5.0, 6], [7, 8]])
PRODUCT = mx.sym.var("a") * mx.sym.var("b")


def test_forward():
    assert utils.same(utils.simple_forward(PRODUCT, a=A, b=B), A * B)
    utils.check_symbolic_forward(PRODUCT, [A, B], [A * B])
    with pytest.raises(AssertionError, match="output"):
        utils.check_symbolic_forward(PRODUCT, {"a": A, "b": B}, [A + B])


def test_backward():
    utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, A * A])
    utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, B], grad_req={"a": "add"})
    with pytest.raises(AssertionError, match="gradient of b"):
        utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, B])


def test_numeric_gradient():
    blocked = mx.sym.var("a") * mx.sym.BlockGrad(mx.sym.var("b"))
    utils.check_numeric_gradient(blocked, [A, B], grad_nodes=["a"])
    with pytest.raises(AssertionError, match="b and its finite differences"):
        utils.check_numeric_gradient(blocked, [A, B])


def test_samples():
    shape = utils.rand_shape_nd(4, 3)
    assert len(shape) == 4 and set(shape) <= {1, 2, 3}
    array = utils.rand_ndarray(shape, dtype="float64")
    assert (array.shape, array.dtype) == (shape, np.float64)
    utils.assert_exception(utils.rand_ndarray, mx.MXNetError, shape, "csr")
