"""Run our own kernels on every sample of the operator table, for compute-sanitizer to watch.

    compute-sanitizer --tool memcheck python tests/sanitize.py [PART OF_PARTS]

Each sample runs on arrays of its own, and again on slices that are not aligned.
"""

import os
import sys

import cupy

import minimx as mx

from calling import TYPED_SAMPLES, assert_close, eager, forward, inputs_of


def misaligned(values):
    whole = mx.nd.zeros(values.size + 1, dtype=values.dtype)
    part = whole[1:].reshape(values.shape)
    part[...] = values
    return part


def main(part=0, parts=1):
    os.environ.update(MINIMX_CUDNN="0", MXNET_CUDA_ALLOW_TENSOR_CORE="0")
    cupy.cuda.set_allocator(None)  # a pool would hide an access past an array's end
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
    print(len(samples), "samples ran")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
