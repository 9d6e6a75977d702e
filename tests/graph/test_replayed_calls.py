"""Single calls that recur get the same buffers again, and a GPU replays them."""

import types

import numpy as np
import pytest

import minimx as mx
from minimx.execution import replay
from minimx.execution.recycling import Recycler
from minimx.ir import Spec

SMALL = Spec((4,), np.dtype("float32"))


def recycler(memory=1 << 40):
    device = types.SimpleNamespace(empty=lambda spec: np.empty(*spec))
    device.memory_info = lambda: (memory, memory)
    return Recycler(device)


def held_bytes(kept):
    return sum(buffer.nbytes for buffers in kept._kept.values() for buffer in buffers)


def test_the_first_buffer_that_nothing_refers_to_is_taken():
    kept = recycler()
    buffers = [kept.take(SMALL) for _ in range(3)]
    identities, view = list(map(id, buffers)), buffers[0][1:]
    assert len(set(identities)) == 3
    del buffers
    taken = [kept.take(SMALL) for _ in range(3)]
    assert list(map(id, taken[:2])) == identities[1:]
    assert not any(np.shares_memory(view, buffer) for buffer in taken)


def test_ever_new_shapes_hold_little_more_than_one_does():
    kept = recycler()
    for size in range(1 << 20, (1 << 20) + 200):
        kept.take(SMALL.with_shape([size]))
    assert held_bytes(kept) < 17 << 20 and len(kept._kept) < 6


def test_it_holds_only_a_part_of_the_memory():
    kept = recycler(16 << 20)
    buffers = [kept.take(SMALL.with_shape([1 << 16])) for _ in range(10)]
    assert len(set(map(id, buffers))) == 10 and held_bytes(kept) == 1 << 20


def losses(ctx):
    mx.random.seed(0)
    nn = mx.gluon.nn
    net = nn.Sequential()
    net.add(nn.Conv2D(8, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.2), nn.Dense(3))
    net.initialize(ctx=ctx)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})
    rng, found = np.random.default_rng(0), []
    for step in range(16):
        x = mx.nd.array(rng.normal(size=(4, 8, 6, 6)), ctx)
        with mx.autograd.record():
            loss = mx.nd.smooth_l1(net(x), 1 + step % 2).sum()
        loss.backward()
        trainer.step(4)
        found.append(loss.asscalar())
    return found


@pytest.mark.gpu
def test_replayed_calls_train_as_launched_ones_do(full_precision, monkeypatch):
    replay._replays.clear()
    replayed = losses(mx.gpu())
    assert replay._replays
    monkeypatch.setattr(replay, "RECURRING", 10**9)
    np.testing.assert_allclose(replayed, losses(mx.gpu()), rtol=1e-4)


@pytest.mark.gpu
def test_results_that_are_kept_stay_as_they_were():
    x = mx.nd.ones((3, 40), mx.gpu())
    rows = [mx.nd.LayerNorm(x, x[0], x[0] * n)[1] for n in range(20)]
    assert [row.mean().asscalar() for row in rows] == list(range(20))
