"""Arrays that the GPU makes from nothing: constants and random numbers."""

import functools

import numpy as np

from ...backends import get_device
from ...base.cache import unique
from ..core.kernels import Call, Plan, implement
from ..primitives.movement import Constant
from ..primitives.random import Uniform
from .launch import blocks, kernel, one_launch


def cuda_constant(op: Constant, call: Call) -> Plan:
    """The values go to the GPU on the first run, which is never a capture."""
    device = functools.partial(get_device, call.device, call.device_id)
    resident = unique(lambda: device().copy(op.array()))
    return Plan(lambda out: device().write(out, resident()), capturable=True)


def cuda_philox(op: Uniform, call: Call) -> Plan:
    size, per_thread = op.spec.size, 32 // op.spec.dtype.itemsize
    function = kernel("creation.cu", "uniform", op.spec.dtype)
    return one_launch(function, blocks(size, per_thread), np.int64(size), np.int64(op.draw))


implement(Constant, "gpu", cuda_constant)
implement(Uniform, "gpu", cuda_philox)
