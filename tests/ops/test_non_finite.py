"""NaN and infinity go where the mathematics puts them, and nowhere else."""

import math
import zlib

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd

from support import plain

ODD_VALUES = np.nan, np.inf, -np.inf
MAPS, STEPS = (2, 4, 5, 9), (5, 3, 4)
_rng = np.random.default_rng(0)
FILTERS, DEPTHWISE = _rng.normal(size=(4, 4, 3, 3)), _rng.normal(size=(4, 1, 3, 3))
POINTWISE, DENSE = _rng.normal(size=(4, 4, 1, 1)), _rng.normal(size=(3, 4))
SCALES, CELL = _rng.uniform(0.5, 2, 4), _rng.normal(size=16)
GRID = _rng.integers(-12, 13, (2, 2, 6, 6)) / 8  # on pixels, between them, and outside
OFFSETS = np.tile(_rng.integers(-4, 5, (2, 2, 1, 1)) / 2, (1, 1, 5, 9))
ROIS = np.array([[0, 0, 0, 7, 3], [1, 2, 1, 7, 4], [1, 1, 0, 4, 3]], float)
WHOLE_ROIS = ROIS + np.array([0, 0, 0, 1, 1])  # with their last pixels
LENGTHS = np.array([5.0, 1, 3])
INSIDE = (np.arange(5)[:, None] < LENGTHS)[..., None]
PER_CHANNEL = SCALES[:, None, None]


def conv(F, x, weight, **options):
    return F.Convolution(
        x, weight, num_filter=4, no_bias=True, **{"kernel": (3, 3), "pad": (1, 1)} | options
    )


def pool(F, x, kind, **options):
    return F.Pooling(x, pool_type=kind, kernel=(3, 3), stride=(2, 2), pad=(1, 1), **options)


def max_pool(x):
    return plain.windows(x, 3, 2, 1, -np.inf).max((4, 5))


def batch_norm(F, x, s):
    statistics = F.BlockGrad(s * 1), F.BlockGrad(s * 2)
    return F.BatchNorm(x, s, s, *statistics, fix_gamma=False, use_global_stats=True, eps=1e-3)


def normalized(x):
    return (x - PER_CHANNEL) / np.sqrt(2 * PER_CHANNEL + 1e-3) * PER_CHANNEL + PER_CHANNEL


def shifted(x):
    """By OFFSETS, with zeros beyond the map."""
    rows, columns = np.indices(x.shape[2:])
    grid = np.stack([(columns + OFFSETS[:, 1]) / 4 - 1, (rows + OFFSETS[:, 0]) / 2 - 1], 1)
    return plain.warp(x, grid)


def bin_means(x):
    means = plain.regions(x, WHOLE_ROIS, 2, lambda *bin: plain.covered(*bin).mean((1, 2)))
    return means.reshape(3, 4, 4).diagonal(0, 1, 2).reshape(3, 1, 2, 2)


def local_response(x):
    squares = np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)])
    return x * (2 + 1e-4 / 3 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])) ** -0.75


def gelu(x):
    return np.where(x == -np.inf, 0, x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2)


def recurrent(F, x, lengths, parameters, state):
    options = {"mode": "rnn_tanh", "state_size": 2, "num_layers": 1, "use_sequence_length": True}
    return F.RNN(x, parameters, state, sequence_length=lengths, **options)


