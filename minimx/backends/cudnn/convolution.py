"""Convolutions as cuDNN's operation graphs, and its two legacy bias calls."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_double, c_float, c_void_p
from typing import Any, Literal, NamedTuple

from ...base.attributes import Shape
from ...base.dtypes import DType, float32, float64
from ...ir import Spec
from .binding import (
    DOUBLE,
    DOWN_CONVERT_INPUTS,
    FFT,
    FLOAT,
    HEURISTIC_A,
    HEURISTIC_FALLBACK,
    NONDETERMINISTIC,
    REDUCED_PRECISION_REDUCTION,
    TENSOR_CORE,
    CudnnError,
    Descriptor,
    Engine,
    call,
    current_handle,
    data_type,
    engines_of,
    graph_of,
    library,
)

Direction = Literal["forward", "data", "weight"]
LegacyName = Literal["cudnnAddTensor", "cudnnConvolutionBackwardBias"]

# The numbers below are the enums of cudnn_graph.h.
_CROSS_CORRELATION, _ADD, _MULTIPLY, _RELU, _PROPAGATE_NAN = 1, 0, 1, 100, 1


class Problem(NamedTuple):
    """A convolution y = x * w. Shapes are channel-first, however the memory is laid out."""

    x: Shape
    w: Shape
    y: Shape
    dtype: DType
    stride: Shape
    pad: Shape
    dilate: Shape
    channel_last: bool
    tf32: bool = True
    deterministic: bool = False


def _strides(shape: Shape, channel_last: bool) -> list[int]:
    order = [0, *range(2, len(shape)), 1] if channel_last else list(range(len(shape)))
    return [math.prod(shape[a] for a in order[order.index(axis) + 1 :]) for axis in sorted(order)]


class Fusion(NamedTuple):
    """What a forward convolution's kernel does besides. Each flag adds operands, in this order."""

    bias: bool = False
    residual: bool = False
    sums: bool = False  # of each channel and of its squares, in float32
    ceiling: float | None = None  # of a ReLU
    scale: bool = False  # for each channel, before the bias; both are then float32


_Function = tuple[dict[str, Any], dict[str, Any]]  # a pointwise one's settings, and its operand


def _chain(functions: Sequence[_Function], tensors: Sequence[Descriptor]) -> Iterator[Descriptor]:
    for (settings, operand), (x, y) in zip(functions, itertools.pairwise(tensors)):
        function = Descriptor("function", dtype=data_type(float32), **settings)
        yield Descriptor("pointwise", function=function, x=x, y=y, **operand)


