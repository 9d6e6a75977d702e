"""A step of LeNet's `Module.fit` on the GPU, beside eager PyTorch doing the same work.

Both take batches of 64 from host memory, step by SGD with momentum, and count the accuracy on
the device. Epochs alternate between the two, and the median is reported.
"""

import logging
import statistics
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch

import minimx as mx

import builders
import networks

BATCH_SIZE, STEPS, ROUNDS = 64, 500, 5


def minimx_epoch(images: np.ndarray, labels: np.ndarray) -> Callable[[], None]:
    scores = builders.in_gluon(mx, networks.lenet())(mx.sym.var("data"))
    net = mx.sym.SoftmaxOutput(scores, name="softmax")
    data = mx.io.NDArrayIter(images, labels, BATCH_SIZE)
    module = mx.mod.Module(net, context=mx.gpu())
    options = {"learning_rate": 0.01, "momentum": 0.9}
    return lambda: module.fit(
        data, num_epoch=1, optimizer_params=options, initializer=mx.init.Xavier()
    )


def pytorch_epoch(images: np.ndarray, labels: np.ndarray) -> Callable[[], None]:
    nn = torch.nn
    torch.backends.cudnn.benchmark = True
    net = builders.in_pytorch(networks.lenet(), torch.tensor(images[:1])).train().cuda()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    host = torch.tensor(images).pin_memory(), torch.tensor(labels).long().pin_memory()

    def epoch() -> None:
        right = torch.zeros((), device="cuda")
        for start in range(0, len(images), BATCH_SIZE):
            x, y = (array[start : start + BATCH_SIZE].cuda(non_blocking=True) for array in host)
            scores = net(x)
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, y).backward()
            optimizer.step()
            right += (scores.argmax(1) == y).sum()
        right.item()

    return epoch


def main() -> None:
    logging.disable(logging.WARNING)  # each later `fit` says that it is bound already
    warnings.simplefilter("ignore", UserWarning)
    rng = np.random.default_rng(0)
    images = rng.random((STEPS * BATCH_SIZE, 1, 28, 28), "float32")
    labels = rng.integers(0, 10, len(images)).astype("float32")
    epochs = {"minimx": minimx_epoch(images, labels), "PyTorch": pytorch_epoch(images, labels)}
    times: dict[str, list[float]] = {name: [] for name in epochs}
    for _ in range(ROUNDS + 1):
        for name, epoch in epochs.items():
            start = time.perf_counter()
            epoch()
            torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / STEPS * 1e3)
    ours, theirs = (statistics.median(taken[1:]) for taken in times.values())
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"minimx {ours:.3f} ms a step, eager PyTorch {theirs:.3f} ms: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
