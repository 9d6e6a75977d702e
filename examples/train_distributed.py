"""Data-parallel training. The same script runs alone, or as `mpiexec -n 4 python SCRIPT`."""

import argparse
from pathlib import Path

from digits import load_digits

import minimx as mx
from minimx import autograd, gluon
from minimx.gluon import nn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], help="default: a GPU, if there is one")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=32, help="on each rank")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with four idx files")
    args = parser.parse_args()
    store = mx.kv.create("dist_sync")
    on_gpu = args.ctx == "gpu" or (args.ctx is None and mx.context.num_gpus())
    ctx = mx.kv.worker_gpu() if on_gpu else mx.cpu()

    images, labels, test_images, test_labels = load_digits(args.data)
    shard = gluon.data.ShardSampler(len(images), store.num_workers, store.rank, shuffle=True)
    samples = gluon.data.ArrayDataset(images, labels)
    train = gluon.data.DataLoader(samples, args.batch_size, sampler=shard)

    net = nn.HybridSequential()
    for filters in (16, 32):
        net.add(nn.Conv2D(filters, 5, activation="relu"), nn.MaxPool2D())
    net.add(nn.Dense(10))
    net.initialize(mx.init.Xavier(), ctx)  # the Trainer gives every rank the values of rank 0
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003}, kvstore=store)
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()

    for _ in range(args.epochs):
        for x, y in train:
            with autograd.record():
                loss = cross_entropy(net(x.as_in_context(ctx)), y.as_in_context(ctx))
            loss.backward()
            trainer.step(len(x) * store.num_workers)  # the gradients are summed over the ranks
    if store.rank == 0:
        guesses = net(mx.nd.array(test_images, ctx)).argmax(axis=1).asnumpy()
        print(f"accuracy {(guesses == test_labels).mean():.3f}")


if __name__ == "__main__":
    main()
