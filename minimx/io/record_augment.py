"""ImageRecordIter's augmentation: from a BGR image to one sample of a batch.

The image may be `opencv.Undecoded`, so whatever reads all its pixels takes `image[:, :]`.
"""

import functools
import math
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import DType
from ..base.errors import check
from ..files import opencv
from ..ops.library.vision.color import EIGENVALUES, EIGENVECTORS
from .planes import look_up

Terms = tuple[float, float, float, float]  # for red, green, blue and alpha

# What a unit of each principal component of ImageNet's colours adds to blue, green and red.
_LIGHTING = (EIGENVECTORS * EIGENVALUES)[::-1]
_RGB_ORDERS = {1: (0,), 3: (2, 1, 0), 4: (2, 1, 0, 3)}  # by the number of channels
_CROP_TRIES = 10  # for a resized crop that fits; after them it is a plain crop


def shift_hls(image: Any, shifts: list[int]) -> Any:
    """Add to a BGR image's hue, lightness and saturation."""
    cv2 = opencv.opencv()
    table = (np.arange(256)[:, None, None] + shifts).clip(0, [180, 255, 255]).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HLS), table), cv2.COLOR_HLS2BGR)


def _jittered(image: Any, name: str, factor: float) -> Any:
    """Blend with black for "brightness", the mean grey for "contrast", or else the grey image."""
    cv2 = opencv.opencv()
    if name == "brightness":
        return cv2.addWeighted(image, factor, image, 0, 0)
    # MXNet weighs blue as red here, and networks were tuned with that.
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2BGR)
    if name == "contrast":
        return cv2.addWeighted(image, factor, grey, 0, cv2.mean(grey)[0] * (1 - factor))
    return cv2.addWeighted(image, factor, grey, 1 - factor, 0)


@functools.lru_cache(16)
def _tables(dtype: DType, channels: int, *levels: Terms) -> Any:
    """What each value from 0 to 255 becomes in each channel. uint8 is never normalized."""
    values = np.tile(np.arange(256, dtype=dtype), (channels, 1))
    if levels and dtype != np.uint8:
        _normalize(values, *levels)
    return values


def _normalize(planes: Any, means: Any, gains: Terms, biases: Terms) -> None:
    for plane, mean, gain, bias in zip(planes, means, gains, biases):
        plane -= mean
        plane *= gain
        plane += bias


