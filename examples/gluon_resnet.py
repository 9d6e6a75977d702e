"""Train a small residual network with Gluon: on Fashion-MNIST with --data, or else on digits."""

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from digits import load_digits

import minimx as mx
from minimx import autograd, gluon
from minimx.contrib import amp
from minimx.gluon.model_zoo import vision

BATCH_SIZE = 125


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], help="default: the GPU, if there is one")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--width", type=int, default=32, help="channels in the first stage")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with four idx files")
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    args = parser.parse_args()
    if args.amp:
        amp.init()
    ctx = mx.Context(args.ctx or ("gpu" if mx.context.num_gpus() else "cpu"))
    mx.random.seed(0)
    np.random.seed(0)

    images, labels, test_images, test_labels = load_digits(args.data)
    train = gluon.data.DataLoader(gluon.data.ArrayDataset(images, labels), BATCH_SIZE, shuffle=True)
    test = gluon.data.DataLoader(gluon.data.ArrayDataset(test_images, test_labels), BATCH_SIZE)

    channels = [args.width * factor for factor in (1, 1, 2, 4)]
    net = vision.ResNetV2(vision.BasicBlockV2, [1, 1, 1], channels, classes=10, thumbnail=True)
    net.initialize(mx.init.MSRAPrelu(), ctx)
    net.hybridize()
    schedule = mx.lr_scheduler.CosineScheduler(args.epochs * len(train), base_lr=0.1)
    options = {"lr_scheduler": schedule, "momentum": 0.9, "wd": 5e-4}
    trainer = gluon.Trainer(net.collect_params(), "nag", options)
    if args.amp:
        amp.init_trainer(trainer)
    cross_entropy, accuracy = gluon.loss.SoftmaxCrossEntropyLoss(), mx.metric.Accuracy()

    for epoch in range(args.epochs):
        for x, y in train:
            with autograd.record():
                loss = cross_entropy(net(x.as_in_context(ctx)), y.as_in_context(ctx))
                with amp.scale_loss(loss, trainer) if args.amp else nullcontext(loss) as scaled:
                    scaled.backward()
            trainer.step(len(x))
        print(f"epoch {epoch}: loss {loss.mean().asscalar():.3f}")
    for x, y in test:
        accuracy.update(y, net(x.as_in_context(ctx)))
    print(f"accuracy {accuracy.get()[1]:.3f}")


if __name__ == "__main__":
    main()
