"""A batch that is split among contexts or ranks trains as the whole batch does on one device."""

import runpy
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from test_distributed import launch, needs_mpi

import minimx as mx
from minimx import gluon, nd
from minimx.backends import backlog

SCRIPT = Path(__file__).with_name("scripts") / "synchronized.py"
shared = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
SyncBatchNorm = gluon.contrib.nn.SyncBatchNorm

pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.fixture(autouse=True)
def leaves_no_work_behind():
    yield
    backlog.finish(ends_step=True)


def whole_batch(ctx, steps=4):
    net = shared.network(ctx, False, gluon.nn.BatchNorm)
    return shared.values(shared.train(net, [{ctx: slice(None)}] * steps), ctx)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("cuts", [(0, 6, 12), (0, 1, 5, 12), (0, 0, 12)])
def test_contexts_end_as_one_does(ctx, cuts, hybridized):
    contexts = [ctx, mx.cpu(1), mx.cpu(2)][: len(cuts) - 1]
    shards = dict(zip(contexts, map(slice, cuts, cuts[1:])))
    net = shared.train(shared.network(contexts, hybridized), [shards] * 4)
    assert not backlog.pending
    for context in contexts:
        assert_close(shared.values(net, context), whole_batch(ctx))


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_last_batch_may_miss_a_context(ctx, hybridized):
    halves = {ctx: slice(6), mx.cpu(1): slice(6, 12)}
    net = shared.network(list(halves), hybridized)
    shared.train(net, [halves, halves, halves, {ctx: slice(None)}])
    assert_close(shared.values(net, ctx), whole_batch(ctx))


def test_a_module_on_two_contexts_ends_as_on_one(ctx):
    assert_close(shared.fit([ctx, mx.cpu(1)]), shared.fit([ctx]))


def test_a_traced_network_follows_its_parameters_to_more_contexts(ctx):
    halves = {ctx: slice(6), mx.cpu(1): slice(6, 12)}
    net = shared.network(ctx, True)
    net(nd.array(shared.IMAGES[0]))
    net.collect_params().reset_ctx(list(halves))
    assert_close(shared.values(shared.train(net, [halves] * 4), ctx), whole_batch(ctx))


def two_halves(ctx, **options):
    layer = SyncBatchNorm(in_channels=2, epsilon=1e-12, **options)
    layer.initialize(ctx=[ctx, mx.cpu(1)])
    return layer, nd.array([[0, 0], [0, 2]], ctx), nd.array([[2, 0], [2, 2]], mx.cpu(1))


def test_work_between_the_contexts_waits_its_turn(ctx):
    layer, first, second = two_halves(ctx)
    values, table = np.ones(2, "float32"), nd.zeros((3, 2))
    with mx.autograd.train_mode():
        y = layer(first)
        column, moved = y[:, 1], y.as_in_context(mx.cpu(2))
        table[::2] = y
        y[0] = values
        assert first.sum().asscalar() == 2
        values[:], first[:] = 7, 9
        layer(second)
    assert_close(column.asnumpy(), [-1, 1])
    assert_close(moved.asnumpy(), [[-1, -1], [-1, 1]])
    assert_close(table.asnumpy(), [[-1, -1], [0, 0], [-1, 1]])
    assert_close(y.asnumpy(), [[1, 1], [-1, 1]])


def test_a_context_that_comes_after_a_result_was_read_is_an_error(ctx):
    layer, first, second = two_halves(ctx)
    with mx.autograd.train_mode():
        layer(first).asnumpy()
        with pytest.raises(mx.MXNetError, match=r"on cpu\(1\) comes too late"):
            layer(second)


def test_a_pass_that_was_given_up_does_not_silently_join_the_next(ctx):
    layer, first, second = two_halves(ctx)
    with mx.autograd.train_mode():
        layer(first * 5)
        y, _ = layer(first), layer(second)
        with pytest.raises(mx.MXNetError, match="out of step"):
            y.asnumpy()
        layer(first * 5)
        nd.waitall()
        y, _ = layer(first), layer(second)
    assert_close(y.asnumpy(), [[-1, -1], [-1, 1]])


def test_no_context_is_late_after_a_short_batch_without_a_trainer(ctx):
    halves = {ctx: slice(6), mx.cpu(1): slice(6, 12)}
    net, grads = shared.network(list(halves), False), []
    for shards in {ctx: slice(None)}, halves:
        losses = shared.losses_of(net, 0, shards)
        mx.autograd.backward(losses)
        losses[0].wait_to_read()
        grads.append(sum(net.conv.weight.grad(context).copyto(ctx) for context in shards))
    np.testing.assert_allclose(grads[0].asnumpy(), grads[1].asnumpy(), atol=1e-4)


def test_reading_between_two_calls_of_a_layer_is_an_error(ctx):
    layer, *halves = two_halves(ctx)
    with mx.autograd.train_mode(), pytest.raises(mx.MXNetError, match="out of step"):
        for half in halves:
            layer(half).asnumpy()
            layer(-half)
        nd.waitall()


@pytest.mark.parametrize(
    "read",
    [
        lambda y: gluon.data.dataloader.default_batchify_fn([y])[0],
        lambda y: nd.sparse.row_sparse_array((y, [0, 1]), shape=(2, 2)),
    ],
)
def test_what_reads_at_once_gets_the_finished_result(ctx, read):
    layer, first, _ = two_halves(ctx)
    with mx.autograd.train_mode():
        assert_close(read(layer(first)).asnumpy(), [[0, -1], [0, 1]])


def test_one_device_keeps_its_own_statistics_if_asked_to(ctx):
    layer, first, _ = two_halves(ctx, num_devices=1)
    with mx.autograd.train_mode():
        y = layer(first)
    assert not backlog.pending
    assert_close(y.asnumpy(), [[0, -1], [0, 1]])


def test_each_context_may_have_a_thread_that_waits_for_its_result(ctx):
    layer, *halves = two_halves(ctx)
    results = {}

    def work(index):
        with mx.autograd.train_mode():
            results[index] = layer(halves[index]).asnumpy()

    threads = [threading.Thread(target=work, args=[index]) for index in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close([results[0], results[1]], [[[-1, -1], [-1, 1]], [[1, -1], [1, 1]]])


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_with_unequal_shards_end_as_one_device_does(ctx, ranks, tmp_path):
    launch(ranks, SCRIPT, tmp_path, ctx.device_type)
    results = [dict(np.load(tmp_path / f"{ranks}-{rank}.npz")) for rank in range(ranks)]
    expected = whole_batch(ctx)
    for result in results:
        for name in ("gluon False", "gluon True", "two contexts each"):
            assert_close(result[name], expected)
        assert_close(result["module"], shared.fit([ctx]))
        np.testing.assert_equal(result["own"], results[0]["own"])
