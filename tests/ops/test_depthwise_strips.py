"""The depthwise kernels that walk down strips, and the pass that hands them BatchNorm."""

import numpy as np
import pytest

import minimx as mx
from minimx.base.dtypes import as_dtype, float32, uint8
from minimx.gluon import nn
from minimx.ir import Spec
from minimx.ops import Call
from minimx.ops.cuda import depthwise_strips as strips
from minimx.ops.primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry
from minimx.ops.primitives.fused_conv import (
    Activation,
    ConvWithSums,
    FusedConv,
    NormalizedConv,
    NormalizedConvWeightGrad,
)
from minimx.ops.primitives.window import Window

from support.planning import block, planned

TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2}
RELU6, SILU = Activation(0, 6), Activation(is_silu=True)


class Problem:
    """Random arrays for a depthwise layer."""

    def __init__(self, shape, size, stride, pad, dtype="float16"):
        window = Window.of((size,) * 2, (stride,) * 2, (pad,) * 2, (), "NHWC")
        channels, rng = shape[-1], np.random.default_rng(shape)
        shapes = shape, (channels, size, size, 1), (shape[0], *window.slide(shape[1:3]), channels)
        self.geometry = Geometry(window, channels, *shapes, workspace_bytes=1 << 30)
        self.x, self.w, self.dy, self.bias = (
            rng.normal(size=s).astype(as_dtype(dtype)) for s in (*shapes, channels)
        )
        self.vectors = list(rng.normal(1, 2, (3, 1, 1, 1, channels)).astype(float32))

    def activated(self, activation):
        centre, scale, shift = self.vectors
        z = ((self.x.astype(float) - centre) * scale + shift).astype(self.x.dtype).astype(float)
        z = z / (1 + np.exp(-z)) if activation.is_silu else z.clip(activation.low, activation.high)
        return z.astype(self.x.dtype)


def output_specs(op, arrays):
    return [y.spec for y in op.outputs(*(mx.ir.Value(Spec(a.shape, a.dtype)) for a in arrays))]


def exact(op, *arrays):
    result = np.empty(output_specs(op, arrays)[0].shape)
    with np.errstate(invalid="ignore"):
        op.compute(np, [array.astype(float) for array in arrays], [result])
    return result


def launched(kernel, op, *arrays):
    import cupy

    specs = output_specs(op, arrays)
    plan = kernel(op, Call(tuple(Spec(a.shape, a.dtype) for a in arrays), tuple(specs), "gpu"))
    inputs = [cupy.asarray(array.view(uint8)) for array in arrays]
    outputs = [cupy.full(spec.nbytes, 255, uint8) for spec in specs]  # NaN in each type
    workspace = [cupy.full(plan.workspace_bytes, 255, uint8)] if plan.workspace_bytes else []
    plan.run(*inputs, *outputs, *workspace)
    return [y.get().view(spec.dtype).reshape(spec.shape) for y, spec in zip(outputs, specs)]


def assert_close(got, want):
    largest = np.abs(want[np.isfinite(want)]).max()
    atol = TOLERANCES[got.dtype.name] * largest
    np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=atol)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "layer",
    [((2, 14, 14, 40), 7, 1, 3), ((3, 9, 12, 5), 7, 1, 1, "bfloat16"), ((1, 2, 1, 2), 7, 1, 3)],
)
def test_a_large_window_with_a_bias_and_its_gradients(layer):
    problem = Problem(*layer)
    geometry, x, w, dy = problem.geometry, problem.x, problem.w, problem.dy
    (y,) = launched(strips.strip_depthwise_fused_conv, FusedConv(geometry), x, w, problem.bias)
    assert_close(y, exact(Conv(geometry), x, w) + problem.bias.astype(float))
    for kernel, op, arrays in [
        (strips.strip_depthwise_data_gradient, ConvDataGrad(geometry), (dy, w)),
        (strips.strip_depthwise_weight_gradient, ConvWeightGrad(geometry), (x, dy)),
    ]:
        assert_close(*launched(kernel, op, *arrays), exact(op, *arrays))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("layer", "activation"),
    [
        (((2, 23, 14, 72), 3, 1, 1), RELU6),
        (((3, 17, 19, 6), 3, 2, 1, "bfloat16"), Activation(low=0)),
        (((2, 11, 9, 7), 5, 1, 2), RELU6),
        (((2, 11, 9, 7), 3, 1, 1), SILU),
        (((2, 16, 16, 4), 5, 2, 2), Activation()),
    ],
)
def test_batch_norm_on_load_and_the_sums_of_the_rounded_result(layer, activation):
    problem = Problem(*layer)
    geometry, x, w, dy = problem.geometry, problem.x, problem.w, problem.dy
    activated = problem.activated(activation)
    op = NormalizedConv(geometry, activation, has_sums=True)
    y, *sums = launched(strips.strip_depthwise_normalized_conv, op, x, w, *problem.vectors)
    assert_close(y, exact(Conv(geometry), activated, w))
    for power, total in enumerate(sums, 1):
        terms = y.astype(float) ** power
        error = np.abs(total.ravel() - terms.sum((0, 1, 2)))
        assert (error <= 1e-5 * np.abs(terms).sum((0, 1, 2))).all()
    op = NormalizedConvWeightGrad(geometry, activation)
    (dw,) = launched(strips.strip_depthwise_normalized_weight_gradient, op, x, dy, *problem.vectors)
    assert_close(dw, exact(ConvWeightGrad(geometry), activated, dy))


