"""The recursion of connectionist temporal classification on the GPU."""

import numpy as np

from ...backends import Buffer
from ..core.kernels import Call, Plan, implement
from ..primitives.alignment import FollowPaths
from .launch import blocks, kernel, require_int32

_SHARED_BYTES = 48 << 10  # what CUDA gives a block on any card
_NOWHERE = np.uint64(0)


def cuda_follow_paths(op: FollowPaths, call: Call) -> Plan:
    require_int32(call)
    (steps, batch, places), dtype = call.inputs[0]
    function = kernel("alignment.cu", "follow_paths", dtype)
    threads, two_rows = 32 * min(blocks(places, 32), 32), 2 * places * dtype.itemsize
    shared, spilled = (two_rows, 0) if two_rows <= _SHARED_BYTES else (0, batch * two_rows)
    numbers = [np.int32(n) for n in (steps, places, op.reverse)]
    arguments = tuple(numbers if spilled else [_NOWHERE, *numbers])

    def run(*buffers: Buffer) -> None:
        function.launch(batch, threads, buffers + arguments, shared)

    return Plan(run, spilled, capturable=True)


implement(FollowPaths, "gpu", cuda_follow_paths)
