"""Programmatic dependent launch, which CuPy lacks: a kernel starts while the one before it ends.

That hides a microsecond or two, which is much of a small kernel's time. Such a kernel must run
`griddepcontrol.wait` before it touches memory.
"""

import ctypes
import functools
import os
from collections.abc import Sequence
from ctypes import c_int, c_uint, c_void_p
from typing import Any

import numpy as np

from ..base.errors import check

LEAST_CAPABILITY = 90
_PROGRAMMATIC_STREAM_SERIALIZATION = 6
# A CUlaunchAttribute: its id, padding, and 64 bytes that start with its value.
_ALLOWED = (c_int * 18)(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, 1)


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


def launch(function: int, blocks: int, threads: int, stream: int, arguments: Sequence[Any]) -> None:
    """The arguments are NumPy's, and are passed by value."""
    config = _Config((blocks, 1, 1), (threads, 1, 1), 0, stream, ctypes.addressof(_ALLOWED), 1)
    values = list(map(np.asarray, arguments))
    pointers = (c_void_p * len(values))(*(value.ctypes.data for value in values))
    status = _driver().cuLaunchKernelEx(ctypes.byref(config), c_void_p(function), pointers, None)
    check(not status, f"CUDA refused a launch with status {status}")
