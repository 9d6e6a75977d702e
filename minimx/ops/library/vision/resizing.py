"""Resizing feature maps, an axis at a time."""

from typing import Literal

import numpy as np

from ....base.attributes import Positive, Shape
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.movement import broadcast_to, replaced
from ...primitives.resampling import Method, Resample
from ..tensor.unary import widen
from .checks import map_shape

Mode = Literal[
    "size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
]


def _resample(data: Value, sizes: Shape, method: Method) -> Value:
    check(min(sizes) > 0, f"the output's size {sizes} must be positive")
    y = widen(data)
    # Whole rows move faster than single pixels, so the width changes while there are fewer rows.
    for axis in (2, 3) if sizes[0] < data.shape[2] else (3, 2):
        old, new = data.shape[axis], sizes[axis - 2]
        if old == 1:
            y = broadcast_to(y, replaced(y.shape, axis, new))
        elif new != old:
            y = Resample(axis, old, new, method)(y)
    return y.astype(data.dtype)


def _scaled(size: int, scale: float) -> int:
    check(abs(scale) < 2**31, f"a scale of {scale} gives no size")
    return int(np.float32(size) * np.float32(scale))  # in float64, 10 * 0.7 would fall short of 7


def _resized(mode: Mode, old: int, given: int, scale: float | None) -> int:
    if mode == "size":
        return given if scale is None else _scaled(old, scale)
    if mode == "odd_scale":
        check(scale, "mode 'odd_scale' needs scale_height and scale_width")
        return _scaled(old - old % 2, scale or 0) + old % 2
    if old % 2 == ("odd" in mode):
        return old
    return old + 1 if mode.endswith("up") else old - 1


@composite(
    "_contrib_BilinearResize2D",
    input_names=lambda op: ("data", "like") if op.mode == "like" else ("data",),
)
def bilinear_resize(
    data: Value,
    like: Value | None = None,
    *,
    height: Positive = 1,
    width: Positive = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Mode = "size",
    align_corners: bool = True,
) -> Value:
    """Resize (batch, channels, height, width) maps by linear interpolation along both axes.

    like: Maps of the wanted height and width, for the mode "like".
    height: The output's height in the mode "size", unless `scale_height` is given.
    width: The output's width in the mode "size", unless `scale_width` is given.
    scale_height: A factor for the height. The product is rounded down.
    scale_width: A factor for the width. The product is rounded down.
    mode: What decides the size. "odd_scale" scales an odd size n to (n - 1) * scale + 1. The
        modes "to_..." go to the nearest even or odd size in the direction that they name.
    align_corners: Whether the centres of the corner pixels stay in place, or else the edges.
    """
    method: Method = "corners" if align_corners else "edges"
    olds = map_shape(data.shape)[2:]
    if like is not None:
        return _resample(data, map_shape(like.shape, "like")[2:], method)
    axes = zip(olds, (height, width), (scale_height, scale_width))
    return _resample(data, tuple(_resized(mode, *axis) for axis in axes), method)


@composite("_contrib_AdaptiveAvgPooling2D")
def adaptive_avg_pooling(data: Value, *, output_size: Shape = ()) -> Value:
    """Average (batch, channels, height, width) maps over windows that give the wanted size.

    output_size: The output's height and width, or one number for both; 1 if empty.
    """
    map_shape(data.shape)
    check(len(output_size) <= 2, f"output_size {output_size} must have at most 2 sizes")
    return _resample(data, ((output_size or (1,)) * 2)[:2], "mean")
