"""Transforms of images, for `Dataset.transform_first`.

Those before `ToTensor` take (H, W, C) images with values from 0 to 255, and those after it take
(C, H, W). A size is one number for a square, or (width, height).

Most are written twice: with operators, for symbols, batches, GPUs and autograd; and as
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
    """Applies a list of `transforms` in order. Each is a block, or a function of an image."""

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
    """Applies `transforms`, one or a list, with probability `p`, and else returns the input."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__(as_list(transforms))
        self.p = p

    @in_nd
    def forward(self, x: Any, *others: Any) -> Any:
        return super().forward(x, *others) if seeding.generator(random).random() < self.p else x


class Cast(HybridBlock):
    """Converts an array of any shape to `dtype`, without scaling it."""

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
    """A random image operator. In a DataLoader it runs on pixels, seeded for each sample.

    The operator itself would draw from the device's stream, which depends on the worker.
    """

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
    """x / 255 in float32, with the channels first: (H, W, C) gives (C, H, W).

    A batch (N, H, W, C) gives (N, C, H, W).
    """

    starts_table, table_key = True, "to_tensor"

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_ImageOperator):
    """(x - mean) / std, for floats (C, H, W) or (N, C, H, W), as they are after `ToTensor`.

    Args:
        mean, std: Each is one number, or one for each channel.
    """

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", *(tuple(np.ravel(given).tolist()) for given in (mean, std)))

    @property
    def table_key(self) -> Any:
        return self._parameters


class Resize(_ImageOperator):
    """Resizes an image: (H, W, C) gives (height, width, C). It takes a batch too.

    Args:
        size: One number for a square, or (width, height).
        keep_ratio: Whether one number is the shorter side instead, with the aspect ratio kept.
        interpolation: OpenCV's method: 0 nearest, 1 bilinear, 2 bicubic, 3 area or 4 Lanczos.
    """

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size, keep_ratio, interpolation)

    def on_pixels(self, pixels: Any) -> Any:
        return on_host.resized(pixels, *self._parameters)


class CropResize(_ImageOperator):
    """Cuts a fixed box out of an image (H, W, C) or a batch, and perhaps resizes it.

    Args:
        x, y, width, height: The box, from its top left corner, in pixels.
        size, interpolation: As in `Resize`. Without a size the result is (height, width, C).
    """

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
    """Mirrors an image (H, W, C) left to right, with probability 0.5."""

    def __init__(self) -> None:
        super().__init__("random_flip_left_right")

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        return on_host.mirrored(pixels) if rng.random() < 0.5 else pixels


class RandomFlipTopBottom(_RandomOperator):
    """Turns an image (H, W, C) upside down, with probability 0.5."""

    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")

    def _drawn(self, pixels: Any, rng: random.Random) -> Any:
        return pixels[::-1] if rng.random() < 0.5 else pixels


class RandomBrightness(_Jitter):
    """a * x, for an image (H, W, C).

    `a` is uniform in [max(1 - brightness, 0), 1 + brightness].
    """

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", max(1 - brightness, 0), 1 + brightness)


class RandomContrast(_Jitter):
    """a * x + (1 - a) * the mean grey of the image (H, W, C).

    `a` is uniform in [max(1 - contrast, 0), 1 + contrast].
    """

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", max(1 - contrast, 0), 1 + contrast)


class RandomSaturation(_Jitter):
    """a * x + (1 - a) * the grey of each pixel of an image (H, W, C).

    `a` is uniform in [max(1 - saturation, 0), 1 + saturation].
    """

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", max(1 - saturation, 0), 1 + saturation)


class RandomHue(_Jitter):
    """Rotates the hues of an image (H, W, C) by up to `hue` of a full turn, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", max(1 - hue, 0), 1 + hue)


class RandomColorJitter(_Jitter):
    """Changes the brightness, contrast, saturation and hue of an image (H, W, C), in random order.

    Each argument is as in `RandomBrightness` and its like, and 0 leaves that property alone.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__("random_color_jitter", brightness, contrast, saturation, hue)

    def _bounds(self) -> Bounds:
        return color.jitter_bounds(*self._parameters)


class RandomLighting(_RandomOperator):
    """AlexNet's colour noise: adds one random colour to all pixels of an image (H, W, C).

    The colour is the sum of ImageNet's principal components, each times its eigenvalue and a
    normal draw with the standard deviation `alpha`.
    """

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
    """Cuts out the middle of an image: (H, W, C) gives (height, width, C).

    From an image that is too small, the largest box of that aspect ratio is cut and enlarged.

    Args:
        size, interpolation: As in `Resize`.
    """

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
    """Cuts out a random box, and resizes it: (H, W, C) gives (height, width, C).

    If ten draws give no box that fits, it is `CenterCrop`.

    Args:
        size, interpolation: As in `Resize`.
        scale: The least and the largest share of the image's area.
        ratio: The least and the largest width / height, between which it is log-uniform.
    """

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
    """Rotates floats (C, H, W) or (N, C, H, W) about their centre, and keeps the shape.

    Args:
        rotation_degrees: The angle.
        zoom_in: Whether to enlarge until no corner is empty. Empty places are zero.
        zoom_out: Whether to shrink until nothing is cut off.
    """

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    @in_nd
    def forward(self, x: NDArray) -> NDArray:
        return image.imrotate(x, *self._args)


class RandomRotation(Block):
    """`Rotate` by a random angle; in a batch, each image by its own.

    Args:
        angle_limits: The least and the largest angle, in degrees.
        zoom_in, zoom_out: As in `Rotate`.
        rotate_with_proba: The probability that the input is rotated at all.
    """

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
    """Fills a random box of an image; in a batch, each image has its own (Zhong et al., 2020).

    Args:
        p: The probability that an image gets a box.
        scale: The least and the largest share of the image's area.
        ratio: The least and the largest width / height.
        value: What fills the box: one number, or one for each channel.
        layout: That of one image: "CHW" or "HWC".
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
