"""Trains with SyncBatchNorm on shards of each batch. As a script, each rank saves its results."""

import sys

import numpy as np

import minimx as mx
from minimx import gluon, nd, sym

RANDOM = np.random.RandomState(0)
IMAGES = (RANDOM.randn(4, 12, 2, 5, 5) + np.arange(12).reshape(12, 1, 1, 1) / 4).astype("float32")
LABELS = RANDOM.randint(0, 3, (4, 12))
OPTIONS = {"learning_rate": 0.1, "momentum": 0.9}


class Fixed(mx.init.Initializer):
    def _init_weight(self, name, array):
        array[:] = np.random.RandomState(array.size).randn(*array.shape) / 3


class Network(gluon.HybridBlock):
    def __init__(self, norm):
        super().__init__()
        with self.name_scope():
            self.conv, self.norm = gluon.nn.Conv2D(4, 3, use_bias=False), norm()
            self.branch, self.head = norm(), gluon.nn.Dense(3)

    def hybrid_forward(self, F, x):
        x = self.conv(x)
        return self.head(F.tanh(self.norm(x)) * self.branch(F.abs(x)) + self.norm(-x))


def network(contexts, hybridized, norm=gluon.contrib.nn.SyncBatchNorm):
    net = Network(norm)
    net.initialize(Fixed(), contexts)
    net.hybridize(hybridized)
    return net


def losses_of(net, step, shards):
    """`shards` has each context's slice of the batch."""
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    with mx.autograd.record():
        return [
            loss(net(nd.array(IMAGES[step, part], ctx)), nd.array(LABELS[step, part], ctx))
            for ctx, part in shards.items()
        ]


def train(net, steps, store="device"):
    trainer = gluon.Trainer(net.collect_params(), "sgd", OPTIONS, store)
    for step, shards in enumerate(steps):
        for loss in losses_of(net, step, shards):
            loss.backward()
        trainer.step(12, ignore_stale_grad=True)
    return net


def values(net, ctx):
    return np.concatenate([p.data(ctx).asnumpy().ravel() for p in net.collect_params().values()])


def fit(contexts, part=slice(None), store="local", steps=4):
    x = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, no_bias=True, name="conv")
    x = sym.contrib.SyncBatchNorm(x, key="bn", ndev=len(contexts), fix_gamma=False, name="bn")
    x = sym.SoftmaxOutput(sym.FullyConnected(x.tanh(), num_hidden=3, name="fc"), name="softmax")
    images, labels = IMAGES[:steps, part], LABELS[:steps, part]
    data = mx.io.NDArrayIter(np.concatenate(images), labels.ravel(), images.shape[1])
    module = mx.mod.Module(x, context=contexts)
    module.fit(data, kvstore=store, initializer=Fixed(), optimizer_params=OPTIONS, num_epoch=1)
    return np.concatenate([v.asnumpy().ravel() for d in module.get_params() for v in d.values()])


def main(folder, device):
    store = mx.kv.create("dist_sync")
    rank, size, ctx, results = store.rank, store.num_workers, mx.Context(device), {}
    cuts = {1: [0, 12], 2: [0, 3, 12], 3: [0, 1, 5, 12]}[size]
    own = slice(cuts[rank], cuts[rank + 1])
    # In the second step rank 0 has no samples, and before the last the others' data runs out.
    without_first = slice(0 if rank < 2 else cuts[rank], cuts[rank + 1] if rank or size == 1 else 0)
    parts = [own, without_first, own] + [slice(None)] * (rank == 0)
    for hybridized in (False, True):
        net = train(network(ctx, hybridized), [{ctx: part} for part in parts], store)
        store.barrier()
        results[f"gluon {hybridized}"] = values(net, ctx)
    first, second = ctx, mx.cpu(1)
    halves = {first: slice(rank, None, 2 * size), second: slice(rank + size, None, 2 * size)}
    net = train(network([first, second], True), [halves] * 4, store)
    results["two contexts each"] = values(net, second)
    results["module"] = fit([ctx], slice(rank, None, size), store)
    results["own"] = fit([ctx], slice(rank, None, size), store, steps=4 if rank == 0 else 2)
    np.savez(f"{folder}/{size}-{rank}", **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
