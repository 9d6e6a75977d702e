"""From a photo to a model's input."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .... import ndarray as nd
from ....base.errors import check_argument
from ....base.faces import in_nd
from ....context import cpu
from .resampling import FILTERS, resample


@dataclass(frozen=True)
class Preprocessing:
    """What a model's images went through when it was evaluated: resize, crop and normalize.

    Call it on a uint8 RGB image of (height, width, 3), an NDArray or a NumPy array. It gives a
    float32 NDArray of (3, size, size), with (pixel / 255 - mean) / std.

    Args:
        size: The side of the square that is cut from the middle.
        crop_ratio: The image's shorter side is first resized to size / crop_ratio.
        interpolation: "bilinear" or "bicubic". Both are antialiased.
        mean, std: One number for each channel, on the scale from 0 to 1.
        crop_mode: "center" keeps the proportions, and "squash" resizes both sides to that length.
    """

    size: int
    crop_ratio: float
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop_mode: str = "center"

    def __post_init__(self) -> None:
        check_argument(
            isinstance(self.size, Integral) and self.size > 0,
            f"size must be a positive whole number, not {self.size!r}",
        )
        check_argument(
            0 < self.crop_ratio < math.inf, f"crop_ratio must be positive, not {self.crop_ratio}"
        )
        for name, known in ("interpolation", tuple(FILTERS)), ("crop_mode", ("center", "squash")):
            given = getattr(self, name)
            check_argument(given in known, f"{name} must be one of {known}, not {given!r}")
        # Plain numbers and tuples, so that it can be compared, hashed and written as JSON.
        object.__setattr__(self, "size", int(self.size))
        for name in "mean", "std":
            numbers = tuple(map(float, getattr(self, name)))
            check_argument(len(numbers) == 3, f"{name} must be three numbers, not {numbers}")
            object.__setattr__(self, name, numbers)
        check_argument(min(self.std) > 0, f"std must be positive, not {self.std}")

    @in_nd
    def __call__(self, image: Any) -> nd.NDArray:
        is_array = isinstance(image, nd.NDArray)
        pixels = image.asnumpy() if is_array else np.asarray(image)
        check_argument(
            pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size,
            f"an image must be uint8 of (height, width, 3), not {pixels.dtype} of {pixels.shape}",
        )
        lengths = self._resized(*pixels.shape[:2])
        for axis in 1, 0:  # Pillow's order, and like Pillow we round to pixels after each
            pixels = self._fit(pixels, axis, lengths[axis])
        mean, std = (np.array(x, np.float32).reshape(3, 1, 1) for x in (self.mean, self.std))
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
        return nd.array((planes / 255 - mean) / std, image.context if is_array else cpu())

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        side, shorter = max(int(self.size / self.crop_ratio), 1), min(height, width)
        if self.crop_mode == "squash":
            return side, side
        return side * height // shorter, side * width // shorter

    def _fit(self, pixels: Any, axis: int, length: int) -> Any:
        """Resize an axis to `length`, and crop it to `size`, or pad it with black."""
        start = max(round((length - self.size) / 2), 0)
        kept = range(start, min(start + self.size, length))
        pixels = np.floor(resample(pixels, axis, length, self.interpolation, kept) + 0.5)
        if missing := self.size - len(kept):
            borders = [(0, 0)] * 3
            borders[axis] = missing // 2, missing - missing // 2
            pixels = np.pad(pixels, borders)
        return pixels.clip(0, 255)
