"""Generated loops, at sizes that take each of their paths."""

import contextlib

import numpy as np
import pytest

import minimx as mx
from minimx.base.dtypes import float32
from minimx.codegen.lowering import lower
from minimx.context import device_of
from minimx.imperative.traced import Passes, TracedFunction
from minimx.ir import Spec, trace
from minimx.ops.core.kernels import Target
from minimx.ops.core.options import process
from minimx.ops.primitives.gather import take
from minimx.ops.primitives.movement import broadcast_to, concatenate, iota, pad_zeros, slice_along
from minimx.ops.primitives.pointwise import tanh

from support.loops import interpret, with_the_gpus_rewrites
from support.planning import block, planned

nn = mx.gluon.nn

SUMS = [
    ((3, 5), (1,)), ((70, 33), (1,)), ((9, 96), (1,)), ((5, 776), (1,)), ((3, 5000), (1,)),
    ((2, 16383), (1,)), ((2, 40001), (1,)), ((70000,), (0,)), ((3001, 24), (0,)), ((9, 4099), (0,)),
    ((7, 300, 12), (1,)), ((600, 7, 3), (1,)), ((2, 5, 8200), (1,)), ((9, 5, 130), (0, 2)),
    ((3, 7, 4, 5, 6), (0, 2, 4)), ((3, 7, 4, 5, 6), (1, 3)), ((11, 2, 13), (1,)),
]  # fmt: skip


@pytest.mark.parametrize(("shape", "axes"), SUMS)
@pytest.mark.parametrize(
    ("kind", "dtype"), [("sum", "float32"), ("max", "float16"), ("sum", "int32")]
)
def test_a_reduction_agrees_with_numpy(shape, axes, kind, dtype, ctx):
    x = (np.random.default_rng(0).normal(size=shape) * 9 - 99).astype(dtype)
    found = getattr(mx.nd, kind)(mx.nd.array(x, dtype=dtype), axis=axes, keepdims=True)
    expected = getattr(x.astype(float), kind)(axes, keepdims=True)
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-5 * (dtype == "float32"))


@pytest.mark.parametrize(
    "shape", [(700, 7), (1500, 96), (90, 776), (37, 2052), (9, 5001), (3, 20000)]
)
def test_rows_and_columns_reduce_together_in_a_layer_norms_gradient(shape, ctx):
    x, dy = np.random.default_rng(0).normal(5, 1, (2, *shape))
    net, data = nn.LayerNorm(), mx.nd.array(x)
    net.initialize()
    net.hybridize()
    data.attach_grad()
    with mx.autograd.record():
        y = net(data)
    y.backward(mx.nd.array(dy))
    spread = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    unit = (x - x.mean(1, keepdims=True)) / spread
    dx = (dy - dy.mean(1, keepdims=True) - unit * (dy * unit).mean(1, keepdims=True)) / spread
    found = y, data.grad, net.gamma.grad(), net.beta.grad()
    for array, expected in zip(found, (unit, dx, (dy * unit).sum(0), dy.sum(0))):
        np.testing.assert_allclose(array.asnumpy(), expected, atol=2e-4 * np.abs(expected).max())


def test_a_float16_layer_norm_saves_no_wider_copy_of_its_input():
    steps = planned(nn.LayerNorm(), (4096, 64), dtype="float16")
    written = [value.spec for step in steps for value in step.node.outputs]
    assert max(spec.nbytes for spec in written) == 4096 * 64 * 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["gelu", "sigmoid"])
def test_a_rough_formula_is_right_to_the_last_bit_but_one(name, dtype, ctx):
    dtype = mx.base.dtypes.as_dtype(dtype)
    values = np.arange(2**16, dtype=np.uint16).view(dtype)

    def with_slope(x):
        x.attach_grad()
        with mx.autograd.record():
            y = mx.nd.LeakyReLU(x, act_type="gelu") if name == "gelu" else x.sigmoid()
        y.backward()
        return [array.asnumpy().astype(float) for array in (y, x.grad)[: 1 + (name == "gelu")]]

    x = mx.nd.array(values, dtype=dtype)
    step = 2.0**-10 if dtype == np.float16 else 2.0**-7
    for found, exact, floor in zip(with_slope(x), with_slope(x.astype("float64")), (1e-7, 3e-5)):
        np.testing.assert_allclose(found, exact, rtol=step, atol=floor)


