"""Single imperative calls on a GPU, with their gradients: minimx beside PyTorch and torchvision.

    python benchmarks/calls.py [NAME ...]

A call is timed on the host, launches and all. Each figure is the median of five rounds.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from torchvision import ops

import minimx as mx
from minimx import nd

ROUNDS, CALLS = 5, 10
rng = np.random.default_rng(0)


class Row(NamedTuple):
    ours: Callable
    peer: Callable
    trained: list  # shapes of random arrays that get a gradient
    given: tuple = ()  # further arrays


def corners(count, side):
    start = rng.uniform(0, 0.7, (count, 2))
    return side * np.hstack([start, start + rng.uniform(0.05, 0.3, (count, 2))])


def regions(count):
    return np.column_stack([rng.integers(2, size=count), corners(count, 800)])


def suppress(boxes):
    best = boxes[boxes[:, 1].topk(2000).indices]
    return best[ops.batched_nms(best[:, 2:], best[:, 1], best[:, 0], 0.5)]


ROWS = {
    "box_nms": Row(
        lambda x: nd.contrib.box_nms(x, topk=2000, id_index=0),
        suppress,
        [],
        (np.column_stack([rng.integers(20, size=20000), rng.random(20000), corners(20000, 1)]),),
    ),
    "ROIAlign": Row(
        lambda x, boxes: nd.contrib.ROIAlign(x, boxes, (7, 7), 1 / 4, 2),
        lambda x, boxes: ops.roi_align(x, boxes, 7, 1 / 4, 2),
        [(2, 256, 200, 200)],
        (regions(1024),),
    ),
    "DeformableConvolution": Row(
        lambda *x: nd.contrib.DeformableConvolution(
            *x, kernel=(3, 3), pad=(1, 1), num_filter=128, no_bias=True
        ),
        lambda *x: ops.deform_conv2d(*x, padding=1),
        [(8, 128, 64, 64), (8, 18, 64, 64), (128, 128, 3, 3)],
    ),
    "CTCLoss": Row(
        nd.CTCLoss,
        lambda x, y: functional.ctc_loss(x.log_softmax(2), y.long(), [100] * 32, [20] * 32),
        [(100, 32, 30)],
        (rng.integers(1, 30, (32, 20)),),
    ),
    "topk": Row(lambda x: nd.topk(x, k=100), lambda x: x.topk(100), [], (rng.random((64, 50000)),)),
    "argsort": Row(nd.argsort, torch.argsort, [], (rng.random((64, 10000)),)),
    "argsort of one row": Row(nd.argsort, torch.argsort, [], (rng.random(2_000_000),)),
    "LayerNorm": Row(
        nd.LayerNorm,
        lambda x, *scales: functional.layer_norm(x, (1024,), *scales),
        [(16384, 1024), (1024,), (1024,)],
    ),
    "BatchNorm": Row(
        lambda *x: nd.BatchNorm(*x, fix_gamma=False),
        lambda x, gamma, beta, *moving: functional.batch_norm(x, *moving, gamma, beta, True),
        [(128, 128, 28, 28), (128,), (128,)],
        (np.zeros(128), np.ones(128)),
    ),
    "BilinearResize2D": Row(
        lambda x: nd.contrib.BilinearResize2D(x, height=256, width=256),
        lambda x: functional.interpolate(x, 256, mode="bilinear", align_corners=True),
        [(8, 64, 128, 128)],
    ),
}


def milliseconds(call):
    times = []
    for _ in range(ROUNDS + 1):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / CALLS * 1e3)
    return statistics.median(times[1:])


def compare(row):
    values, count = [*map(rng.standard_normal, row.trained), *row.given], len(row.trained)
    arrays = [nd.array(x, mx.gpu()) for x in values]
    tensors = [torch.tensor(x, dtype=torch.float32, device="cuda") for x in values]
    for array, tensor in zip(arrays[:count], tensors):
        array.attach_grad()
        tensor.requires_grad_()

    def ours():
        with mx.autograd.record():
            y = row.ours(*arrays)
        return count and y.backward()

    def peer():
        y = row.peer(*tensors)
        return count and torch.autograd.grad(y, tensors[:count], torch.ones_like(y))

    return milliseconds(ours), milliseconds(peer)


if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        own, other = compare(ROWS[name])
        print(f"{name:22} {other / own:5.2f}x  minimx {own:.3f} ms, PyTorch {other:.3f}")
