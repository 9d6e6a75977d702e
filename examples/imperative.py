"""Train a convolutional network by hand, with NDArray and autograd."""

import argparse

import numpy as np
from digits import load_digits

import minimx as mx
from minimx import autograd, nd

BATCH_SIZE, LEARNING_RATE = 50, 0.2


def scores(images: nd.NDArray, weights: list[nd.NDArray]) -> nd.NDArray:
    filters, bias, dense = weights
    maps = nd.relu(nd.Convolution(images, filters, bias, kernel=(5, 5), num_filter=8))
    maps = nd.Pooling(maps, kernel=(2, 2), stride=(2, 2))
    return nd.dot(maps.flatten(), dense)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    mx.random.seed(0)
    images, labels, test_images, test_labels = load_digits()

    with mx.Context(args.ctx):
        weights = [nd.random.normal(0, 0.1, shape) for shape in ((8, 1, 5, 5), (8,), (1152, 10))]
        for weight in weights:
            weight.attach_grad()
        for _ in range(args.epochs):
            for start in range(0, len(images), BATCH_SIZE):
                x, y = (nd.array(a[start : start + BATCH_SIZE]) for a in (images, labels))
                with autograd.record():
                    loss = -nd.pick(nd.log_softmax(scores(x, weights)), y).mean()
                loss.backward()
                for weight in weights:
                    weight -= LEARNING_RATE * weight.grad
        predictions = scores(nd.array(test_images), weights).argmax(axis=1)
    print(f"accuracy {np.mean(predictions.asnumpy() == test_labels):.3f}")


if __name__ == "__main__":
    main()
