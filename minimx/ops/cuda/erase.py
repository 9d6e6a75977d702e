"""Erase on the GPU."""

import math

import numpy as np

from ...backends import Buffer
from ...codegen.cuda import magic_numbers
from ..core.kernels import Call, Plan, implement, require
from ..primitives.erase import Erase
from .launch import THREADS, blocks, kernel, struct

_PACKS = 4  # of 16 bytes, that a thread has in flight
_NULL = np.uintp(0)


def cuda_erase(op: Erase, call: Call) -> Plan:
    data, anchor, shape, fill = call.inputs
    tile, sample_bytes = THREADS * _PACKS * 16, data.nbytes // data.shape[0]
    require(max(sample_bytes, anchor.size) < 2**31 - 2 * tile, "a sample must be under 2 GiB")
    named = op.axes
    # Axes behind the last named one are covered whole, so they only make its rows longer.
    axes = range(1, max(named) + 1)
    step = math.prod(data.shape[axes.stop :]) * data.dtype.itemsize
    row_bytes = data.shape[axes[-1]] * step
    row_lanes = min(1 << (row_bytes // 256).bit_length(), 32)  # a lane marks some 256 bytes
    plane = math.prod(data.shape[op.layout.index("C") + 1 :]) if fill.size > 1 else 1
    divisors = [data.shape[axis] for axis in axes]
    divisors += [row_bytes, sample_bytes, anchor.shape[1], row_lanes, plane, plane * fill.size]
    members = [n for divisor in divisors for n in (divisor, *magic_numbers(divisor))]
    members += [named.index(axis) if axis in named else len(named) for axis in axes]
    members += [len(named), fill.size, step]
    members += [op.normalized_anchor, op.normalized_shape, op.centered_anchor]
    geometry = struct(members, np.dtype("uint32"))
    bits = np.dtype(f"uint{8 * data.dtype.itemsize}")  # elements are only moved
    function = kernel("erase.cu", "erase", bits, anchor.dtype, shape.dtype, len(axes), _PACKS)
    grid, total = blocks(data.nbytes, tile), np.int64(data.nbytes)

    def run(data: Buffer, anchor: Buffer, shape: Buffer, fill: Buffer, out: Buffer) -> None:
        source = _NULL if data.data.ptr == out.data.ptr else data
        function.launch(grid, THREADS, (source, anchor, shape, fill, out, total, geometry))

    return Plan(run, capturable=True, in_place=frozenset({(0, 0)}))


implement(Erase, "gpu", cuda_erase)
