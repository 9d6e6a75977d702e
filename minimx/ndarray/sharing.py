"""Sharing memory with NumPy, CuPy and PyTorch."""

import ctypes
from typing import Any

import numpy as np

from ..backends.cuda import import_cupy
from ..base.dtypes import as_dtype
from ..base.errors import check_argument
from ..context import Context, device_of
from .ndarray import NDArray

# DLDeviceType: plain and page-locked host memory; a GPU's own and managed memory.
_ON_HOST, _ON_GPU = (1, 3), (2, 13)
_READ_ONLY = 1  # a flag of DLManagedTensorVersioned


class _Capsule:
    """Offers a bare DLPack capsule in the way that array libraries ask for one."""

    def __init__(self, capsule: Any) -> None:
        api, name = ctypes.pythonapi, ctypes.c_char_p
        kind = ctypes.PYFUNCTYPE(name, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
        is_unused = kind in (b"dltensor", b"dltensor_versioned")
        check_argument(is_unused, "a DLPack capsule can be read only once")
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, name)
        tensor = prototype(("PyCapsule_GetPointer", api))(capsule, kind)
        self.is_read_only = False
        if kind == b"dltensor_versioned":  # a version, two pointers and the flags come first
            self.is_read_only = bool(ctypes.c_uint64.from_address(tensor + 24).value & _READ_ONLY)
            tensor += 32
        # A DLTensor starts with its data pointer, its device type and its device's number.
        self._capsule, self._device = capsule, tuple((ctypes.c_int32 * 2).from_address(tensor + 8))

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, ...]:
        return self._device


class _Writable:
    """Undoes NumPy's read-only mark on arrays from old DLPack capsules, which have no such flag."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _capsule_of(producer: Any) -> Any:
    """On a GPU, stream 1 asks that the default stream wait for the producer's work."""
    stream = {"stream": 1} if producer.__dlpack_device__()[0] in _ON_GPU else {}
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        try:
            return producer.__dlpack__(max_version=(1, 0), **stream)
        except TypeError:  # the protocol's way to say that it knows only the first version
            pass
    return producer.__dlpack__(**stream)


def from_dlpack(dlpack: Any) -> NDArray:
    """An array that shares the memory of a NumPy, CuPy or PyTorch array, or of a capsule.

    Every NDArray can be written, so memory that is marked read-only is copied.
    """
    if isinstance(dlpack, np.ndarray):
        return from_numpy(dlpack)
    source = _Capsule(_capsule_of(dlpack) if hasattr(dlpack, "__dlpack__") else dlpack)
    kind, index = source.__dlpack_device__()
    check_argument(kind in _ON_HOST + _ON_GPU, f"minimx has no device of DLPack's type {kind}")
    if kind in _ON_HOST:
        ctx, buffer = Context("cpu"), np.asarray(_Writable(np.from_dlpack(source)))
    else:
        ctx = Context("gpu", index)
        buffer = device_of(ctx).run(import_cupy().from_dlpack, source)
    return _sharing(buffer.copy() if source.is_read_only else buffer, ctx)


def from_numpy(ndarray: np.ndarray[Any, Any], zero_copy: bool = True) -> NDArray:
    """An array on the CPU with the dtype and the elements of a NumPy array.

    Args:
        ndarray: The source. To be shared, it must be C-contiguous.
        zero_copy: Whether to share its memory, so that writes to either show in both. A read-only
            source is always copied.
    """
    shares = zero_copy and ndarray.flags.writeable
    return _sharing(ndarray if shares else np.array(ndarray, order="C"), Context("cpu"))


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