@pytest.mark.gpu
def test_the_sums_alone():
    problem = Problem((2, 9, 7, 6), 3, 1, 1)
    geometry, x, w = problem.geometry, problem.x, problem.w
    y, sums, _ = launched(strips.strip_depthwise_conv_with_sums, ConvWithSums(geometry), x, w)
    assert_close(y, exact(Conv(geometry), x, w))
    np.testing.assert_allclose(sums.ravel(), y.astype(float).sum((0, 1, 2)), atol=1e-3)


@pytest.mark.gpu
def test_nan_shows_through_the_clip_and_from_a_weight_that_meets_padding():
    problem = Problem((2, 23, 14, 72), 3, 1, 1)
    geometry, x, w = problem.geometry, problem.x, problem.w
    x[1, 5, 6, 0] = w[1, 0, 0] = w[2, 2, 2] = np.nan
    x[0, 9, 0, 3] = np.inf
    op = NormalizedConv(geometry, RELU6, has_sums=True)
    y, sums, _ = launched(strips.strip_depthwise_normalized_conv, op, x, w, *problem.vectors)
    assert_close(y, exact(Conv(geometry), problem.activated(RELU6), w))
    assert np.flatnonzero(np.isnan(sums)).tolist() == [0, 1, 2]


ACTIVATIONS = {
    "relu": lambda: nn.Activation("relu"),
    "relu6": lambda: nn.HybridLambda(lambda F, x: F.clip(x, 0, 6)),
    "silu": nn.Swish,
}


def inverted(activation, groups=16):
    # Without a shift, the second BatchNorm would leave the first one's gamma no gradient.
    wide = nn.Conv2D(16, 1, use_bias=False), nn.BatchNorm(beta_initializer="ones"), activation
    depthwise = nn.Conv2D(16, 3, padding=1, groups=groups, use_bias=False), nn.BatchNorm()
    return block(*wide, *depthwise, nn.Conv2D(8, 1, use_bias=False))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_activated_array_is_never_written(name):
    def writes(steps):
        return sum(y.size == 2 * 16 * 81 for step in steps for y in step.node.outputs)

    fused, plain = (
        planned(inverted(ACTIVATIONS[name](), groups), (2, 8, 9, 9), dtype="float16")
        for groups in (16, 8)
    )
    titles = {step.node.op.title for step in fused}
    assert {"NormalizedConv", "NormalizedConvWeightGrad"} <= titles
    assert writes(fused) == writes(plain) - 1


@pytest.mark.parametrize(
    "activation",
    [lambda: nn.Swish(beta=2), lambda: nn.HybridLambda(lambda F, x: F.relu(x) + x)],
)
def test_other_activations_stay_apart(activation):
    steps = planned(inverted(activation()), (2, 8, 9, 9), dtype="float16")
    titles = {step.node.op.title for step in steps}
    assert "ConvWithSums" in titles
    assert "NormalizedConv" not in titles


@pytest.mark.parametrize("name", ["relu6", "silu"])
def test_training_agrees_with_the_unfused_layers(name, ctx):
    net = inverted(ACTIVATIONS[name]())
    net.cast("float16")
    net.initialize(mx.init.Xavier(), ctx=ctx)
    rng = np.random.default_rng(0)
    x, dy = (mx.nd.array(a, dtype="float16") for a in rng.normal(size=(2, 2, 8, 9, 9)))

    def step():
        net.hybridize()
        with mx.autograd.record():
            y = net(x)
        y.backward(dy)
        gradients = [p.grad() for p in net.collect_params().values() if p.grad_req != "null"]
        return [array.asnumpy().astype(float) for array in (y, *gradients)]

    with mx.without_passes("operators"):
        wanted = step()
    for got, want in zip(step(), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=3e-2 * np.abs(want).max())
