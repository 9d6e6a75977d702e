"""Transforms of (height, width, channels) images. Sizes are one number, or (width, height).

Most are written twice: with operators, for symbols, batches, GPUs and the tape; and as
`on_pixels`, with NumPy and OpenCV, which is several times cheaper for one picture on the host.
"""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .... import image, ndarray as nd
from ....base import seeding
from ....base.errors import check_argument
from ....base.faces import in_nd
from ....base.lists import as_list
from ....files import opencv
from ....image.image import Box, center_box, random_box
from ....ndarray import NDArray
from ....ops.library.vision import color
from ....ops.primitives.image import Bounds, Jitter
from ...block import Block, HybridBlock
from ...nn import Lambda, Sequential
from . import pixels as on_host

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

    @in_nd
    def forward(self, x: Any, *others: Any) -> Any:
        steps = list(self._children.values())
        while steps:
            if not others:
                x, steps = on_host.run_leading(steps, x)
            if steps:
                x, others = steps.pop(0)(x, *others), ()
        return x


class RandomApply(Compose):
    """A transform, or a list of them, with probability p."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__(as_list(transforms))
        self.p = p

    @in_nd
    def forward(self, x: Any, *others: Any) -> Any:
        return super().forward(x, *others) if seeding.generator(random).random() < self.p else x


class Cast(HybridBlock):
    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.cast(x, dtype=self._dtype)

    @property
    def table_key(self) -> Any:
        return "cast", self._dtype


class _ImageOperator(HybridBlock):
    """An operator of `mx.nd.image`, with its parameters in their order."""

    def __init__(self, operator: str, *parameters: Any) -> None:
        super().__init__()
        self._operator, self._parameters = operator, parameters

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, *self._parameters)


class _RandomOperator(_ImageOperator):
    """In a loader it draws from the sample's key, which an operator cannot."""

    @in_nd
    def forward(self, x: Any, *others: Any) -> Any:
        is_keyed = seeding.is_in_loader() and on_host.is_ours(self) and on_host.is_on_host(x)
        pixels = self.on_pixels(x.buffer) if is_keyed else None
        return super().forward(x, *others) if pixels is None else on_host.wrapped(pixels, x)

    def on_pixels(self, pixels: Any) -> Any:
        if min(self._parameters, default=0) < 0:
            return None  # the operator says what is wrong
        return self._drawn(pixels, seeding.generator(seeding.transforms))

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        raise NotImplementedError


class _Jitter(_RandomOperator):
    def _bounds(self) -> Bounds:
        least, most = self._parameters
        return ((self._operator.removeprefix("random_"), least, most),)

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        color.check_grey_or_rgb(pixels.shape)
        bounds = self._bounds()
        draws = np.array([(rng.random(), rng.random()) for _ in bounds])
        return Jitter(bounds).reference(np, pixels, draws).astype(pixels.dtype, order="C")


def _crop(pixels: Any, box: Box, size: Any, interpolation: int, rng: Any) -> Any:
    x, y, width, height = box
    part = pixels[y : y + height, x : x + width]
    if (width, height) == size:
        return part
    method = opencv.interpolation(interpolation, (height, width, *size[::-1]), rng.randint)
    return opencv.resize(part, int(size[0]), int(size[1]), method)


class ToTensor(_ImageOperator):
    """To (channels, height, width), divided by 255."""

    starts_table, table_key = True, "to_tensor"

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_ImageOperator):
    """(x - mean) / std, after ToTensor. Each is a number, or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", *(tuple(np.ravel(given).tolist()) for given in (mean, std)))

    @property
    def table_key(self) -> Any:
        return self._parameters


class Resize(_ImageOperator):
    """With `keep_ratio`, one number is the shorter side."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size, keep_ratio, interpolation)

    def on_pixels(self, pixels: Any) -> Any:
        return on_host.resized(pixels, *self._parameters)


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

    def on_pixels(self, pixels: Any) -> Any:
        x, y, width, height = self._parameters
        part = pixels[y : y + height, x : x + width]
        if min(x, y, width - 1, height - 1) < 0 or part.shape[:2] != (height, width):
            return None  # the operator says what is wrong
        if self._size is None:
            return part
        return on_host.resized(part, self._size, False, self._interpolation)


class RandomFlipLeftRight(_RandomOperator):
    def __init__(self) -> None:
        super().__init__("random_flip_left_right")

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        return on_host.mirrored(pixels) if rng.random() < 0.5 else pixels


