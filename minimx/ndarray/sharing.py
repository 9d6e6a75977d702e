"""Sharing memory with NumPy, CuPy and PyTorch."""

import ctypes
from typing import Any

import numpy as np

from ..backends.cuda import import_cupy
from ..base.dtypes import as_dtype
from ..base.errors import check_argument
from ..context import Context, device_of
from .ndarray import NDArray

_DLPACK_CPU = 1


class _Capsule:
    """Offers a bare DLPack capsule in the way that array libraries ask for one."""

    def __init__(self, capsule: Any) -> None:
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # A DLTensor starts with its data pointer, its device type and its device's number.
        place = (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))
        self._capsule, self._device = capsule, tuple(place)

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, ...]:
        return self._device


class _Writable:
    """NumPy marks as read-only what comes through DLPack's first version, which cannot tell."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def from_dlpack(dlpack: Any) -> NDArray:
    """An array that shares the memory of a NumPy, CuPy or PyTorch array, or of a capsule."""
    if isinstance(dlpack, np.ndarray):
        return from_numpy(dlpack)
    source = dlpack if hasattr(dlpack, "__dlpack__") else _Capsule(dlpack)
    kind, index = source.__dlpack_device__()
    if kind == _DLPACK_CPU:
        return _sharing(np.asarray(_Writable(np.from_dlpack(source))), Context("cpu"))
    ctx = Context("gpu", index)
    return _sharing(device_of(ctx).run(import_cupy().from_dlpack, source), ctx)


def from_numpy(ndarray: np.ndarray[Any, Any], zero_copy: bool = True) -> NDArray:
    """An array of the same dtype on the CPU, which shares the memory unless told not to."""
    return _sharing(ndarray if zero_copy else np.array(ndarray, order="C"), Context("cpu"))


def _sharing(buffer: Any, ctx: Context) -> NDArray:
    check_argument(buffer.flags.c_contiguous, "only a C-contiguous array can be shared")
    check_argument(buffer.dtype == as_dtype(buffer.dtype), f"{buffer.dtype} cannot be shared")
    result = NDArray.own(buffer, device_of(ctx))
    result.storage.is_shared = True
    return result


def to_dlpack_for_read(data: NDArray) -> Any:
    """A DLPack capsule that shares an array's memory."""
    return data.to_dlpack_for_read()


to_dlpack_for_write = to_dlpack_for_read
