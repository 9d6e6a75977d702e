"""The operator registry, and all that is needed to add an operator or a kernel to it."""

from ..backends.nvrtc import cuda_kernel
from ..base.errors import check
from ..ir import REQUIRED, Spec, Value, is_training, write_back
from .core.kernels import Call, Decline, Plan, implement, kernels_of, prefer_kernels, require
from .core.registry import Operator, Scalar, composite, lookup, operator, registered
from .primitives import matmul, movement, random, reduction  # noqa: F401 (Value's methods)
from .primitives.pointwise import Function
from .primitives.views import stop_gradient, with_gradient

__all__ = [
    "REQUIRED",
    "Call",
    "Decline",
    "Function",
    "Operator",
    "Plan",
    "Scalar",
    "Spec",
    "Value",
    "check",
    "composite",
    "cuda_kernel",
    "implement",
    "is_training",
    "kernels_of",
    "lookup",
    "operator",
    "prefer_kernels",
    "registered",
    "require",
    "stop_gradient",
    "with_gradient",
    "write_back",
]
