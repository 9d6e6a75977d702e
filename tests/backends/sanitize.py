"""Run our own kernels on every sample of the operator table, for compute-sanitizer to watch.

    PYTHONPATH=tests:tests/ops compute-sanitizer python tests/backends/sanitize.py [PART OF_PARTS]

Each sample runs on arrays of its own, and again on slices that are not aligned. Then random
networks and sparse tables take a step, for the kernels that no single operator reaches.

Racecheck reports hazards inside cuBLAS's `nvjet` kernels, and crashes if told to exclude them.
"""

import os
import sys

import cupy

import minimx as mx
from minimx.contrib import amp
from minimx.imperative.block_call import FramePool
from minimx.ops.core.options import process
from minimx.ops.core.primitive import Primitive

from support.calling import TYPED_SAMPLES, assert_close, eager, forward, inputs_of
from support.random_graphs import RandomNetwork


def misaligned(values):
    whole = mx.nd.zeros(values.size + 1, dtype=values.dtype)
    part = whole[1:].reshape(values.shape)
    part[...] = values
    return part


def train(network, is_mixed):
    amp.init() if is_mixed else process.update(precision=None)
    net = mx.gluon.SymbolBlock(network.symbol, mx.sym.var("data"))
    net.initialize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    if is_mixed:
        amp.init_trainer(trainer)
    x = misaligned(network.values()["data"])
    with mx.autograd.record():
        outputs = net(x)
    mx.autograd.backward(outputs)
    trainer.step(1)
    net(x)[0].asnumpy()


def update_rows(count, width):
    """A lazy step of a sparse table: running sums find its rows, and a kernel puts them back."""
    table = mx.gluon.nn.Embedding(1001, width, sparse_grad=True)
    table.initialize()
    trainer = mx.gluon.Trainer(table.collect_params(), "adam")
    with mx.autograd.record():
        rows = table(mx.nd.arange(count) * 500 % 1001)
    rows.backward()
    trainer.step(1)
    mx.nd.cumsum(rows.reshape(-1)).asnumpy()


def main(part=0, parts=1):
    os.environ.update(MINIMX_CUDNN="0", MXNET_CUDA_ALLOW_TENSOR_CORE="0")
    cupy.cuda.set_allocator(None)  # a pool would hide an access past an array's end
    Primitive.host_only = True  # CuPy's kernels are not ours, and are slow to compile
    samples = TYPED_SAMPLES[part::parts]
    with mx.gpu():
        for name, sample, dtype in samples:
            values = inputs_of(name, sample, dtype)
            results = eager(name, sample, values)
            if all(array.size for array in values):
                outputs = [
                    y.asnumpy() for y in forward(name, sample, list(map(misaligned, values)))
                ]
                assert_close(outputs, results[: len(outputs)], dtype)
        # Without frames each array is an allocation of its own, whose end can be watched.
        FramePool.__call__ = lambda self, inputs, wrap: self._function(inputs, wrap)
        for seed in range(8)[part::parts]:
            train(RandomNetwork(seed, depth=8), is_mixed=seed % 2)
        for count, width in [(1, 1), (37, 3), (4099, 33)][part::parts]:
            update_rows(count, width)
    print(len(samples), "samples ran")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
