"""Train a small convolutional network on handwritten digits, with the Module API."""

import argparse
from pathlib import Path

import numpy as np
from digits import load_digits
from tqdm import tqdm

import minimx as mx

BATCH_SIZE = 50


def network() -> mx.sym.Symbol:
    net = mx.sym.Variable("data")
    for number, filters in enumerate((16, 32), 1):
        net = mx.sym.Convolution(net, kernel=(5, 5), num_filter=filters, name=f"conv{number}")
        net = mx.sym.BatchNorm(net, fix_gamma=False, name=f"norm{number}")
        net = mx.sym.Activation(net, act_type="relu", name=f"relu{number}")
        net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), name=f"pool{number}")
    net = mx.sym.FullyConnected(mx.sym.Flatten(net), num_hidden=128, name="hidden")
    net = mx.sym.Dropout(mx.sym.Activation(net, act_type="relu", name="relu3"), p=0.2, name="drop")
    net = mx.sym.FullyConnected(net, num_hidden=10, name="scores")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], help="default: the GPU, if there is one")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with four idx files")
    parser.add_argument("--explain", action="store_true", help="show the kernels that ran")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    ctx = mx.Context(args.ctx or ("gpu" if mx.context.num_gpus() else "cpu"))
    mx.random.seed(0)
    np.random.seed(0)

    images, labels, test_images, test_labels = load_digits(args.data)
    train = mx.io.NDArrayIter(images, labels, BATCH_SIZE, shuffle=True)
    steps = args.epochs * -(-len(images) // BATCH_SIZE)
    schedule = mx.lr_scheduler.CosineScheduler(steps, base_lr=0.05)
    module = mx.mod.Module(network(), context=ctx)
    with tqdm(total=steps, desc=f"training on {ctx}", unit="batch", disable=None) as bar:
        module.fit(
            train,
            num_epoch=args.epochs,
            initializer=mx.init.Xavier(),
            optimizer_params={"lr_scheduler": schedule, "momentum": 0.9, "wd": 1e-4},
            batch_end_callback=lambda _: bar.update(),
        )
    if args.explain:
        print(mx.explain(module))
    scores = module.predict(mx.io.NDArrayIter(test_images, test_labels, BATCH_SIZE))
    print(f"accuracy {np.mean(scores.asnumpy().argmax(axis=1) == test_labels):.3f}")


if __name__ == "__main__":
    try:
        main()
    except mx.MXNetError as error:
        raise SystemExit(str(error)) from None
