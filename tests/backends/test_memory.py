"""Device memory over long runs, and when it runs out."""

import gc

import numpy as np
import pytest

import minimx as mx

nn = mx.gluon.nn
pytestmark = pytest.mark.gpu


@pytest.fixture
def pool():
    import cupy

    mx.base.cache.clear_caches()
    gc.collect()
    found = cupy.get_default_memory_pool()
    found.free_all_blocks()
    yield found
    found.set_limit(0)


def training():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
    net.add(nn.Conv2D(16, 3), nn.GlobalAvgPool2D(), nn.Dense(4))
    net.initialize(ctx=mx.gpu())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")

    def step(*shape):
        with mx.autograd.record():
            loss = (net(mx.nd.random.normal(shape=shape, ctx=mx.gpu())) - 1).square()
        loss.backward()
        trainer.step(shape[0])
        return loss

    return step


def test_two_thousand_steps_across_fifty_shapes_leave_memory_where_it_stood(pool):
    step, order = training(), np.random.default_rng(0).permutation(50)
    for number in range(2000):
        side = 24 + order[number // 4 % 50]
        loss = step(8, 3, side, 32)
        if number == 199:
            after_200 = pool.used_bytes(), pool.total_bytes()
    print("bytes used and held:", after_200, (pool.used_bytes(), pool.total_bytes()))
    assert pool.used_bytes() <= after_200[0] and pool.total_bytes() <= after_200[1]
    assert loss.mean().asscalar() < 0.01


def test_cached_frames_make_room_and_a_failure_leaves_the_device_usable(pool):
    step = training()
    for side in (256, 257):
        for _ in range(3):
            step(64, 3, side, 256)
    pool.free_all_blocks()
    held = pool.total_bytes()
    pool.set_limit(held + (20 << 20))
    assert mx.nd.zeros(held // 16, mx.gpu()).size  # a quarter of what the frames take
    with pytest.raises(mx.MXNetError, match=r"needs 40,000,000,000 bytes, and [\d,]+ of [\d,]+"):
        mx.nd.zeros(10**10, mx.gpu())
    assert np.isfinite(step(64, 3, 256, 256).asnumpy()).all()
