"""The functions that NumPy computes for mx.np, and the rarer members of its arrays."""

import math

import numpy as np
import pytest

import minimx as mx


def test_results_come_back_as_arrays_on_the_inputs_device(ctx):
    x = mx.np.array([1, 2, 4], ctx=ctx)
    fitted = mx.np.polyfit(x, 3 * x + 1, deg=1)
    np.testing.assert_allclose(fitted.asnumpy(), [3, 1], rtol=1e-5)
    mantissa, exponent = mx.np.frexp(x)
    assert mantissa.tolist() == [0.5] * 3 and exponent.tolist() == [1, 2, 3]
    assert fitted.ctx == exponent.ctx == ctx and exponent.dtype == np.int32
    assert np.nancumsum(x).tolist() == [1, 3, 7] and mx.np.poly([1, 2]).tolist() == [1, -3, 2]


def test_a_gradient_or_a_write_is_not_lost():
    x = mx.np.ones(2)
    x.attach_grad()
    with mx.autograd.record():
        assert mx.np.nancumsum(x.detach()).tolist() == [1, 2]
        with pytest.raises(mx.MXNetError, match="i0 has no gradient"):
            mx.np.i0(x)
    with pytest.raises(mx.MXNetError, match="takes no `out`"):
        mx.np.nancumsum(x, out=x)
    with pytest.raises(mx.MXNetError, match="takes no symbols"):
        mx.np.i0(mx.sym.var("x").as_np_ndarray())


def test_rounding_by_math_and_a_reshaped_view():
    x = mx.np.array([-1.5, 2.5])
    rounded = [function(x).tolist() for function in (math.ceil, math.floor, math.trunc)]
    assert rounded == [[-1, 3], [-2, 2], [-1, 2]]
    x.reshape_view(2, 1)[0] = 7
    assert x.tolist() == [7, 2.5] and mx.sym.var("x").as_np_ndarray().num_outputs == 1
