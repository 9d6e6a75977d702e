"""Reading, cropping and resizing images: (height, width, channels) arrays, in RGB order.

Sizes are (width, height). `interp` is OpenCV's method, 9 for one that suits the sizes, or 10 for
any. What is random comes from Python's `random`.
"""

import math
import os
import random
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.dtypes import widened
from ..base.errors import ArgumentTypeError, check, check_argument
from ..base.faces import in_nd
from ..context import cpu, device_of
from ..files import opencv
from ..files.access import Path, read_bytes
from ..ndarray import NDArray

Size = tuple[int, int]
Box = tuple[int, int, int, int]  # x, y, width, height


def _result(pixels: Any, like: NDArray | None = None, out: NDArray | None = None) -> NDArray:
    device = device_of(cpu()) if like is None else like.device
    result = NDArray.own(device.copy(pixels), device)
    return result if out is None else result.copyto(out)


def decode_image(content: Any, source: object, flag: int = 1, to_rgb: bool = True) -> NDArray:
    """`imdecode`, with a name for the error."""
    image = (opencv.decode_rgb if to_rgb else opencv.decode)(content, flag, source)
    return NDArray.own(image, device_of(cpu()))


@in_nd
def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """An image of (height, width, channels) in uint8, on the CPU, from the bytes of a file.

    Args:
        buf: Bytes, or an array of them, in any format that OpenCV reads.
        flag: 1 for three channels, and 0 for one of grey.
        to_rgb: Give RGB, and not OpenCV's BGR.
        out: An array of the image's shape to copy it to.
    """
    check_argument(not isinstance(buf, str), "imdecode takes a file's bytes; imread takes its name")
    content = buf.asnumpy() if isinstance(buf, NDArray) else buf
    image = decode_image(content, "the buffer", flag, to_rgb)
    return image if out is None else image.copyto(out)


@in_nd
def imread(
    filename: Path, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None
) -> NDArray:
    """`imdecode` of a file's bytes: (height, width, channels) in uint8."""
    image = decode_image(read_bytes(filename), os.fspath(filename), flag, to_rgb)
    return image if out is None else image.copyto(out)


def _get_interp_method(interp: int, sizes: tuple[int, ...] = ()) -> int:
    return opencv.interpolation(interp, sizes, random.randint)


@in_nd
def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """Resize an image of (height, width, channels) to (h, w, channels).

    Args:
        src: The image, whose dtype and device the result has.
        w, h: The new width and height.
        interp: 0 is nearest, 1 bilinear, 2 bicubic, 3 by area, and 4 Lanczos. 9 is bicubic to
            enlarge, by area to shrink, and otherwise bilinear. 10 draws one of the first five.
        out: An array to copy the result to.
    """
    check(src.ndim == 3, f"an image is (height, width, channels), not {src.shape}")
    method = _get_interp_method(interp, (*src.shape[:2], h, w))
    return _result(opencv.resize(src.asnumpy(), int(w), int(h), method), src, out)


@in_nd
def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Any = (),
    out: NDArray | None = None,
) -> NDArray:
    """Pad an image to (top + height + bot, left + width + right, channels).

    Args:
        type: 0 fills the border, 1 repeats the edge, 2 mirrors, 3 wraps around, and 4 mirrors
            without repeating the edge.
        value, values: What type 0 fills with: one number, or one for each channel.
        out: An array to copy the result to.
    """
    fill = [float(v) for v in values] if np.ndim(values) and len(values) else [float(value)] * 4
    padded = opencv.opencv().copyMakeBorder(src.asnumpy(), top, bot, left, right, type, value=fill)
    return _result(padded.reshape(*padded.shape[:2], -1), src, out)


def scale_down(src_size: Size, size: Size) -> Size:
    """`size`, made smaller in proportion until it fits in `src_size`. Both are (width, height)."""
    width, height = map(float, size)
    if src_size[1] < height:
        width, height = width * src_size[1] / height, src_size[1]
    if src_size[0] < width:
        width, height = src_size[0], height * src_size[0] / width
    return int(width), int(height)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize (height, width, channels) in proportion, so that the shorter side is `size`.

    `interp` is as in `imresize`.
    """
    height, width = (side * size // min(src.shape[:2]) for side in src.shape[:2])
    return imresize(src, width, height, interp)


@in_nd
def fixed_crop(
    src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> NDArray:
    """A copy of `src[y0 : y0 + h, x0 : x0 + w]`, from an image of (height, width, channels).

    With `size`, as (width, height), it is resized by the method `interp` of `imresize`.
    """
    x0, y0, w, h = map(int, (x0, y0, w, h))
    part = src[y0 : y0 + h, x0 : x0 + w]
    check(part.size and min(x0, y0) >= 0, f"the box {(x0, y0, w, h)} is outside {src.shape}")
    if size is not None and (w, h) != tuple(size):
        return imresize(part, *size, interp)
    return part.copy() if part.storage is src.storage else part


def _cropped(src: NDArray, box: Box, size: Size, interp: int) -> tuple[NDArray, Box]:
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """Like `center_crop`, at a place that is drawn from Python's `random`."""
    height, width = src.shape[:2]
    w, h = scale_down((width, height), size)
    return _cropped(
        src, (random.randint(0, width - w), random.randint(0, height - h), w, h), size, interp
    )


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """A crop from the middle of (height, width, channels), and its box (x, y, width, height).

    `size` is (width, height). If the image is too small, a smaller box of the same proportions is
    enlarged, by the method `interp` of `imresize`.
    """
    return _cropped(src, center_box(src.shape, size), size, interp)


