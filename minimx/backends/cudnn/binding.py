"""cuDNN's library, handles, descriptors and engines, through ctypes."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Iterable, Iterator, Sequence, Set
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

from ...base.cache import unique
from ...base.dtypes import DType
from ...base.errors import MXNetError
from ..cuda import current_stream, import_cupy, load_library

# The numbers below are the enums of cudnn_graph.h.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
HEURISTIC_A, HEURISTIC_FALLBACK = 3, 2
TENSOR_CORE, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION, FFT, NONDETERMINISTIC = range(5)
_STRICT_NAN_PROP = 9
_VARIANT_PACK, _UIDS, _ADDRESSES, _WORKSPACE = 16, 1000, 1001, 1003
_MOST_ENGINES, _ONE = 64, c_int64(1)


class _Type(NamedTuple):
    code: int
    ctype: Any


_HANDLE, _DATA_TYPE = _Type(0, c_void_p), _Type(1, c_int)
_INT64, FLOAT, DOUBLE = _Type(3, c_int64), _Type(4, c_float), _Type(5, c_double)
_POINTER, _CONVOLUTION_MODE, _HEURISTIC_MODE = _Type(6, c_void_p), _Type(7, c_int), _Type(8, c_int)
_NUMERICAL_NOTE, _DESCRIPTOR = _Type(11, c_int), _Type(15, c_void_p)
_BOOLEAN, _NAN_MODE = _Type(2, ctypes.c_bool), _Type(10, c_int)
_POINTWISE_MODE, _SUMS_MODE = _Type(14, c_int), _Type(16, c_int)
_REDUCTION_MODE = _Type(18, c_int)

# Each kind of descriptor: its code, and the code and type of each attribute.
_KINDS: dict[str, tuple[int, dict[str, tuple[int, _Type]]]] = {
    "tensor": (17, {"alignment": (900, _INT64), "dtype": (901, _DATA_TYPE),
                    "sizes": (902, _INT64), "strides": (903, _INT64), "uid": (906, _INT64),
                    "virtual": (907, _BOOLEAN), "by_value": (908, _BOOLEAN)}),
    "function": (0, {"mode": (0, _POINTWISE_MODE), "dtype": (1, _DATA_TYPE), "nan": (2, _NAN_MODE),
                     "ceiling": (4, DOUBLE)}),
    "pointwise": (13, {"function": (750, _DESCRIPTOR), "x": (751, _DESCRIPTOR),
                       "b": (752, _DESCRIPTOR), "y": (753, _DESCRIPTOR)}),
    "sums": (14, {"mode": (770, _SUMS_MODE), "dtype": (771, _DATA_TYPE), "x": (772, _DESCRIPTOR),
                  "sum": (773, _DESCRIPTOR), "squares": (774, _DESCRIPTOR)}),
    "product": (18, {"dtype": (1500, _DATA_TYPE)}),
    "matmul": (19, {"a": (1520, _DESCRIPTOR), "b": (1521, _DESCRIPTOR), "y": (1522, _DESCRIPTOR),
                    "product": (1523, _DESCRIPTOR)}),
    "reducer": (21, {"mode": (1600, _REDUCTION_MODE), "dtype": (1601, _DATA_TYPE)}),
    "reduction": (22, {"x": (1610, _DESCRIPTOR), "y": (1611, _DESCRIPTOR),
                       "reducer": (1612, _DESCRIPTOR)}),
    "reshape": (31, {"x": (2200, _DESCRIPTOR), "y": (2201, _DESCRIPTOR)}),
    "convolution": (1, {"dtype": (100, _DATA_TYPE), "mode": (101, _CONVOLUTION_MODE),
                        "dilate": (102, _INT64), "stride": (103, _INT64),
                        "pad_after": (104, _INT64), "pad_before": (105, _INT64),
                        "ndim": (106, _INT64)}),
    "forward": (10, {"alpha": (700, FLOAT), "beta": (701, FLOAT), "conv": (702, _DESCRIPTOR),
                     "w": (703, _DESCRIPTOR), "x": (704, _DESCRIPTOR), "y": (705, _DESCRIPTOR)}),
    "data": (12, {"alpha": (706, FLOAT), "beta": (707, FLOAT), "conv": (708, _DESCRIPTOR),
                  "w": (709, _DESCRIPTOR), "x": (710, _DESCRIPTOR), "y": (711, _DESCRIPTOR)}),
    "weight": (11, {"alpha": (712, FLOAT), "beta": (713, FLOAT), "conv": (714, _DESCRIPTOR),
                    "w": (715, _DESCRIPTOR), "x": (716, _DESCRIPTOR), "y": (717, _DESCRIPTOR)}),
    "graph": (15, {"handle": (800, _HANDLE), "operations": (801, _DESCRIPTOR)}),
    "heuristic": (4, {"mode": (200, _HEURISTIC_MODE), "graph": (201, _DESCRIPTOR),
                      "results": (202, _DESCRIPTOR)}),
    "config": (3, {"engine": (300, _DESCRIPTOR)}),
    "engine": (2, {"notes": (1303, _NUMERICAL_NOTE)}),
    "plan": (5, {"handle": (400, _HANDLE), "config": (401, _DESCRIPTOR),
                 "workspace": (402, _INT64)}),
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


def library() -> ctypes.CDLL:
    loaded = _load()
    if isinstance(loaded, str):
        raise CudnnError(loaded)
    return loaded


def version() -> str:
    number = library().cudnnGetVersion()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def call(function: str, *arguments: Any) -> None:
    if status := getattr(library(), function)(*arguments):
        raise CudnnError(f"{function} gave {library().cudnnGetErrorString(status).decode()}")


class Descriptor:
    """A backend descriptor. Given attributes, it is finalized; without, cuDNN fills it."""

    def __init__(self, kind: str, real: _Type = FLOAT, **attributes: Any) -> None:
        code, self._attributes = _KINDS[kind]
        self.pointer = c_void_p()
        self._parts = attributes  # cuDNN keeps bare pointers to the descriptors among them
        call("cudnnBackendCreateDescriptor", code, byref(self.pointer))
        self._destroy = library().cudnnBackendDestroyDescriptor
        for name, value in attributes.items():
            attribute, type_ = self._attributes[name]
            type_ = real if type_ is FLOAT else type_
            items = _c_array(type_, value if isinstance(value, tuple | list) else [value])
            arguments = attribute, type_.code, c_int64(len(items)), items
            call("cudnnBackendSetAttribute", self.pointer, *arguments)
        if attributes:
            call("cudnnBackendFinalize", self.pointer)

    def get(self, name: str, blanks: Sequence[Any]) -> list[Any]:
        """An attribute's values. `blanks` gives room: zeros, or descriptors to be filled."""
        attribute, type_ = self._attributes[name]
        items, count = _c_array(type_, blanks), c_int64()
        arguments = attribute, type_.code, c_int64(len(items)), byref(count), items
        call("cudnnBackendGetAttribute", self.pointer, *arguments)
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
        self._stream = 0
        call("cudnnCreate", byref(self.pointer))

    def call(self, function: str, *arguments: Any) -> None:
        stream = current_stream()
        with self.lock:
            if stream != self._stream:
                self._stream = -1  # an interruption may come between the next two lines
                call("cudnnSetStream", self.pointer, c_void_p(stream))
                self._stream = stream
            call(function, self.pointer, *arguments)


