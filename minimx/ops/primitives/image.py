"""Resizing an image, and changing its colours. Its axes are (height, width, channels)."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, float32, is_float, promote
from ...base.errors import check
from ...files import opencv
from ...ir import Spec, Value
from ..core.primitive import Primitive

Bounds: TypeAlias = tuple[tuple[str, float, float], ...]  # each adjustment's kind, least and most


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


class Jitter(Primitive):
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


def check_image_or_batch(shape: Shape) -> None:
    check(len(shape) in (3, 4), f"data must be an image or a batch of them, not of shape {shape}")


class Resize(Primitive):
    """`size` is (width, height), or one number: with `keep_ratio`, the shorter side."""

    size: Shape
    keep_ratio: bool
    interp: int

    host_only = True

    def infer(self, data: Spec) -> Spec:
        check_image_or_batch(data.shape)
        size, (rows, columns, channels) = self.size, data.shape[-3:]
        check(rows and columns and channels, f"cannot resize an empty image of {data.shape}")
        check(len(size) in (1, 2) and min(size) > 0, f"size {size} must be 1 or 2 positive sizes")
        dtypes = ["uint8", "float32", "float64", *(["int8", "int32"] if self.interp == 0 else [])]
        check(
            data.dtype.name in dtypes,
            f"interp {self.interp} takes {', '.join(dtypes)}, not {data.dtype}",
        )
        width, height = size[0], size[-1]
        if self.keep_ratio and len(size) == 1:
            width, height = (side * size[0] // min(rows, columns) for side in (columns, rows))
        return data.with_shape((*data.shape[:-3], height, width, channels))

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        height, width, channels = outputs[0].shape[-3:]
        # Some of OpenCV's methods take no more than four channels at once.
        fours = [slice(first, first + 4) for first in range(0, channels, 4)]
        for index, four in itertools.product(np.ndindex(inputs[0].shape[:-3]), fours):
            image = inputs[0][*index, ..., four]
            outputs[0][*index, ..., four] = opencv.resize(image, width, height, self.interp)

    def gradient(self, dy: Value, y: Value, data: Value) -> None:
        return None
