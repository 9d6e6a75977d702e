"""Training with sparse gradients ends where the dense ones do, on the rows that were read."""

import numpy as np
import pytest
from test_distributed import SCRIPT, launch, needs_mpi

import minimx as mx
from minimx import gluon, nd, sym

BATCHES = [[0, 3, 3, 9], [9, 0, 3, 50], [3, 9, 0, 0]]  # each reads the rows 0, 3 and 9
READ = [0, 3, 9]
pytestmark = pytest.mark.filterwarnings("error:.*is made dense")


def network(sparse_grad, contexts, grad_req="write"):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(10, 4, sparse_grad=sparse_grad), gluon.nn.Dense(2, in_units=4))
    net.initialize(ctx=contexts)
    for param in net.collect_params().values():
        param.set_data(np.random.RandomState(0).normal(size=param.shape))
        param.grad_req = grad_req
    return net


def trained(net, contexts, optimizer, clips=False, **options):
    params = net.collect_params()
    trainer = gluon.Trainer(params, optimizer, {"learning_rate": 0.1, "wd": 0.1, **options})
    for batch in BATCHES:
        params.zero_grad()
        with mx.autograd.record():
            parts = gluon.utils.split_and_load(batch, contexts)
            losses = [net(x).square() + net(x[:1]) for x in parts]
        mx.autograd.backward(losses)
        if clips:
            gluon.utils.clip_global_norm([param.grad() for param in params.values()], 0.1)
        trainer.step(4)
    return net[0].weight.data(contexts[-1]).asnumpy()


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adagrad", "ftrl"])
def test_a_lazy_step_is_the_dense_one_on_its_rows_alone(ctx, optimizer, hybrid, full_precision):
    net = network(True, [ctx])
    net.hybridize(hybrid)
    expected = net[0].weight.data().asnumpy()
    expected[READ] = trained(network(False, [ctx]), [ctx], optimizer)[READ]
    np.testing.assert_allclose(trained(net, [ctx], optimizer), expected, atol=1e-5)
    assert net[0].weight.grad().indices.asnumpy().tolist() == READ


@pytest.mark.parametrize("way", ["two devices", "add", "clipped", "not lazy"])
def test_other_ways_to_step(ctx, way, full_precision):
    contexts = [ctx, mx.cpu(1)] if way == "two devices" else [ctx]
    options = {"momentum": 0.9, "clips": way == "clipped", "lazy_update": way != "not lazy"}
    sparse, dense = (
        trained(
            network(is_sparse, contexts, "add" if way == "add" else "write"),
            contexts,
            "sgd",
            **options,
        )
        for is_sparse in (True, False)
    )
    rows = slice(None) if way == "not lazy" else READ
    np.testing.assert_allclose(sparse[rows], dense[rows], atol=1e-5)


def test_all_behind_an_embedding_is_one_graph(ctx):
    net = network(True, [ctx])
    net.hybridize()
    trained(net, [ctx], "sgd")
    assert len(mx.explain(net).rows) > 2


def test_rows_of_a_parameter_pass_their_gradient_on(ctx):
    param = gluon.Parameter("w", shape=(5, 2), stype="row_sparse", grad_stype="row_sparse")
    param.initialize("ones")
    ids = nd.array([4, 1, 4])
    with mx.autograd.record():
        rows = param.row_sparse_data(ids)
        y = nd.Embedding(ids, rows, 5, 2, sparse_grad=True)
    y.backward()
    assert rows.indices.asnumpy().tolist() == [1, 4]
    assert y.asnumpy().tolist() == [[1, 1]] * 3
    assert param.grad().data.asnumpy().tolist() == [[1, 1], [2, 2]]


@pytest.mark.parametrize("devices", [1, 2])
def test_a_module_on_sparse_batches(ctx, devices, tmp_path, full_precision):
    values = np.random.normal(size=(10, 30)) * (np.random.rand(10, 30) < 0.2)
    start, labels = nd.array(np.random.normal(size=(30, 2))), np.arange(10) % 2

    def fitted(data_stype, weight_stype):
        weight = sym.var("weight", shape=(30, 2), stype=weight_stype)
        scores = sym.dot(sym.var("data", stype=data_stype) * 2, weight)
        net = sym.SoftmaxOutput(sym.BatchNorm(scores, name="norm"), name="softmax")
        module = mx.mod.Module(net, context=[ctx, mx.cpu(1)][:devices])
        batches = mx.io.NDArrayIter(nd.array(values).tostype(data_stype), labels, 6)
        module.fit(batches, num_epoch=2, arg_params={"weight": start}, allow_missing=True)
        assert module._exec_group.grad_arrays[0][0].stype == weight_stype
        module.save_checkpoint(tmp_path / "net", 0, save_optimizer_states=True)
        module = mx.mod.Module.load(tmp_path / "net", 0, context=ctx)
        module.bind(batches.provide_data, batches.provide_label, for_training=False)
        assert module.get_params()[0]["weight"].stype == weight_stype
        return module.predict(batches).asnumpy()

    np.testing.assert_allclose(fitted("csr", "row_sparse"), fitted("default", "default"), atol=1e-5)


def test_a_store_steps_and_gives_rows(ctx):
    store, out = mx.kv.create(), nd.zeros((4, 1), stype="row_sparse")
    store.init(0, nd.ones((4, 1)).tostype("row_sparse"))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, wd=1))
    store.push(0, [nd.sparse.row_sparse_array(([[2]], [row]), (4, 1)) for row in (0, 2, 2)])
    store.row_sparse_pull(0, out, row_ids=nd.array([[2, 1], [2, 2]]))
    assert out.asnumpy().ravel().tolist() == [0, 1, -4, 0]
    with pytest.raises(mx.MXNetError, match="the list of rows has 4"):
        store.row_sparse_pull(0, out, row_ids=nd.array([4]))


@needs_mpi
def test_ranks_end_as_one_process_does(tmp_path):
    for ranks in 0, 2:
        launch(ranks, SCRIPT.with_name("sparse_ranks.py"), tmp_path)
    alone, *ranks = (list(np.load(tmp_path / f"{n}.npz").values()) for n in ("1-0", "2-0", "2-1"))
    np.testing.assert_equal(*ranks)
    np.testing.assert_allclose(ranks[0][0], alone[0], atol=1e-5)
    assert ranks[0][1].ravel().tolist() == [0, 1, 0, 2]
