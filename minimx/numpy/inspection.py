"""The functions that tell of an array without reading its elements."""

import math
from typing import Any

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import DType
from ..ndarray import NDArray

__all__ = [
    "may_share_memory", "ndim", "result_type", "shape", "shares_memory", "size",
]  # fmt: skip


def shape(a: Any) -> Shape:
    """The size of each axis."""
    return a.shape if isinstance(a, NDArray) else np.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements: in all, or along an axis."""
    return math.prod(shape(a)) if axis is None else shape(a)[axis]


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that NumPy's rules give for these together."""
    return np.result_type(*(x.dtype if isinstance(x, NDArray) else x for x in arrays_and_dtypes))


def shares_memory(a: NDArray, b: NDArray, max_work: int | None = None) -> bool:
    """Whether an element of one array is also one of the other."""
    if not (a.size and b.size and a.device.home is b.device.home):
        return False
    gap = b.device.address(b.buffer) - a.device.address(a.buffer)
    return bool(-b.spec.nbytes < gap < a.spec.nbytes)


may_share_memory = shares_memory
