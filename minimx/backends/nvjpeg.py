"""nvJPEG's batched decoder, through ctypes."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..base.errors import MXNetError, check
from .cuda import INSTALL_HINT, load_library

_HARDWARE, _GPU_HYBRID = 3, 2  # back ends: the card's JPEG engines, or kernels
_OUTPUT_FORMATS = {1: 2, 3: 6}  # by channels: NVJPEG_OUTPUT_Y and NVJPEG_OUTPUT_BGRI
_INTERPOLATE_CHROMA = 1 << 5  # as libjpeg does
_IMAGE = np.dtype([("channel", np.uintp, 4), ("pitch", np.uintp, 4)])  # nvjpegImage_t


@functools.cache
def library() -> ctypes.CDLL:
    try:
        return load_library("nvjpeg")
    except OSError as error:
        raise MXNetError(f"decoder='nvjpeg' needs nvJPEG ({error}): {INSTALL_HINT}") from None


def _destroy(handle: ctypes.c_void_p, state: ctypes.c_void_p) -> None:
    library().nvjpegJpegStateDestroy(state)
    library().nvjpegDestroy(handle)


def _pointer(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class Decoder:
    """Decodes to BGR or grey pixels on the current device. One thread uses it at a time."""

    def __init__(self, channels: int) -> None:
        self._format, self._count = _OUTPUT_FORMATS[channels], 0
        self._handle, self._state = ctypes.c_void_p(), ctypes.c_void_p()
        for backend in (_HARDWARE, _GPU_HYBRID):
            status = library().nvjpegCreateEx(
                backend, None, None, _INTERPOLATE_CHROMA, ctypes.byref(self._handle)
            )
            if not status:
                break
        status = status or library().nvjpegJpegStateCreate(self._handle, ctypes.byref(self._state))
        check(not status, f"nvJPEG cannot start on this GPU (status {status})")
        weakref.finalize(self, _destroy, self._handle, self._state).atexit = False

    def decode(self, files: Sequence[Any], targets: Sequence[tuple[int, int]], stream: int) -> bool:
        """Each file's bytes to an (address, bytes in a row). False if nvJPEG refuses any."""
        starts = np.array([file.ctypes.data for file in files], np.uintp)
        lengths = np.array([file.size for file in files], np.uintp)
        images = np.zeros(len(files), _IMAGE)
        images["channel"][:, 0], images["pitch"][:, 0] = zip(*targets)
        session, status = (self._handle, self._state), 0
        if self._count != len(files):
            status = library().nvjpegDecodeBatchedInitialize(*session, len(files), 1, self._format)
        status = status or library().nvjpegDecodeBatched(
            *session, *map(_pointer, (starts, lengths, images)), ctypes.c_void_p(stream)
        )
        self._count = 0 if status else len(files)  # after a failure it must be initialized anew
        return not status
