"""cuDNN through ctypes: its backend API for convolutions, and its two legacy bias calls."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any, Literal, NamedTuple

from ..base.attributes import Shape
from ..base.cache import unique
from ..base.dtypes import DType, float32, float64
from ..base.errors import MXNetError
from ..ir import Spec
from .cuda import current_stream, import_cupy, load_library

Direction = Literal["forward", "data", "weight"]
LegacyName = Literal["cudnnAddTensor", "cudnnConvolutionBackwardBias"]

# The numbers below are the enums of cudnn_graph.h.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
_CROSS_CORRELATION, _HEURISTIC_A, _HEURISTIC_FALLBACK = 1, 3, 2
_TENSOR_CORE, _DOWN_CONVERT_INPUTS, _REDUCED_PRECISION_REDUCTION, _NONDETERMINISTIC = 0, 1, 2, 4
_FFT, _STRICT_NAN_PROP = 3, 9
_ADD, _MULTIPLY, _RELU, _PROPAGATE_NAN = 0, 1, 100, 1
_MOST_ENGINES = 64


class _Type(NamedTuple):
    code: int
    ctype: Any


_HANDLE, _DATA_TYPE = _Type(0, c_void_p), _Type(1, c_int)
_INT64, _FLOAT, _DOUBLE = _Type(3, c_int64), _Type(4, c_float), _Type(5, c_double)
_POINTER, _CONVOLUTION_MODE, _HEURISTIC_MODE = _Type(6, c_void_p), _Type(7, c_int), _Type(8, c_int)
_NUMERICAL_NOTE, _DESCRIPTOR = _Type(11, c_int), _Type(15, c_void_p)
_BOOLEAN, _NAN_MODE = _Type(2, ctypes.c_bool), _Type(10, c_int)
_POINTWISE_MODE, _SUMS_MODE = _Type(14, c_int), _Type(16, c_int)

# Each kind of descriptor: its code, and the code and type of each attribute.
_KINDS: dict[str, tuple[int, dict[str, tuple[int, _Type]]]] = {
    "tensor": (17, {"alignment": (900, _INT64), "dtype": (901, _DATA_TYPE),
                    "sizes": (902, _INT64), "strides": (903, _INT64), "uid": (906, _INT64),
                    "virtual": (907, _BOOLEAN)}),
    "function": (0, {"mode": (0, _POINTWISE_MODE), "dtype": (1, _DATA_TYPE), "nan": (2, _NAN_MODE),
                     "ceiling": (4, _DOUBLE)}),
    "pointwise": (13, {"function": (750, _DESCRIPTOR), "x": (751, _DESCRIPTOR),
                       "b": (752, _DESCRIPTOR), "y": (753, _DESCRIPTOR)}),
    "sums": (14, {"mode": (770, _SUMS_MODE), "dtype": (771, _DATA_TYPE), "x": (772, _DESCRIPTOR),
                  "sum": (773, _DESCRIPTOR), "squares": (774, _DESCRIPTOR)}),
    "convolution": (1, {"dtype": (100, _DATA_TYPE), "mode": (101, _CONVOLUTION_MODE),
                        "dilate": (102, _INT64), "stride": (103, _INT64),
                        "pad_after": (104, _INT64), "pad_before": (105, _INT64),
                        "ndim": (106, _INT64)}),
    "forward": (10, {"alpha": (700, _FLOAT), "beta": (701, _FLOAT), "conv": (702, _DESCRIPTOR),
                     "w": (703, _DESCRIPTOR), "x": (704, _DESCRIPTOR), "y": (705, _DESCRIPTOR)}),
    "data": (12, {"alpha": (706, _FLOAT), "beta": (707, _FLOAT), "conv": (708, _DESCRIPTOR),
                  "w": (709, _DESCRIPTOR), "x": (710, _DESCRIPTOR), "y": (711, _DESCRIPTOR)}),
    "weight": (11, {"alpha": (712, _FLOAT), "beta": (713, _FLOAT), "conv": (714, _DESCRIPTOR),
                    "w": (715, _DESCRIPTOR), "x": (716, _DESCRIPTOR), "y": (717, _DESCRIPTOR)}),
    "graph": (15, {"handle": (800, _HANDLE), "operations": (801, _DESCRIPTOR)}),
    "heuristic": (4, {"mode": (200, _HEURISTIC_MODE), "graph": (201, _DESCRIPTOR),
                      "results": (202, _DESCRIPTOR)}),
    "config": (3, {"engine": (300, _DESCRIPTOR)}),
    "engine": (2, {"notes": (1303, _NUMERICAL_NOTE)}),
    "plan": (5, {"handle": (400, _HANDLE), "config": (401, _DESCRIPTOR),
                 "workspace": (402, _INT64)}),
    "operands": (16, {"uids": (1000, _INT64), "addresses": (1001, _POINTER),
                      "workspace": (1003, _POINTER)}),
}  # fmt: skip


class CudnnError(MXNetError):
    """cuDNN is not installed, or it refused a call."""


@functools.cache
def _load() -> ctypes.CDLL | str:
    try:
        library = load_library("cudnn")
    except OSError as error:
        return f"cuDNN is not installed ({error})"
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    return library


def _library() -> ctypes.CDLL:
    library = _load()
    if isinstance(library, str):
        raise CudnnError(library)
    return library


def version() -> str:
    number = _library().cudnnGetVersion()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def _call(function: str, *arguments: Any) -> None:
    library = _library()
    if status := getattr(library, function)(*arguments):
        raise CudnnError(f"{function} gave {library.cudnnGetErrorString(status).decode()}")


class Descriptor:
    """A backend descriptor. Given attributes, it is finalized; without, cuDNN fills it."""

    def __init__(self, kind: str, real: _Type = _FLOAT, **attributes: Any) -> None:
        code, self._attributes = _KINDS[kind]
        self.pointer = c_void_p()
        self._parts = attributes  # cuDNN keeps bare pointers to the descriptors among them
        _call("cudnnBackendCreateDescriptor", code, byref(self.pointer))
        self._destroy = _library().cudnnBackendDestroyDescriptor
        for name, value in attributes.items():
            attribute, type_ = self._attributes[name]
            type_ = real if type_ is _FLOAT else type_
            items = _c_array(type_, value if isinstance(value, tuple | list) else [value])
            arguments = attribute, type_.code, c_int64(len(items)), items
            _call("cudnnBackendSetAttribute", self.pointer, *arguments)
        if attributes:
            _call("cudnnBackendFinalize", self.pointer)

    def get(self, name: str, blanks: Sequence[Any]) -> list[Any]:
        """An attribute's values. `blanks` gives room: zeros, or descriptors to be filled."""
        attribute, type_ = self._attributes[name]
        items, count = _c_array(type_, blanks), c_int64()
        arguments = attribute, type_.code, c_int64(len(items)), byref(count), items
        _call("cudnnBackendGetAttribute", self.pointer, *arguments)
        return list(blanks if type_ is _DESCRIPTOR else items)[: count.value]

    def __del__(self) -> None:
        if self.pointer:
            self._destroy(self.pointer)


