"""A step of Adam on an embedding of which a batch reads few rows, against PyTorch's SparseAdam.

A step is the forward pass, the backward pass and the update. Its time should not depend on the
size of the table. The rows are drawn anew for each step, so a large table is never in the cache.
"""

import argparse
import importlib.util
import itertools
import statistics
import time

import numpy as np

import minimx as mx


def minimx_step(rows, width, batches, device):
    ctx = mx.Context(device)
    layer = mx.gluon.nn.Embedding(rows, width, sparse_grad=True)
    layer.initialize("ones", ctx)
    layer.hybridize()
    trainer = mx.gluon.Trainer(layer.collect_params(), "adam")
    indices = itertools.cycle([mx.nd.array(batch, ctx, "int64") for batch in batches])
    head = mx.nd.ones((batches.shape[1], width), ctx)

    def step():
        with mx.autograd.record():
            y = layer(next(indices))
        y.backward(head)
        trainer.step(1)

    return step, mx.nd.waitall


def torch_step(rows, width, batches, device):
    import torch

    device = "cuda" if device == "gpu" else device
    table = torch.ones(rows, width, device=device)
    layer = torch.nn.Embedding.from_pretrained(table, freeze=False, sparse=True)
    optimizer = torch.optim.SparseAdam(layer.parameters())
    indices = itertools.cycle([torch.tensor(batch, device=device) for batch in batches])
    head = torch.ones(batches.shape[1], width, device=device)

    def step():
        optimizer.zero_grad()
        layer(next(indices)).backward(head)
        optimizer.step()

    return step, torch.cuda.synchronize if device == "cuda" else lambda: None


def seconds(step, wait, count):
    start = time.perf_counter()
    for _ in range(count):
        step()
    wait()
    return (time.perf_counter() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 10_000_000])
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--touched", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    makers = {"minimx": minimx_step}
    if importlib.util.find_spec("torch"):
        makers["PyTorch"] = torch_step
    generator, steps = np.random.default_rng(0), {}
    for rows in args.rows:
        batches = np.stack([generator.choice(rows, args.touched, False) for _ in range(256)])
        for name, make in makers.items():
            steps[name, rows] = make(rows, args.width, batches, args.device)
            seconds(*steps[name, rows], 5)
    # In turns, so that a busy spell of the machine falls on all alike.
    rounds = [[seconds(*pair, 10) for pair in steps.values()] for _ in range(args.rounds)]
    for (name, rows), times in zip(steps, zip(*rounds)):
        print(f"{name:8} {rows:>11,} rows  {statistics.median(times) * 1e3:7.3f} ms")


if __name__ == "__main__":
    main()
