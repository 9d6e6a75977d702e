"""Fine-tune a checkpoint: keep what it learnt from the digits 0 to 4, and teach it 5 to 9."""

import argparse
import tempfile

import numpy as np
from digits import load_digits
from train_mnist import network

import minimx as mx

OPTIONS = {"num_epoch": 2, "initializer": mx.init.Xavier(), "optimizer": "adam"}


def batches(images: np.ndarray, labels: np.ndarray, first: int) -> mx.io.NDArrayIter:
    chosen = (labels >= first) & (labels < first + 5)
    return mx.io.NDArrayIter(images[chosen], labels[chosen] - first, batch_size=25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ctx", choices=["cpu", "gpu"], default="cpu")
    ctx = mx.Context(parser.parse_args().ctx)
    mx.random.seed(0)
    images, labels, test_images, test_labels = load_digits()

    with tempfile.TemporaryDirectory() as folder:
        first = mx.mod.Module(network(), context=ctx)
        first.fit(batches(images, labels, 0), **OPTIONS)
        first.save_checkpoint(f"{folder}/digits", 2)
        symbol, arguments, states = mx.model.load_checkpoint(f"{folder}/digits", 2)

    features = symbol.get_internals()["drop_output"]
    scores = mx.sym.FullyConnected(features, num_hidden=5, name="new_scores")
    frozen = [name for name in features.list_arguments() if name.startswith("conv")]
    net = mx.sym.SoftmaxOutput(scores, name="softmax")
    module = mx.mod.Module(net, context=ctx, fixed_param_names=frozen)
    start = {"arg_params": arguments, "aux_params": states, "allow_missing": True}
    module.fit(batches(images, labels, 5), **start, **OPTIONS)
    print(f"accuracy {module.score(batches(test_images, test_labels, 5), 'acc')[0][1]:.3f}")


if __name__ == "__main__":
    main()
