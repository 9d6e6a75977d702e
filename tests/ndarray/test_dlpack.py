"""Sharing memory with other libraries."""

import numpy as np
import pytest

import minimx as mx


def test_numpy_reads_an_array(ctx):
    x = mx.nd.arange(6).reshape(2, 3)
    assert np.asarray(x, "int64").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert np.array([x, x]).shape == (2, 2, 3)


def test_memory_is_shared_with_numpy():
    source = np.zeros(3, "float32")
    x = mx.nd.from_dlpack(source)
    again = mx.nd.from_dlpack(x.to_dlpack_for_write())
    again += 2
    assert source.tolist() == np.from_dlpack(x).tolist() == [2, 2, 2]


def test_memory_is_shared_with_pytorch(ctx):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(3, device={"cpu": "cpu", "gpu": "cuda"}[ctx.device_type])
    x = mx.nd.from_dlpack(tensor)
    x += 1
    torch.from_dlpack(x).mul_(3)
    assert (x.context, x.asnumpy().tolist(), tensor.tolist()) == (ctx, [3, 3, 3], [3, 3, 3])


@pytest.mark.gpu
def test_memory_is_shared_with_cupy():
    import cupy

    source = cupy.zeros(3, "float32")
    x = mx.nd.from_dlpack(mx.nd.from_dlpack(source).to_dlpack_for_write())
    x += 1
    cupy.from_dlpack(x)[0] = 5
    assert x.asnumpy().tolist() == source.tolist() == [5, 1, 1]


def test_a_shared_array_is_copied_when_it_is_saved_for_backward():
    source, w = np.array([1, 2], "float32"), mx.nd.ones(2)
    w.attach_grad()
    with mx.autograd.record():
        y = mx.nd.from_numpy(source) * w
    source[:] = 9
    y.backward()
    assert w.grad.asnumpy().tolist() == [1, 2]