def operation_graph(
    direction: Direction, problem: Problem, handle: Any = None, fusion: Fusion | None = None
) -> Descriptor:
    """Describe one direction of a convolution. It needs the library, but no GPU.

    The operands have the uids from 1 on: x, w, y, and then those of the fusion.
    """
    bias, residual, sums, ceiling, scale = fusion or Fusion()
    uids, inner_uids = itertools.count(1), itertools.count(100)

    def planar(sizes: Shape, index: int, filler: int) -> Shape:
        """cuDNN has no 1-D convolution."""
        return (*sizes[:index], filler, *sizes[index:]) if len(problem.stride) == 1 else sizes

    def tensor(shape: Shape, dtype: DType = problem.dtype, virtual: bool = False) -> Descriptor:
        sizes, uid = planar(shape, 2, 1), next(inner_uids if virtual else uids)
        memory = {"sizes": sizes, "strides": _strides(sizes, problem.channel_last), "alignment": 16}
        return Descriptor(
            "tensor", FLOAT, dtype=data_type(dtype), uid=uid, virtual=virtual, **memory
        )

    x, w, y = map(tensor, problem[:3])
    per_channel = (1, problem.y[1], *[1] * len(problem.stride))
    rectifier = {"mode": _RELU, "nan": _PROPAGATE_NAN}
    after: list[_Function] = []
    if bias:
        after.append(
            ({"mode": _ADD}, {"b": tensor(per_channel, float32 if scale else problem.dtype)})
        )
    if residual:  # cuDNN's ready-made kernels add it before the bias
        after.insert(0, ({"mode": _ADD}, {"b": tensor(problem.y)}))
    if scale:
        after.insert(0, ({"mode": _MULTIPLY}, {"b": tensor(per_channel, float32)}))
    if ceiling is not None:
        after.append((rectifier | ({"ceiling": ceiling} if ceiling < math.inf else {}), {}))
    totals = {name: tensor(per_channel, float32) for name in ("sum", "squares") if sums}
    results = [*(tensor(problem.y, float32, virtual=True) for _ in after), y]

    is_double, pad = problem.dtype == float64, planar(problem.pad, 0, 0)
    precision = data_type(float64 if is_double else float32)
    conv = Descriptor(
        "convolution",
        dtype=precision,
        mode=_CROSS_CORRELATION,
        ndim=len(pad),
        stride=planar(problem.stride, 0, 1),
        dilate=planar(problem.dilate, 0, 1),
        pad_before=pad,
        pad_after=pad,
    )
    real = DOUBLE if is_double else FLOAT
    operands = {"conv": conv, "x": x, "w": w, "y": results[0]}
    convolution = Descriptor(direction, real, alpha=1.0, beta=0.0, **operands)
    operations = [convolution, *_chain(after, results)]
    if sums:
        operations.append(Descriptor("sums", FLOAT, mode=0, dtype=precision, x=y, **totals))
    return graph_of(operations, handle)


def engines(
    direction: Direction, problem: Problem, workspace_limit: float, fusion: Fusion | None = None
) -> Iterator[Engine]:
    """The engines that keep to the limit and to the precision asked for, likely fastest first."""
    # An FFT spreads one NaN over a whole map.
    unwanted = {DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION, FFT}
    if problem.dtype == float32 and not problem.tf32:
        unwanted.add(TENSOR_CORE)
    if problem.deterministic:
        unwanted.add(NONDETERMINISTIC)
    graph = operation_graph(direction, problem, current_handle().pointer, fusion)
    # For a fusion, the separate kernels beat a fallback engine.
    modes = (HEURISTIC_A,) if fusion else (HEURISTIC_A, HEURISTIC_FALLBACK)
    found = engines_of(graph, modes, unwanted)
    return (engine for engine in found if engine.workspace_bytes <= workspace_limit)


class LegacyTensor:
    """The descriptor of a dense 4-D tensor, for the calls from before the backend API."""

    def __init__(self, spec: Spec, channel_last: bool = False) -> None:
        self.pointer = c_void_p()
        call("cudnnCreateTensorDescriptor", byref(self.pointer))
        self._destroy = library().cudnnDestroyTensorDescriptor
        if spec.size >= 2**31:
            raise CudnnError("cuDNN's legacy calls take fewer than 2**31 elements")
        dtype = data_type(spec.dtype)
        call("cudnnSetTensor4dDescriptor", self.pointer, int(channel_last), dtype, *spec.shape)

    def __del__(self) -> None:
        if self.pointer:
            self._destroy(self.pointer)


def legacy_call(
    function: LegacyName,
    source: Spec,
    target: Spec,
    channel_last: bool = False,
) -> Callable[[int, int], None]:
    """A function of the source's and the target's address. Only `cudnnAddTensor` accumulates."""
    real = c_double if source.dtype == float64 else c_float
    alpha, beta = real(1), real(function == "cudnnAddTensor")
    tensors = LegacyTensor(source, channel_last), LegacyTensor(target, channel_last)
    handle = current_handle()

    def run(source_address: int, target_address: int) -> None:
        reads = byref(alpha), tensors[0].pointer, c_void_p(source_address)
        writes = byref(beta), tensors[1].pointer, c_void_p(target_address)
        handle.call(function, *reads, *writes)

    return run
