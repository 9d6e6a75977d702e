"""Erase on the GPU."""

import math

import numpy as np

from ...backends import Buffer
from ..erase import Erase
from ..plan import Call, Plan, implement, require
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
    geometry = struct(
        [
            *(data.shape[axis] for axis in axes),
            *(named.index(axis) if axis in named else -1 for axis in axes),
            *anchor.shape[1:],
            *(step, row_bytes, sample_bytes, row_lanes),
            *(fill.size, plane, fill.size * plane),
            *(op.normalized_anchor, op.normalized_shape, op.centered_anchor),
        ]
    )
    bits = np.dtype(f"uint{8 * data.dtype.itemsize}")  # elements are only moved
    function = kernel("erase.cu", "erase", bits, anchor.dtype, shape.dtype, len(axes), _PACKS)
    grid, total = blocks(data.nbytes, tile), np.int64(data.nbytes)

    def run(data: Buffer, anchor: Buffer, shape: Buffer, fill: Buffer, out: Buffer) -> None:
        source = _NULL if data.data.ptr == out.data.ptr else data
        function.launch(grid, THREADS, (source, anchor, shape, fill, out, total, geometry))

    return Plan(run, capturable=True, in_place=frozenset({(0, 0)}))


implement(Erase, "gpu", cuda_erase)
