"""What the recorded conformance cases leave out about convolution."""

import functools
import os
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minimx as mx
from minimx.backends import cudnn

from recorded.record_pytorch import PATH, PROBLEMS, filters, values
from support.calling import watching_choices

LAYOUTS = {3: "NWC", 4: "NHWC", 5: "NDHWC"}
TOLERANCES = {"float64": 1e-11, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}


@pytest.mark.filterwarnings("ignore:cudnn")
@pytest.mark.parametrize("cudnn_off", [False, True])
@pytest.mark.parametrize("channel_last", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", PROBLEMS)
def test_two_derivatives_agree_with_pytorch(
    name, dtype, channel_last, cudnn_off, ctx, full_precision
):
    op, data, weight, attrs = PROBLEMS[name]

    def laid_out(array):
        return np.moveaxis(array, 1, -1) if channel_last and array.ndim > 1 else array

    shapes = data, weight, (filters(name),)
    inputs = [mx.nd.array(laid_out(values(s, at)), dtype=dtype) for at, s in enumerate(shapes)]
    for array in inputs:
        array.attach_grad()
    with np.load(PATH) as recorded:
        wanted = [recorded[f"{name}/{at}"] for at in range(7)]
    options = {"kernel": weight[2:], "num_filter": filters(name), "no_bias": False, **attrs}
    layout = LAYOUTS[len(data)] if channel_last else None
    with mx.autograd.record():
        y = getattr(mx.nd, op)(*inputs, layout=layout, cudnn_off=cudnn_off, **options)
        dy = mx.nd.array(laid_out(values(wanted[0].shape, 3)), dtype=dtype)
        first = mx.autograd.grad(y * y * dy, inputs, create_graph=True)
        # Scaled down, so that float16 does not overflow.
        squares = [grad * (grad / 64) for grad in first]
    mx.autograd.backward(squares)
    results = [y, *first, *(array.grad.astype("float64") * 64 for array in inputs)]
    for at, (got, want) in enumerate(zip(results, wanted)):
        error = np.abs(got.asnumpy().astype(float) - laid_out(want)).max() / np.abs(want).max()
        assert error < TOLERANCES[dtype], f"result {at}"


def convolve(op, x, w, **attrs):
    """The output, and the gradients of its sum."""
    inputs = [mx.nd.array(a, dtype=a.dtype) for a in (x, w, np.ones(len(w), w.dtype))]
    for array in inputs:
        array.attach_grad()
        array.grad[...] = np.nan
    with mx.autograd.record():
        y = getattr(mx.nd, op)(
            *inputs, kernel=w.shape[2:], num_filter=len(w), no_bias=False, **attrs
        )
    y.backward()
    return [array.asnumpy() for array in (y, *(array.grad for array in inputs))]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


@pytest.mark.parametrize("op", ["Convolution", "Deconvolution"])
def test_an_empty_batch_owes_zero_gradients_on_every_call(op, ctx):
    w = normal(3, 3, 2, 2)
    for batch in (0, 0, 2, 0, 2, 0):
        y, dx, dw, db = convolve(op, normal(batch, 3, 5, 5), w)
        assert len(y) == len(dx) == batch
        assert dw.any() == db.any() == bool(batch)
    net = getattr(mx.sym, op)(mx.sym.var("x"), kernel=(2, 2), num_filter=3, no_bias=False, name="c")
    executor = net.simple_bind(ctx, x=(0, 3, 5, 5))
    for _ in range(3):
        executor.grad_dict["c_weight"][:] = 1
        executor.forward(is_train=True)
        executor.backward()
        assert not executor.grad_dict["c_weight"].asnumpy().any()
    assert not [row for row in mx.explain(executor).rows if "cudnn" in row.kernel]


def test_eight_threads_with_changing_shapes_and_empty_batches(ctx, full_precision):
    w = normal(4, 4, 3, 3)
    shapes = [(batch, 4, size, 6) for batch in (0, 1, 3) for size in (5, 8)]
    problems = [(op, normal(*s)) for op in ("Convolution", "Deconvolution") for s in shapes]
    with mx.cpu():
        wanted = [convolve(op, x, w) for op, x in problems]
    mx.base.cache.clear_caches()

    def work(thread):
        for turn in range(2 * len(problems)):
            at = (turn + 5 * thread) % len(problems)
            with ctx:
                results = convolve(*problems[at], w, cudnn_off=turn % 3 == 0)
            for got, want in zip(results, wanted[at]):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("shape", [(6, 16, 24, 24), (1, 16, 96, 96)])
def test_the_generic_kernel_keeps_within_its_workspace(shape, ctx, full_precision):
    x, w, options = normal(*shape), normal(16, 16, 5, 5), {"pad": (2, 2), "cudnn_off": True}
    for got, want in zip(convolve("Convolution", x, w, workspace=1, **options),
                         convolve("Convolution", x, w, **options)):  # fmt: skip
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
    net = mx.sym.Convolution(mx.sym.var("x"), kernel=(5, 5), num_filter=16, workspace=1, **options)
    executor = net.simple_bind(ctx, x=shape)
    steps = [step for frame in executor._frames().values() for step in frame.program.steps]
    assert max(step.plan.workspace_bytes for step in steps if step.plan) <= 1 << 20
    if ctx.device_type == "cpu":  # NumPy's scratch memory is not in the plan
        tracemalloc.start()
        executor.forward(is_train=True)
        executor.backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= 2**20 + 2**16  # and NumPy's own small buffers


def planned(ctx, dtype="float32", **attrs):
    net = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), num_filter=32, name="c", **attrs)
    requests = {"x": "write", "c_weight": "add", "c_bias": "add"}
    executor = net.simple_bind(ctx, requests, {"x": dtype}, x=(4, 32, 12, 12))
    executor.copy_params_from({n: normal(*a.shape) for n, a in executor.arg_dict.items()})
    return executor, {row.operator: row for row in mx.explain(executor).rows}


