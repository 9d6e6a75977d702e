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

BATCH_SIZE, STEPS, ROUNDS = 64, 500, 5


def minimx_epoch(images: np.ndarray, labels: np.ndarray) -> Callable[[], None]:
    net = mx.sym.Variable("data")
    for filters in (20, 50):
        net = mx.sym.Convolution(net, kernel=(5, 5), num_filter=filters)
        net = mx.sym.Pooling(mx.sym.relu(net), kernel=(2, 2), stride=(2, 2))
    net = mx.sym.relu(mx.sym.FullyConnected(net, num_hidden=500))
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=10), name="softmax")
    data = mx.io.NDArrayIter(images, labels, BATCH_SIZE)
    module = mx.mod.Module(net, context=mx.gpu())
    options = {"learning_rate": 0.01, "momentum": 0.9}
    return lambda: module.fit(
        data, num_epoch=1, optimizer_params=options, initializer=mx.init.Xavier()
    )


def pytorch_epoch(images: np.ndarray, labels: np.ndarray) -> Callable[[], None]:
    nn = torch.nn
    torch.backends.cudnn.benchmark = True
    net = nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
    ).cuda()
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
