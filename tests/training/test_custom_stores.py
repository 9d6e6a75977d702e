"""A script's own KVStore is the one through which weights and gradients go."""

import pytest

import minimx as mx


class Doubling(mx.kv.KVStoreBase):
    """As if another rank had the same gradients, and rank 0 weights of 5."""

    type, rank, num_workers = "doubling", 1, 2

    def broadcast(self, key, value, out, priority=0):
        assert key == 0
        out[0][:] = 5

    def pushpull(self, key, value, out=None, priority=0):
        value[0][:] *= 2


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(mx.kv.KVStoreBase, "kv_registry", {})
    mx.kv.KVStoreBase.register(Doubling)


@pytest.mark.parametrize("in_units", [0, 1])
def test_a_trainer_uses_it(in_units, ctx):
    net = mx.gluon.nn.Dense(1, use_bias=False, in_units=in_units)
    net.initialize(ctx=ctx)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}, "Doubling")
    for expected in (5, 3, 1):
        with mx.autograd.record():
            y = net(mx.nd.ones((1, 1), ctx))
        y.backward()
        trainer.step(1)
        assert y.asscalar() == expected


def test_a_module_uses_it(ctx):
    net = mx.sym.MakeLoss(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True))
    module = mx.mod.Module(net, label_names=None, context=ctx)
    data = mx.io.NDArrayIter(mx.nd.ones((2, 1)))
    module.fit(
        data, None, "loss", kvstore="doubling", num_epoch=1, optimizer_params={"learning_rate": 1}
    )
    assert [w.asscalar() for w in module.get_params()[0].values()] == [3]
