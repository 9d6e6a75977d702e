"""cuDNN through ctypes."""

from .binding import CudnnError, Engine, current_handle, version
from .convolution import (
    Direction,
    Fusion,
    LegacyName,
    LegacyTensor,
    Problem,
    engines,
    legacy_call,
    operation_graph,
)

__all__ = [
    "CudnnError", "Direction", "Engine", "Fusion", "LegacyName", "LegacyTensor", "Problem",
    "current_handle", "engines", "legacy_call", "operation_graph", "version",
]  # fmt: skip
