"""Depthwise convolution, where each channel has one filter of its own.

The tiled kernels take the usual windows. They go before cuDNN where benchmarks/depthwise.py times
them by default: float32 with the channels first, and 16-bit floats with the channels last. With
`cudnn_off` they take every type and layout. The general kernels take any window, after cuDNN.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...backends import Buffer
from ...backends.cudnn import Direction
from ...backends.nvrtc import CudaKernel
from ...base.dtypes import widened
from ...codegen.cuda import c_type
from ...ir import Spec
from ..core.kernels import Call, Plan, require
from ..primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry
from .launch import (
    aligned,
    blocks,
    kernel,
    multiprocessors,
    one_launch,
    require_int32,
    struct,
    vector_width,
    window_members,
)
from .reduction import reduction_plan

MOST_THREADS = 128  # as in depthwise.cuh
MOST_LAYERS = 65535  # of a grid
_LINE_BYTES = 128  # of the cache
_RESIDENT_BLOCKS = 4  # that a multiprocessor runs at once

# A tile's rows and columns of y, by (kernel, stride): the fastest that fit a thread's registers.
# With the channels first, a tile is as wide as one load.
_CHANNEL_LAST_TILES = {(3, 1): (2, 4), (3, 2): (4, 1), (5, 1): (4, 4), (5, 2): (2, 4)}
_CHANNEL_FIRST_ROWS = {(3, 1): 8, (3, 2): 2, (5, 1): 8, (5, 2): 4}


def _require_depthwise(geometry: Geometry, call: Call) -> None:
    channels = {geometry.window.split(shape)[1] for shape in (geometry.x, geometry.y)}
    require(geometry.groups > 1, "there is only one group")
    require(channels == {geometry.groups}, "a group is not one channel with one filter")
    require_int32(call)


def square_window(geometry: Geometry, call: Call, sizes: Sequence[int]) -> tuple[int, int, int]:
    """The size, stride and pad of a depthwise window that kernels can be unrolled for."""
    _require_depthwise(geometry, call)
    window = geometry.window
    size, stride, pad = window.kernel[0], window.stride[0], window.pad[0]
    names = " or ".join(f"{n}x{n}" for n in sizes)
    require(window.kernel == (size, size) and size in sizes, f"the kernel is not {names}")
    require(window.stride in ((1, 1), (2, 2)), "the stride is not 1 or 2 on both axes")
    require(window.dilate == (1, 1), "the kernel is dilated")
    require(window.pad == (pad, pad) and 2 * pad < size, "the pad is uneven or too wide")
    return size, stride, pad


class Split(NamedTuple):
    """A launch in which threads share work as `Share` in depthwise.cuh says."""

    grid: tuple[int, int]
    block: tuple[int, int]
    argument: Buffer


def _split(
    call: Call, channels: int, items: int, channel_last: bool, pack_bytes: int, waves: int
) -> Split:
    """Make about `waves` times as many blocks as run at once."""
    if channel_last:
        slots = blocks(channels, blocks(channels, _LINE_BYTES // pack_bytes))
        lanes = min(MOST_THREADS // slots, items)
    else:
        lanes = min(MOST_THREADS, items)
        slots = MOST_THREADS // lanes
    columns = blocks(channels, slots)
    rows = max(waves * _RESIDENT_BLOCKS * multiprocessors(call) // columns, 1)
    span = blocks(items, rows * lanes) * lanes
    block = (slots, lanes) if channel_last else (lanes, slots)
    return Split((columns, blocks(items, span)), block, struct([channels, items, span]))


def summed(
    function: CudaKernel, split: Split, layers: int, geometry: Geometry, call: Call, *sizes: Buffer
) -> Plan:
    """A weight gradient: each row of the grid leaves a partial sum, and those are added up."""
    (out,) = call.outputs
    partials = Spec((split.grid[1], out.size), widened(out.dtype))
    total = reduction_plan("sum", partials, [0], out.dtype)
    rest = aligned(partials.nbytes)
    needed = rest + total.workspace_bytes
    require(needed <= geometry.workspace_bytes, f"it needs {needed:,} bytes of workspace")

    def run(*buffers: Buffer) -> None:
        *inputs, dw, workspace = buffers
        arguments = *inputs, workspace, split.argument, *sizes
        function.launch((*split.grid, layers), split.block, arguments)
        total.run(workspace, dw, *([workspace[rest:]] if total.workspace_bytes else []))

    return Plan(run, needed, capturable=True)


def _tiles(geometry: Geometry, call: Call, direction: Direction) -> tuple[str, Split, Buffer]:
    """The `Tiling` of depthwise_tiled.cu, its launch, and its `Extents`."""
    size, stride, pad = square_window(geometry, call, (3, 5))
    window, dtype = geometry.window, call.outputs[0].dtype
    is_ahead = dtype.itemsize == (2 if window.channel_last else 4)
    require(is_ahead or geometry.cudnn_off, "it is not known to beat cuDNN in this type and layout")
    has_strips = window.channel_last and dtype.itemsize == 2 and (size, stride) == (5, 1)
    require(not has_strips, "strips are faster for 5x5 at stride 1")
    batch, channels, x = window.split(geometry.x)
    y = window.split(geometry.y)[2]
    # Fewer waves leave fewer partial sums, and load the filters less often. More balance better.
    if window.channel_last:
        most = min(8 // dtype.itemsize, 4 if size == 3 else 2)  # each has its filter in registers
        pack = vector_width(dtype.itemsize, [channels, most])
        channels //= pack
        rows, columns = _CHANNEL_LAST_TILES[size, stride]
        waves = 1 if direction == "weight" else 8
    else:
        pack = vector_width(dtype.itemsize, [x[1], y[1] * stride, 4])
        rows, columns = _CHANNEL_FIRST_ROWS[size, stride], blocks(pack, stride)
        waves = 4 if direction == "weight" else 64
    covered = [blocks(n, stride) for n in x] if direction == "data" else y
    tiles = blocks(covered[0], rows), blocks(covered[1], columns)
    constants = size, stride, pad, int(window.channel_last), pack, rows, columns
    tiling = f"Tiling<{c_type(dtype)}, {', '.join(map(str, constants))}>"
    items = batch * math.prod(tiles)
    split = _split(call, channels, items, window.channel_last, pack * dtype.itemsize, waves)
    return tiling, split, struct([x, y, tiles])


def _filter_tiles(geometry: Geometry, call: Call, direction: Direction) -> Plan:
    tiling, split, extents = _tiles(geometry, call, direction)
    function = kernel("depthwise_tiled.cu", "filter_tiles", tiling, direction == "data")

    def run(*buffers: Buffer) -> None:
        function.launch(split.grid, split.block, (*buffers, split.argument, extents))

    return Plan(run, capturable=True)


def tiled_depthwise_conv(op: Conv, call: Call) -> Plan:
    return _filter_tiles(op.geometry, call, "forward")


def tiled_depthwise_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    return _filter_tiles(op.geometry, call, "data")


def tiled_depthwise_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    tiling, split, extents = _tiles(op.geometry, call, "weight")
    function = kernel("depthwise_tiled.cu", "correlate_tiles", tiling)
    return summed(function, split, 1, op.geometry, call, extents)


def _general_sizes(geometry: Geometry, call: Call) -> list[Buffer]:
    """The `Window`, and the `Layout` of x and of y, for depthwise_general.cu."""
    _require_depthwise(geometry, call)
    window = geometry.window
    areas = [math.prod(window.split(shape)[2]) for shape in (geometry.x, geometry.y)]
    layouts = [struct([geometry.groups, area, window.channel_last]) for area in areas]
    return [struct(window_members(window, geometry.x, geometry.y)), *layouts]


def depthwise_conv(op: Conv, call: Call) -> Plan:
    window, of_x, of_y = _general_sizes(op.geometry, call)
    (y,) = call.outputs
    function = kernel("depthwise_general.cu", "filter_elements", y.dtype, False)
    return one_launch(function, y.size, window, of_x, of_y, np.int32(y.size))


def depthwise_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    window, of_x, of_y = _general_sizes(op.geometry, call)
    (dx,) = call.outputs
    function = kernel("depthwise_general.cu", "filter_elements", dx.dtype, True)
    return one_launch(function, dx.size, window, of_y, of_x, np.int32(dx.size))


def depthwise_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    geometry, dy = op.geometry, call.inputs[1]
    sizes = _general_sizes(geometry, call)
    channels, taps = geometry.groups, math.prod(geometry.window.kernel)
    require(taps <= MOST_LAYERS, "the kernel has more taps than a grid has layers")
    items, channel_last = dy.size // channels, geometry.window.channel_last
    split = _split(call, channels, items, channel_last, dy.dtype.itemsize, blocks(16, taps))
    function = kernel("depthwise_general.cu", "correlate_elements", dy.dtype)
    return summed(function, split, taps, geometry, call, *sizes)
