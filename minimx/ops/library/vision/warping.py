"""Reading feature maps between their pixels: samplers, their grids, and deformable convolution."""

import math
from typing import Any, Literal

from ....base.attributes import NonNegative, Positive, Shape
from ....base.dtypes import DType, int64
from ....base.errors import check
from ....ir import REQUIRED, Value
from ...core.registry import Composite, composite, operator
from ...primitives.matmul import matmul
from ...primitives.movement import constant, iota
from ...primitives.pointwise import equal, floor, where
from ...primitives.taps import gather_taps
from ...primitives.views import stop_gradient
from ...primitives.window import Window
from ..nn.convolution import Convolution
from ..tensor.unary import widen
from .checks import check_shape, map_shape, pixel_grid


def _product(a: Value, b: Value) -> Value:
    """a * b. Where one is zero the other gets no gradient, not even NaN."""
    return where(equal(b, 0), stop_gradient(a), a) * where(equal(a, 0), stop_gradient(b), b)


def interpolate(maps: Value, which: Value, y: Value, x: Value, scale: Value | None = None) -> Value:
    """Sums of bilinear samples of (count, channels, height, width) maps.

    The other arguments broadcast to (terms, ...) and the result is (..., channels). `which` picks
    a map, and `scale` multiplies a sample. Beyond its pixels a map is zero, and at a coordinate of
    NaN it is NaN.
    """
    count, channels, height, width = maps.shape

    def neighbours(index: Value, size: int, axis: int) -> tuple[Value, Value, Value]:
        pixel = floor(index) + (step := iota(2, axis, index.ndim + 2))
        fraction, exists = index - floor(index), (pixel >= 0) & (pixel < size)
        share = where((pixel < 0) | (pixel >= size), 0, where(step, fraction, 1 - fraction))
        return where(exists, pixel, 0).astype(int64), exists, share

    row, has_row, row_share = neighbours(y, height, 0)
    column, has_column, column_share = neighbours(x, width, 1)
    pixels = (which * height + row) * width + column
    indices = where(has_row & has_column, pixels, -1)
    shape = (math.prod(indices.shape[:3]), *indices.shape[3:])
    table = maps.transpose((0, 2, 3, 1)).reshape((count * height * width, channels))
    weights = _product(row_share, column_share)
    if scale is not None:
        weights = weights * scale
    return gather_taps(table, indices.reshape(shape), weights.reshape(shape))


def within(index: Value, size: int, is_skipped: Value) -> Value:
    """A coordinate held between the first and the last pixel, from where on it has no gradient.

    That of a skipped point lies where the map is zero.
    """
    held = where(index < 0, 0, where(index >= size - 1, size - 1, index))
    return where(is_skipped, -2, held)


@composite("BilinearSampler")
def bilinear_sampler(data: Value, grid: Value, *, cudnn_off: bool | None = None) -> Value:
    """Read (batch, channels, height, width) maps at the points of a grid. Outside they are zero.

    Each point mixes its four nearest pixels. The result has shape (batch, channels, rows, columns).

    grid: Has shape (batch, 2, rows, columns): x and y, from -1 at the first pixel to 1 at the last.
    """
    batch, _, height, width = map_shape(data.shape)
    check_shape("grid", grid, (batch, 2, *map_shape(grid.shape, "grid")[2:]))
    points = widen(grid)[None] + 1
    y, x = points[:, :, 1] * ((height - 1) / 2), points[:, :, 0] * ((width - 1) / 2)
    samples = interpolate(widen(data), iota(batch, 0, 3), y, x)
    return samples.transpose((0, 3, 1, 2)).astype(data.dtype)


def _normalized(pixels: Value) -> Value:
    """(..., 2, height, width) coordinates in pixels, on the scale of a grid."""
    height, width = pixels.shape[-2:]
    check(min(height, width) > 1, f"a grid needs at least 2x2 points, not {height}x{width}")
    return pixels * constant([[[2 / (width - 1)]], [[2 / (height - 1)]]], pixels.dtype) - 1