# name: (the data's shape, the function of F, the data and the constants, its reference, constants)
CHAINS = {
    "relu": (MAPS, lambda F, x: F.relu(x), plain.relu),
    "sigmoid": (MAPS, lambda F, x: F.sigmoid(x), plain.sigmoid),
    "softrelu": (MAPS, lambda F, x: F.Activation(x, "softrelu"), lambda x: np.logaddexp(x, 0)),
    "softsign": (MAPS, lambda F, x: F.softsign(x), lambda x: np.sign(x) / (1 + 1 / abs(x))),
    "leaky": (MAPS, lambda F, x: F.LeakyReLU(x), lambda x: np.where(x > 0, x, x / 4)),
    "elu": (MAPS, lambda F, x: F.LeakyReLU(x, act_type="elu"),
            lambda x: np.where(x > 0, x, np.expm1(x) / 4)),
    "gelu": (MAPS, lambda F, x: F.LeakyReLU(x, act_type="gelu"), gelu),
    "clip and tanh": (
        MAPS, lambda F, x: F.tanh(F.clip(x, -1, 1)), lambda x: np.tanh(x.clip(-1, 1))),
    "max": (MAPS, lambda F, x: F.max(x, axis=(1, 3)), lambda x: x.max((1, 3))),
    "sum of relu": (MAPS, lambda F, x: F.sum(F.relu(x), axis=0), lambda x: plain.relu(x).sum(0)),
    "dense and relu": (
        STEPS, lambda F, x, w: F.relu(F.FullyConnected(x, w, None, 3, True, False)),
        lambda x: plain.relu((x[:, :, None] * DENSE).sum(3)), DENSE),
    "convolution": (MAPS, conv, lambda x: plain.convolution(x, FILTERS, 1, 1), FILTERS),
    "strided convolution": (
        MAPS, lambda F, x, w: conv(F, x, w, stride=(2, 2)),
        lambda x: plain.convolution(x, FILTERS, 2, 1), FILTERS),
    "depthwise convolution": (
        MAPS, lambda F, x, w: conv(F, x, w, num_group=4),
        lambda x: plain.convolution(x, DEPTHWISE, 1, 1, 4), DEPTHWISE),
    "deconvolution": (
        MAPS, lambda F, x, w: F.Deconvolution(x, w, kernel=(3, 3), stride=(2, 2), num_filter=4),
        lambda x: plain.deconvolution(x, FILTERS, 2), FILTERS),
    "convolution and relu": (
        MAPS, lambda F, x, w: F.relu(conv(F, x, w)),
        lambda x: plain.relu(plain.convolution(x, FILTERS, 1, 1)), FILTERS),
    "convolution, residual and relu": (
        MAPS, lambda F, x, w: F.relu(conv(F, x, w) + x),
        lambda x: plain.relu(plain.convolution(x, FILTERS, 1, 1) + x), FILTERS),
    "convolution, norm, relu and pooling": (
        MAPS, lambda F, x, w, s: pool(F, F.relu(batch_norm(F, conv(F, x, w), s)), "max"),
        lambda x: max_pool(plain.relu(normalized(plain.convolution(x, FILTERS, 1, 1)))),
        FILTERS, SCALES),
    "convolution and max pooling": (
        MAPS, lambda F, x, w: pool(F, conv(F, x, w), "max"),
        lambda x: max_pool(plain.convolution(x, FILTERS, 1, 1)), FILTERS),
    "convolution and resizing": (
        MAPS, lambda F, x, w: F.contrib.BilinearResize2D(conv(F, x, w), height=9, width=5),
        lambda x: plain.resize(plain.convolution(x, FILTERS, 1, 1), 9, 5), FILTERS),
    "max pooling": (MAPS, lambda F, x: pool(F, x, "max"), max_pool),
    "average pooling": (
        MAPS, lambda F, x: pool(F, x, "avg"), lambda x: plain.windows(x, 3, 2, 1).mean((4, 5))),
    "lp pooling": (
        MAPS, lambda F, x: pool(F, x, "lp", p_value=2),
        lambda x: np.sqrt(plain.windows(x * x, 3, 2, 1).sum((4, 5)))),
    "global max pooling": (
        MAPS, lambda F, x: F.Pooling(x, global_pool=True), lambda x: x.max((2, 3), keepdims=True)),
    "adaptive pooling": (
        MAPS, lambda F, x: F.contrib.AdaptiveAvgPooling2D(x, output_size=(3, 4)),
        lambda x: plain.adaptive_mean(x, 3, 4)),
    "enlarging": (
        MAPS, lambda F, x: F.contrib.BilinearResize2D(x, height=9, width=12),
        lambda x: plain.resize(x, 9, 12)),
    "resizing by the edges": (
        MAPS, lambda F, x: F.contrib.BilinearResize2D(x, height=8, width=3, align_corners=False),
        lambda x: plain.resize(x, 8, 3, False)),
    "image resizing": (
        MAPS, lambda F, x: F.image.resize(x, (5, 8)),
        lambda x: plain.resize(x.transpose(0, 3, 1, 2), 8, 5, False).transpose(0, 2, 3, 1)),
    "nearest upsampling": (
        MAPS, lambda F, x: F.UpSampling(x, scale=2, sample_type="nearest"),
        lambda x: x.repeat(2, 2).repeat(2, 3)),
    "reflection": (
        MAPS, lambda F, x: F.pad(x, "reflect", (0, 0, 0, 0, 2, 2, 2, 2)),
        lambda x: np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)], "reflect")),
    "sampler": (MAPS, lambda F, x, g: F.BilinearSampler(x, g), lambda x: plain.warp(x, GRID), GRID),
    "deformable convolution": (
        MAPS, lambda F, x, *others: F.contrib.ModulatedDeformableConvolution(
            x, *others, kernel=(1, 1), num_filter=4, no_bias=True),
        lambda x: plain.convolution(shifted(x), POINTWISE),
        OFFSETS, np.ones((2, 1, 5, 9)), POINTWISE),
    "ROIAlign": (
        MAPS, lambda F, x, rois: F.contrib.ROIAlign(x, rois, (3, 3), 1, 2),
        lambda x: plain.regions(x, ROIS, 3, plain.mean_of_four_samples), ROIS),
    "ROIPooling": (
        MAPS, lambda F, x, rois: F.ROIPooling(x, rois, (2, 2), 1),
        lambda x: plain.regions(x, WHOLE_ROIS, 2, lambda *bin: plain.covered(*bin).max((1, 2))),
        ROIS),
    "PSROIPooling": (
        MAPS, lambda F, x, rois: F.contrib.PSROIPooling(x, rois, 1, 1, 2), bin_means, ROIS),
    "BatchNorm": (MAPS, batch_norm, normalized, SCALES),
    "LayerNorm": (
        STEPS, lambda F, x, s: F.LayerNorm(x, s, s),
        lambda x: plain.standardized(x, 2, 1e-5) * SCALES + SCALES, SCALES),
    "InstanceNorm": (
        MAPS, lambda F, x, s: F.InstanceNorm(x, s, s),
        lambda x: plain.standardized(x, (2, 3), 1e-3) * PER_CHANNEL + PER_CHANNEL, SCALES),
    "L2Normalization": (
        MAPS, lambda F, x: F.L2Normalization(x, mode="channel"),
        lambda x: x / np.sqrt((x * x).sum(1, keepdims=True))),
    "LRN": (MAPS, lambda F, x: F.LRN(x, nsize=3), local_response),
    "softmax": (MAPS, lambda F, x: F.softmax(x, axis=1), lambda x: plain.softmax(x, 1)),
    "log_softmax": (MAPS, lambda F, x: F.log_softmax(x), lambda x: plain.log_softmax(x, 3)),
    "masked softmax": (
        STEPS, lambda F, x, n: F.softmax(x, n, axis=0, use_length=True),
        lambda x: np.where(INSIDE, plain.softmax(np.where(INSIDE, x, -np.inf), 0), 0),
        np.tile(LENGTHS[:, None], 4)),
    "SequenceMask": (
        STEPS, lambda F, x, n: F.SequenceMask(x, n, True),
        lambda x: np.where(INSIDE, x, 0), LENGTHS),
    "SequenceLast": (
        STEPS, lambda F, x, n: F.SequenceLast(x, n, True),
        lambda x: x[[4, 0, 2], [0, 1, 2]], LENGTHS),
    "RNN": (
        STEPS, recurrent, lambda x: plain.recurrent(x, LENGTHS, CELL, 2),
        LENGTHS, CELL, np.zeros((1, 3, 2))),
}  # fmt: skip


