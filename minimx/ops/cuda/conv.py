"""Convolution and its bias on the GPU: cuDNN's kernels, and the order in which all are asked."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence

from ...backends import Buffer, Device, cudnn, get_device
from ...base.dtypes import float16, float64, uint8
from ...base.errors import MXNetError
from ...ir import Spec
from ..core.kernels import Call, Plan, implement, require
from ..primitives.conv import BiasAdd, BiasGrad, Conv, ConvDataGrad, ConvWeightGrad, Geometry
from ..primitives.fused_conv import (
    ConvWithSums,
    FusedConv,
    NormalizedConv,
    NormalizedConvWeightGrad,
)
from ..primitives.movement import replaced
from .depthwise import (
    depthwise_conv,
    depthwise_data_gradient,
    depthwise_weight_gradient,
    tiled_depthwise_conv,
    tiled_depthwise_data_gradient,
    tiled_depthwise_weight_gradient,
)
from .depthwise_strips import (
    strip_depthwise_conv,
    strip_depthwise_conv_with_sums,
    strip_depthwise_data_gradient,
    strip_depthwise_fused_conv,
    strip_depthwise_normalized_conv,
    strip_depthwise_normalized_weight_gradient,
    strip_depthwise_weight_gradient,
)
from .im2col import im2col_conv, im2col_data_gradient, im2col_weight_gradient
from .libraries import asking_cudnn, shows_nan
from .loops import traced_plan
from .reduction import reduction_plan

_TIMED_ENGINES = 16
_MOST_BUILDING_SECONDS = 0.3  # for one convolution, since cuDNN compiles some fusions on demand
_WORTH_TIMING, _CANDIDATES_WORKSPACE = 10**7, 24 << 20  # in products, and in bytes
_PRODUCTS_PER_BYTE = 16  # of workspace; a small convolution gains nothing from more
_WORTH_SUMMING = 40 << 20  # bytes; the epilogue comes with three more launches


def cudnn_problem(geometry: Geometry, call: Call) -> cudnn.Problem:
    window = geometry.window
    x, w, y = map(window.channel_first, (geometry.x, geometry.w, geometry.y))
    steps = window.stride, window.pad, window.dilate
    return cudnn.Problem(
        x,
        w,
        y,
        call.outputs[0].dtype,
        *steps,
        window.channel_last,
        call.options.tf32,
        call.options.deterministic,
    )


def _cudnn_plan(
    direction: cudnn.Direction,
    order: Sequence[int],
    geometry: Geometry,
    call: Call,
    fusion: cudnn.Fusion | None = None,
) -> Plan:
    """`order` says which of the call's buffers are x, w, y and the fusion's operands."""

    def plan(engine: cudnn.Engine) -> Plan:
        def run(*buffers: Buffer) -> None:
            workspace = buffers[-1].data.ptr if engine.workspace_bytes else 0
            addresses = [buffers[index].data.ptr for index in order]
            if fusion and fusion.scale:  # the first row of the bias operand
                addresses.append(addresses[3])
                addresses[3] += call.inputs[2].nbytes // 2
            engine(addresses, workspace)

        return Plan(run, engine.workspace_bytes, capturable=True)

    def candidates(limit: float, count: int) -> list[Plan]:
        engines = cudnn.engines(direction, cudnn_problem(geometry, call), limit, fusion)
        if fusion and fusion.ceiling is not None:
            engines = (e for e in engines if e.promises_nan or shows_nan(plan(e), call))
        found, start = [], time.thread_time()
        for engine in itertools.islice(engines, count):
            found.append(plan(engine))
            if fusion and time.thread_time() > start + _MOST_BUILDING_SECONDS:
                break
        return found

    may_time = not call.options.deterministic  # timing would let two runs choose differently
    times_now = may_time and geometry.cudnn_tune not in (None, "off")
    limit = math.inf if times_now and geometry.cudnn_tune == "fastest" else geometry.workspace_bytes
    with asking_cudnn(geometry.cudnn_off, call, warns=fusion is None):
        plans = candidates(limit, _TIMED_ENGINES if times_now else 1)
        if not plans:
            raise cudnn.CudnnError(
                f"cuDNN has no engine for a {call.outputs[0].dtype} convolution ({direction}) "
                f"within {geometry.workspace_bytes >> 20} MB of workspace"
            )
    if len(plans) > 1:
        device = get_device(call.device, call.device_id)
        buffers = [device.xp.ones(*spec) for spec in (*call.inputs, *call.outputs)]
        return min(plans, key=lambda candidate: _seconds(candidate, buffers, device))
    products = math.prod(geometry.y) * math.prod(geometry.w[1:])
    if (
        may_time
        and geometry.cudnn_tune is None
        and call.options.autotune
        and products >= _WORTH_TIMING
    ):
        worth = min(_CANDIDATES_WORKSPACE, products // _PRODUCTS_PER_BYTE, geometry.workspace_bytes)
        room = max(plans[0].workspace_bytes, worth)
        tuning_candidates = functools.partial(candidates, room, _TIMED_ENGINES)
        return dataclasses.replace(
            plans[0], workspace_bytes=room, tuning_candidates=tuning_candidates
        )
    return plans[0]


def _seconds(plan: Plan, buffers: Sequence[Buffer], device: Device) -> float:
    try:
        workspace = device.empty(Spec((plan.workspace_bytes,), uint8))
    except MXNetError:
        return math.inf
    return device.time(functools.partial(plan.run, *buffers, workspace))


def cudnn_conv(op: Conv, call: Call) -> Plan:
    return _cudnn_plan("forward", (0, 1, 2), op.geometry, call)


def cudnn_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    return _cudnn_plan("data", (2, 1, 0), op.geometry, call)


def cudnn_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    return _cudnn_plan("weight", (0, 2, 1), op.geometry, call)


def _require_fusible(geometry: Geometry) -> None:
    require(geometry.window.channel_last, "the channels are not last")
    require(geometry.groups == 1, "there are several groups")


def cudnn_fused_conv(op: FusedConv, call: Call) -> Plan:
    _require_fusible(op.geometry)
    require(call.inputs[0].dtype != float64, "cuDNN's epilogues compute in float32")
    count = len(call.inputs)
    fusion = cudnn.Fusion(bias=True, residual=count > 3, ceiling=op.ceiling, scale=op.scales)
    return _cudnn_plan("forward", (0, 1, count, *range(2, count)), op.geometry, call, fusion)


def cudnn_conv_with_sums(op: ConvWithSums, call: Call) -> Plan:
    _require_fusible(op.geometry)
    require(call.inputs[0].dtype == float16, "it is only faster in float16")
    require(not op.geometry.x[-1] % 64 + op.geometry.y[-1] % 64, "its tiles are 64 channels wide")
    require(call.outputs[0].nbytes >= _WORTH_SUMMING, "reading a small result again costs less")
    return _cudnn_plan("forward", range(5), op.geometry, call, cudnn.Fusion(sums=True))


def _legacy_specs(array: Spec, axis: int) -> tuple[Spec, Spec]:
    """An array and its bias as cuDNN's (N, C, H, W)."""
    channels = array.shape[axis]
    area = array.size // array.shape[0] // channels
    return array.with_shape((array.shape[0], channels, area, 1)), array.with_shape(
        (1, channels, 1, 1)
    )