def center_box(shape: tuple[int, ...], size: Size) -> Box:
    height, width = shape[:2]
    w, h = scale_down((width, height), size)
    return (width - w) // 2, (height - h) // 2, w, h


def random_size_crop(
    src: NDArray,
    size: Size,
    area: Any = None,
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
    interp: int = 2,
    min_area: float | None = None,
) -> tuple[NDArray, Box]:
    """A crop of a random area and aspect ratio, resized, and its box (x, y, width, height).

    After ten draws that do not fit, it is the `center_crop`.

    Args:
        src: An image of (height, width, channels).
        size: The (width, height) of the result.
        area: The least and the largest share of the image's area; or the least alone.
        ratio: The range of width over height, in which the logarithm is uniform.
        interp: As in `imresize`.
        min_area: The older name of `area`.
    """
    area = area if min_area is None else min_area
    check_argument(area is not None, "give the area: the least share, or a range of shares")
    box = random_box(src.shape, size, area, ratio, random)
    return _cropped(src, box, size, interp)


def random_box(
    shape: tuple[int, ...], size: Size, area: Any, ratio: tuple[float, float], rng: Any
) -> Box:
    """After ten draws that do not fit, the box in the middle."""
    height, width = shape[:2]
    shares = area if isinstance(area, list | tuple) else (area, 1.0)
    for _ in range(10):
        pixels = rng.uniform(*shares) * height * width
        aspect = math.exp(rng.uniform(*map(math.log, ratio)))
        w, h = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < w <= width and 0 < h <= height:
            return rng.randint(0, width - w), rng.randint(0, height - h), w, h
    return center_box(shape, size)


@in_nd
def color_normalize(src: NDArray, mean: Any, std: Any = None) -> NDArray:
    """(src - mean) / std, for an image of (height, width, channels). Integers become float32.

    `mean` and `std` are each a number, one for each channel, or None.
    """
    if np.dtype(src.dtype).kind in "iub":
        src = src.astype("float32")

    def operand(given: Any) -> Any:
        if isinstance(given, NDArray):
            return given.astype(src.dtype, copy=False)
        return nd.array(given, src.context, src.dtype) if np.ndim(given) else given

    src = src if mean is None else src - operand(mean)
    return src if std is None else src / operand(std)


@in_nd
def imrotate(
    src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Turn images about their centres, with bilinear sampling. The result has their shape.

    Args:
        src: Floats of (channels, height, width), or a batch of such images.
        rotation_degrees: The angle counterclockwise; for a batch, perhaps one for each image.
        zoom_in: Enlarge until no corner is empty. Otherwise those are 0.
        zoom_out: Shrink until nothing is cut off.
    """
    check_argument(not (zoom_in and zoom_out), "give zoom_in or zoom_out, but not both")
    check_argument(src.ndim in (3, 4), f"{src.shape} is not an image's shape, nor a batch's")
    if np.dtype(src.dtype).kind in "iub":
        raise ArgumentTypeError(
            f"only images of floats can be turned, not of {np.dtype(src.dtype)}"
        )
    if src.ndim == 3 and np.size(rotation_degrees) > 1:
        raise ArgumentTypeError("one image takes one angle")
    batch = src.reshape((1, *src.shape)) if src.ndim == 3 else src
    height, width = batch.shape[2:]
    angle = np.radians(np.broadcast_to(np.asarray(rotation_degrees), len(batch)))[:, None, None]
    cos, sin = np.cos(angle), np.sin(angle)
    y, x = np.indices((height, width)) - np.reshape([height - 1, width - 1], (2, 1, 1)) / 2
    grid = np.stack([(x * cos - y * sin) / (width - 1), (x * sin + y * cos) / (height - 1)], 1) * 2
    growth = np.maximum(abs(cos) + abs(sin) * height / width, abs(cos) + abs(sin) * width / height)
    grid *= growth[:, None] ** (int(zoom_out) - int(zoom_in))
    # In 16 bits, a grid cannot tell the pixels of a large image apart.
    batch = batch.astype(widened(src.spec.dtype), copy=False)
    turned = nd.BilinearSampler(batch, nd.array(grid, src.context, batch.dtype))
    return turned.astype(src.dtype, copy=False).reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: tuple[float, float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate`, with each image's angle uniform in `angle_limits`, from NumPy's generator."""
    angles = np.random.uniform(*angle_limits, size=len(src) if src.ndim == 4 else 1)
    return imrotate(src, angles, zoom_in, zoom_out)
