"""Reporting an error from the GPU without waiting for it."""

from typing import Any

import numpy as np

from ...backends import Buffer, get_device
from ...base.errors import ArgumentError
from ..core.kernels import Call, Plan, implement
from ..primitives.guard import Guard
from .launch import THREADS, blocks, kernel


def cuda_guard(op: Guard, call: Call) -> Plan:
    (out,) = call.outputs
    function = kernel("guard.cu", "guard", out.dtype)

    def run(*buffers: Buffer) -> None:
        device: Any = get_device(call.device, call.device_id)
        report, code = device.deferred_error(op.message, ArgumentError)
        numbers = np.int64(out.size), np.uint64(report), np.int32(code)
        function.launch(blocks(out.size), THREADS, (*buffers, *numbers))

    return Plan(run, capturable=True, in_place=frozenset({(0, 0)}))


implement(Guard, "gpu", cuda_guard)