@dataclass(frozen=True)
class Augmentation:
    """The options, in the order in which they act. Aspect ratios are width over height."""

    data_shape: Shape
    inter_method: int = 1
    resize: int = -1  # the shorter side
    # One affine warp:
    max_rotate_angle: int = 0
    rotate: int = -1
    max_shear_ratio: float = 0
    max_random_scale: float = 1
    min_random_scale: float = 1
    max_aspect_ratio: float = 0  # without a least one, the ratio is within this of 1
    min_aspect_ratio: float | None = None
    max_img_size: float = 1e10
    min_img_size: float = 0
    fill_value: int = 255
    pad: int = 0
    # The crop:
    random_resized_crop: bool = False
    max_random_area: float = 1
    min_random_area: float = 1
    max_crop_size: int = -1
    min_crop_size: int = -1
    rand_crop: bool = False
    # The colours:
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0
    mirror: bool = False
    rand_mirror: bool = False
    # ((pixel - mean) * contrast + illumination) * scale / std:
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    max_random_contrast: float = 0
    max_random_illumination: float = 0
    scale: float = 1
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1

    def __call__(self, image: Any, out: Any, rng: Random, mean_image: Any) -> None:
        image, is_mirrored = self.transformed(image, rng)
        across, order = np.s_[:: -1 if is_mirrored else 1], _RGB_ORDERS[len(out)]
        image, levels = np.atleast_3d(image)[:, across], self.levels(rng)
        if mean_image is None or out.dtype == np.uint8:
            look_up(image, order, _tables(out.dtype, len(out), *levels), out)
        else:
            look_up(image, order, _tables(out.dtype, len(out)), out)
            means = mean_image[..., across].astype(out.dtype, copy=False)
            _normalize(out, means, *levels[1:])

    def transformed(self, image: Any, rng: Random) -> tuple[Any, bool]:
        """The image warped, cropped and recoloured, and whether it is to be mirrored."""
        image = self._recolour(self._crop(self._warp(image, rng), rng), rng)
        return image, self.mirror or (self.rand_mirror and rng.random() < 0.5)

    def levels(self, rng: Random) -> tuple[Terms, Terms, Terms]:
        """The terms of (pixel - mean) * gain + bias."""
        gain = (1 + rng.uniform(-1, 1) * self.max_random_contrast) * self.scale
        light = rng.uniform(-1, 1) * self.max_random_illumination * self.scale
        red, green, blue, alpha = self.std_r, self.std_g, self.std_b, self.std_a
        return (
            (self.mean_r, self.mean_g, self.mean_b, self.mean_a),
            (gain / red, gain / green, gain / blue, gain / alpha),
            (light / red, light / green, light / blue, light / alpha),
        )

    def _resized(self, image: Any, width: int, height: int, rng: Random) -> Any:
        method = opencv.interpolation(
            self.inter_method, (*image.shape[:2], height, width), rng.randint
        )
        return opencv.resize(image[:, :], width, height, method)

    @property
    def _ratios(self) -> tuple[float, float]:
        most = self.max_aspect_ratio
        return (
            (1 - most, 1 + most) if self.min_aspect_ratio is None else (self.min_aspect_ratio, most)
        )

    def _warp(self, image: Any, rng: Random) -> Any:
        cv2, fill = opencv.opencv(), (self.fill_value,) * 4
        if self.resize > 0 and self.resize != min(image.shape[:2]):
            height, width = (n * self.resize // min(image.shape[:2]) for n in image.shape[:2])
            image = self._resized(image, width, height, rng)
        degrees = max(self.rotate, 0)
        if self.max_rotate_angle and not degrees:
            degrees = rng.randint(-self.max_rotate_angle, self.max_rotate_angle)
        angle = math.radians(degrees)
        shear, scale, ratio = rng.uniform(-1, 1) * self.max_shear_ratio, 1.0, 1.0
        if not self.random_resized_crop:
            scale = rng.uniform(self.min_random_scale, self.max_random_scale)
            ratio = rng.uniform(*self._ratios)
        old = image.shape[1], image.shape[0]
        new = tuple(max(self.min_img_size, min(self.max_img_size, scale * n)) for n in old)
        if angle or shear or ratio != 1 or new != old:
            cos, sin, across = math.cos(angle), math.sin(angle), 2 * scale / (1 + ratio)
            stretch = np.array([[across, shear * ratio * across], [0, ratio * across]])
            linear = stretch @ [[cos, sin], [-sin, cos]]
            matrix = np.column_stack([linear, (np.array(new) - linear @ old) / 2])
            method = opencv.interpolation(self.inter_method, (*old, *map(int, new)), rng.randint)
            size = tuple(max(int(n), 1) for n in new)
            image = cv2.warpAffine(image[:, :], matrix, size, flags=method, borderValue=fill)
        if self.pad > 0:
            sides = [self.pad] * 4
            image = cv2.copyMakeBorder(image[:, :], *sides, cv2.BORDER_CONSTANT, value=fill)
        return image

    def _crop(self, image: Any, rng: Random) -> Any:
        height, width = self.data_shape[1:]
        rows, columns = image.shape[:2]

        def window(source: Any, h: int, w: int, anywhere: bool) -> Any:
            room = source.shape[0] - h, source.shape[1] - w
            y, x = (rng.randint(0, n) if anywhere else n // 2 for n in room)
            return source[y : y + h, x : x + w]

        shares = self.min_random_area, self.max_random_area
        is_varied = self.random_resized_crop and (*shares, *self._ratios) != (1, 1, 1, 1)
        for _ in range(_CROP_TRIES if is_varied else 0):
            area, ratio = rows * columns * rng.uniform(*shares), rng.uniform(*self._ratios)
            h, w = rng.sample([round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))], 2)
            if 0 < h <= rows and 0 < w <= columns:
                return self._resized(window(image, h, w, True), width, height, rng)
        if not self.random_resized_crop and self.max_crop_size > 0:
            fits = 0 < self.min_crop_size <= self.max_crop_size <= min(rows, columns)
            check(fits, f"the crop sizes must be in order, and fit an image of {rows}x{columns}")
            side = rng.randint(self.min_crop_size, self.max_crop_size)
            return self._resized(window(image, side, side, self.rand_crop), width, height, rng)
        if rows < height:
            image = self._resized(image, int(height / rows * columns), height, rng)
        if image.shape[1] < width:
            image = self._resized(image, width, int(width / image.shape[1] * image.shape[0]), rng)
        return window(image, height, width, self.rand_crop)

    def _recolour(self, image: Any, rng: Random) -> Any:
        cv2 = opencv.opencv()
        jitters = [name for name in ("brightness", "contrast", "saturation") if getattr(self, name)]
        shifts = self.random_h, self.random_l, self.random_s
        if not (jitters or any(shifts) or self.pca_noise):
            return image
        check(self.data_shape[0] == 3, "changing colours needs three channels")
        for name in rng.sample(jitters, len(jitters)):
            image = _jittered(image, name, 1 + rng.uniform(-1, 1) * getattr(self, name))
        if any(shifts):
            # Each shift is nearly uniform, with rounded ends.
            shift = [int(((rng.random() + 4 * rng.random()) * 0.4 - 1) * most) for most in shifts]
            image = shift_hls(image, shift)
        if self.pca_noise:
            light = _LIGHTING @ [rng.gauss(0, self.pca_noise) for _ in range(3)]
            image = cv2.LUT(
                image, (np.arange(256)[:, None, None] + light).clip(0, 255).astype(np.uint8)
            )
        return image
