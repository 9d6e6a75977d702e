"""Augmenting the colours of an RGB or grey image, whose axes are (height, width, channels)."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np

from ..backends import Buffer
from ..base.attributes import Between
from ..base.dtypes import DType, float32, is_float, promote
from ..base.errors import check
from ..ir import Spec, Value
from .image import check_image
from .movement import constant
from .pointwise import clip
from .randomness import uniform
from .registry import Operator, composite, lookup

Amount: TypeAlias = Annotated[float, Between(0)]
Bounds: TypeAlias = tuple[tuple[str, float, float], ...]  # each adjustment's kind, least and most

# The principal components of ImageNet's colours (Krizhevsky et al., 2012), one in each column.
EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
EIGENVALUES = np.array([55.46, 4.794, 1.148])


def check_grey_or_rgb(shape: tuple[int, ...]) -> None:
    check_image(shape)
    check(shape[2] in (1, 3), f"an image has 1 or 3 channels, not {shape[2]}")


def _luma(x: Buffer) -> Buffer:
    return x if len(x) == 1 else 0.299 * x[0] + 0.587 * x[1] + 0.114 * x[2]


def _turn_hue(xp: Any, x: Buffer, turns: float) -> Buffer:
    """A pixel keeps its largest and smallest value. The hue is counted in sixths of a turn."""
    if len(x) == 1:
        return x
    (red, green, blue), top = x, x.max(0)
    chroma = top - x.min(0)
    # The hue times the chroma: whole numbers stay whole, so no turn means no change.
    cooler = xp.where(green == top, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = xp.where(red == top, green - blue, cooler) + chroma * (turns % 1 * 6)
    planes = []
    for primary in (0, 2, 4):
        away = abs(hue - primary * chroma)
        away = xp.minimum(away, abs(away - 6 * chroma))
        planes.append(top - xp.minimum(xp.maximum(away - chroma, 0), chroma))
    return xp.stack(planes)


# (xp, the image's planes, an amount) -> the new planes
_ADJUSTMENTS: dict[str, Callable[[Any, Buffer, float], Buffer]] = {
    "brightness": lambda xp, x, factor: x * factor,
    "contrast": lambda xp, x, factor: x * factor + (1 - factor) * _luma(x).mean(),
    "saturation": lambda xp, x, factor: x if len(x) == 1 else x * factor + (1 - factor) * _luma(x),
    "hue": _turn_hue,
}


class Jitter(Operator):
    """Make adjustments in a random order, each by a random amount between its bounds.

    The draws are a (place in the order, fraction of the range) for each. It is a primitive
    because a graph cannot branch on a draw, and would have to compute every order.
    """

    bounds: Bounds

    def infer(self, image: Spec, draws: Spec) -> Spec:
        return image

    def reference(self, xp: Any, image: Buffer, draws: Buffer) -> Buffer:
        x = image.transpose(2, 0, 1).astype(promote([image.dtype, float32]), order="C")
        for (_, fraction), (kind, low, high) in sorted(zip(draws.tolist(), self.bounds)):
            x = _ADJUSTMENTS[kind](xp, x, low + (high - low) * fraction)
            if not is_float(image.dtype):
                x = xp.trunc(xp.clip(x, *integer_limits(image.dtype)))
        return x.transpose(1, 2, 0)

    def gradient(self, dy: Value, y: Value, image: Value, draws: Value) -> None:
        return None


def integer_limits(dtype: DType) -> tuple[float, float]:
    check(dtype.kind in "iu", f"an image holds numbers, not {dtype}")
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def _jitter(image: Value, *bounds: tuple[str, float, float]) -> Value:
    check_grey_or_rgb(image.shape)
    return Jitter(bounds)(image, uniform((len(bounds), 2))) if bounds else image


def _register_random(kind: str, summary: str) -> None:
    def adjust(data: Value, *, min_factor: Amount, max_factor: Amount) -> Value:
        return _jitter(data, (kind, min_factor, max_factor))

    adjust.__doc__ = f"""{summary} The gradient is zero.

    min_factor: The least that the uniformly drawn factor can be.
    max_factor: The most that it can be.
    """
    composite(f"_image_random_{kind}", same_shape=True)(adjust)


_register_random("brightness", "Multiply an image by a random factor.")
_register_random("contrast", "Scale an image's distance from its mean grey by a random factor.")
_register_random("saturation", "Scale each pixel's distance from its grey by a random factor.")
_register_random("hue", "Rotate an image's hues by a random factor of a full turn.")


@composite("_image_random_color_jitter", same_shape=True)
def random_color_jitter(
    data: Value, *, brightness: Amount, contrast: Amount, saturation: Amount, hue: Amount
) -> Value:
    """Change four properties of an image at random, in a random order. The gradient is zero.

    brightness: How far the factor for the brightness may be from 1.
    contrast: How far the factor for the contrast may be from 1.
    saturation: How far the factor for the saturation may be from 1.
    hue: How far the hues may rotate either way, in full turns.
    """
    return _jitter(data, *jitter_bounds(brightness, contrast, saturation, hue))


def jitter_bounds(brightness: float, contrast: float, saturation: float, hue: float) -> Bounds:
    spreads = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
    bounds = [(kind, 1 - spread, 1 + spread) for kind, spread in spreads.items() if spread]
    return (*bounds, ("hue", -hue, hue)) if hue else tuple(bounds)


def _light(image: Value, alpha: Value) -> Value:
    check_grey_or_rgb(image.shape)
    if image.shape[2] == 1:
        return image
    components = constant(EIGENVECTORS * EIGENVALUES, alpha.dtype)
    lit = image + (components * alpha).sum(1)
    return (lit if is_float(image.dtype) else clip(lit, *integer_limits(image.dtype))).astype(
        image.dtype
    )


@composite("_image_adjust_lighting", same_shape=True)
def adjust_lighting(data: Value, *, alpha: tuple[float, ...]) -> Value:
    """Shift an image along the principal components of ImageNet's colours, on a scale of 255.

    alpha: How far to go along each of the three components.
    """
    check(len(alpha) == 3, f"alpha {alpha} must have 3 values")
    return _light(data, constant(alpha, promote([data.dtype, float32])))


@composite("_image_random_lighting", same_shape=True)
def random_lighting(data: Value, *, alpha_std: Amount = 0.05) -> Value:
    """`adjust_lighting` with a normally distributed alpha, as in AlexNet.

    alpha_std: The standard deviation of alpha.
    """
    return _light(data, lookup("_random_normal")(shape=(3,))() * alpha_std)
