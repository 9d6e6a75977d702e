"""Launches through CUDA's driver, with all but their arguments made ready beforehand.

That takes the host half as long as CuPy's launch. It also gives programmatic dependent launch: a
kernel starts while the one before it ends, which hides a microsecond or two. Such a kernel must
run `griddepcontrol.wait` before it touches memory.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint, c_void_p
from typing import Any

from ..base.errors import MXNetError
from .cuda import import_cupy

_LEAST_CAPABILITY = 90  # for dependent launch
_PROGRAMMATIC_STREAM_SERIALIZATION = 6
# A CUlaunchAttribute: its id, padding, and 64 bytes that start with its value.
_DEPENDENT = (c_int * 18)(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, 1)
_Arguments = c_char_p * 2


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("count", c_uint),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


def capability() -> int:
    return int(import_cupy().cuda.Device().compute_capability)


def launcher(address: Callable[[], int], blocks: int, threads: int) -> Callable[..., None]:
    """A function that launches the kernel at `address()`, given the bytes of up to 2 arguments."""
    by_stream: dict[int, tuple[Any, ...]] = {}

    def prepare(stream: int) -> tuple[Any, ...]:
        # On the default stream the host is slower than the device anyway.
        is_dependent = bool(stream) and capability() >= _LEAST_CAPABILITY
        attributes = ctypes.addressof(_DEPENDENT), is_dependent
        config = ctypes.byref(_Config((blocks, 1, 1), (threads, 1, 1), 0, stream, *attributes))
        return by_stream.setdefault(
            stream, (_driver().cuLaunchKernelEx, config, c_void_p(address()))
        )

    def launch(*arguments: bytes) -> None:
        stream = import_cupy().cuda.get_current_stream().ptr
        call, config, function = by_stream.get(stream) or prepare(stream)
        if status := call(config, function, _Arguments(*arguments), None):
            raise MXNetError(f"CUDA refused a launch with status {status}")

    return launch
