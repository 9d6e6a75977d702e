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


class Producer:
    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


@pytest.mark.parametrize(
    "offer", [Producer, lambda a: a, lambda a: a.__dlpack__(max_version=(1, 0))]
)
def test_read_only_memory_is_never_written(offer):
    frozen, free = np.frombuffer(bytes(8), "float32"), np.zeros(2, "float32")
    for source in (frozen, free):
        x = mx.nd.from_dlpack(offer(source))
        x += 1
        assert x.asnumpy().tolist() == [1, 1]
    assert frozen.tolist() == [0, 0] and free.tolist() == [1, 1]


def test_page_locked_memory_is_the_hosts():
    assert mx.nd.from_dlpack(Producer(np.ones(3, "float32"), (3, 0))).context == mx.cpu()


def test_a_used_capsule_is_refused():
    capsule = mx.nd.ones(2).to_dlpack_for_read()
    mx.nd.from_dlpack(capsule)
    with pytest.raises(mx.MXNetError, match="only once"):
        mx.nd.from_dlpack(capsule)
