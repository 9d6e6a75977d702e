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
    """Subclasses define `__call__`. The keywords become attributes, and `dumps` lists them."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        vars(self).update(kwargs)

    def __init_subclass__(cls) -> None:
        write_in_nd(cls, "__call__")

    def _settings(self) -> dict[str, Any]:
        """The keywords, with what their attributes hold now."""
        return {name: getattr(self, name) for name in self._kwargs}

    def dumps(self) -> Any:
        listed = [type(self).__name__.lower(), self._kwargs]
        return json.dumps(listed, default=lambda value: np.asarray(value).tolist())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class SequentialAug(Augmenter):
    """Augmenters, one after another."""

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [step.dumps() for step in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for step in self.ts:
            src = step(src)
        return src


class RandomOrderAug(SequentialAug):
    """Augmenters, in a new order each time."""

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Sized(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)


class ResizeAug(_Sized):
    """`resize_short`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """`imresize`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Sized):
    """`random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Sized):
    """`center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """`random_size_crop`."""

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
    """Scales by a factor within `brightness` of one."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype("float32", copy=False) * (1 + self._draw())


class ContrastJitterAug(_Jitter):
    """Scales the distance from the mean grey by a factor within `contrast` of one."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)

    def __call__(self, src: NDArray) -> NDArray:
        change, grey = self._draw(), (src.asnumpy() @ _LUMA).mean()
        return _recoloured(src, (1 + change) * np.eye(3), -change * grey)


class SaturationJitterAug(_Jitter):
    """Scales each pixel's distance from its grey by a factor within `saturation` of one."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)

    def __call__(self, src: NDArray) -> NDArray:
        change = self._draw()
        return _recoloured(src, (1 + change) * np.eye(3) - change * _LUMA[:, None])


class HueJitterAug(_Jitter):
    """Turns the hues by up to `hue` times half a circle."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)

    def __call__(self, src: NDArray) -> NDArray:
        angle = self._draw() * math.pi
        cos, sin = math.cos(angle), math.sin(angle)
        return _recoloured(
            src, (_FROM_YIQ @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ).T
        )


class ColorJitterAug(RandomOrderAug):
    """Brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug
        super().__init__([k(n) for k, n in zip(kinds, (brightness, contrast, saturation)) if n > 0])


class LightingAug(Augmenter):
    """Adds the principal components of colour, each with a normal factor from NumPy."""

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: NDArray) -> NDArray:
        deviation, values, vectors = self._settings().values()
        shift = (np.asarray(vectors) * np.random.normal(0, deviation, 3)) @ np.asarray(values)
        return _recoloured(src, np.eye(3), shift)


class ColorNormalizeAug(Augmenter):
    """`color_normalize`."""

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
    """Turns grey with probability p."""

    def __call__(self, src: NDArray) -> NDArray:
        grey = np.repeat([[0.21], [0.72], [0.07]], 3, axis=1)
        return _recoloured(src, grey) if random.random() < self.p else src


class HorizontalFlipAug(_Sometimes):
    """Mirrors with probability p."""

    def __call__(self, src: NDArray) -> NDArray:
        return src[:, ::-1] if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to a dtype."""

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
    """The usual steps: resize, crop to (channels, height, width), mirror, and change colours."""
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
