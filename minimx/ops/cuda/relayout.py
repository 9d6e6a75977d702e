"""Space-to-depth on the GPU."""

import numpy as np

from ..core.kernels import Call, Plan, implement
from ..primitives.relayout import SpaceToDepth
from .launch import kernel, one_launch, require_int32, struct, vector_width, window_members


def cuda_space_to_depth(op: SpaceToDepth, call: Call) -> Plan:
    require_int32(call)
    (x,), (y,) = call.inputs, call.outputs
    width = vector_width(y.dtype.itemsize, [y.shape[-1]])
    template = x.dtype, y.dtype, width, x.shape[1], *op.window.kernel
    window = struct(window_members(op.window, x.shape, (0, 0, *y.shape[1:3])))
    counts = np.uint32(y.size // width), np.uint32(y.shape[-1] // width)
    function = kernel("relayout.cu", "space_to_depth", *template)
    return one_launch(function, y.size // width, window, *counts)


implement(SpaceToDepth, "gpu", cuda_space_to_depth)