def _pixels(sizes: Shape, dtype: DType) -> Value:
    return pixel_grid(sizes[0], sizes[1], dtype).transpose((2, 0, 1))


@composite("GridGenerator")
def grid_generator(
    data: Value, *, transform_type: Literal["affine", "warp"], target_shape: Shape = (0, 0)
) -> Value:
    """Make a grid for BilinearSampler.

    The result has shape (batch, 2, height, width).

    transform_type: "affine" takes (batch, 6) data, each row a 2x3 matrix for (x, y, 1). "warp"
        takes (batch, 2, height, width) data: how many pixels each point moves along x and y.
    target_shape: The grid's height and width, for "affine".
    """
    given, batch = widen(data), data.shape[0]
    if transform_type == "warp":
        check_shape("data", data, (batch, 2, *map_shape(data.shape)[2:]))
        return _normalized(given + _pixels(data.shape[2:], given.dtype)).astype(data.dtype)
    check_shape("the transform", data, (batch, 6))
    fits = len(target_shape) == 2 and min(target_shape) > 0
    check(fits, f"target_shape {target_shape} must be 2 positive sizes")
    points = _normalized(_pixels(target_shape, given.dtype)).reshape((2, -1))
    matrices = given.reshape((batch * 2, 3))
    grid = matmul(matrices[:, :2], points, exact=True) + matrices[:, 2:]
    return grid.reshape((batch, 2, *target_shape)).astype(data.dtype)


@composite("SpatialTransformer", input_shapes=lambda op, data: {"loc": (data[0], 6)})
def spatial_transformer(
    data: Value,
    loc: Value,
    *,
    target_shape: Shape = (0, 0),
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    cudnn_off: bool | None = None,
) -> Value:
    """BilinearSampler on the affine grid of GridGenerator.

    Maps of shape (batch, channels, height, width) give (batch, channels, *target_shape).

    loc: A 2x3 matrix for each sample, of shape (batch, 6).
    target_shape: The output's height and width.
    transform_type: The kind of grid.
    sampler_type: The kind of interpolation.
    """
    grid = grid_generator(widen(loc), transform_type=transform_type, target_shape=target_shape)
    return bilinear_sampler(data, grid)


