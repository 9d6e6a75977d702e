"""What the planners that ask NVIDIA's libraries share."""

import contextlib
import math
from collections.abc import Iterator

from ...backends import cudnn, get_device
from ...base.dtypes import uint8
from ...base.errors import MXNetError
from ...ir import Spec
from ..core.kernels import Call, Decline, Plan, require


@contextlib.contextmanager
def asking_cudnn(is_off: bool, call: Call, warns: bool = True) -> Iterator[None]:
    """The scope in which a kernel plans with cuDNN. If cuDNN refuses, the kernel declines.

    That comes with a warning, unless cuDNN is switched off or `warns` is false.
    """
    require(not is_off, "cudnn_off is set")
    require(call.options.cudnn, "MINIMX_CUDNN is 0")
    try:
        device = get_device(call.device, call.device_id)
    except MXNetError:
        raise Decline("cuDNN plans only with a GPU") from None
    try:
        device.activate()
        yield
    except cudnn.CudnnError as error:
        raise Decline(str(error), warn=warns) from None


def shows_nan(plan: Plan, call: Call) -> bool:
    """Whether NaN in the first input reaches the result. Some libraries' ReLU makes it zero."""
    device = get_device(call.device, call.device_id)
    specs = *call.inputs, *call.outputs, Spec((plan.workspace_bytes,), uint8)
    *inputs, y, workspace = map(device.empty, specs)
    for buffer in inputs:
        buffer.data.memset_async(0xFF * (buffer is inputs[0]), buffer.nbytes)  # NaN in each type
    plan.run(*inputs, y, workspace)
    return math.isnan(y.reshape(-1)[:1].get()[0])
