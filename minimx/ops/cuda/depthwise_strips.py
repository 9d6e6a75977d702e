"""Depthwise convolution in strips, for 16-bit floats with the channels last.

These kernels take 7x7 windows, and the smaller ones where something is fused: a bias, the sums for
the BatchNorm that follows, or the BatchNorm and activation that come before.
"""

import dataclasses
from typing import NamedTuple

from ...backends import Buffer
from ...base.dtypes import float32
from ...codegen.cuda import c_type
from ..core.kernels import Call, Plan, require
from ..primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry
from ..primitives.fused_conv import (
    Activation,
    ConvWithSums,
    FusedConv,
    NormalizedConv,
    NormalizedConvWeightGrad,
)
from .depthwise import MOST_LAYERS, MOST_THREADS, Split, square_window, summed
from .launch import blocks, kernel, multiprocessors, struct

_FILE = "depthwise_strips.cu"
_MOST_SLOTS = 32  # as in load_filters
_MOST_BANDS = 32
_SETUP_STEPS = 3  # a thread's start and end take about as long as this many rows
_FINISHING_SLOTS = 4  # their pairs of sums fill a sector of the cache


class _Shape(NamedTuple):
    """What a thread takes on: as much as its registers hold."""

    pack: int
    columns: int
    resident_blocks: int


_SHAPES = {  # by (kernel, stride)
    (3, 1): _Shape(2, 7, 4),
    (3, 2): _Shape(2, 4, 4),
    (5, 1): _Shape(2, 7, 2),
    (5, 2): _Shape(2, 4, 3),
    (7, 1): _Shape(1, 7, 3),
    (7, 2): _Shape(1, 4, 3),
}


def _strips(geometry: Geometry, call: Call, is_flipped: bool = False) -> tuple[str, Split, Buffer]:
    """The `Strips` of depthwise_strips.cu, its launch, and its `Extents`."""
    size, stride, pad = square_window(geometry, call, (3, 5, 7))
    window, dtype = geometry.window, call.outputs[0].dtype
    require(window.channel_last, "the channels are not last")
    require(dtype.itemsize == 2, "the type does not have 16 bits")
    batch, channels, x = window.split(geometry.x)
    y = window.split(geometry.y)[2]
    if is_flipped:
        require(stride == 1, "the stride is not 1")
        x, y, pad = y, x, size - 1 - pad
    shape = _SHAPES[size, stride]
    strips = blocks(y[1], shape.columns)
    shape = shape._replace(pack=1 if channels % 2 else shape.pack, columns=blocks(y[1], strips))
    packs = channels // shape.pack
    groups = blocks(packs, _MOST_SLOTS)
    slots = blocks(packs, groups)
    lanes = MOST_THREADS // slots
    resident = shape.resident_blocks * multiprocessors(call)

    def duration(bands: int) -> int:
        """More bands of rows fill the device better, but each reads its neighbours' edges again."""
        waves = blocks(groups * blocks(batch * bands * strips, lanes), resident)
        steps = min(blocks(y[0], bands) + (size - 1) // stride, y[0])
        return waves * (steps + _SETUP_STEPS)

    bands = min(range(1, _MOST_BANDS + 1), key=duration)  # the fewest, so none is empty
    items = batch * bands * strips
    require(blocks(items, lanes) <= MOST_LAYERS, "there are more strips than a grid has rows")
    split = Split((groups, blocks(items, lanes)), (slots, lanes), struct([packs, items, lanes]))
    # Fewer edge tests are worth compiling a second kernel only at stride 1.
    is_ragged = strips * shape.columns > y[1] or stride > 1
    constants = ", ".join(map(str, (size, stride, pad, *shape, int(is_ragged))))
    return f"Strips<{c_type(dtype)}, {constants}>", split, struct([x, y, (bands, strips)])


def _prologue(activation: Activation | None, call: Call) -> tuple[str, Buffer]:
    """The `Prologue` and its `Limits`."""
    if activation is None:
        return "Prologue::none", struct([0, 0], float32)
    are_wide = all(vector.dtype == float32 for vector in call.inputs[2:])
    require(are_wide, "BatchNorm's parameters are not float32")
    limits = struct([activation.low, activation.high], float32)
    return f"Prologue::{'silu' if activation.is_silu else 'clip'}", limits


def _filter(
    geometry: Geometry,
    call: Call,
    activation: Activation | None = None,
    is_flipped: bool = False,
    has_bias: bool = False,
) -> Plan:
    """The plan of `filter_strips`. Outputs after y are the sums. Unused pointers are given x."""
    strips, split, extents = _strips(geometry, call, is_flipped)
    prologue, limits = _prologue(activation, call)
    count, has_sums = len(call.inputs), len(call.outputs) > 1
    function = kernel(_FILE, "filter_strips", strips, prologue, is_flipped, has_bias, has_sums)

    def convolve(*buffers: Buffer) -> None:
        x, w, *operands = buffers[:count]
        bias = operands[0] if has_bias else x
        vectors = operands if activation else (x, x, x)
        y, partials = buffers[count], buffers[-1] if has_sums else x
        arguments = x, w, bias, *vectors, y, partials, split.argument, extents, limits
        function.launch(split.grid, split.block, arguments)

    if not has_sums:
        return Plan(convolve, capturable=True)
    channels, rows = geometry.groups, split.grid[1]
    finish, all_rows = kernel(_FILE, "finish_sums", float32), struct([channels, rows, rows])
    grid = blocks(channels, _FINISHING_SLOTS)
    block = _FINISHING_SLOTS, MOST_THREADS // _FINISHING_SLOTS
    needed = rows * channels * 2 * float32.itemsize
    require(needed <= geometry.workspace_bytes, f"it needs {needed:,} bytes of workspace")

    def run(*buffers: Buffer) -> None:
        convolve(*buffers)
        sums, squares, partials = buffers[-3:]
        finish.launch(grid, block, (partials, sums, squares, all_rows))

    return Plan(run, needed, capturable=True)


def _correlate(geometry: Geometry, call: Call, activation: Activation | None = None) -> Plan:
    strips, split, extents = _strips(geometry, call)
    prologue, limits = _prologue(activation, call)
    function = kernel(_FILE, "correlate_strips", strips, prologue)
    plan = summed(function, split, 1, geometry, call, extents, limits)
    if activation:
        return plan
    return dataclasses.replace(plan, run=lambda x, dy, *rest: plan.run(x, dy, x, x, x, *rest))


def strip_depthwise_conv(op: Conv, call: Call) -> Plan:
    return _filter(op.geometry, call)


def strip_depthwise_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    return _filter(op.geometry, call, is_flipped=True)


def strip_depthwise_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    return _correlate(op.geometry, call)


def strip_depthwise_fused_conv(op: FusedConv, call: Call) -> Plan:
    is_bias = len(call.inputs) == 3 and op.ceiling is None and not op.scales
    require(is_bias, "the epilogue is more than a bias")
    return _filter(op.geometry, call, has_bias=True)


def strip_depthwise_conv_with_sums(op: ConvWithSums, call: Call) -> Plan:
    return _filter(op.geometry, call)


def strip_depthwise_normalized_conv(op: NormalizedConv, call: Call) -> Plan:
    is_cheap = not op.activation.is_silu or max(op.geometry.window.kernel) <= 3
    require(is_cheap, "SiLU for each of a large window's loads costs more than storing it")
    return _filter(op.geometry, call, op.activation)


def strip_depthwise_normalized_weight_gradient(op: NormalizedConvWeightGrad, call: Call) -> Plan:
    return _correlate(op.geometry, call, op.activation)