@pytest.mark.gpu
def test_an_array_of_more_than_two_billion_elements():
    rows = 2**21 + 3
    with mx.gpu():
        x = mx.nd.zeros((rows, 1040), dtype="uint8") + (mx.nd.arange(1040) % 256).astype("uint8")
        x[-1] = 0
        assert x.max(axis=1)[-2:].asnumpy().tolist() == [255, 0]
        assert x.min(axis=0).max() == 0 and x[:, ::-1].max(axis=0)[-3] == 2


def test_an_output_does_not_take_the_place_of_a_smaller_input():
    small, large = Spec((15,), float32), Spec((120,), float32)
    padding = lower(trace(lambda x: pad_zeros(x, [(0, 105)]), [small]))
    assert padding.in_place([small], [large]) == set()
    assert lower(trace(lambda x: x + x, [small])).in_place([small], [small]) == {(0, 0)}


def test_a_value_that_is_two_outputs_is_stored_in_both():
    loop = lower(trace(lambda x: [x + x] * 2, [Spec((3,), float32)]))
    buffers = np.ones((3, 3), float32)
    interpret(loop, *buffers)
    assert buffers[:, 0].tolist() == [1, 2, 2]


def passes_over(size, steps):
    """The titles of the launches that read or write that many elements, or more."""
    assert not [step for step in steps if step.choice.kernel.startswith("reference")]
    large = (s for s in steps if any(v.size >= size for v in (*s.operands, *s.node.outputs)))
    return [step.node.op.title for step in large]


def lambda_(function):
    return nn.HybridLambda(function)


BETWEEN_CONVOLUTIONS = {
    "layer norm": (2, lambda: [
        lambda_(lambda F, x: x.transpose((0, 2, 3, 1))), nn.LayerNorm(), nn.GELU(),
        lambda_(lambda F, x: x.transpose((0, 3, 1, 2))),
    ]),
    "softmax": (2, lambda: [lambda_(lambda F, x: x.softmax(axis=1))]),
    "group norm": (4, lambda: [nn.GroupNorm(4), nn.Swish()]),
    "instance norm": (4, lambda: [nn.InstanceNorm(), nn.Activation("relu"), nn.ReflectionPad2D(1)]),
    "upsampling": (2, lambda: [
        lambda_(lambda F, x: F.UpSampling(x.tanh(), scale=2, sample_type="nearest")),
    ]),
    "pixel shuffle": (2, lambda: [mx.gluon.contrib.nn.PixelShuffle2D(2), nn.Swish()]),
}  # fmt: skip


@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_a_layer_between_convolutions_takes_a_kernel_or_two_each_way(name):
    most, layers = BETWEEN_CONVOLUTIONS[name]
    net = block(nn.Conv2D(64, 1, use_bias=False), *layers(), nn.Conv2D(8, 1, use_bias=False))
    titles = passes_over(8 * 64 * 48 * 48, planned(net, (8, 8, 48, 48)))
    assert len([title for title in titles if not title.startswith("Conv")]) <= most, titles


def test_a_residual_relu_keeps_its_signs_as_a_bit_mask():
    convolve = nn.Conv2D(16, 1, use_bias=False)
    net = block(nn.Conv2D(16, 1), lambda_(lambda F, x: F.relu(convolve(x) + x)), nn.Conv2D(8, 1))
    titles = passes_over(8 * 16 * 48 * 48, planned(net, (8, 8, 48, 48)))
    assert sum("PackSigns" in title for title in titles) == 1
    assert sum("UnpackSigns" in title for title in titles) == 1


