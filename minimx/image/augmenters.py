"""Augmenters: functions from an image to a changed one, for ImageIter."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.errors import check_argument
from ..base.faces import write_in_nd
from ..ndarray import NDArray
from ..ops.library.vision.color import EIGENVALUES, EIGENVECTORS
from . import image
from .image import Size

_LUMA = np.array([0.299, 0.587, 0.114])
_TO_YIQ = np.array([_LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1.0, 0.956, 0.621], [1.0, -0.272, -0.647], [1.0, -1.107, 1.705]])
IMAGENET_MEAN, IMAGENET_STD = np.array([123.68, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


class Augmenter:
    """The base class of the steps of ImageIter. Subclasses define `__call__`.

    An augmenter takes an RGB image of (height, width, channels), and gives a changed one. Random
    numbers come from Python's `random`. The keywords become attributes, and `dumps` lists them.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        vars(self).update(kwargs)

    def __init_subclass__(cls) -> None:
        write_in_nd(cls, "__call__")

    def _settings(self) -> dict[str, Any]:
        """The keywords, with what their attributes hold now."""
        return {name: getattr(self, name) for name in self._kwargs}

    def dumps(self) -> Any:
        """JSON of the class's name and its keywords."""
        listed = [type(self).__name__.lower(), self._kwargs]
        return json.dumps(listed, default=lambda value: np.asarray(value).tolist())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class SequentialAug(Augmenter):
    """The augmenters of the list `ts`, one after another."""

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        """A list of the class's name and each step's `dumps`."""
        return [type(self).__name__.lower(), [step.dumps() for step in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for step in self.ts:
            src = step(src)
        return src


class RandomOrderAug(SequentialAug):
    """The augmenters of the list `ts`, in a new order each time."""

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Sized(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)


class ResizeAug(_Sized):
    """Resizes in proportion, so that the shorter side is `size`. `interp` is as in `imresize`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """Stretches to `size`, which is (width, height). `interp` is as in `imresize`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Sized):
    """Crops `size`, which is (width, height), at a random place: see `random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Sized):
    """Crops `size`, which is (width, height), from the middle: see `center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """Crops a random area and aspect ratio, and resizes it: see `random_size_crop`."""

    def __init__(self, size: Size, area: Any, ratio: tuple[float, float], interp: int = 2) -> None:
        super().__init__(size=size, area=area, ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return image.random_size_crop(src, **self._settings())[0]


def _recoloured(src: NDArray, matrix: Any, offset: Any = 0) -> NDArray:
    return nd.array(src.asnumpy() @ matrix + offset, src.context)


class _Jitter(Augmenter):
    def _draw(self) -> float:
        (most,) = self._settings().values()
        return random.uniform(-most, most)


class BrightnessJitterAug(_Jitter):
    """x * f in float32, where f is uniform within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype("float32", copy=False) * (1 + self._draw())


class ContrastJitterAug(_Jitter):
    """x * f + mean(grey) * (1 - f) in float32, where f is uniform within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)

    def __call__(self, src: NDArray) -> NDArray:
        change, grey = self._draw(), (src.asnumpy() @ _LUMA).mean()
        return _recoloured(src, (1 + change) * np.eye(3), -change * grey)


class SaturationJitterAug(_Jitter):
    """x * f + grey * (1 - f) in float32, where f is uniform within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)

    def __call__(self, src: NDArray) -> NDArray:
        change = self._draw()
        return _recoloured(src, (1 + change) * np.eye(3) - change * _LUMA[:, None])


class HueJitterAug(_Jitter):
    """Turns the colours about the grey axis of YIQ, by an angle uniform within `hue * pi` of 0."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)

    def __call__(self, src: NDArray) -> NDArray:
        angle = self._draw() * math.pi
        cos, sin = math.cos(angle), math.sin(angle)
        return _recoloured(
            src, (_FROM_YIQ @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ).T
        )


class ColorJitterAug(RandomOrderAug):
    """Jitters `brightness`, `contrast` and `saturation` in a random order: see their classes."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug
        super().__init__([k(n) for k, n in zip(kinds, (brightness, contrast, saturation)) if n > 0])


class LightingAug(Augmenter):
    """Adds `eigvec @ (alpha * eigval)` to each pixel, with alpha from NumPy's generator.

    Args:
        alphastd: The deviation of alpha, which is three normal numbers for each image.
        eigval, eigvec: The principal components of colour: (3,), and the columns of (3, 3).
    """

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: NDArray) -> NDArray:
        deviation, values, vectors = self._settings().values()
        shift = (np.asarray(vectors) * np.random.normal(0, deviation, 3)) @ np.asarray(values)
        return _recoloured(src, np.eye(3), shift)


class ColorNormalizeAug(Augmenter):
    """(x - mean) / std in float32. Each is a number, one for each channel, or None."""

    def __init__(self, mean: Any, std: Any) -> None:
        mean, std = (None if given is None else np.asarray(given) for given in (mean, std))
        super().__init__(mean=mean, std=std)

    def __call__(self, src: NDArray) -> NDArray:
        return image.color_normalize(src.astype("float32", copy=False), **self._settings())


class _Sometimes(Augmenter):
    p: float

    def __init__(self, p: float) -> None:
        super().__init__(p=p)


class RandomGrayAug(_Sometimes):
    """With probability `p`, sets all three channels to 0.21 red + 0.72 green + 0.07 blue."""

    def __call__(self, src: NDArray) -> NDArray:
        grey = np.repeat([[0.21], [0.72], [0.07]], 3, axis=1)
        return _recoloured(src, grey) if random.random() < self.p else src


class HorizontalFlipAug(_Sometimes):
    """With probability `p`, swaps left and right."""

    def __call__(self, src: NDArray) -> NDArray:
        return src[:, ::-1] if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ)


def colour_augmenters(
    jitter: Sequence[float], hue: float, pca_noise: float, rand_gray: float, mean: Any, std: Any
) -> list[Augmenter]:
    """The steps after the geometry. True as the mean or the deviation means ImageNet's."""
    mean, std = IMAGENET_MEAN if mean is True else mean, IMAGENET_STD if std is True else std
    steps = [
        (True, CastAug()),
        (any(jitter), ColorJitterAug(*jitter)),
        (hue, HueJitterAug(hue)),
        (pca_noise, LightingAug(pca_noise, EIGENVALUES, EIGENVECTORS)),
        (rand_gray, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [step for is_wanted, step in steps if is_wanted]


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual list of augmenters: resize, crop, mirror, convert to float32, and change colours.

    Args:
        data_shape: (channels, height, width), whose size the crop has.
        resize: The shorter side to resize to first, if it is positive.
        rand_crop: Crop at a random place, and not in the middle.
        rand_resize: With `rand_crop`, crop 8% to 100% of the area, at a ratio from 3/4 to 4/3.
        rand_mirror: Mirror half of the images.
        mean, std: As in `ColorNormalizeAug`. True is ImageNet's, for pixels up to 255.
        brightness, contrast, saturation, hue: As in `ColorJitterAug` and `HueJitterAug`.
        pca_noise: The `alphastd` of a `LightingAug` with ImageNet's components.
        rand_gray: The probability of turning grey.
        inter_method: The `interp` of `imresize`.
    """
    check_argument(rand_crop or not rand_resize, "rand_resize needs rand_crop")
    size = data_shape[2], data_shape[1]
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    jitter = brightness, contrast, saturation
    return steps + colour_augmenters(jitter, hue, pca_noise, rand_gray, mean, std)
