"""Sums and maxima over regions on the GPU."""

import math

from ...backends import Buffer
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.regions import RegionMax, RegionSum, RegionSumGrad
from .launch import blocks, kernel, one_launch, require_int32, struct, vector_width

_WARP = 32
_PACKS = 2  # as in regions.cu
_LONGEST_RUN = 8  # the channels whose maxima one thread finds


def _sums(name: str, maps: Spec, bins: Spec, call: Call) -> tuple[Plan, Buffer]:
    """A launch with warps for each place of the output, and `Sizes` in regions.cu."""
    require_int32(call)
    batch, *pixels, channels = maps.shape
    width = vector_width(maps.dtype.itemsize, [channels])
    parts = blocks(channels // width, _PACKS * _WARP)
    sizes = struct([batch, bins.shape[0], channels // width, parts, *pixels, *bins.shape[1:3]])
    threads = call.outputs[0].size // channels * parts * _WARP
    return one_launch(kernel("regions.cu", name, maps.dtype, width), threads, sizes), sizes


def cuda_region_sum(op: RegionSum, call: Call) -> Plan:
    return _sums("region_sum", call.inputs[0], call.outputs[0], call)[0]


def cuda_region_sum_gradient(op: RegionSumGrad, call: Call) -> Plan:
    (maps,), bins = call.outputs, call.inputs[0]
    batch, height, width, _ = maps.shape
    words = batch * (height + width) * blocks(bins.shape[0], _WARP)
    require(words < 2**31, "there are too many regions")
    gather, sizes = _sums("region_sum_gradient", maps, bins, call)
    mark = one_launch(kernel("regions.cu", "mark_regions", maps.dtype), words * _WARP, sizes)

    def run(*buffers: Buffer) -> None:
        dy, samples, rows, columns, out, sets = buffers
        mark.run(samples, rows, columns, sets)
        gather.run(dy, rows, columns, sets, out)

    return Plan(run, words * 4, capturable=True)


def cuda_region_max(op: RegionMax, call: Call) -> Plan:
    require_int32(call)
    maps, rois = call.inputs
    batch, channels, *pixels = maps.shape
    run = math.gcd(channels, _LONGEST_RUN)
    function = kernel("regions.cu", "region_max", maps.dtype, rois.dtype, run)
    sizes = struct([batch, rois.shape[0], channels, 1, *pixels, *op.bins])
    return one_launch(function, call.outputs[0].size // run, sizes, rois.dtype.type(op.scale))


implement(RegionSum, "gpu", cuda_region_sum)
implement(RegionSumGrad, "gpu", cuda_region_sum_gradient)
implement(RegionMax, "gpu", cuda_region_max)
