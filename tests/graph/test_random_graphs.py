"""On random networks, the passes change results by rounding only."""

import numpy as np
import pytest

import minimx as mx
from minimx.backends import Device
from minimx.graph import pipeline

from support.loops import with_the_gpus_rewrites
from support.random_graphs import KINDS, LAYERS, RandomNetwork

SEEDS, REWRITTEN_SEEDS, NAN_SEEDS = range(24), range(100, 130), range(400, 440)
NAN_DEPTH = 4  # in a deep network NaN is soon everywhere

NORMS = [kind for kind in LAYERS if "_norm" in kind or kind.startswith("softmax")]
MOVES = ["transpose", "reshape", "pad reflect", "part reversed", "join 1", "upsampling nearest"]
# A large mean leaves rounding that would put some elements on the other side of a ReLU's kink.
SMOOTH = ["convolution", "dense", "activation silu", "activation gelu", "reduction mean"]


@pytest.fixture
def small_arrays_fuse(monkeypatch):
    monkeypatch.setattr(Device, "least_compiled", 1)


def mostly_slow(seeds):
    """Each compiles dozens of loops, so a plain run takes a third of them."""
    marks = [(), pytest.mark.slow, pytest.mark.slow]
    return [pytest.param(seed, marks=marks[at // 2 % 3]) for at, seed in enumerate(seeds)]


def rewritten_results(network, values=None):
    with with_the_gpus_rewrites():
        return network.results(mx.cpu(), runs=1, values=values)


def with_a_nan(seed):
    """A network and its values. The NaN is in the data, or for a third of the seeds anywhere."""
    network = RandomNetwork(seed, NAN_DEPTH)
    values = network.values()
    array = values["data" if seed % 3 else network.pick(network.symbol.list_arguments())]
    array.flat[network.rng.integers(array.size)] = np.nan
    return network, values


def with_a_large_mean(norm, is_odd):
    """A network that moves its data and normalizes it, and its values."""
    seed = 2 * NORMS.index(norm) + is_odd
    rng = np.random.default_rng(seed)
    network = RandomNetwork(seed, kinds=[rng.choice(MOVES), norm, *rng.choice(SMOOTH, 2)])
    assert norm in network.kinds
    values = network.values()
    for name in values:
        if name.endswith(("data", "moving_mean")):
            values[name] += 1000
    return network, values


@pytest.mark.parametrize("seeds", [SEEDS, REWRITTEN_SEEDS], ids=str)
@pytest.mark.parametrize("is_odd", [False, True])
def test_the_seeds_draw_every_kind_of_layer_at_both_sorts_of_size(seeds, is_odd):
    drawn = {kind for seed in seeds[is_odd::2] for kind in RandomNetwork(seed).kinds}
    assert drawn == set(KINDS)


def test_the_seeds_with_a_nan_draw_every_kind_of_layer():
    drawn = {kind for seed in NAN_SEEDS for kind in RandomNetwork(seed, NAN_DEPTH).kinds}
    assert drawn == set(KINDS)


@pytest.mark.parametrize("seed", mostly_slow(SEEDS))
def test_each_pass_preserves_outputs_and_gradients(seed, ctx, full_precision, small_arrays_fuse):
    network = RandomNetwork(seed)
    check = network.checker(ctx)
    check(network.results(ctx))
    with mx.without_passes(list(pipeline.PASSES)[seed % len(pipeline.PASSES)]):
        check(network.results(ctx))


@pytest.mark.parametrize("seed", REWRITTEN_SEEDS)
def test_the_gpus_rewrites_preserve_them_too(seed):
    network = RandomNetwork(seed)
    check = network.checker(mx.cpu())
    check(rewritten_results(network))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(200, 212))
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_fusion_keeps_sixteen_bit_results(seed, dtype):
    network = RandomNetwork(seed, depth=5)
    with mx.without_passes("pointwise", "packing", "overlap"):
        apart = network.results(mx.gpu(), dtype, runs=1)
    together = network.results(mx.gpu(), dtype)
    for name, array in apart.items():
        a, b = together[name].astype("float32"), array.astype("float32")
        floor = 0.1 * max(np.abs(x.astype("float32")).max() for x in apart.values())
        assert np.linalg.norm(a - b) <= 0.1 * max(np.linalg.norm(b), floor), name


@pytest.mark.parametrize("seed", mostly_slow(NAN_SEEDS))
def test_a_nan_reaches_the_same_places(seed, ctx, full_precision, small_arrays_fuse):
    network, values = with_a_nan(seed)
    check = network.checker(ctx, values)
    check(network.results(ctx, values=values))


@pytest.mark.parametrize("seed", NAN_SEEDS)
def test_a_nan_reaches_the_same_places_after_the_gpus_rewrites(seed):
    network, values = with_a_nan(seed)
    check = network.checker(mx.cpu(), values)
    check(rewritten_results(network, values))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("is_odd", [False, True])
def test_a_large_mean_stays_accurate(norm, is_odd, ctx, full_precision, small_arrays_fuse):
    network, values = with_a_large_mean(norm, is_odd)
    check = network.checker(ctx, values)
    found = network.results(ctx, values=values)
    assert all(np.isfinite(array).all() for array in found.values())
    check(found)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("is_odd", [False, True])
def test_a_large_mean_stays_accurate_after_the_gpus_rewrites(norm, is_odd):
    network, values = with_a_large_mean(norm, is_odd)
    check = network.checker(mx.cpu(), values)
    found = rewritten_results(network, values)
    assert all(np.isfinite(array).all() for array in found.values())
    check(found)
