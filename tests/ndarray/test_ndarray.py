"""What the recorded cases leave out about arrays, autograd and symbols."""

import numpy as np
import pytest

import minimx as mx
from minimx import gluon, nd


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite"])
def test_special_values_are_found(name, dtype, ctx):
    values = np.array([np.inf, -np.inf, np.nan, 0, 65504], dtype)
    found = getattr(mx.nd.contrib, name)(mx.nd.array(values, dtype=dtype)).asnumpy()
    assert found.dtype == dtype and found.tolist() == getattr(np, name)(values).tolist()


@pytest.mark.parametrize("axes", [(3, 0), (0, -4), ([0, 0], [0, 1]), ([0, 1], [1, -2])])
def test_moveaxis_refuses_bad_axes(axes):
    with pytest.raises(ValueError, match=r"out of range|twice"):
        mx.nd.moveaxis(mx.nd.ones((1, 2, 3)), *axes)


@pytest.mark.parametrize("kind", ["cpu_shared", "cpu_pinned"])
def test_shared_and_pinned_arrays_meet_those_of_the_cpu(kind):
    there, x = mx.Context(kind), nd.ones(2)
    batch = nd.stack(x, x, out=nd.empty((2, 2), there))
    assert batch.context == there and (batch + x).context == (x + batch).context == mx.cpu()
    dense = gluon.nn.Dense(1)
    dense.initialize("ones")
    batch.attach_grad()
    with mx.autograd.record():
        y = dense(batch) + batch
    y.backward()
    assert y.sum() == 12 and batch.grad.sum() == 12


def test_an_array_of_np_is_copied_as_one_of_nd():
    copy = mx.nd.array(mx.np.array([1, 2], dtype="int32"))
    assert (type(copy), copy.dtype, copy.tolist()) == (mx.nd.NDArray, np.int32, [1, 2])
