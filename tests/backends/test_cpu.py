"""oneDNN, and NumPy without it."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import minimx as mx

from conftest import HAS_ONEDNN
from support.random_graphs import RandomNetwork

nn = mx.gluon.nn
needs_onednn = pytest.mark.skipif(not HAS_ONEDNN, reason="needs oneDNN")


def python(code, **variables):
    env = {name: value for name, value in os.environ.items() if "_THREADS" not in name} | variables
    command, root = [sys.executable, "-c", code], Path(mx.__file__).parent.parent
    result = subprocess.run(command, capture_output=True, text=True, env=env, cwd=root, timeout=60)
    assert result.returncode == 0, result.stderr
    return result


def network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 3, padding=1), nn.Activation("relu"), nn.Conv2DTranspose(8, 2, 2))
    net.add(nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(64))
    net.initialize()
    net.hybridize()
    return net


def step(net, x):
    with mx.autograd.record():
        y = net(x)
    y.backward()


@needs_onednn
def test_onednn_heads_the_lists():
    net = network()
    with mx.without_passes("pointwise"):  # which would make loops of BatchNorm
        step(net, mx.nd.ones((8, 3, 16, 16)))
    kinds = ("conv", "fused_conv", "data_gradient", "weight_gradient", "matmul", "repack")
    kinds += ("pool", "pool_gradient", "batch_norm", "batch_norm_gradient")
    assert {row.kernel for row in mx.explain(net).rows} >= {f"onednn_{kind}" for kind in kinds}


@pytest.mark.parametrize("seed", range(300, 308))
def test_numpy_alone_agrees(seed, monkeypatch):
    network = RandomNetwork(seed)
    check = network.checker(mx.cpu())
    monkeypatch.setenv("MINIMX_ONEDNN", "0")
    check(network.results(mx.cpu(), runs=1))


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_large_products(transpose_a, transpose_b):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 40, 50)), rng.normal(size=(2, 50, 60))
    given = (
        mx.nd.array(x.swapaxes(1, 2) if t else x) for x, t in ((a, transpose_a), (b, transpose_b))
    )
    product = mx.nd.batch_dot(*given, transpose_a=transpose_a, transpose_b=transpose_b)
    np.testing.assert_allclose(product.asnumpy(), a @ b, atol=1e-4)


@pytest.mark.parametrize("ceiling", [np.inf, 6])
def test_a_fused_relu_is_a_relu(ceiling):
    values = np.array([-1e30, -3, -1e-30, 0, 1e-3, 2.5, 7, 1e30, np.nan], "float32")
    y = mx.sym.Convolution(mx.sym.var("x"), kernel=(1, 1), num_filter=1, name="c")
    y = mx.sym.relu(y) if ceiling == np.inf else mx.sym.clip(y, 0, ceiling)
    arrays = {"c_weight": mx.nd.ones((1, 1, 1, 1)), "c_bias": mx.nd.zeros(1)}
    result = y.eval(x=mx.nd.array(values.reshape(1, 1, 3, 3)), **arrays)[0].asnumpy().ravel()
    np.testing.assert_allclose(result, values.clip(0, ceiling), rtol=0, atol=5e-7)
    assert not np.signbit(result[:4]).any() and not result[:4].any()


def test_max_pooling_keeps_nan_and_minus_infinity():
    x = mx.nd.array([[[[1, np.nan, -np.inf, -np.inf], [2, 3, -np.inf, -np.inf]]]])
    y = mx.nd.Pooling(x, kernel=(2, 2), stride=(2, 2))
    np.testing.assert_equal(y.asnumpy().ravel(), [np.nan, -np.inf])


def test_threads_share_plans():
    net, inputs = network(), [mx.nd.random.normal(shape=(4, 3, 12, 12)) for _ in range(8)]
    wanted = [net(x).asnumpy() for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(lambda x: net(x).asnumpy(), inputs * 8)), wanted * 8)


@needs_onednn
def test_a_steady_step_allocates_no_large_array():
    class Residual(nn.HybridSequential):
        def hybrid_forward(self, F, x):
            return F.clip(F.relu(super().hybrid_forward(F, x) + x), 0, 6)

    net, block = nn.HybridSequential(), Residual()
    block.add(nn.Conv2D(256, 3, padding=1), nn.BatchNorm(), nn.LeakyReLU(0.1))
    net.add(nn.Conv2D(256, 1, activation="relu"), block, nn.GlobalAvgPool2D())
    net.initialize()
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})
    x = mx.nd.ones((2, 3, 32, 32))  # each map, and the largest weight, takes 2 MB
    for is_steady in (False, False, True):
        if is_steady:
            tracemalloc.start()
        step(net, x)
        trainer.step(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000


CONVOLVE = """
import os, minimx as mx
def convolve():
    x, w = mx.nd.ones((8, 16, 32, 32)), mx.nd.ones((16, 16, 3, 3))
    return mx.nd.Convolution(x, w, kernel=(3, 3), num_filter=16, no_bias=True).max().asscalar()
