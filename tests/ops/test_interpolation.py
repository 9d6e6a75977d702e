"""Taps and regions, at sizes that take the kernels' loops around more than once."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd

from support.calling import watching_choices

rng = np.random.default_rng(0)


def regions(count, batch, height, width):
    """Some reach outside their maps, and some belong to no sample."""
    corners = rng.uniform(-0.2, 1, (count, 2)) * (width, height)
    sides = rng.uniform(0, 0.5, (count, 2)) * (width, height)
    return np.hstack([rng.integers(-1, batch + 1, (count, 1)), corners, corners + sides])


def align(**options):
    return lambda x, rois: nd.contrib.ROIAlign(x, rois, spatial_scale=1, **options)


def pool(x, rois):
    return nd.ROIPooling(x, rois, (3, 2), 1)


def deform(x, offset, mask, weight):
    options = {"num_group": 2, "num_deformable_group": 3, "no_bias": True}
    return nd.contrib.ModulatedDeformableConvolution(
        x, offset, mask, weight, kernel=(2, 1), num_filter=4, **options
    )


WILD = np.array([[0, -3e38, -3e38, 3e38, 3e38], [0, 1e20, 1, 2e20, 3], [1e30, 0, 0, 2, 2],
                 [0, 4, 4, 1, 1], [0, 0, 0, np.inf, 2], [0, -1e9, -1e9, 1e9, 1e9]])  # fmt: skip
# A function and its inputs, of which a shape stands for random values.
CALLS = {
    "many regions": (align(pooled_size=(1, 1)), (2, 1, 3, 4), regions(1061, 2, 3, 4)),
    "many channels": (align(pooled_size=(2, 1)), (2, 268, 3, 4), regions(5, 2, 3, 4)),
    "odd channels": (align(pooled_size=(1, 2)), (2, 67, 3, 4), regions(5, 2, 3, 4)),
    "long maps": (align(pooled_size=(2, 3), sample_ratio=2), (1, 2, 35, 37), regions(9, 1, 35, 37)),
    "many bins": (align(pooled_size=(33, 2)), (1, 2, 5, 4), regions(7, 1, 5, 4)),
    "by position": (align(pooled_size=(2, 3), position_sensitive=True), (2, 12, 5, 4),
                    regions(7, 2, 5, 4)),
    "maxima": (pool, (2, 24, 9, 11), regions(37, 2, 9, 11)),
    "maxima of wild regions": (pool, (1, 3, 5, 6), WILD),
    "sums of wild regions": (align(pooled_size=(2, 2), sample_ratio=1), (1, 3, 5, 6), WILD[1:]),
    "deep samples": (nd.BilinearSampler, (2, 132, 3, 4), (2, 2, 3, 5)),
    "odd samples": (nd.BilinearSampler, (2, 531, 3, 4), (2, 2, 3, 5)),
    "deformable": (deform, (2, 6, 4, 5), (2, 12, 3, 5), (2, 6, 3, 5), (4, 3, 2, 1)),
    "enlarging": (lambda x: nd.contrib.BilinearResize2D(x, height=13, width=132), (2, 3, 4, 9)),
}  # fmt: skip


def results(function, values):
    arrays = [nd.array(x, dtype="float64") for x in values]
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        y = function(*arrays)
    y.backward(nd.array(np.cos(np.arange(y.size)).reshape(y.shape), dtype=y.dtype))
    return [array.asnumpy() for array in (y, *(array.grad for array in arrays))]


@pytest.mark.parametrize("name", CALLS)
def test_the_kernels_agree_with_the_reference(name, ctx):
    function, *inputs = CALLS[name]
    draw = np.random.default_rng(1).normal
    values = [draw(size=x) if isinstance(x, tuple) else x for x in inputs]
    with mx.cpu(), mx.ops.prefer_kernels("reference"):
        expected = results(function, values)
    for found, wanted in zip(results(function, values), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


def test_a_second_derivative_of_maxima_reads_the_winners(ctx):
    x, head = nd.array([[[[1, 5, 2, 3]]]]), nd.ones((2, 1, 1, 2))
    rois = nd.array([[0, 0, 0, 3, 0], [-1, 0, 0, 3, 0]])
    x.attach_grad()
    head.attach_grad()
    with autograd.record():
        (dx,) = autograd.grad(nd.ROIPooling(x, rois, (1, 2), 1), [x], head, create_graph=True)
    dx.backward(nd.array([[[[10, 20, 30, 40]]]]))
    assert head.grad.asnumpy().ravel().tolist() == [20, 40, 0, 0]


@pytest.mark.parametrize("at", [0, 1])
def test_a_samplers_second_derivatives_agree_with_finite_differences(at, ctx):
    draw = np.random.default_rng(2).uniform
    values = [draw(-1, 1, shape) for shape in ((1, 3, 4, 5), (1, 2, 3, 3))]

    def penalty(x, grid):
        with autograd.record():
            slopes = autograd.grad(nd.BilinearSampler(x, grid) ** 2, [x, grid], create_graph=True)
            return sum((slope**2).sum() for slope in slopes)

    def moved(step):
        inputs = [x + step * direction if i == at else x for i, x in enumerate(values)]
        return results(penalty, inputs)[0].item()

    direction = draw(-1, 1, values[at].shape)
    slope = (results(penalty, values)[1 + at] * direction).sum()
    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-5)


def test_sums_in_fixed_point_have_a_scale_each(ctx):
    columns = [[1e30, 2e30, -5e29], [1e-30, 3e-30, 0], [1e-44, 1e-44, 0], [0, 0, 0],
               [np.inf, 1, 2], [np.inf, -np.inf, 2], [np.nan, 1, 2], [-1, -2, -0.25]]  # fmt: skip
    head = np.array(columns, np.float32).T
    pixel = nd.zeros((1, len(columns), 1, 1))
    pixel.attach_grad()
    with mx.ops.prefer_kernels("fixed_point_scatter_taps"), watching_choices() as seen:
        with autograd.record():
            y = nd.ROIPooling(pixel, nd.zeros((len(head), 5)), (1, 1), 1)
        y.backward(nd.array(head).reshape(y.shape))
    assert ctx.device_type == "cpu" or "fixed_point_scatter_taps" in [name for *_, name in seen]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(pixel.grad.asnumpy().ravel(), head.sum(0), rtol=1e-6)