@pytest.fixture
def fresh_plans():
    mx.base.errors._warned.clear()
    mx.base.cache.clear_caches()
    yield
    mx.base.cache.clear_caches()


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["broadcast_add_bias", "cudnn_add_bias"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_each_kernel_adds_a_bias(kernel, dtype):
    x, weight, bias = (
        mx.nd.random.randint(-2, 3, shape, ctx=mx.gpu()).astype(dtype)
        for shape in [(2, 3, 5, 5), (4, 3, 1, 1), (4,)]
    )
    convolve = functools.partial(mx.nd.Convolution, x, weight, kernel=(1, 1), num_filter=4)
    with (
        mx.ops.prefer_kernels(kernel),
        mx.without_passes("pointwise", "operators"),
        watching_choices() as seen,
    ):
        y = convolve(bias=bias).asnumpy()
    assert kernel in [name for _, _, name in seen]
    assert (y == (convolve(no_bias=True) + bias.reshape(1, 4, 1, 1)).asnumpy()).all()


@pytest.mark.gpu
def test_a_refusal_by_cudnn_warns_once_and_falls_back_for_that_gradient_alone(fresh_plans):
    with (
        warnings.catch_warnings(record=True) as caught,
        mx.ops.prefer_kernels("cudnn_bias_gradient"),
        mx.without_passes("pointwise"),  # which would fuse the sum
    ):
        warnings.simplefilter("always")
        executor, rows = planned(mx.gpu(), "bfloat16")
        planned(mx.gpu(), "bfloat16", pad=(1, 1))
    assert [str(w.message).split(" gave ")[0] for w in caught] == ["cudnnConvolutionBackwardBias"]
    assert rows["ConvWeightGrad"].kernel == "cudnn_weight_gradient"
    assert rows["BiasGrad"].kernel == "reduce_bias_gradient"
    assert "NOT_SUPPORTED" in dict(rows["BiasGrad"].declined)["cudnn_bias_gradient"]
    for _ in range(3):
        executor.forward(is_train=True)
        executor.backward()
    assert (executor.grad_dict["c_bias"].astype("float32").asnumpy() == 3 * 4 * 10 * 10).all()


@pytest.mark.gpu
def test_cudnn_off_is_silent_and_a_missing_cudnn_warns_once(fresh_plans, monkeypatch):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = planned(mx.gpu(), cudnn_off=True)[1]
        assert not caught
        assert not [row for row in rows.values() if "cudnn" in row.kernel]
        monkeypatch.setattr(
            cudnn.binding, "_load", lambda: "cuDNN is not installed (hidden by this test)"
        )
        assert planned(mx.gpu())[1]["Conv"].kernel == "im2col_conv"
    assert [str(w.message).split(" (")[0] for w in caught] == ["cuDNN is not installed"]


@pytest.mark.gpu
@pytest.mark.parametrize("cudnn_off", [False, True])
@pytest.mark.parametrize(("setting", "least", "most"), [("", 2e-5, 2e-3), ("0", 0, 5e-6)])
def test_tf32_is_on_unless_it_is_switched_off(
    setting, least, most, cudnn_off, fresh_plans, monkeypatch
):
    monkeypatch.setenv("MXNET_CUDA_ALLOW_TENSOR_CORE", setting)
    x, w = normal(16, 64, 28, 28), normal(64, 64, 3, 3)
    want = convolve("Convolution", x.astype(float), w.astype(float))[0]
    with mx.gpu():
        got = convolve("Convolution", x, w, cudnn_off=cudnn_off)[0]
    assert least <= np.linalg.norm(got - want) / np.linalg.norm(want) <= most


DETERMINISTIC_RUN = """
import hashlib, sys, minimx as mx
mx.random.seed(1)
with mx.Context(sys.argv[1]):
    shapes = (16, 3, 33, 31), (16, 3, 5, 5), (16, 1, 3, 3), (16, 8, 4, 4), (50, 9)
    x, first, depthwise, up, table = arrays = [mx.nd.random.normal(shape=s) for s in shapes]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        options = {"num_filter": 16, "no_bias": True}
        y = mx.nd.Convolution(x, first, kernel=(5, 5), cudnn_tune="fastest", **options)
        y = mx.nd.Convolution(y, depthwise, kernel=(3, 3), num_group=16, **options)
        y = mx.nd.Deconvolution(mx.nd.Pooling(y, kernel=(3, 3)), up, kernel=(4, 4), num_filter=8)
        taken = mx.nd.take(table, mx.nd.random.randint(0, 50, 100000))
        loss = (y * y).sum() + mx.nd.sin(taken * mx.nd.random.normal(shape=taken.shape)).sum()
    loss.backward()
print(hashlib.sha256(b"".join(a.grad.asnumpy().tobytes() for a in arrays)).hexdigest())
"""


def test_enforced_determinism_repeats_every_bit(ctx):
    env = os.environ | {"MXNET_ENFORCE_DETERMINISM": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", DETERMINISTIC_RUN, ctx.device_type]
    first, second = (subprocess.check_output(command, env=env) for _ in range(2))
    assert first == second
