"""oneDNN's kernels, at the head of the CPU's lists."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from ctypes import c_float
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Buffer, onednn as dnn
from ...backends.onednn import Description, Operation, dims
from ...base.attributes import Shape
from ...base.cache import Cache
from ...base.dtypes import DType, float32, uint8
from ...ir import Spec, dense_strides
from ..core.kernels import Call, Decline, FCompute, Plan, Preconversion, implement, require, runner
from ..primitives.batch_norm import BatchNormalize, BatchNormalizeGrad
from ..primitives.conv import Conv, ConvDataGrad, ConvWeightGrad, Geometry
from ..primitives.fused_conv import FusedConv
from ..primitives.matmul import MatMul
from ..primitives.pooling import MaxPool, Pool, PoolGrad, Unpool
from ..primitives.reduction import Reduce
from ..primitives.relayout import Repack
from ..primitives.window import Window

_DIRECT, _SCALE_AND_SHIFT = 1, 6
_POOLING = {"max": 511, "avg": 767, "avg_inside": 1023}
_FEWEST_PRODUCTS = 1 << 16  # for less, NumPy is done sooner, and its BLAS starts no thread
_LONG_ROW, _WORTH_PACKING = 1024, 128  # in columns, and in rows of the result
_WIDEST_VECTOR = 16  # floats
_LOWEST = -3.38e38  # just above the least of bfloat16

# oneDNN 3.2 never frees some 200 kB of each convolution with an activation. So only this many get
# one, which is enough for several networks; the later ones are followed by NumPy's.
_MOST_ACTIVATIONS = 256
_activations_built = itertools.count()

_passing: Cache[Plan] = Cache("oneDNN's newest kernels", 128)
_recurring: Cache[Plan] = Cache("oneDNN's kernels", 2048)


def _on_onednn(kernel: FCompute) -> FCompute:
    """Make a kernel decline without oneDNN, with a warning unless that is switched off."""

    @functools.wraps(kernel)
    def asking(op: Any, call: Call) -> Plan:
        require(call.options.onednn, "MINIMX_ONEDNN is 0")
        require(
            call.inputs[0].dtype.name in ("float32", "bfloat16"), "it takes float32 and bfloat16"
        )
        if isinstance(library := dnn.load(), str):
            raise Decline(library, warn=True)
        try:
            return _Rebuildable(functools.partial(kernel, op, call)).plan()
        except dnn.OnednnError as error:
            raise Decline(str(error)) from None

    return asking


class _Rebuildable:
    """A plan whose oneDNN code may be evicted from a cache, and is then built again.

    oneDNN generates code for each shape. A plan starts in a small cache, so that shapes which are
    seen once cost little memory, and moves to a large one when it is built a third time.
    """

    def __init__(self, build: Callable[[], Plan]) -> None:
        self._build, self._builds = build, 0

    def _built(self) -> Plan:
        plan = _recurring.get(self) or _passing.get(self)
        if plan is None:
            self._builds += 1
            plan = (_recurring if self._builds > 2 else _passing).put(self, self._build())
        return plan

    def _run(self, *buffers: Buffer) -> None:
        plan = self._built()
        if plan.workspace_bytes > buffers[-1].nbytes:  # the number of threads has been changed
            buffers = (*buffers[:-1], np.empty(plan.workspace_bytes, uint8))
        plan.run(*buffers)

    def _preconversion(self) -> Preconversion:
        preconversion = self._built().preconversion
        assert preconversion is not None
        return preconversion()

    def plan(self) -> Plan:
        built = self._built()
        return replace(
            built, run=self._run, preconversion=self._preconversion if built.preconversion else None
        )


def _plan(operation: Operation) -> Plan:
    return Plan(operation, operation.workspace_bytes)


def _map(window: Window, shape: Shape, dtype: DType) -> Any:
    return dnn.layout(
        window.channel_first(shape), window.channel_first(dense_strides(shape)), dtype
    )


class _Convolution:
    """A convolution's layouts. Channel-last maps stay as they are; oneDNN chooses for the rest."""

    def __init__(self, geometry: Geometry, call: Call) -> None:
        window, groups, dtype = geometry.window, geometry.groups, call.inputs[0].dtype
        self.x, self.y = _map(window, geometry.x, dtype), _map(window, geometry.y, dtype)
        w, steps = (
            window.channel_first(sizes) for sizes in (geometry.w, dense_strides(geometry.w))
        )
        if groups > 1:
            w, steps = (groups, w[0] // groups, *w[1:]), (steps[0] * w[0] // groups, *steps)
        self.w = dnn.layout(w, steps, dtype)
        free = [
            dnn.layout(window.channel_first(it), None, dtype) for it in (geometry.x, geometry.y)
        ]
        x, y = [self.x, self.y] if window.channel_last else free
        self._y: object = y
        self._filters = geometry.w[0]
        self._x_and_w, self._limit = (x, dnn.layout(w, None, dtype)), geometry.workspace_bytes
        gaps = [step - 1 for step in window.dilate]
        self._steps = [dims(sizes) for sizes in (window.stride, gaps, window.pad, window.pad)]

    def forward(self, mode: int, bias: Any = None, **fusion: Any) -> Description:
        arguments = mode, _DIRECT, *self._x_and_w, bias, self._y, *self._steps
        return Description("convolution_forward", *arguments, **fusion)

    def backward(self, kind: str, *bias: None) -> Description:
        arguments = _DIRECT, *self._x_and_w, *bias, self._y, *self._steps
        return Description(f"convolution_backward_{kind}", *arguments, self.forward(dnn.TRAINING))

    def plan(
        self,
        description: Description,
        inputs: dict[int, Any],
        output: dict[int, Any],
        wrap: Callable[[Operation], Plan] = _plan,
    ) -> Plan:
        require(not description.implementation.startswith("ref"), "oneDNN has only a slow loop")
        # Where the kernel covers its input, version 3.13 can misorder a lone filter's weights.
        is_product = description.implementation.startswith("ip:")
        require(self._filters > 1 or not is_product, "oneDNN's inner product needs two filters")
        plan = wrap(Operation(description, inputs, output))
        require(plan.workspace_bytes <= self._limit, "it needs more than the workspace")
        if dnn.WEIGHTS not in inputs or description.takes(dnn.WEIGHTS, self.w):
            return plan

        def preconversion() -> Preconversion:
            reorder = Description("reorder", self.w, description.layout_of(dnn.WEIGHTS))
            pack = _plan(Operation(reorder, {dnn.SRC: None}, {dnn.DST: None}))
            rest = wrap(Operation(description, inputs | {dnn.WEIGHTS: None}, output))
            return Preconversion(1, Spec((description.nbytes(dnn.WEIGHTS),), uint8), pack, rest)

        return Plan(
            plan.run, plan.workspace_bytes, in_place=plan.in_place, preconversion=preconversion
        )


@_on_onednn
def onednn_conv(op: Conv, call: Call) -> Plan:
    conv = _Convolution(op.geometry, call)
    inputs = {dnn.SRC: conv.x, dnn.WEIGHTS: conv.w}
    return conv.plan(conv.forward(dnn.INFERENCE), inputs, {dnn.DST: conv.y})


@_on_onednn
def onednn_fused_conv(op: FusedConv, call: Call) -> Plan:
    require(op.geometry.window.channel_last, "the channels are not last")
    require(not op.scales, "it has no scale for each channel")
    conv = _Convolution(op.geometry, call)
    bias = dnn.layout(call.inputs[2].shape, (1,), call.inputs[2].dtype)
    has_residual = len(call.inputs) > 3
    is_fused = op.ceiling is not None and next(_activations_built) < _MOST_ACTIVATIONS
    ceiling = op.ceiling if is_fused else None
    description = conv.forward(dnn.INFERENCE, bias, adds_to_output=has_residual, ceiling=ceiling)

    def with_epilogue(operation: Operation) -> Plan:
        def run(x: Buffer, w: Buffer, b: Buffer, *rest: Buffer) -> None:
            *residual, y, workspace = rest
            if residual and not np.may_share_memory(y, *residual):
                np.copyto(y, *residual)
            operation(x, w, b, y, workspace)
            if op.ceiling is not None and not is_fused:
                np.clip(y, 0, op.ceiling, out=y)

        in_place = frozenset({(0, 3)} if has_residual else ())
        return Plan(run, operation.workspace_bytes, in_place=in_place)

    inputs = {dnn.SRC: conv.x, dnn.WEIGHTS: conv.w, dnn.BIAS: bias}
    return conv.plan(description, inputs, {dnn.DST: conv.y}, with_epilogue)


@_on_onednn
def onednn_data_gradient(op: ConvDataGrad, call: Call) -> Plan:
    conv = _Convolution(op.geometry, call)
    inputs = {dnn.DIFF_DST: conv.y, dnn.WEIGHTS: conv.w}
    return conv.plan(conv.backward("data"), inputs, {dnn.DIFF_SRC: conv.x})


@_on_onednn
def onednn_weight_gradient(op: ConvWeightGrad, call: Call) -> Plan:
    conv = _Convolution(op.geometry, call)
    window, description = op.geometry.window, conv.backward("weights", None)
    # This kernel packs a strided input in whole vectors, but sizes its scratch memory without them.
    packs = description.implementation.startswith("jit_1x1") and max(window.stride) > 1
    fills_vector = window.split(op.geometry.w)[1] >= _WIDEST_VECTOR
    require(fills_vector or not packs, "oneDNN would overrun its scratch memory")
    inputs = {dnn.SRC: conv.x, dnn.DIFF_DST: conv.y}
    return conv.plan(description, inputs, {dnn.DIFF_WEIGHTS: conv.w})


def _pooling(
    op: Pool | PoolGrad | MaxPool | Unpool, dtype: DType
) -> tuple[Description, Sequence[Any]]:
    """The forward pass's description, and the arguments that describe the backward pass."""
    window, after = op.window, op.window.pad_after(op.x, op.y)
    require(op.kind in _POOLING, "it has no plain sum")
    require(op.kind != "avg" or after == window.pad, "it would count what lies past the padding")
    is_covered = all(max(pads) < k for *pads, k in zip(window.pad, after, window.kernel))
    require(is_covered, "a window may cover only padding")
    sizes = window.stride, window.kernel, (), window.pad, after
    arguments = (
        _POOLING[op.kind],
        _map(window, op.x, dtype),
        _map(window, op.y, dtype),
        *map(dims, sizes),
    )
    forward = Description(
        "pooling_forward", dnn.INFERENCE if type(op) is Pool else dnn.TRAINING, *arguments
    )
    if isinstance(op, MaxPool | Unpool):
        is_ours = forward.takes(dnn.WORKSPACE, _map(window, op.y, uint8))
        require(is_ours, "oneDNN records its maxima in another form")
    return forward, arguments


@_on_onednn
def onednn_pool(op: Pool | MaxPool, call: Call) -> Plan:
    outputs = dict.fromkeys((dnn.DST, dnn.WORKSPACE)[: len(call.outputs)])
    operation = Operation(_pooling(op, call.inputs[0].dtype)[0], {dnn.SRC: None}, outputs)
    if op.kind != "max":
        return _plan(operation)
    flat = call.inputs[0].with_shape([call.inputs[0].size])
    least = runner(Reduce("min", (0,), float32), [flat], call)

    def run(x: Buffer, *rest: Buffer) -> None:
        least(x.reshape(-1), lowest := np.empty(1, float32))
        if lowest[0] > _LOWEST:
            operation(x, *rest)
        else:  # oneDNN would pass over NaN, and give a finite number for minus infinity
            op.compute(np, [x], rest[:-1])

    return Plan(run, operation.workspace_bytes)


@_on_onednn
def onednn_pool_gradient(op: PoolGrad | Unpool, call: Call) -> Plan:
    require(isinstance(op, Unpool) or op.kind != "max", "the maxima were not recorded")
    forward, arguments = _pooling(op, call.inputs[0].dtype)
    inputs = dict.fromkeys((dnn.DIFF_DST, dnn.WORKSPACE)[: len(call.inputs)])
    backward = Description("pooling_backward", *arguments, forward)
    return _plan(Operation(backward, inputs, {dnn.DIFF_SRC: None}))


def _normalization(op: BatchNormalize | BatchNormalizeGrad, x: Spec) -> tuple[Description, Any]:
    require(x.dtype == float32, "it takes float32")
    outer, channels = math.prod(x.shape[: op.axis]), x.shape[op.axis]
    inner = x.size // outer // channels
    require(x.size > channels, "there is one value a channel")
    if inner > 1:
        shape = (outer, channels, inner, 1)
        data = dnn.layout(shape, dense_strides(shape))
    else:
        data = _map(
            Window((1, 1), (), (), (), True),
            (x.shape[0], outer // x.shape[0], 1, channels),
            x.dtype,
        )
    arguments = dnn.TRAINING, data, data, c_float(op.eps), _SCALE_AND_SHIFT
    return Description("batch_normalization_forward", *arguments), data


@_on_onednn
def onednn_batch_norm(op: BatchNormalize, call: Call) -> Plan:
    inputs, outputs = (dnn.SRC, dnn.SCALE, dnn.SHIFT), (dnn.DST, dnn.MEAN, dnn.VARIANCE)
    forward = _normalization(op, call.inputs[0])[0]
    return _plan(Operation(forward, dict.fromkeys(inputs), dict.fromkeys(outputs)))


@_on_onednn
def onednn_batch_norm_gradient(op: BatchNormalizeGrad, call: Call) -> Plan:
    forward, data = _normalization(op, call.inputs[0])
    arguments = dnn.BACKWARD, data, data, data, c_float(op.eps), _SCALE_AND_SHIFT, forward
    inputs = dict.fromkeys((dnn.DIFF_DST, dnn.SRC, dnn.SCALE, dnn.MEAN, dnn.VARIANCE))
    outputs = dict.fromkeys((dnn.DIFF_SRC, dnn.DIFF_SCALE, dnn.DIFF_SHIFT))
    operation = Operation(Description("batch_normalization_backward", *arguments), inputs, outputs)
    return Plan(operation, operation.workspace_bytes, in_place=frozenset({(0, 0)}))


@_on_onednn
def onednn_matmul(op: MatMul, call: Call) -> Plan:
    (a, b), (c,) = call.inputs, call.outputs
    depth = a.shape[-2 if op.transpose_a else -1]
    require(c.shape[-2] * c.shape[-1] * depth >= _FEWEST_PRODUCTS, "the matrices are small")

    def matrices(spec: Spec, is_transposed: bool) -> Any:
        shape = (math.prod(spec.shape[:-2]), *spec.shape[-2:])
        order = (0, 2, 1) if is_transposed else (0, 1, 2)
        sizes, strides = (
            tuple(part[index] for index in order) for part in (shape, dense_strides(shape))
        )
        return dnn.layout(sizes, strides, spec.dtype)

    first, second = matrices(a, op.transpose_a), matrices(b, op.transpose_b)
    # oneDNN reads such a b where it lies, and then its long rows evict each other from the cache.
    is_strided = not op.transpose_b and (op.transpose_a or c.shape[-1] >= _LONG_ROW)
    packs = is_strided and c.ndim == 2 and c.shape[0] >= _WORTH_PACKING
    wanted = dnn.layout((1, depth, c.shape[-1]), None, b.dtype) if packs else second
    description = Description("matmul", first, wanted, None, matrices(c, False))
    require(not description.implementation.startswith("ref"), "oneDNN has only a slow loop")
    return _plan(Operation(description, {dnn.SRC: None, dnn.WEIGHTS: second}, {dnn.DST: None}))


@_on_onednn
def onednn_repack(op: Repack, call: Call) -> Plan:
    x, (lead, columns, rows) = call.inputs[0], op.shapes[0]
    is_plain = call.inputs == (Spec((lead, rows, columns), op.dtype),)
    require(is_plain, "it neither pads nor converts, and takes one array")
    swapped = dnn.layout(x.shape, (rows * columns, 1, rows), x.dtype)
    reorder = Description("reorder", dnn.layout(x.shape, dense_strides(x.shape), x.dtype), swapped)
    return _plan(Operation(reorder, {dnn.SRC: None}, {dnn.DST: None}))


implement(Conv, "cpu", onednn_conv)
implement(FusedConv, "cpu", onednn_fused_conv)
implement(ConvDataGrad, "cpu", onednn_data_gradient)
implement(ConvWeightGrad, "cpu", onednn_weight_gradient)
for _forward, _backward in ((Pool, PoolGrad), (MaxPool, Unpool)):
    implement(_forward, "cpu", onednn_pool)
    implement(_backward, "cpu", onednn_pool_gradient)
implement(BatchNormalize, "cpu", onednn_batch_norm)
implement(BatchNormalizeGrad, "cpu", onednn_batch_norm_gradient)
implement(MatMul, "cpu", onednn_matmul)
implement(Repack, "cpu", onednn_repack)