@unique
def _handle_of(device_index: int) -> _Handle:
    return _Handle()


def current_handle() -> _Handle:
    try:
        index = import_cupy().cuda.runtime.getDevice()
    except RuntimeError as error:
        raise CudnnError(f"cuDNN has no GPU ({error})") from None
    return _handle_of(index)


def data_type(dtype: DType) -> int:
    if dtype.name not in _DATA_TYPES:
        raise CudnnError(f"cuDNN does not take {dtype}")
    return _DATA_TYPES[dtype.name]


class Engine:
    """One way to run an operation graph."""

    def __init__(self, graph: Descriptor, config: Descriptor, promises_nan: bool) -> None:
        self.promises_nan = promises_nan  # whether its notes say that a ReLU propagates NaN
        self._handle, self._graph = current_handle(), graph
        with self._handle.lock:
            self._plan = Descriptor("plan", handle=self._handle.pointer, config=config)
        self.workspace_bytes: int = self._plan.get("workspace", [0])[0]

    def __call__(self, addresses: Sequence[int], workspace: int) -> None:
        """`addresses` are those of the operands, whichever of them are written."""
        # Without a Descriptor, since eager calls make one of these for every launch.
        pack, cudnn, (uids, count) = c_void_p(), library(), _uids(len(addresses))
        set_attribute, pointers = cudnn.cudnnBackendSetAttribute, c_void_p * len(addresses)
        call("cudnnBackendCreateDescriptor", _VARIANT_PACK, byref(pack))
        try:  # if an attribute is refused, so is the pack
            set_attribute(pack, _UIDS, _INT64.code, count, uids)
            set_attribute(pack, _ADDRESSES, _POINTER.code, count, pointers(*addresses))
            set_attribute(pack, _WORKSPACE, _POINTER.code, _ONE, byref(c_void_p(workspace)))
            call("cudnnBackendFinalize", pack)
            self._handle.call("cudnnBackendExecute", self._plan.pointer, pack)
        finally:
            cudnn.cudnnBackendDestroyDescriptor(pack)


@functools.cache
def _uids(count: int) -> tuple[Any, c_int64]:
    return _c_array(_INT64, range(1, count + 1)), c_int64(count)


def graph_of(operations: Sequence[Descriptor], handle: Any = None) -> Descriptor:
    """The operation graph of these operations. Making it needs the library, but no GPU."""
    owner = {} if handle is None else {"handle": handle}
    return Descriptor("graph", operations=operations, **owner)


def engines_of(graph: Descriptor, modes: Iterable[int], unwanted: Set[int]) -> Iterator[Engine]:
    """The engines that cuDNN's heuristics propose, the likely fastest first.

    Those with a numerical note in `unwanted`, such as FFT, are left out.
    """
    for mode in modes:
        heuristic = Descriptor("heuristic", graph=graph, mode=mode)
        blanks = [Descriptor("config") for _ in range(_MOST_ENGINES)]
        for config in heuristic.get("results", blanks):
            (description,) = config.get("engine", [Descriptor("engine")])
            notes = description.get("notes", [0] * 32)
            if unwanted.isdisjoint(notes):
                try:
                    yield Engine(graph, config, _STRICT_NAN_PROP in notes)
                except CudnnError:  # heuristics may name an engine that then refuses
                    continue
