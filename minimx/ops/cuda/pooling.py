"""Pooling on the GPU."""

from collections.abc import Sequence

import numpy as np

from ...base.dtypes import is_float
from ..core.kernels import Call, Plan, implement, require
from ..primitives.pooling import MaxPool, Pool, PoolGrad, Unpool
from .launch import kernel, one_launch, require_int32, struct, vector_width, window_members


def _plan(
    name: str, op: Pool | PoolGrad | MaxPool | Unpool, call: Call, order: Sequence[int]
) -> Plan:
    """`order` gives the buffer for each of the kernel's pointers; any will do for an unused one."""
    out = call.outputs[0]
    require(is_float(out.dtype), "it takes floats")
    require_int32(call)
    inner = op.x[-1] if op.window.channel_last else 1
    width = 1 if name == "max_pool_gradient" else vector_width(out.dtype.itemsize, [inner])
    kind = "RECORDED" if isinstance(op, MaxPool | Unpool) else op.kind.upper()
    sizes = {*zip(op.window.kernel, op.window.stride)}
    side, step = sizes.pop() if len(sizes) == 1 and op.window.kernel[0] <= 3 else (0, 0)
    form = f"{op.window.ndim}, {side}, {step}"
    function = kernel("pooling.cu", name, out.dtype, kind, width, f"Form<{form}>")
    window, total = struct(window_members(op.window, op.x, op.y)), out.size // width
    plan = one_launch(function, total, window, np.uint32(total), np.uint32(inner // width))
    return Plan(lambda *buffers: plan.run(*(buffers[index] for index in order)), capturable=True)


def cuda_pool(op: Pool | MaxPool, call: Call) -> Plan:
    return _plan("pool", op, call, (0, 1, -1))


def cuda_pool_gradient(op: PoolGrad | Unpool, call: Call) -> Plan:
    if isinstance(op, PoolGrad) and op.kind == "max":
        return _plan("max_pool_gradient", op, call, range(4))
    return _plan("pool_gradient", op, call, (0, 1, -1))


for _forward, _backward in ((Pool, PoolGrad), (MaxPool, Unpool)):
    implement(_forward, "gpu", cuda_pool)
    implement(_backward, "gpu", cuda_pool_gradient)