def threads():
    return len(os.listdir("/proc/self/task"))
"""


@needs_onednn
@pytest.mark.parametrize("count", [1, 3])
def test_omp_num_threads_is_honoured_and_a_forked_child_computes(count):
    code = f"""{CONVOLVE}
before, variables = threads(), dict(os.environ)
assert convolve() == 144 and threads() - before == {count - 1} and dict(os.environ) == variables
if not (child := os.fork()):
    os._exit(int(convolve() != 144))
assert os.waitpid(child, 0)[1] == 0
print(convolve())
"""
    assert python(code, OMP_NUM_THREADS=str(count)).stdout == "144.0\n"


def test_without_onednn_all_works_and_explain_says_why():
    code = f"""{CONVOLVE}
assert convolve() == convolve() == 144
y = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), num_filter=4)
print(mx.explain(y.simple_bind(mx.cpu(), x=(1, 2, 5, 5))))
"""
    result = python(code, MINIMX_ONEDNN="1", MINIMX_ONEDNN_LIBRARY="/no/libdnnl.so.3")
    assert "onednn_conv declined: oneDNN cannot be loaded: /no/libdnnl.so.3" in result.stdout
    assert result.stderr.count("RuntimeWarning: oneDNN cannot be loaded") == 1


@pytest.mark.parametrize("shape", [(2, 2, 7, 4), (8, 17, 9, 6)])
def test_one_filter_as_large_as_its_input_is_a_dot_product(shape):
    x, w = np.random.randn(*shape), np.random.randn(1, *shape[1:])
    options = {"kernel": shape[2:], "num_filter": 1, "no_bias": True}
    y = mx.nd.Convolution(mx.nd.array(x), mx.nd.array(w), **options)
    np.testing.assert_allclose(y.asnumpy().ravel(), (x * w).sum((1, 2, 3)), atol=1e-3)


@needs_onednn
@pytest.mark.parametrize("instructions", ["AVX2", "ALL"])
def test_a_strided_pointwise_weight_gradient_of_few_channels_stays_in_bounds(instructions):
    code = """
import minimx as mx
x, w = mx.nd.ones((32, 64, 64, 4)), mx.nd.ones((16, 1, 1, 4))
w.attach_grad()
with mx.autograd.record():
    y = mx.nd.Convolution(x, w, None, (1, 1), (2, 2), num_filter=16, no_bias=True, layout="NHWC")
y.backward()
assert (w.grad.asnumpy() == 32**3).all()
"""
    python(code, ONEDNN_MAX_CPU_ISA=instructions, OMP_NUM_THREADS="2")


@needs_onednn
def test_threads_that_load_onednn_together_share_one_engine():
    code = """
import threading
from concurrent.futures import ThreadPoolExecutor
from minimx.backends import onednn
start = threading.Barrier(8)
with ThreadPoolExecutor(8) as pool:
    assert len(set(pool.map(lambda _: (start.wait(), onednn.load())[1], range(8)))) == 1
"""
    python(code)


@needs_onednn
@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 1), (3, 32)])
def test_a_fused_relu6_is_exact_for_tiny_numbers_and_keeps_nan(kernel, groups):
    values = np.array([1e-30, 1e-8, 0.1, 5.9, 7, 1e30, -1e-8, -3, np.nan], "float32")
    weight = np.zeros((32, 32 // groups, kernel, kernel), "float32")
    weight[:, 0, 0, 0] = 1
    net = nn.HybridSequential()
    net.add(nn.Conv2D(32, kernel, groups=groups), nn.HybridLambda(lambda F, x: F.clip(x, 0, 6)))
    net.initialize(mx.init.Constant(weight))
    net.hybridize()
    y = net(mx.nd.array(np.broadcast_to(values[:, None, None, None], (9, 32, 8, 8)))).asnumpy()
    assert "onednn_fused_conv" in {row.kernel for row in mx.explain(net).rows}
    np.testing.assert_array_equal(y.reshape(9, -1).T, [values.clip(0, 6)] * y[0].size)
