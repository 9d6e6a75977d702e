"""The fast path of the built-in transforms: NumPy pixels, with no NDArray between the steps.

A transform takes part by defining `on_pixels`, which may return None to fall back to its operator.
ToTensor and the pointwise transforms after it are fused into one table lookup, since a uint8 pixel
has only 256 values. Such a transform has a `table_key`, under which the table is cached.
"""

import functools
import sys
from typing import Any

import numpy as np

from ....base.cache import Cache
from ....context import cpu, device_of
from ....files import opencv
from ....imperative.tape import is_tracked
from ....io.planes import look_up
from ....ir import Spec
from ....ndarray import NDArray
from ....ops import lookup
from ....ops.core.by_name import build, naming_errors
from ....ops.primitives.image import Resize
from ...block import Block

_tables: Cache[Any] = Cache("tables of pixel values", 64)


def is_on_host(x: Any) -> bool:
    """Whether this is one image on the CPU, which autograd does not track."""
    return isinstance(x, NDArray) and x.device.kind == "cpu" and x.ndim == 3 and not is_tracked(x)


def is_picture(x: Any) -> bool:
    """Whether it `is_on_host`, and suits `on_pixels`: uint8 or float32, with up to 4 channels."""
    return is_on_host(x) and _is_ordinary(x.buffer)


def _is_ordinary(pixels: Any) -> bool:
    return bool(pixels.size and pixels.shape[2] <= 4 and pixels.dtype in (np.uint8, np.float32))


def is_ours(step: Block) -> bool:
    """Whether a step is a built-in transform. A user's subclass may compute something else."""
    return type(step).__module__ == f"{__package__}.transforms"


def is_unhooked(step: Block) -> bool:
    return is_ours(step) and not (step._forward_hooks or step._forward_pre_hooks)


def wrapped(pixels: Any, source: NDArray) -> NDArray:
    """The pixels as a contiguous NDArray that shares no memory with `source`."""
    if np.may_share_memory(pixels, source.buffer):
        pixels = pixels.copy()
    return NDArray.own(np.ascontiguousarray(pixels), source.device)


def run_leading(steps: list[Any], x: Any) -> tuple[Any, list[Any]]:
    """`x` after as many of the steps as can run on pixels, and the steps that remain."""
    if not is_picture(x):
        return x, steps
    pixels, done = x.buffer, 0
    while done < len(steps) and is_unhooked(step := steps[done]):
        if hasattr(step, "starts_table") and pixels.dtype == np.uint8:
            end = done + 1
            while end < len(steps) and _is_pointwise(steps[end]):
                end += 1
            table = _table(steps[done:end], pixels.shape[2])
            planes = np.empty((len(table), *pixels.shape[:2]), table.dtype)
            pixels, done = look_up(pixels, tuple(range(len(table))), table, planes), end
            break
        result = step.on_pixels(pixels) if hasattr(step, "on_pixels") else None
        if result is None:
            break
        pixels, done = result, done + 1
    return wrapped(pixels, x) if done else x, steps[done:]


def _is_pointwise(step: Block) -> bool:
    return hasattr(step, "table_key") and not hasattr(step, "starts_table") and is_unhooked(step)


def _table(steps: list[Any], channels: int) -> Any:
    """For each channel, what the steps themselves make of the values 0 to 255."""
    key = (*(step.table_key for step in steps), channels)
    if (table := _tables.get(key)) is not None:
        return table
    ramp = np.arange(256, dtype=np.uint8).repeat(channels).reshape(1, 256, channels)
    x = NDArray.own(ramp, device_of(cpu()))
    for step in steps:
        x = step(x)
    return _tables.put(key, x.asnumpy().reshape(channels, 256))


def mirrored(pixels: Any) -> Any:
    """An image (H, W, C), flipped left to right."""
    # OpenCV is faster, but a script that has decoded no picture need not have it installed.
    if sys.modules.get("cv2") is not None and _is_ordinary(pixels):
        return opencv.opencv().flip(pixels, 1).reshape(pixels.shape)
    return pixels[:, ::-1]


def resized(pixels: Any, size: Any, keep_ratio: bool, interpolation: int | None) -> Any:
    """An image (H, W, C), resized as by `mx.nd.image.resize`."""
    size = tuple(size) if isinstance(size, list) else size
    with naming_errors(lookup("_image_resize")):
        operator = _resize_operator(size, keep_ratio, 1 if interpolation is None else interpolation)
        height, width, _ = operator.infer(Spec(pixels.shape, pixels.dtype)).shape
    return opencv.resize(pixels, width, height, operator.interp)


@functools.lru_cache(64)
def _resize_operator(size: Any, keep_ratio: bool, interp: int) -> Any:
    attributes = {"size": size, "keep_ratio": keep_ratio, "interp": interp}
    return Resize(**build(lookup("_image_resize"), attributes).parameters())
