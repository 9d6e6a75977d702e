"""The loops that LLVM compiles: their functions, sums and threads, and life without them."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import minimx as mx
from minimx import nd
from minimx.backends import Device, llvm
from minimx.base.cache import clear_caches
from minimx.gluon import nn
from minimx.ops.core.options import process

pytest.importorskip("llvmlite")

FUNCTIONS = {
    "exp": (nd.exp, np.exp),
    "expm1": (nd.expm1, np.expm1),
    "log": (nd.log, np.log),
    "log1p": (nd.log1p, np.log1p),
    "tanh": (nd.tanh, np.tanh),
    "erf": (nd.erf, scipy.special.erf),
    "rsqrt": (nd.rsqrt, lambda x: 1 / np.sqrt(x)),
    "sigmoid": (nd.sigmoid, lambda x: np.exp(-np.logaddexp(0, -x))),
    "softplus": (lambda x: nd.Activation(x, "softrelu"), lambda x: np.logaddexp(x, 0)),
    "gelu": (
        lambda x: nd.LeakyReLU(x, act_type="gelu"),
        lambda x: np.maximum(x, -40) * scipy.special.ndtr(x),
    ),
}
TYPES = "bool uint8 int8 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905


@pytest.fixture
def small_arrays_compile(monkeypatch):
    monkeypatch.setattr(Device, "least_compiled", 1)
    clear_caches()
    yield
    clear_caches()


def with_and_without(compute, monkeypatch):
    found = compute()
    monkeypatch.setenv("MINIMX_LLVM", "0")
    process.update()
    return found, compute()


def python(code, **variables):
    command = [sys.executable, "-W", "ignore", "-c", f"import minimx as mx, numpy as np\n{code}"]
    run = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert not run.returncode, run.stderr
    return run.stdout


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_within_four_units_in_the_last_place(name):
    step = int(os.environ.get("MINIMX_FLOAT_STEP", "4099"))  # 1 tries every float32
    edges = np.float32(
        [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 1, -1, 88.72, 88.73, -103.9]
    )
    function, exact = FUNCTIONS[name]
    for start in range(0, 2**32, step << 24):
        bits = np.arange(start, min(start + (step << 24), 2**32), step).astype("uint32")
        x = np.concatenate([bits.view("float32"), edges])
        found = function(nd.array(x)).asnumpy()
        with np.errstate(all="ignore"):
            wanted = exact(x.astype(float))
            rounded = wanted.astype("float32")
            error = abs(found - wanted) / np.spacing(abs(rounded))
        is_finite = np.isfinite(rounded)
        assert (error[is_finite & (abs(rounded) < 3.4e38)] <= 4).all()
        np.testing.assert_array_equal(found[~is_finite], rounded[~is_finite])
        assert (np.signbit(found) == np.signbit(wanted))[x == 0].all()


@pytest.mark.parametrize("source", TYPES)
def test_conversions_are_numpys(source, small_arrays_compile):
    values = np.random.default_rng(0).uniform(0, 127, 37).round(3)
    x = nd.array(np.append(values, [0, 1, 2.5, 3.5]), dtype=source)
    for target in TYPES:
        found = x.astype(target).asnumpy()
        np.testing.assert_array_equal(found, x.asnumpy().astype(found.dtype))


def test_the_least_integer_over_minus_one_wraps_around(small_arrays_compile):
    x, y = nd.array([-(2**31), 7, -7, 5], dtype="int32"), nd.array([-1, -1, 2, 0], dtype="int32")
    assert (x / y).asnumpy().tolist() == [-(2**31), -7, -3, 0]
    assert (x % y).asnumpy().tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (0, 1), (1, 2)])
@pytest.mark.parametrize("kind", ["sum", "max"])
def test_a_reduction_is_rounded_once(kind, axis):
    values = np.random.default_rng(0).normal(1000, 1, (67, 45, 83)).astype("float32")
    values[3, 44, 82] = np.nan if kind == "max" else 5
    found = getattr(nd, kind)(nd.array(values), axis=axis).asnumpy()
    wanted = getattr(values.astype(float), kind)(axis).astype("float32")
    np.testing.assert_array_equal(found, wanted.reshape(found.shape))


def test_a_join_of_many_parts():
    parts = [np.random.default_rng(n).normal(size=(700, n)).astype("float32") for n in range(1, 20)]
    join = mx.compile(lambda arrays: nd.concat(*arrays))
    np.testing.assert_array_equal(join(list(map(nd.array, parts))).asnumpy(), np.hstack(parts))
    assert [row.kernel for row in mx.explain(join).rows] == ["llvm_concat"]


SUMS = """
x = mx.nd.array(np.random.default_rng(0).normal(size=(999, 1001)), dtype="float64")
print(x.sum().asscalar().hex(), x.sum(0).asnumpy().tobytes().hex())
"""


def test_a_sum_is_the_same_on_any_threads():
    settings = [{"OMP_NUM_THREADS": "1"}, {"OMP_NUM_THREADS": "3"}]
    settings.append({"OMP_NUM_THREADS": "2", "MINIMX_ONEDNN": "0"})
    assert len({python(SUMS, **variables) for variables in settings}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
@pytest.mark.parametrize("onednn", "01")
def test_it_keeps_to_its_threads_and_a_forked_child_computes(onednn):
    code = """
