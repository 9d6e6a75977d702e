"""Gathering and scattering weighted taps on the GPU."""

from collections.abc import Callable, Sequence

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, float32, float64, int32, int64
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.taps import DotTaps, GatherTaps, ScatterTaps
from .launch import kernel, one_launch, struct, vector_width
from .loops import filler

_WARP = 32
_MOST_TURNS = 8  # along the inner axis, before a point gets more threads than a warp
_FIXED_SUM_BYTES = 16


def _layout(
    table: Shape, taps: Shape, width: int = 1, shuffles: bool = False
) -> tuple[int, Buffer]:
    """The number of threads, and `Sizes` in taps.cu."""
    outer, size, packs = table[0], table[1], table[2] // width
    most = _WARP if shuffles else max(_WARP, packs // _MOST_TURNS)
    log_lanes = (min(packs, most, 1 << 30) - 1).bit_length()
    return outer * taps[1] << log_lanes, struct([outer, size, packs, *taps, log_lanes], int64)


def _reading(name: str, call: Call, shuffles: bool) -> Plan:
    table, indices, _ = call.inputs
    require(table.dtype in (float32, float64), "it takes float32 and float64")
    width = vector_width(table.dtype.itemsize, table.shape[2:])
    function = kernel("taps.cu", name, table.dtype, indices.dtype, width)
    return one_launch(function, *_layout(table.shape, indices.shape, width, shuffles))


def cuda_gather_taps(op: GatherTaps, call: Call) -> Plan:
    return _reading("gather_taps", call, shuffles=False)


def cuda_dot_taps(op: DotTaps, call: Call) -> Plan:
    require(call.inputs[0].shape[0] == 1, "it takes no outer axis")
    return _reading("dot_taps", call, shuffles=True)


def _term_bits(call: Call) -> Buffer:
    """How many bits a fixed-point term may have, so that even the sum of all cannot overflow."""
    return np.int32(62 - call.inputs[1].size.bit_length())


def _scatter(call: Call, step: str, total: DType | str) -> Callable[..., None]:
    """A launch of `scatter_taps`, which takes the inputs and the sums."""
    (_, indices, *weights), (table,) = call.inputs, call.outputs
    require(table.dtype in (float32, float64), "it takes float32 and float64")
    template = table.dtype, indices.dtype, bool(weights), step, total
    function = kernel("taps.cu", "scatter_taps", *template)
    plan = one_launch(function, *_layout(table.shape, indices.shape), _term_bits(call))

    def launch(inputs: Sequence[Buffer], sums: Buffer) -> None:
        plan.run(inputs[0], inputs[1], inputs[-1], sums)

    return launch


def atomic_scatter_taps(op: ScatterTaps, call: Call) -> Plan:
    (table,) = call.outputs
    require(not call.options.deterministic, "atomic sums of floats come in no fixed order")
    add, clear = _scatter(call, "Add", table.dtype), filler(table, call)

    def run(*buffers: Buffer) -> None:
        clear(0, buffers[-1])
        add(buffers[:-1], buffers[-1])

    return Plan(run, capturable=True)


def fixed_point_scatter_taps(op: ScatterTaps, call: Call) -> Plan:
    """Add in fixed point, where the order does not matter, so every run gives the same bits."""
    (table,) = call.outputs
    steps = [_scatter(call, name, "FixedSum") for name in ("Measure", "AddFixed")]
    workspace_bytes = table.size * _FIXED_SUM_BYTES
    clear = filler(Spec((workspace_bytes // int32.itemsize,), int32), call)
    rounding = kernel("taps.cu", "round_fixed_sums", table.dtype)
    finish = one_launch(rounding, table.size, np.int64(table.size), _term_bits(call))

    def run(*buffers: Buffer) -> None:
        *inputs, out, sums = buffers
        clear(0, sums)
        for step in steps:
            step(inputs, sums)
        finish.run(sums, out)

    return Plan(run, workspace_bytes, capturable=True)


implement(GatherTaps, "gpu", cuda_gather_taps)
implement(DotTaps, "gpu", cuda_dot_taps)
implement(ScatterTaps, "gpu", atomic_scatter_taps, fixed_point_scatter_taps)