def assert_same(got, want, way):
    """NaN and each infinity at the same places, and close numbers elsewhere."""
    np.testing.assert_allclose(got.asnumpy(), want, 1e-3, 1e-3, err_msg=way)


@pytest.mark.parametrize("name", CHAINS)
def test_an_odd_value_reaches_the_same_outputs_in_every_way(name, ctx, full_precision):
    shape, function, reference, *constants = CHAINS[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    arrays = [nd.zeros(shape), *map(nd.array, constants)]
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    named = {f"x{at}": array for at, array in enumerate(arrays)}
    executor = function(mx.sym, *map(mx.sym.var, named)).bind(ctx, named, {"x0": nd.zeros(shape)})
    for odd in ODD_VALUES * 6:
        x = rng.normal(size=shape)
        x.flat[rng.integers(x.size)] = odd
        arrays[0][:] = x
        with np.errstate(all="ignore"):
            want = reference(x)
        assert_same(function(nd, *arrays), want, f"eager, {odd}")
        assert_same(block(*arrays), want, f"hybridized, {odd}")
        assert_same(executor.forward(is_train=True)[0], want, f"bound for training, {odd}")


def gradients(function, *values, head=None):
    """The result, and the gradient of each value."""
    arrays = [nd.array(x) for x in values]
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        y = function(*arrays)
    y.backward(None if head is None else nd.array(head))
    return [array.asnumpy() for array in (y, *(array.grad for array in arrays))]


LINEAR = ["adaptive pooling", "enlarging", "resizing by the edges", "sampler", "ROIAlign"]


@pytest.mark.parametrize("name", [*LINEAR, "PSROIPooling", "average pooling", "SequenceMask"])
@pytest.mark.parametrize("odd", ODD_VALUES)
def test_an_odd_gradient_goes_back_only_to_what_its_output_read(name, odd, ctx):
    shape, function, reference, *constants = CHAINS[name]
    x, head = np.ones(shape), np.zeros_like(reference(np.ones(shape)))

    def pulled_back():
        return gradients(lambda x: function(nd, x, *map(nd.array, constants)), x, head=head)[1]

    for place in np.random.default_rng(0).integers(head.size, size=6):
        head[...] = 0
        head.flat[place] = 1
        is_read = pulled_back() != 0
        head.flat[place] = odd
        np.testing.assert_array_equal(pulled_back(), np.where(is_read, odd, 0))


def test_a_sampler_shows_a_coordinate_of_nan_and_finds_nothing_at_infinity(ctx):
    grid = np.array([[np.nan, np.inf, -np.inf, 0], [0, 0, 0, 0]]).reshape(1, 2, 1, 4)
    y = nd.BilinearSampler(nd.ones((1, 1, 3, 3)), nd.array(grid))
    np.testing.assert_array_equal(y.asnumpy().ravel(), [np.nan, 0, 0, 1])


def test_a_grids_gradient_reads_only_the_pixels_along_its_axes(ctx):
    x = np.arange(9.0).reshape(1, 1, 3, 3)
    x[..., 2, 2] = x[..., 0, 0] = np.nan
    _, _, d_grid = gradients(nd.BilinearSampler, x, [[[[0, -9]], [[0, -9]]]])
    assert d_grid.ravel().tolist() == [1, 0, 3, 0]


def test_a_deformable_tap_reads_nothing_outside_and_shows_an_offset_of_nan(ctx):
    x, offsets = nd.array([[[[np.nan, 1, 2]]]]), nd.array([[[[0, 0, 0]], [[-1, 0, np.nan]]]])
    options = {"kernel": (1, 1), "num_filter": 1, "no_bias": True}
    y = nd.contrib.DeformableConvolution(x, offsets, nd.ones((1, 1, 1, 1)), **options)
    np.testing.assert_array_equal(y.asnumpy().ravel(), [0, 1, np.nan])


@pytest.mark.parametrize(
    "pool_regions",
    [
        lambda x, rois: nd.ROIPooling(x, rois, (1, 1), 1),
        lambda x, rois: nd.contrib.ROIAlign(x, rois, (1, 1), 1, 2),
        lambda x, rois: nd.contrib.PSROIPooling(x, rois, 1, 1, 1),
        lambda x, rois: nd.contrib.DeformablePSROIPooling(
            x, rois, spatial_scale=1, output_dim=1, group_size=1, pooled_size=1, no_trans=True
        ),
    ],
)
def test_a_region_of_nan_gives_nan_and_one_of_no_sample_gives_zero(pool_regions, ctx):
    x = nd.ones((1, 1, 6, 6))
    x[0, 0, 0, 0] = np.nan
    rois = [[0, 2, 2, 4, 4], [0, 2, np.nan, 4, 4], [np.nan, 2, 2, 4, 4], [-1, 0, 0, np.nan, 0]]
    y = pool_regions(x, nd.array(rois))
    np.testing.assert_array_equal(y.asnumpy().ravel(), [1, np.nan, np.nan, 0])


def test_a_box_of_nan_shows_in_overlaps_and_targets(ctx):
    anchors, label = (
        nd.array([[[0, 0, 1, 1]]]),
        nd.array([[[0, 0, 0, 1, 1]], [[0, 0, np.nan, 1, 1]]]),
    )
    overlaps = nd.contrib.box_iou(anchors, label[:, :, 1:])
    np.testing.assert_array_equal(overlaps.asnumpy().ravel(), [1, np.nan])
    targets = nd.contrib.MultiBoxTarget(anchors, label, nd.zeros((2, 2, 1)))[0]
    np.testing.assert_array_equal(targets.asnumpy(), [[0] * 4, [np.nan] * 4])


def test_a_detection_shows_a_score_of_nan(ctx):
    chances, anchors = nd.array([[[0.5], [np.nan]]]), nd.array([[[0, 0, 1, 1]]])
    found = nd.contrib.MultiBoxDetection(chances, nd.zeros((1, 4)), anchors)
    assert np.isnan(found.asnumpy()[0, 0, 1])


@pytest.mark.parametrize("odd", ODD_VALUES)
def test_dropout_zeroes_whatever_it_drops(odd, ctx):
    x = np.full(64, odd)
    y, dx = gradients(nd.Dropout, x, head=x)
    assert 0 < (y == 0).sum() < 64
    np.testing.assert_array_equal([y, dx], [np.where(y == 0, 0, odd)] * 2)


def test_activations_have_their_limits_as_slopes_at_infinity(ctx):
    x = [-np.inf, np.inf, np.nan]
    slopes = gradients(lambda x: nd.LeakyReLU(x, act_type="gelu"), x)[1]
    np.testing.assert_array_equal(slopes, [0, 1, np.nan])
    np.testing.assert_array_equal(gradients(nd.softsign, x)[1], [0, 0, np.nan])


@pytest.mark.parametrize("odd", ODD_VALUES)
def test_padding_changes_neither_a_ctc_loss_nor_its_gradient(odd, ctx):
    def loss(x):
        return nd.CTCLoss(x, nd.ones((3, 1)), nd.array(LENGTHS), use_data_lengths=True)

    x = np.random.default_rng(0).normal(size=STEPS)
    for got, want in zip(gradients(loss, np.where(INSIDE, x, odd)), gradients(loss, x)):
        assert np.isfinite(got).all()
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)
