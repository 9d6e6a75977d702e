"""Pooling on the GPU."""

from typing import Any

import numpy as np

from ...base.dtypes import is_float
from ..plan import Call, Plan, implement, require
from ..pooling import Pool, PoolGrad
from .launch import kernel, one_launch, require_int32, struct, window_members


def _plan(name: str, op: Pool | PoolGrad, call: Call) -> Plan:
    (out,) = call.outputs
    require(is_float(out.dtype), "it takes floats")
    require_int32(call)
    inner = op.x[-1] if op.window.channel_last else 1
    arguments: tuple[Any, ...] = struct(window_members(op.window, op.x, op.y)), np.int32(out.size)
    function = kernel("pooling.cu", name, out.dtype, op.kind.upper())
    return one_launch(function, out.size, *arguments, np.int32(inner))


def cuda_pool(op: Pool, call: Call) -> Plan:
    return _plan("pool", op, call)


def cuda_pool_gradient(op: PoolGrad, call: Call) -> Plan:
    plan = _plan("pool_gradient", op, call)
    if op.kind == "max":
        return plan
    # The other kinds read neither x nor y, so any pointers will do for them.
    return Plan(lambda dy, dx: plan.run(dy, dy, dy, dx), capturable=True)


implement(Pool, "gpu", cuda_pool)
implement(PoolGrad, "gpu", cuda_pool_gradient)
