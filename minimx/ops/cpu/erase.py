"""Erase on the CPU."""

import numpy as np

from ...backends import Buffer
from ..core.kernels import Call, Plan, implement
from ..primitives.erase import Erase


def numpy_erase(op: Erase, call: Call) -> Plan:
    """A copy, unless the output is the input, and then one assignment for each region."""
    sizes, axes = call.inputs[0].shape, op.axes

    def run(data: Buffer, anchor: Buffer, shape: Buffer, fill: Buffer, out: Buffer) -> None:
        if out.ctypes.data != data.ctypes.data:
            np.copyto(out, data)
        low, high = op.bounds(np, sizes, anchor, shape)
        filled = np.broadcast_to(op.spread(fill), sizes)
        found = np.nonzero((low < high).all(axis=2))
        box: list[int | slice] = [slice(None)] * len(sizes)
        for sample, starts, ends in zip(
            found[0].tolist(), low[found].tolist(), high[found].tolist()
        ):
            box[0] = sample
            for axis, start, end in zip(axes, starts, ends):
                box[axis] = slice(start, end)
            out[tuple(box)] = filled[tuple(box)]

    return Plan(run, in_place=frozenset({(0, 0)}))


implement(Erase, "cpu", numpy_erase)
