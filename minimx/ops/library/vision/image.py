"""The geometry and the format of images, whose axes are (height, width, channels)."""

from typing import Annotated

from ....base.attributes import Between, NonNegative, Positive, Shape
from ....base.dtypes import float32, is_float, widened
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.image import Resize, check_image_or_batch
from ...primitives.movement import constant
from ...primitives.pointwise import divide, where
from ...primitives.random import uniform


def check_image(shape: Shape) -> None:
    check(len(shape) == 3, f"data must have shape (height, width, channels), not {shape}")


@composite("_image_to_tensor", output_dtypes=lambda op, shared: [float32])
def to_tensor(data: Value) -> Value:
    """Move the channels of an image or a batch before the height, and divide by 255 in float32.

    So (H, W, C) gives (C, H, W), and (N, H, W, C) gives (N, C, H, W).
    """
    check_image_or_batch(data.shape)
    planes = data.transpose((*range(data.ndim - 3), -1, -3, -2))
    return planes.astype(float32) / 255


@composite("_image_normalize", same_shape=True)
def normalize(
    data: Value, *, mean: tuple[float, ...] = (0.0,), std: tuple[float, ...] = (1.0,)
) -> Value:
    """(data - mean) / std, for a (channels, height, width) image or a batch of them.

    mean: One number, or one for each channel.
    std: One number, or one for each channel.
    """
    check_image_or_batch(data.shape)
    check(is_float(data.dtype), f"{data.dtype} cannot hold the result; call to_tensor first")
    channels, dtype = data.shape[-3], widened(data.dtype)

    def per_channel(name: str, values: tuple[float, ...]) -> Value:
        check(len(values) in (1, channels), f"{name} {values} does not fit {channels} channels")
        return constant(values, dtype).reshape((-1, 1, 1))

    return divide(data - per_channel("mean", mean), per_channel("std", std), dtype=data.dtype)


@composite("_image_crop")
def crop(
    data: Value, *, x: NonNegative, y: NonNegative, width: Positive, height: Positive
) -> Value:
    """Cut a rectangle out of an image, or out of each in a batch.

    The data is (H, W, C) or (N, H, W, C), and the result is `data[..., y:y+height, x:x+width, :]`.

    x: The first column.
    y: The first row.
    width: The number of columns.
    height: The number of rows.
    """
    check_image_or_batch(data.shape)
    rows, columns = data.shape[-3:-1]
    check(
        x + width <= columns and y + height <= rows,
        f"{width}x{height} pixels at ({x}, {y}) do not lie within an image of {columns}x{rows}",
    )
    return data[..., y : y + height, x : x + width, :]


@composite("_image_flip_left_right", same_shape=True)
def flip_left_right(data: Value) -> Value:
    """Mirror an image of shape (H, W, C)."""
    check_image(data.shape)
    return data[:, ::-1]


@composite("_image_flip_top_bottom", same_shape=True)
def flip_top_bottom(data: Value) -> Value:
    """Turn an image of shape (H, W, C) upside down."""
    check_image(data.shape)
    return data[::-1]


@composite("_image_random_flip_left_right", same_shape=True)
def random_flip_left_right(data: Value) -> Value:
    """Mirror an image of shape (H, W, C) half of the time."""
    return where(uniform((1,)) < 0.5, flip_left_right(data), data)


@composite("_image_random_flip_top_bottom", same_shape=True)
def random_flip_top_bottom(data: Value) -> Value:
    """Turn an image of shape (H, W, C) upside down half of the time."""
    return where(uniform((1,)) < 0.5, flip_top_bottom(data), data)


@composite("_image_resize")
def resize(
    data: Value,
    *,
    size: Shape = (),
    keep_ratio: bool = False,
    interp: Annotated[int, Between(0, 5)] = 1,
) -> Value:
    """Resize an image, or each in a batch, with OpenCV. Its gradient is zero.

    The data is (H, W, C) or (N, H, W, C).

    size: The output's (width, height), or one number for both.
    keep_ratio: Whether a single number is the shorter side, with the other in proportion.
    interp: 0 takes the nearest pixel, 1 is bilinear, 2 bicubic, 3 averages over areas, 4 is
        Lanczos, and 5 is bilinear with the same bits on every machine.
    """
    return Resize(size, keep_ratio, interp)(data)