def _c_array(type_: _Type, values: Sequence[Any]) -> Any:
    plain = [value.pointer if isinstance(value, Descriptor) else value for value in values]
    return (type_.ctype * len(plain))(*plain)


class _Handle:
    """A device's handle. Its lock keeps a call's stream from changing under it."""

    def __init__(self) -> None:
        self.pointer, self.lock = c_void_p(), threading.Lock()
        _call("cudnnCreate", byref(self.pointer))

    def call(self, function: str, *arguments: Any) -> None:
        with self.lock:
            _call("cudnnSetStream", self.pointer, c_void_p(current_stream()))
            _call(function, self.pointer, *arguments)


@unique
def _handle_of(device_index: int) -> _Handle:
    return _Handle()


def _handle() -> _Handle:
    try:
        index = import_cupy().cuda.runtime.getDevice()
    except RuntimeError as error:
        raise CudnnError(f"cuDNN has no GPU ({error})") from None
    return _handle_of(index)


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


def _data_type(dtype: DType) -> int:
    if dtype.name not in _DATA_TYPES:
        raise CudnnError(f"cuDNN does not take {dtype}")
    return _DATA_TYPES[dtype.name]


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
        function = Descriptor("function", dtype=_data_type(float32), **settings)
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
            "tensor", _FLOAT, dtype=_data_type(dtype), uid=uid, virtual=virtual, **memory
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
    precision = _data_type(float64 if is_double else float32)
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
    real = _DOUBLE if is_double else _FLOAT
    operands = {"conv": conv, "x": x, "w": w, "y": results[0]}
    convolution = Descriptor(direction, real, alpha=1.0, beta=0.0, **operands)
    operations = [convolution, *_chain(after, results)]
    if sums:
        operations.append(Descriptor("sums", _FLOAT, mode=0, dtype=precision, x=y, **totals))
    owner = {} if handle is None else {"handle": handle}
    return Descriptor("graph", operations=operations, **owner)


