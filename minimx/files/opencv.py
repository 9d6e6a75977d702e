"""Decoding and resizing images with OpenCV, which is an extra and loads when first needed."""

import functools
from typing import Any

import numpy as np

from ..base.errors import MXNetError, check, check_argument, import_extra
from . import jpeg

_AUTOMATIC, ANY_METHOD = 9, 10
_FLAGS = {1: 0, 3: 1, 4: -1}  # OpenCV's, by the number of channels


@functools.cache
def opencv() -> Any:
    return import_extra("cv2", "image")


def decode(content: Any, flag: int, source: object) -> Any:
    """(height, width, channels) in BGR order; in colour if `flag` is 1, and grey if it is 0."""
    image = _decoded(content, flag)
    if image is None and (whole := bytes(content)).startswith(jpeg.START):
        # If only the end marker is missing, bytes before the marker that we add change nothing.
        image, padded = (_decoded(whole + fill + jpeg.END, flag) for fill in (b"", b"\x55\xaa" * 2))
        if not np.array_equal(image, padded):
            image = None
    if image is None:
        raise MXNetError(f"{source} is not an image that can be decoded")
    return image.reshape(*image.shape[:2], -1)


def decode_rgb(content: Any, flag: int, source: object) -> Any:
    """`decode`, in RGB order. Since OpenCV 4.11 libjpeg can write that itself, and save a pass."""
    cv2 = opencv()
    if flag == 1 and hasattr(cv2, "IMREAD_COLOR_RGB") and bytes(content[:2]) == jpeg.START:
        return decode(content, cv2.IMREAD_COLOR_RGB, source)
    image = decode(content, flag, source)
    code = {3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}.get(image.shape[2])
    return image if code is None else cv2.cvtColor(image, code)


def _decoded(content: Any, flag: int) -> Any:
    cv2, encoded = opencv(), np.frombuffer(content, np.uint8)
    try:
        return cv2.imdecode(encoded, int(flag)) if encoded.size else None
    except cv2.error:
        return None


def decode_channels(content: Any, channels: int, source: object) -> Any:
    """As grey, BGR or BGRA, with eight bits for each."""
    image = decode(content, _FLAGS[channels], source)
    check(image.shape[2] == channels, f"{source} has {image.shape[2]} channels, not {channels}")
    if image.dtype == np.uint16:
        return (image >> 8).astype(np.uint8)
    check(image.dtype == np.uint8, f"{source} has pixels of {image.dtype}")
    return image


class Undecoded:
    """Stands in for a JPEG's pixels until they are cropped. Rows below the crop are not decoded."""

    def __init__(self, file: jpeg.Baseline, channels: int, source: object) -> None:
        self._file, self._source, self.shape = file, source, (*file.size, channels)

    def __getitem__(self, box: tuple[slice, slice]) -> Any:
        _, bottom, _ = box[0].indices(self.shape[0])
        flag = _FLAGS[self.shape[2]] | opencv().IMREAD_IGNORE_ORIENTATION  # as `shape` promises
        image = _decoded(self._file.top(bottom), flag)
        if image is None:
            image = decode_channels(self._file.content, self.shape[2], self._source)
        return image.reshape(*image.shape[:2], -1)[box]


def decode_lazily(content: bytes, channels: int, source: object) -> Any:
    """Like `decode_channels`, but it may have only a `shape` until it is sliced, as by `[:, :]`."""
    if channels != 4 and (file := jpeg.baseline(content)):
        return Undecoded(file, channels, source)
    return decode_channels(content, channels, source)


def interpolation(interp: int, sizes: tuple[int, ...], randint: Any) -> int:
    """OpenCV's method: 10 is any, and 9 suits (old height, old width, new height, new width)."""
    check_argument(
        interp in (*range(6), _AUTOMATIC, ANY_METHOD), f"there is no interpolation method {interp}"
    )
    if interp == ANY_METHOD:
        return int(randint(0, 4))
    if interp != _AUTOMATIC:
        return interp
    if not sizes or (sizes[2] > sizes[0] and sizes[3] > sizes[1]):
        return 2
    return 3 if sizes[2] < sizes[0] and sizes[3] < sizes[1] else 1


def resize(image: Any, width: int, height: int, method: int) -> Any:
    if image.dtype.kind != "f" or np.isfinite(image).all():
        return _resize(image, width, height, method)
    # OpenCV multiplies by weights of zero too, so these go only where their own weight does.
    total = _resize(np.where(np.isfinite(image), image, 0), width, height, method)
    for odd, finds in (np.nan, np.isnan), (np.inf, np.isposinf), (-np.inf, np.isneginf):
        weights = _resize(finds(image).astype(image.dtype), width, height, method)
        total[weights != 0] += weights[weights != 0] * odd
    return total


def _resize(image: Any, width: int, height: int, method: int) -> Any:
    """Without Intel's IPP, which MXNet's OpenCV lacks and which rounds bicubic pixels otherwise."""
    cv2 = opencv()
    check(image.size and min(width, height) > 0, f"cannot resize {image.shape} to {height}x{width}")
    before = cv2.ipp.useIPP()  # a setting of this thread alone
    cv2.ipp.setUseIPP(False)
    try:
        return cv2.resize(image, (width, height), interpolation=method).reshape(height, width, -1)
    except cv2.error:
        raise MXNetError(f"method {method} cannot resize {image.dtype}{image.shape}") from None
    finally:
        cv2.ipp.setUseIPP(before)