import os
before = len(os.listdir("/proc/self/task"))
x = mx.nd.ones((1000, 1000))
mx.nd.dot(x, x), x + 1
print(len(os.listdir("/proc/self/task")) - before <= 2, flush=True)
if not os.fork():
    print(mx.nd.exp(x - 1).sum().asscalar(), flush=True)
    os._exit(0)
os.wait()
"""
    found = python(code, OMP_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1", MINIMX_ONEDNN=onednn)
    assert found.split()[0] == "True" and float(found.split()[1]) == 1e6


def network():
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(24, 3), nn.BatchNorm(), nn.GELU(), nn.Conv2D(24, 5, 2, 2, groups=24))
    net.add(nn.GroupNorm(4), nn.MaxPool2D(), nn.Dense(10))
    net.initialize()
    net.hybridize()
    return net


def step(net, batch, side=40):
    x = nd.array(np.random.default_rng(0).normal(size=(batch, 3, side, side)))
    with mx.autograd.record():
        y = net(x)
        loss = (y * y).sum()
    loss.backward()
    trained = (p for p in net.collect_params().values() if p.grad_req != "null")
    return [y.asnumpy().astype("float32"), *(p.grad().asnumpy() for p in trained)]


def assert_alike(found, wanted, tolerance):
    scale = max(abs(array).max() for array in wanted[1:])
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * scale)


def test_a_network_agrees_with_numpy_and_a_new_batch_size_compiles_nothing(monkeypatch):
    net = network()
    step(net, 9)
    compiled = llvm.compiler().compiled
    step(net, 13)
    assert llvm.compiler().compiled == compiled
    assert {"llvm_fused", "llvm_depthwise_weight_gradient"} <= {
        r.kernel for r in mx.explain(net).rows
    }
    assert_alike(*with_and_without(lambda: step(network(), 9), monkeypatch), 1e-4)


def test_bfloat16_agrees_with_float32():
    wanted = step(network(), 9)
    mx.contrib.amp.init("bfloat16")
    try:
        assert_alike(step(network(), 9), wanted, 0.1)
    finally:
        process.update(precision=None)


@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "gru", "lstm"])
def test_a_recurrent_layer_agrees_with_numpy(mode, small_arrays_compile, monkeypatch):
    def gradients():
        mx.random.seed(0)
        gates = {"gru": 3, "lstm": 4}.get(mode, 1)
        shapes = [(6, 3, 5), (2 * gates * 19 * 26,), *[(2, 3, 19)] * (1 + (mode == "lstm"))]
        arrays = [nd.random.normal(scale=0.3, shape=shape) for shape in shapes]
        for array in arrays:
            array.attach_grad()
        options = {"mode": mode, "state_size": 19, "num_layers": 1, "bidirectional": True}
        lengths = {"use_sequence_length": True, "sequence_length": nd.array([6, 2, 4])}
        with mx.autograd.record():
            y = nd.RNN(*arrays, **options, **lengths)
        y.backward(y.detach())
        return [y.asnumpy(), *(array.grad.asnumpy() for array in arrays)]

    assert_alike(*with_and_without(gradients, monkeypatch), 1e-5)


def test_without_llvmlite_numpy_serves_and_explain_says_why():
    code = """
import sys; sys.modules["llvmlite"] = None
f = mx.compile(lambda x: mx.nd.relu(x) + 1)
print(f(mx.nd.ones((300, 300))).sum().asscalar(), mx.explain(f))
"""
    found = python(code)
    assert found.startswith("180000") and "llvm_loop declined: llvmlite cannot be loaded" in found