class Engine:
    """One way to run an operation graph."""

    def __init__(self, graph: Descriptor, config: Descriptor, promises_nan: bool) -> None:
        self.promises_nan = promises_nan  # by its note; the ReLU's own attribute is deprecated
        self._handle, self._graph = _handle(), graph
        with self._handle.lock:
            self._plan = Descriptor("plan", handle=self._handle.pointer, config=config)
        self.workspace_bytes: int = self._plan.get("workspace", [0])[0]

    def __call__(self, addresses: Sequence[int], workspace: int) -> None:
        """`addresses` are those of the operands, whichever of them are written."""
        uids = list(range(1, len(addresses) + 1))
        operands = Descriptor("operands", uids=uids, addresses=addresses, workspace=workspace)
        self._handle.call("cudnnBackendExecute", self._plan.pointer, operands.pointer)


def engines(
    direction: Direction, problem: Problem, workspace_limit: float, fusion: Fusion | None = None
) -> Iterator[Engine]:
    """The engines that keep to the limit and to the precision asked for, likely fastest first."""
    # An FFT spreads one NaN over a whole map.
    unwanted = {_DOWN_CONVERT_INPUTS, _REDUCED_PRECISION_REDUCTION, _FFT}
    if problem.dtype == float32 and not problem.tf32:
        unwanted.add(_TENSOR_CORE)
    if problem.deterministic:
        unwanted.add(_NONDETERMINISTIC)
    graph = operation_graph(direction, problem, _handle().pointer, fusion)
    # For a fusion, the separate kernels beat a fallback engine.
    for mode in (_HEURISTIC_A,) if fusion else (_HEURISTIC_A, _HEURISTIC_FALLBACK):
        heuristic = Descriptor("heuristic", graph=graph, mode=mode)
        blanks = [Descriptor("config") for _ in range(_MOST_ENGINES)]
        for config in heuristic.get("results", blanks):
            (description,) = config.get("engine", [Descriptor("engine")])
            notes = description.get("notes", [0] * 32)
            if unwanted.isdisjoint(notes):
                try:
                    engine = Engine(graph, config, _STRICT_NAN_PROP in notes)
                except CudnnError:  # heuristics may name an engine that then refuses
                    continue
                if engine.workspace_bytes <= workspace_limit:
                    yield engine


class LegacyTensor:
    """The descriptor of a dense 4-D tensor, for the calls from before the backend API."""

    def __init__(self, spec: Spec, channel_last: bool = False) -> None:
        self.pointer = c_void_p()
        _call("cudnnCreateTensorDescriptor", byref(self.pointer))
        self._destroy = _library().cudnnDestroyTensorDescriptor
        if spec.size >= 2**31:
            raise CudnnError("cuDNN's legacy calls take fewer than 2**31 elements")
        dtype = _data_type(spec.dtype)
        _call("cudnnSetTensor4dDescriptor", self.pointer, int(channel_last), dtype, *spec.shape)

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
    handle = _handle()

    def run(source_address: int, target_address: int) -> None:
        reads = byref(alpha), tensors[0].pointer, c_void_p(source_address)
        writes = byref(beta), tensors[1].pointer, c_void_p(target_address)
        handle.call(function, *reads, *writes)

    return run
