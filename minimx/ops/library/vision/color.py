"""Augmenting the colours of an RGB or grey image, whose axes are (height, width, channels)."""

from typing import Annotated, TypeAlias

import numpy as np

from ....base.attributes import Between
from ....base.dtypes import float32, is_float, promote
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite, lookup
from ...primitives.image import Bounds, Jitter, integer_limits
from ...primitives.movement import constant
from ...primitives.pointwise import clip
from ...primitives.random import uniform
from .image import check_image

Amount: TypeAlias = Annotated[float, Between(0)]

# The principal components of ImageNet's colours (Krizhevsky et al., 2012), one in each column.
EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
EIGENVALUES = np.array([55.46, 4.794, 1.148])


def check_grey_or_rgb(shape: tuple[int, ...]) -> None:
    check_image(shape)
    check(shape[2] in (1, 3), f"an image has 1 or 3 channels, not {shape[2]}")


def _jitter(image: Value, *bounds: tuple[str, float, float]) -> Value:
    check_grey_or_rgb(image.shape)
    return Jitter(bounds)(image, uniform((len(bounds), 2))) if bounds else image


def _register_random(kind: str, summary: str) -> None:
    def adjust(data: Value, *, min_factor: Amount, max_factor: Amount) -> Value:
        return _jitter(data, (kind, min_factor, max_factor))

    adjust.__doc__ = f"""{summary} The gradient is zero.

    data: The image, of shape (H, W, C), with 1 or 3 channels.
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

    The image has shape (H, W, C), with 1 or 3 channels.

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

    Each pixel of the (H, W, 3) image gains eigenvectors @ (alpha * eigenvalues).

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
