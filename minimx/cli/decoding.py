"""Decoding pictures for the commands: as people see them, and without the decoders' chatter."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from ..files import jpeg, opencv
from ..files.access import read_bytes
from ..image.image import decode_image
from ..ndarray import NDArray

_STDERR, _AS_STORED = 2, -1


def on_white(content: bytes, path: str) -> bytes:
    """A picture's file; if parts of it are transparent, one that shows it on white paper.

    Without its alpha channel, a black drawing on a transparent ground would be all black.
    """
    if content.startswith(jpeg.START):
        return content
    pixels = opencv.decode(content, _AS_STORED, path)
    if pixels.shape[2] != 4 or pixels.dtype.kind != "u":
        return content
    most, alpha = np.iinfo(pixels.dtype).max, pixels[..., 3:]
    if alpha.min() == most or not alpha.any():  # some programs leave the channel at zero
        return content
    darkness = (1 - pixels[..., :3] / np.float32(most)) * (alpha / np.float32(most))
    return bytes(opencv.opencv().imencode(".bmp", np.rint(255 * (1 - darkness)).astype("u1"))[1])


def read_photo(path: str, flag: int = 1, to_rgb: bool = True) -> NDArray:
    """`imread`, with transparent parts white."""
    return decode_image(on_white(read_bytes(path), path), path, flag, to_rgb)


@contextlib.contextmanager
def quiet_decoders() -> Iterator[None]:
    """Drop what C libraries write to standard error, which names no file. `sys.stderr` works."""
    with (
        open(os.dup(_STDERR), "w", errors="backslashreplace") as kept,
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stderr(kept),
    ):
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(kept.fileno(), _STDERR)