def test_a_large_join_and_a_strided_shortcut_agree_with_the_plain_layers(ctx, full_precision):
    paths = mx.gluon.contrib.nn.HybridConcurrent(axis=1)
    for channels in (8, 21, 40):
        paths.add(block(nn.Conv2D(channels, 1, 2), nn.Activation("tanh")))
    net = block(nn.Conv2D(8, 5), nn.Activation("tanh"), paths)
    net.add(nn.Conv2D(4, 1))
    net.initialize()
    x, found = mx.nd.random.normal(shape=(4, 3, 131, 132)), []
    for is_hybridized in (False, True):
        net.hybridize(is_hybridized)
        with mx.autograd.record():
            y = net(x)
        y.backward()
        found.append([y.asnumpy(), net[0].weight.grad().asnumpy()])
    for plain, fused in zip(*found):
        np.testing.assert_allclose(fused, plain, atol=2e-4 * np.abs(plain).max())


def random_chain(rng):
    """Movements, functions and reductions of a small array, with branches that meet again."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def moved(x):
        axis = int(rng.integers(x.ndim))
        size, factors = x.shape[axis], [n for n in range(1, x.size + 1) if x.size % n == 0]
        step, first = pick([1, 1, 2, 3, -1, -2]), pick(factors)
        shape = first, pick([n for n in factors if x.size // first % n == 0]), -1
        widths = [tuple(rng.integers(0, 3, 2).tolist()) for _ in x.shape]
        axes = [at for at in range(x.ndim) if rng.random() < 0.5]
        return pick([
            lambda: x.transpose(rng.permutation(x.ndim).tolist()),
            lambda: x.reshape(shape),
            lambda: slice_along(x, axis, slice(int(rng.integers(size)), None, step)),
            lambda: pad_zeros(x, widths),
            lambda: concatenate([x, tanh(x)][:: pick([1, -1])], axis),
            lambda: take(x, iota(size + 2) * 2 % size, axis),
            lambda: broadcast_to(x[None], (2, *x.shape)) if x.ndim < 4 else x,
            lambda: tanh(x) * x + 1,
            lambda: x - x.mean(axes, keepdims=True),
            lambda: x * x.max(axis, keepdims=True),
            lambda: x.sum(axes, keepdims=True),
            lambda: x + slice_along(x, axis, slice(None, None, -1)),
        ])()  # fmt: skip

    def chain(x):
        values = [x]
        for _ in range(7):
            values.append(moved(pick(values[-2:]) if values[-1].size < 5000 else x))
        return values[-1] + 0, pick(values) + 0

    return chain, tuple(pick([1, 2, 3, 4, 6, 8, 16]) for _ in range(3))


def outputs_and_gradient(graph, passes, ctx):
    function = TracedFunction(graph, Target(device_of(ctx), process.options), "chain", passes)
    x = mx.nd.array(np.random.default_rng(0).normal(size=graph.inputs[0].shape), ctx)
    x.attach_grad()
    with mx.autograd.record():
        outputs = function([x], mx.nd.NDArray)
    mx.autograd.backward(
        outputs, [mx.nd.arange(y.size, ctx=ctx).sin().reshape(y.shape) for y in outputs]
    )
    return [array.asnumpy() for array in (*outputs, x.grad)]


@pytest.mark.parametrize("seed", range(40))
def test_index_arithmetic_agrees_with_moving_the_elements(seed, ctx):
    chain, shape = random_chain(np.random.default_rng(seed))
    graph = trace(chain, [Spec(shape, float32)])
    with with_the_gpus_rewrites() if ctx.device_type == "cpu" else contextlib.nullcontext():
        fused = outputs_and_gradient(graph, Passes.ALL, ctx)
    for found, plain in zip(fused, outputs_and_gradient(graph, Passes.NONE, mx.cpu())):
        np.testing.assert_allclose(found, plain, atol=1e-4 * max(np.abs(plain).max(), 1))
