"""A depthwise convolution's weight gradient as two loops: oneDNN's is quick only for 3x3."""

import math

from ...backends import Buffer
from ...base.dtypes import widened
from ...codegen.index import Affine, axis, offset, position, within
from ...codegen.loop import Array, Loop, load, reduction, store
from ...codegen.lowering import lower
from ...codegen.scalar import cast
from ...ir import Spec, trace
from ..core.kernels import Call, Plan, implement, require
from ..primitives.conv import ConvWeightGrad
from .loops import loop_plan, require_large

_WIDEST = 9  # each tap of a row has registers of its own


def llvm_depthwise_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    """One loop sums over each sample's map, a row of taps at once; another, over the samples."""
    geometry, window, (x, dy), (dw,) = op.geometry, op.geometry.window, call.inputs, call.outputs
    require(window.channel_last and window.ndim == 2, "it takes channel-last maps of two axes")
    require(1 < geometry.groups == x.shape[-1] == dy.shape[-1], "it takes one group a channel")
    require(3 < window.kernel[1] <= _WIDEST, f"it takes windows 4 to {_WIDEST} wide")
    require(min(dy.shape[1:3]) > 1, "the map is one line")
    require_large(call)
    sizes = x.shape[0], window.kernel[0], *dy.shape[1:]
    axes = [axis(math.prod(sizes[at + 1 :]), size) for at, size in enumerate(sizes)]
    sample, tap_row, row, column, channel = map(Affine.of, axes)
    sums = Spec((x.shape[0], *window.kernel, x.shape[-1]), widened(x.dtype))
    slope = load(Array(1, dy.dtype), offset(position((sample, row, column, channel), dy.shape)))
    stores = []
    for tap in (Affine(constant=n) for n in range(window.kernel[1])):
        steps = zip((row, column), window.stride, (tap_row, tap), window.dilate, window.pad)
        place = [at * stride + k * dilate + -pad for at, stride, k, dilate, pad in steps]
        is_inside = within(place[0], x.shape[1]) & within(place[1], x.shape[2])
        index = offset(position((sample, *place, channel), x.shape))
        term = cast(load(Array(0, x.dtype), index, is_inside), sums.dtype) * cast(slope, sums.dtype)
        total = reduction("sum", term, along_row=True)
        index = offset(position((sample, tap_row, tap, channel), sums.shape))
        stores.append(store(Array(2, sums.dtype), index, total))
    first = loop_plan(Loop(axes, stores, row=axes[2:4]), call._replace(outputs=(sums,))).run
    rest = trace(lambda parts: parts.transpose((0, 3, 1, 2)).sum(0).astype(dw.dtype), [sums])
    second = loop_plan(lower(rest), call._replace(inputs=(sums,)))

    def run(x: Buffer, dy: Buffer, dw: Buffer, workspace: Buffer) -> None:
        first(x, dy, workspace)
        second.run(workspace, dw, workspace[sums.nbytes :])

    return Plan(run, sums.nbytes + second.workspace_bytes)


implement(ConvWeightGrad, "cpu", llvm_depthwise_weight_gradient)