def _legacy_call(
    name: cudnn.LegacyName, source: Spec, target: Spec, channel_last: bool, call: Call
) -> Callable[[int, int], None]:
    """A legacy cuDNN call. It refuses only when it runs, so it is tried on scratch memory first."""
    xp = get_device(call.device, call.device_id).xp
    small = [spec.with_shape(min(size, 2) for size in spec.shape) for spec in (source, target)]
    scratch = [xp.zeros(spec.nbytes, uint8) for spec in small]
    cudnn.legacy_call(name, small[0], small[1], channel_last)(*(b.data.ptr for b in scratch))
    return cudnn.legacy_call(name, source, target, channel_last)


def cudnn_add_bias(op: BiasAdd, call: Call) -> Plan:
    require(op.axis == 1, "the channels are last")
    with asking_cudnn(op.cudnn_off, call):
        array, bias = _legacy_specs(call.inputs[0], op.axis)
        add = _legacy_call("cudnnAddTensor", bias, array, False, call)
    device = get_device(call.device, call.device_id)

    def run(x: Buffer, bias: Buffer, out: Buffer) -> None:
        device.write(out, x)
        add(bias.data.ptr, out.data.ptr)

    return Plan(run, capturable=True, in_place=frozenset({(0, 0)}))


def cudnn_bias_gradient(op: BiasGrad, call: Call) -> Plan:
    with asking_cudnn(op.cudnn_off, call):
        array, bias = _legacy_specs(call.inputs[0], op.axis)
        total = _legacy_call("cudnnConvolutionBackwardBias", array, bias, op.axis != 1, call)
    return Plan(lambda dy, out: total(dy.data.ptr, out.data.ptr), capturable=True)


def broadcast_add_bias(op: BiasAdd, call: Call) -> Plan:
    return traced_plan(lambda x, bias: x + bias.reshape(op.spread(x.shape)), call.inputs, call)


def reduce_bias_gradient(op: BiasGrad, call: Call) -> Plan:
    (dy,) = call.inputs
    return reduction_plan("sum", dy, replaced(range(dy.ndim), op.axis), dy.dtype)


implement(
    Conv, "gpu", tiled_depthwise_conv, strip_depthwise_conv, cudnn_conv, depthwise_conv, im2col_conv
)
implement(
    ConvDataGrad,
    "gpu",
    tiled_depthwise_data_gradient,
    strip_depthwise_data_gradient,
    cudnn_data_gradient,
    depthwise_data_gradient,
    im2col_data_gradient,
)
implement(
    ConvWeightGrad,
    "gpu",
    tiled_depthwise_weight_gradient,
    strip_depthwise_weight_gradient,
    cudnn_weight_gradient,
    depthwise_weight_gradient,
    im2col_weight_gradient,
)
implement(FusedConv, "gpu", strip_depthwise_fused_conv, cudnn_fused_conv)
implement(ConvWithSums, "gpu", strip_depthwise_conv_with_sums, cudnn_conv_with_sums)
implement(NormalizedConv, "gpu", strip_depthwise_normalized_conv)
implement(NormalizedConvWeightGrad, "gpu", strip_depthwise_normalized_weight_gradient)
implement(BiasAdd, "gpu", broadcast_add_bias, cudnn_add_bias)
implement(BiasGrad, "gpu", reduce_bias_gradient, cudnn_bias_gradient)
