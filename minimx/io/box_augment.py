"""ImageDetRecordIter's augmentation: of a decoded BGR image, and of its objects with it.

An object is a row: class, left, top, right, bottom, and anything more. A box is those corners, as
fractions of the image's size.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

import numpy as np

from ..base.attributes import Shape
from ..base.errors import check
from ..files import opencv
from .record_augment import shift_hls

PerSampler = tuple[float, ...]  # one value for all crop samplers, or one for each
_RANGES = "scales", "aspect_ratios", "overlaps", "sample_coverages", "object_coverages"


def areas(boxes: Any) -> Any:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def split_label(label: Any, name: str) -> tuple[Any, Any]:
    """A stored label's header, and those of its objects that have an area.

    The header starts with its own length and an object's.
    """
    flat = np.ravel(label)
    header, width = map(int, flat[:2]) if flat.size >= 7 else (0, 0)
    is_sound = header >= 2 and width >= 5 and (flat.size - header) % width == 0
    check(is_sound, f"the labels of {name} are not a header and whole objects")
    objects = flat[header:].reshape(-1, width)
    return flat[:header], objects[areas(objects[:, 1:5]) > 0]


def _seen_from(window: Any, objects: Any) -> Any:
    """The objects with their corners as fractions of a window, and clipped to it."""
    moved, origin, size = objects.copy(), window[:2], window[2:] - window[:2]
    moved[:, 1:5] = ((objects[:, 1:5] - np.tile(origin, 2)) / np.tile(size, 2)).clip(0, 1)
    return moved


@dataclass(frozen=True)
class BoxAugmentation:
    """The options, in the order in which they act."""

    data_shape: Shape
    inter_method: int = 1
    resize: int = -1  # the shorter side
    random_hue_prob: float = 0
    max_random_hue: int = 0
    random_saturation_prob: float = 0
    max_random_saturation: int = 0
    random_illumination_prob: float = 0
    max_random_illumination: int = 0
    random_contrast_prob: float = 0
    max_random_contrast: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    # The samplers take turns, until one finds a crop for which an object is within its ranges.
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    max_crop_trials: PerSampler = (25,)
    min_crop_scales: PerSampler = (0,)
    max_crop_scales: PerSampler = (1,)
    min_crop_aspect_ratios: PerSampler = (1,)
    max_crop_aspect_ratios: PerSampler = (1,)
    min_crop_overlaps: PerSampler = (0,)  # the intersection over the union,
    max_crop_overlaps: PerSampler = (1,)
    min_crop_sample_coverages: PerSampler = (0,)  # over the crop,
    max_crop_sample_coverages: PerSampler = (1,)
    min_crop_object_coverages: PerSampler = (0,)  # and over the object
    max_crop_object_coverages: PerSampler = (1,)
    # An object stays if the crop has its centre, or else if it has enough of it.
    crop_emit_mode: Literal["center", "overlap"] = "center"
    emit_overlap_thresh: float = 0.3
    # "fit" keeps the aspect ratio, and "shrink" does too but never enlarges.
    resize_mode: Literal["force", "shrink", "fit"] = "force"

    def __post_init__(self) -> None:
        count = self.num_crop_sampler
        for name, values in vars(self).items():
            if count and "_crop_" in name and isinstance(values, tuple):
                check(len(values) in (1, count), f"{name} needs one value, or {count}")
        for sampler in range(count):
            for name in _RANGES:
                low, high = self._range(name, sampler)
                check(0 <= low <= high, f"the crop's {name} cannot be from {low} to {high}")
            check(0 < self._range("scales", sampler)[1] <= 1, "max_crop_scales must be in (0, 1]")

    def _setting(self, name: str, sampler: int) -> float:
        values: PerSampler = getattr(self, name)
        return values[sampler % len(values)]

    def _range(self, name: str, sampler: int) -> tuple[float, float]:
        low, high = f"min_crop_{name}", f"max_crop_{name}"
        return self._setting(low, sampler), self._setting(high, sampler)

    def __call__(self, image: Any, objects: Any, rng: Random) -> tuple[Any, Any]:
        """The image is then no larger than `data_shape`."""
        if self.resize > 0:
            image = self._resized(image, self.resize, min(image.shape[:2]), rng)
        image = self._recolour(image, rng)
        if rng.random() < self.rand_mirror_prob:
            image, objects = np.ascontiguousarray(image[:, ::-1]), objects.copy()
            objects[:, [1, 3]] = 1 - objects[:, [3, 1]]
        if rng.random() < self.rand_pad_prob:
            image, objects = self._pad(image, objects, rng)
        if rng.random() < self.rand_crop_prob:
            image, objects = self._crop(image, objects, rng)
        if self.resize_mode == "force":
            return self._to_size(image, self.data_shape[1], self.data_shape[2], rng), objects
        new, old = min(zip(self.data_shape[1:], image.shape), key=lambda pair: pair[0] / pair[1])
        keeps_size = self.resize_mode == "shrink" and new >= old
        return image if keeps_size else self._resized(image, new, old, rng), objects

    def _to_size(self, image: Any, height: int, width: int, rng: Random) -> Any:
        sizes = *image.shape[:2], height, width
        method = opencv.interpolation(self.inter_method, sizes, rng.randint)
        return opencv.resize(image, width, height, method)

    def _resized(self, image: Any, new: int, old: int, rng: Random) -> Any:
        height, width = (max(size * new // old, 1) for size in image.shape[:2])
        return self._to_size(image, height, width, rng)

    def _recolour(self, image: Any, rng: Random) -> Any:
        def drawn(name: str) -> float:
            is_changed = rng.random() < getattr(self, f"random_{name}_prob")
            return rng.uniform(-1, 1) * getattr(self, f"max_random_{name}") if is_changed else 0.0

        if any(shifts := [int(drawn(name)) for name in ("hue", "illumination", "saturation")]):
            check(self.data_shape[0] == 3, "changing colours needs three channels")
            image = shift_hls(image, shifts)
        if contrast := drawn("contrast"):
            image = (np.arange(256) * (1 + contrast)).round().clip(0, 255).astype(np.uint8)[image]
        return image

    def _pad(self, image: Any, objects: Any, rng: Random) -> tuple[Any, Any]:
        scale, size = rng.uniform(1, self.max_pad_scale), np.array(image.shape[1::-1])
        if scale < 1.05:
            return image, objects
        width, height = (size * scale).astype(int)
        x, y = rng.randint(0, width - size[0]), rng.randint(0, height - size[1])
        canvas = np.full((height, width, image.shape[2]), self.fill_value, np.uint8)
        canvas[y : y + size[1], x : x + size[0]] = image
        window = np.array([-x, -y, width - x, height - y]) / np.tile(size, 2)
        return canvas, _seen_from(window, objects)

    def _crop(self, image: Any, objects: Any, rng: Random) -> tuple[Any, Any]:
        rows, columns = image.shape[:2]
        for sampler in rng.sample(range(self.num_crop_sampler), self.num_crop_sampler):
            for _ in range(int(self._setting("max_crop_trials", sampler))):
                width, height = self._crop_size(sampler, columns, rows, rng)
                x, y = rng.randint(0, columns - width), rng.randint(0, rows - height)
                window = np.array([x, y, x + width, y + height]) / [columns, rows, columns, rows]
                kept = self._kept(sampler, window, objects[:, 1:5])
                if kept.any() or not len(objects):
                    return image[y : y + height, x : x + width], _seen_from(window, objects[kept])
        return image, objects

    def _crop_size(self, sampler: int, columns: int, rows: int, rng: Random) -> tuple[int, int]:
        scale = max(rng.uniform(*self._range("scales", sampler)), 1e-6)
        low, high = (ratio * rows / columns for ratio in self._range("aspect_ratios", sampler))
        stretch = math.sqrt(rng.uniform(max(low, scale**2), min(high, scale**-2)))
        width, height = min(scale * stretch, 1) * columns, min(scale / stretch, 1) * rows
        return max(int(width), 1), max(int(height), 1)

    def _kept(self, sampler: int, window: Any, boxes: Any) -> Any:
        """Which objects stay in a crop. None does if the sampler rejects it."""
        boxes = boxes.astype(float)
        corners = np.maximum(boxes[:, :2], window[:2]), np.minimum(boxes[:, 2:], window[2:])
        shared, own, whole = areas(np.hstack(corners)), areas(boxes), areas(window)
        is_within = np.ones(len(boxes), bool)
        for name, base in zip(_RANGES[2:], (own + whole - shared, whole, own)):
            low, high = self._range(name, sampler)
            is_within &= (low * base <= shared) & (shared <= high * base)
        if self.crop_emit_mode == "overlap":
            return (shared > self.emit_overlap_thresh * own) & is_within.any()
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return ((window[:2] <= centres) & (centres < window[2:])).all(axis=1) & is_within.any()