class RandomFlipTopBottom(_RandomOperator):
    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        return pixels[::-1] if rng.random() < 0.5 else pixels


class RandomBrightness(_Jitter):
    """By a factor within `brightness` of one."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", max(1 - brightness, 0), 1 + brightness)


class RandomContrast(_Jitter):
    """By a factor within `contrast` of one."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", max(1 - contrast, 0), 1 + contrast)


class RandomSaturation(_Jitter):
    """By a factor within `saturation` of one."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", max(1 - saturation, 0), 1 + saturation)


class RandomHue(_Jitter):
    """By up to `hue` of a full turn."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", max(1 - hue, 0), 1 + hue)


class RandomColorJitter(_Jitter):
    """All four, in a random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__("random_color_jitter", brightness, contrast, saturation, hue)

    def _bounds(self) -> Bounds:
        return color.jitter_bounds(*self._parameters)


class RandomLighting(_RandomOperator):
    """Adds ImageNet's principal components of colour, with factors of the deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha)

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        color.check_grey_or_rgb(pixels.shape)
        if pixels.shape[2] == 1:
            return pixels
        alpha = [rng.gauss(0, *self._parameters) for _ in range(3)]
        lit = pixels + ((color.EIGENVECTORS * color.EIGENVALUES) @ alpha).astype(np.float32)
        if pixels.dtype.kind in "iu":
            lit = lit.clip(np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
        return lit.astype(pixels.dtype)


class CenterCrop(Block):
    """`mx.image.center_crop`."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._args = _pair(size), interpolation

    @in_nd
    def forward(self, x: NDArray) -> NDArray:
        return image.center_crop(x, *self._args)[0]

    def on_pixels(self, pixels: Any) -> Any:
        size, interpolation = self._args
        rng = seeding.generator(random) if interpolation == opencv.ANY_METHOD else random
        return _crop(pixels, center_box(pixels.shape, size), size, interpolation, rng)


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

    @in_nd
    def forward(self, x: NDArray) -> NDArray:
        if on_host.is_picture(x):
            return on_host.wrapped(self.on_pixels(x.buffer), x)
        size, scale, ratio, interpolation = self._args
        box = random_box(x.shape, size, scale, ratio, seeding.generator(random))
        return image.fixed_crop(x, *box, size, interpolation)

    def on_pixels(self, pixels: Any) -> Any:
        size, scale, ratio, interpolation = self._args
        rng = seeding.generator(random)
        return _crop(
            pixels, random_box(pixels.shape, size, scale, ratio, rng), size, interpolation, rng
        )


class Rotate(Block):
    """`mx.image.imrotate`, after ToTensor."""

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    @in_nd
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

    @in_nd
    def forward(self, x: NDArray) -> NDArray:
        # A loader leaves NumPy's generator alone, since it shuffles with that.
        rng: Any = seeding.generator(random) if seeding.is_in_loader() else np.random
        if rng.random() >= self._probability:
            return x
        limits, zoom_in, zoom_out = self._args
        angles = [rng.uniform(*limits) for _ in range(len(x) if x.ndim == 4 else 1)]
        return image.imrotate(x, angles, zoom_in, zoom_out)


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
        self._p = p
        self._scale = scale
        self._ratio = ratio
        self._value = value
        self._layout = layout

    def _box(self, height: int, width: int, rng: Any) -> list[int]:
        attempts = 10 if rng.random() < self._p else 0
        for _ in range(attempts):
            area = rng.uniform(*self._scale) * height * width
            aspect = math.exp(rng.uniform(*map(math.log, self._ratio)))
            h, w = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if h <= height and w <= width:
                return [rng.randint(0, height - h), rng.randint(0, width - w), h, w]
        return [0, 0, 0, 0]

    @in_nd
    def forward(self, x: NDArray) -> NDArray:
        batch = x.reshape((1, *x.shape)) if x.ndim == 3 else x
        height, width = (batch.shape[1 + self._layout.index(axis)] for axis in "HW")
        rng = seeding.generator(random)
        boxes = [self._box(height, width, rng) for _ in range(len(batch))]
        anchors, shapes = [[box[:2]] for box in boxes], [[box[2:]] for box in boxes]
        erased: NDArray = nd.erase(
            batch, anchors, shapes, f"N{self._layout}", fill_value=self._value
        )
        return erased.reshape(x.shape)
