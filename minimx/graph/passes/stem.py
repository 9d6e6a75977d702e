"""Space-to-depth: a convolution of few channels gathers neighbouring pixels into them."""

import math
from collections.abc import Callable

from ...ir import Spec, Value
from ...ops.primitives.conv import Conv, Geometry
from ...ops.primitives.relayout import SpaceToDepth, channels_last, uncast

FEW_CHANNELS = 4  # too few for tensor cores
_SMALL_PATCH = 32


def stem(old: Geometry, x: Value, w: Value, padded: Callable[[int], int]) -> Value:
    """A convolution of few channels as space-to-depth and one of many. The result is channel-last.

    The block of pixels that becomes channels is the whole window, if that is small or overlaps no
    other, and else one row of it. Blocks must tile the window exactly: padding it with a zero
    weight would turn an infinite input into NaN.
    """
    window, filters = old.window, padded(old.y[1])
    is_whole = math.prod(w.shape[1:]) <= _SMALL_PATCH or window.kernel == window.stride
    block = window.kernel if is_whole else (1, window.kernel[1])
    kernel = window.kernel[0] // block[0], 1
    step = 1 if is_whole else window.stride[0]  # the part of the stride that is left to it
    channels = padded(x.shape[1] * math.prod(block))
    result = Spec((x.shape[0], (old.y[2] - 1) * step + kernel[0], old.y[3], channels), x.dtype)
    blocks = window._replace(kernel=block, stride=(window.stride[0] // step, window.stride[1]))
    x = SpaceToDepth(blocks, result)(uncast(x))
    w = w.reshape((*w.shape[:2], kernel[0], block[0], kernel[1], block[1]))
    w = w.transpose((0, 1, 3, 5, 2, 4)).reshape((w.shape[0], -1, *kernel))
    w = channels_last(w, channels, filters)
    window = window._replace(kernel=kernel, stride=(step, 1), pad=(0, 0), channel_last=True)
    y = (old.y[0], *old.y[2:], filters)
    return Conv(old._replace(window=window, x=x.shape, w=w.shape, y=y))(x, w)
