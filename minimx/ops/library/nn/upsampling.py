"""Enlarging images by a whole factor."""

from typing import Literal

from ....base.attributes import NonNegative, Positive, Shape
from ....base.errors import check
from ....ir import REQUIRED, Value
from ...core.registry import Composite, operator
from ...primitives.movement import concatenate
from ...primitives.pooling import PoolGrad
from ...primitives.window import Window
from .convolution import Deconvolution


@operator("UpSampling")
class UpSampling(Composite):
    """Enlarge NCHW images.

    (batch, channels, height, width) gives (batch, channels, height * scale, width * scale).

    data: For "nearest", any number of images, all of which are enlarged to the size that the
        first gets. For "bilinear", the images and then a filter for each channel.
    scale: The factor for the height and the width.
    num_filter: For "bilinear", the number of channels; 0 takes it from the data.
    sample_type: "nearest" repeats pixels. "bilinear" is a Deconvolution of each channel, which
        interpolates as long as its weight is as the Bilinear initializer leaves it.
    multi_input_mode: Whether several images are joined along the channels, or added.
    workspace: The most scratch memory that "bilinear" may use, in megabytes.
    """

    scale: Positive
    num_filter: NonNegative = 0
    sample_type: Literal["nearest", "bilinear"] = REQUIRED
    multi_input_mode: Literal["concat", "sum"] = "concat"
    workspace: NonNegative = 512

    counts_inputs = True
    initializers = {"weight": '["bilinear", {}]'}

    def input_names(self) -> tuple[str, ...] | None:
        return ("data", "weight") if self.sample_type == "bilinear" else None

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        _check_nchw(data)
        side = 2 * self.scale - self.scale % 2
        return {"weight": (data[1], 1, side, side)}

    def lower(self, *data: Value) -> Value:
        if self.sample_type == "bilinear":
            return self._filtered(*data)
        sizes = tuple(n * self.scale for n in data[0].shape[2:])
        first, *others = (_repeated(images, sizes) for images in data)
        if self.multi_input_mode == "concat":
            return concatenate([first, *others], 1)
        for other in others:
            check(other.shape == first.shape, f"cannot add {first.shape} and {other.shape}")
        return sum(others, first)

    def _filtered(self, images: Value, weight: Value) -> Value:
        channels = images.shape[1]
        fits = self.num_filter in (0, channels)
        check(fits, f"num_filter is {self.num_filter}, but there are {channels} channels")
        return Deconvolution(
            kernel=weight.shape[2:],
            stride=(self.scale,) * 2,
            pad=(self.scale // 2,) * 2,
            num_filter=channels,
            num_group=channels,
            workspace=self.workspace,
        )(images, weight)


def _check_nchw(shape: Shape) -> None:
    check(len(shape) == 4 and all(shape[1:]), f"it takes NCHW images, not shape {shape}")


def _repeated(images: Value, sizes: Shape) -> Value:
    _check_nchw(images.shape)
    height, width = images.shape[2:]
    fits = sizes[0] % height == 0 and sizes[1] % width == 0
    check(fits, f"no whole factor enlarges {images.shape[2:]} to {sizes}")
    factors = sizes[0] // height, sizes[1] // width
    window = Window.of(factors, factors, (), (), None)
    # Repeating each pixel is the transpose of summing each block.
    return PoolGrad(window, "sum", (*images.shape[:2], *sizes), images.shape)(images)