class _Deformable(Composite):
    """What the deformable convolutions share: they sample patches, then convolve those.

    offset: How many pixels each tap moves, along y and then x: its shape is
        (batch, num_deformable_group * taps * 2, output height, output width).
    weight: Has shape (num_filter, channels / num_group, *kernel).
    num_filter: The number of output channels.
    num_group: Channels are split into this many groups, each with filters of its own.
    num_deformable_group: Channels are split into this many groups, each with its own offsets.
    workspace: The most scratch memory that the convolution may use, in megabytes.
    """

    kernel: Shape
    stride: Shape = ()
    dilate: Shape = ()
    pad: Shape = ()
    num_filter: Positive = REQUIRED
    num_group: Positive = 1
    num_deformable_group: Positive = 1
    workspace: NonNegative = 1024
    no_bias: bool = False

    @property
    def window(self) -> Window:
        check(len(self.kernel) == 2, f"kernel {self.kernel} must have 2 sizes")
        return Window.of(self.kernel, self.stride, self.pad, self.dilate, None)

    def _weight_names(self) -> tuple[str, ...]:
        return ("weight",) if self.no_bias else ("weight", "bias")

    def _convolution(self, kernel: Shape, **others: Any) -> Convolution:
        shared = ("num_filter", "num_group", "workspace", "no_bias")
        return Convolution(kernel, **{name: vars(self)[name] for name in shared}, **others)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        batch, channels, sizes = self.window.split_data(data)
        groups, places = self.num_deformable_group, self.window.slide(sizes)
        check(channels % groups == 0, f"{channels} channels do not split into {groups} groups")
        taps = groups * math.prod(self.kernel)
        moves = {"offset": (batch, 2 * taps, *places), "mask": (batch, taps, *places)}
        return moves | self._convolution(self.kernel).input_shapes(data)

    def _by_tap(self, x: Value, count: int) -> Value:
        """Offsets or masks, `count` for each tap, as (count, batch, *places, *kernel, groups)."""
        batch, _, *places = x.shape
        parts = widen(x).reshape((batch, self.num_deformable_group, *self.kernel, count, *places))
        return parts.transpose((4, 0, 5, 6, 2, 3, 1))

    def _points(self, offset: Value) -> list[Value]:
        """The y and the x of the taps, of shape (1, batch, *places, *kernel, groups)."""
        places, window, moves = offset.shape[2:], self.window, self._by_tap(offset, 2)
        return [
            iota(self.kernel[axis], axis, 3) * window.dilate[axis]
            + (iota(places[axis], axis, 5) * window.stride[axis] - window.pad[axis])
            + moves[axis : axis + 1]
            for axis in (0, 1)
        ]

    def _convolve(
        self, data: Value, y: Value, x: Value, mask: Value | None, weight: Value, bias: Value | None
    ) -> Value:
        (batch, channels, *sizes), groups = data.shape, self.num_deformable_group
        maps = widen(data).reshape((batch * groups, channels // groups, *sizes))
        which = iota(batch * groups).reshape((batch, 1, 1, 1, 1, groups))
        patches = interpolate(maps, which, y, x, None if mask is None else self._by_tap(mask, 1))
        # The patches are by far the largest array, so the filters are brought into their order.
        places, taps = y.shape[1:4], math.prod(self.kernel)
        patches = patches.reshape((*places, taps, self.num_group, channels // self.num_group))
        patches = patches.transpose((0, 1, 2, 4, 3, 5)).reshape((*places, taps * channels))
        filters = weight.transpose((0, 2, 3, 1)).reshape((self.num_filter, 1, 1, -1))
        convolution = self._convolution((1, 1), layout="NHWC")
        return convolution.lower(patches.astype(data.dtype), filters, bias).transpose((0, 3, 1, 2))


@operator("_contrib_DeformableConvolution")
class DeformableConvolution(_Deformable):
    """A 2-D convolution whose taps are moved by offsets.

    The data and the result are shaped as for Convolution. Taps interpolate bilinearly.
    A tap before the first pixel reads zero; one less than a pixel past the last reads that pixel.
    """

    layout: Literal["NCHW"] | None = None

    def input_names(self) -> tuple[str, ...]:
        return ("data", "offset", *self._weight_names())

    def lower(self, data: Value, offset: Value, weight: Value, bias: Value | None = None) -> Value:
        (y, x), (height, width) = self._points(offset), data.shape[2:]
        outside = (y < 0) | (y >= height) | (x < 0) | (x >= width)
        y, x = within(y, height, outside), within(x, width, outside)
        return self._convolve(data, y, x, None, weight, bias)


@operator("_contrib_ModulatedDeformableConvolution")
class ModulatedDeformableConvolution(_Deformable):
    """A 2-D convolution whose taps are moved by offsets and scaled by a mask.

    The data and the result are shaped as for Convolution. Taps interpolate bilinearly.

    mask: A factor for each tap: (batch, num_deformable_group * taps, output height, output width).
    im2col_step: A hint on how many samples to take at once, which changes nothing here.
    """

    im2col_step: Positive = 64
    layout: Literal["NCHW"] | None = None

    def input_names(self) -> tuple[str, ...]:
        return ("data", "offset", "mask", *self._weight_names())

    def lower(
        self, data: Value, offset: Value, mask: Value, weight: Value, bias: Value | None = None
    ) -> Value:
        y, x = self._points(offset)
        return self._convolve(data, y, x, mask, weight, bias)
