"""CUDA's contexts, streams and captures, beside other threads and libraries."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minimx as mx
from minimx import nd

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


def keep_busy():
    a = nd.ones((4096, 4096), mx.gpu(), "float64")
    for _ in range(20):
        nd.dot(a, a)


def test_a_new_thread_can_start_with_a_library_call():
    x, w = nd.ones((8, 64, 14, 14), mx.gpu()), nd.ones((64, 64, 1, 1), mx.gpu())

    def convolve():
        return nd.Convolution(x, w, kernel=(1, 1), num_filter=64, no_bias=True)

    convolve().wait_to_read()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(convolve).result().mean() == 64


def test_another_stream_sees_pending_work():
    y, stream = nd.zeros(8, mx.gpu()), cupy.cuda.Stream(non_blocking=True)
    for value, read in enumerate([lambda: cupy.from_dlpack(y).get(), y.asnumpy] * 2, 1):
        keep_busy()
        y[:] = value
        with stream:
            assert read()[0] == value


@pytest.mark.parametrize("megabytes", [0.1, 4, 300])
def test_an_upload_has_read_its_source_when_it_returns(megabytes):
    import cupyx

    source = cupyx.zeros_pinned(int(megabytes * 2**18), "float32")
    keep_busy()
    x = nd.array(source, mx.gpu())
    source[:] = 1
    assert x.max() == 0


def test_subnormal_numbers_are_kept():
    x = nd.array([1e-40], mx.gpu())
    assert (x * 1).asnumpy() == np.float32(1e-40) and x > 0 and x / x == 1


@pytest.mark.parametrize("disturbance", ["empty_cache", "synchronize"])
def test_a_capture_survives_another_thread(disturbance):
    disturb = {"empty_cache": mx.gpu().empty_cache, "synchronize": cupy.cuda.Device().synchronize}
    x, done = nd.ones((8, 32), mx.gpu()), threading.Event()

    def other():
        while not done.wait(1e-4):
            nd.empty(1 << 22, mx.gpu())
            disturb[disturbance]()

    with ThreadPoolExecutor(1) as thread:
        disturbing = thread.submit(other)
        try:
            for _ in range(4):
                net = mx.gluon.nn.HybridSequential()
                net.add(*(mx.gluon.nn.Dense(32, "relu") for _ in range(30)))
                net.initialize(ctx=mx.gpu())
                net.hybridize()
                results = [net(x).asnumpy() for _ in range(5)]
                np.testing.assert_array_equal(results[0], results[-1])
        finally:
            done.set()
        disturbing.result()
