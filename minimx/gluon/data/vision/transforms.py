"""Transforms of (height, width, channels) images. Sizes are one number, or (width, height)."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .... import image, ndarray as nd
from ....base.errors import check_argument
from ....base.lists import as_list
from ....ndarray import NDArray
from ...block import Block, HybridBlock
from ...nn import Lambda, Sequential

__all__ = [
    "Cast", "CenterCrop", "Compose", "CropResize", "Normalize", "RandomApply", "RandomBrightness",
    "RandomColorJitter", "RandomContrast", "RandomErasing", "RandomFlipLeftRight",
    "RandomFlipTopBottom", "RandomHue", "RandomLighting", "RandomResizedCrop", "RandomRotation",
    "RandomSaturation", "Resize", "Rotate", "ToTensor",
]  # fmt: skip


def _pair(size: Any) -> Any:
    return tuple(size) if isinstance(size, list | tuple) else (size, size)


class Compose(Sequential):
    """Transforms, one after another."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        super().__init__()
        self.add(*(step if isinstance(step, Block) else Lambda(step) for step in transforms))


class RandomApply(Compose):
    """A transform, or a list of them, with probability p."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__(as_list(transforms))
        self.p = p

    def forward(self, x: Any, *others: Any) -> Any:
        return super().forward(x, *others) if random.random() < self.p else x


class Cast(HybridBlock):
    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.cast(x, dtype=self._dtype)


class _ImageOperator(HybridBlock):
    """An operator of `mx.nd.image`, with its parameters in their order."""

    def __init__(self, operator: str, *parameters: Any) -> None:
        super().__init__()
        self._operator, self._parameters = operator, parameters

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, *self._parameters)


class ToTensor(_ImageOperator):
    """To (channels, height, width), divided by 255."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_ImageOperator):
    """(x - mean) / std, after ToTensor. Each is a number, or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", *(tuple(np.ravel(given).tolist()) for given in (mean, std)))


class Resize(_ImageOperator):
    """With `keep_ratio`, one number is the shorter side."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size, keep_ratio, interpolation)


class CropResize(_ImageOperator):
    """A fixed box, resized if a size is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Any = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__("crop", x, y, width, height)
        self._size, self._interpolation = size, interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        x = super().hybrid_forward(F, x)
        return (
            x if self._size is None else F.image.resize(x, self._size, False, self._interpolation)
        )


class RandomFlipLeftRight(_ImageOperator):
    def __init__(self) -> None:
        super().__init__("random_flip_left_right")


class RandomFlipTopBottom(_ImageOperator):
    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")


class RandomBrightness(_ImageOperator):
    """By a factor within `brightness` of one."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", max(1 - brightness, 0), 1 + brightness)


class RandomContrast(_ImageOperator):
    """By a factor within `contrast` of one."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", max(1 - contrast, 0), 1 + contrast)


class RandomSaturation(_ImageOperator):
    """By a factor within `saturation` of one."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", max(1 - saturation, 0), 1 + saturation)


class RandomHue(_ImageOperator):
    """By up to `hue` of a full turn."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", max(1 - hue, 0), 1 + hue)


class RandomColorJitter(_ImageOperator):
    """All four, in a random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__("random_color_jitter", brightness, contrast, saturation, hue)


class RandomLighting(_ImageOperator):
    """Adds ImageNet's principal components of colour, with factors of the deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha)


class CenterCrop(Block):
    """`mx.image.center_crop`."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._args = _pair(size), interpolation

    def forward(self, x: NDArray) -> NDArray:
        return image.center_crop(x, *self._args)[0]


class RandomResizedCrop(Block):
    """`mx.image.random_size_crop`, with a share of the area within `scale`."""

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: Any = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._args = _pair(size), scale, ratio, interpolation

    def forward(self, x: NDArray) -> NDArray:
        return image.random_size_crop(x, *self._args)[0]


class Rotate(Block):
    """`mx.image.imrotate`, after ToTensor."""

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    def forward(self, x: NDArray) -> NDArray:
        return image.imrotate(x, *self._args)


class RandomRotation(Block):
    """`mx.image.random_rotate`, after ToTensor, with some probability."""

    def __init__(
        self,
        angle_limits: Any,
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        check_argument(0 <= rotate_with_proba <= 1, "rotate_with_proba must be from 0 to 1")
        self._args, self._probability = (angle_limits, zoom_in, zoom_out), rotate_with_proba

    def forward(self, x: NDArray) -> NDArray:
        return image.random_rotate(x, *self._args) if np.random.random() < self._probability else x


class RandomErasing(Block):
    """With probability p, fills a random box (Zhong et al., 2020).

    The box has a share of the area within `scale`, and an aspect ratio within `ratio`. `layout`
    is a sample's; in a batch, each sample has a box of its own.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: Any = 0,
        layout: str = "CHW",
    ) -> None:
        super().__init__()
        check_argument(layout in ("CHW", "HWC"), f"layout must be CHW or HWC, not {layout!r}")
        self._p, self._scale, self._ratio, self._value, self._layout = (
            p,
            scale,
            ratio,
            value,
            layout,
        )

    def _box(self, height: int, width: int) -> list[int]:
        for _ in range(10 * (random.random() < self._p)):
            area = random.uniform(*self._scale) * height * width
            aspect = math.exp(random.uniform(*map(math.log, self._ratio)))
            h, w = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if h <= height and w <= width:
                return [random.randint(0, height - h), random.randint(0, width - w), h, w]
        return [0, 0, 0, 0]

    def forward(self, x: NDArray) -> NDArray:
        batch = x.reshape((1, *x.shape)) if x.ndim == 3 else x
        sizes = [batch.shape[1 + self._layout.index(axis)] for axis in "HW"]
        boxes = [self._box(*sizes) for _ in range(len(batch))]
        anchors, shapes = [[box[:2]] for box in boxes], [[box[2:]] for box in boxes]
        erased: NDArray = nd.erase(
            batch, anchors, shapes, f"N{self._layout}", fill_value=self._value
        )
        return erased.reshape(x.shape)
