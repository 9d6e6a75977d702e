"""Space-to-depth on the GPU."""

import numpy as np

from ..core.kernels import Call, Plan, implement
from ..primitives.relayout import SpaceToDepth
from .launch import kernel, one_launch, require_int32, struct, vector_width, window_members

_SHORT_PIXEL = 32  # channels, which one thread's registers hold


def cuda_space_to_depth(op: SpaceToDepth, call: Call) -> Plan:
    require_int32(call)
    (x,), (y,) = call.inputs, call.outputs
    width = vector_width(y.dtype.itemsize, [y.shape[-1]])
    packs = y.shape[-1] // width
    run = packs if y.shape[-1] <= _SHORT_PIXEL else 1
    template = x.dtype, y.dtype, width, packs, run, x.shape[1], *op.window.kernel
    window = struct(window_members(op.window, x.shape, (0, 0, *y.shape[1:3])))
    function, threads = kernel("relayout.cu", "space_to_depth", *template), y.size // width // run
    return one_launch(function, threads, window, np.uint32(threads))


implement(SpaceToDepth, "gpu", cuda_space_to_depth)
