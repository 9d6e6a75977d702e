"""oneDNN 3 through ctypes: primitives on NumPy arrays."""

from __future__ import annotations

import ctypes
import ctypes.util
import functools
import math
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from importlib import metadata
from pathlib import Path
from typing import Any

from ..base.attributes import Shape
from ..base.cache import unique
from ..base.dtypes import DType, float32
from ..base.errors import MXNetError
from ..base.forking import at_fork
from .device import Buffer, host_address

# The numbers below are the enums of dnnl_types.h.
SRC, DST, WEIGHTS, BIAS, MEAN, VARIANCE, SCALE, SHIFT, WORKSPACE = 1, 17, 33, 41, 49, 50, 51, 52, 64
DIFF_SRC, DIFF_DST, DIFF_WEIGHTS, DIFF_SCALE, DIFF_SHIFT = 129, 145, 161, 255, 256
TRAINING, INFERENCE, BACKWARD = 64, 96, 128
DATA_TYPES = {"bfloat16": 2, "float32": 3, "uint8": 6}
_SCRATCHPAD, _ANY_LAYOUT, _ARGUMENT_LAYOUT, _IMPLEMENTATION = 80, 1, 255, 8
_ELU, _LINEAR, _CLIP, _HARDSWISH = 34, 38, 46, 52
_LARGEST = 3e38

_FILES = "libdnnl.so.3", "libdnnl.3.dylib", "dnnl.dll"


class OnednnError(MXNetError):
    """oneDNN refused a call."""


def _candidates() -> Iterator[str]:
    prefixes = filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX")))
    folders = [Path(prefix, part) for prefix in prefixes for part in ("lib", "Library/bin")]
    yield from (
        str(path) for folder in folders for name in _FILES if (path := folder / name).exists()
    )
    for wheel in metadata.distributions(name="onednn-cpu-gomp"):
        yield from (str(file.locate()) for file in wheel.files or () if file.name in _FILES)
    yield from filter(None, [ctypes.util.find_library("dnnl")])


class Library:
    def __init__(self, path: str) -> None:
        self.path, self._library = path, ctypes.CDLL(path)
        self._library.dnnl_version.restype = ctypes.POINTER(c_int * 3)
        self.version = ".".join(map(str, self._library.dnnl_version().contents))
        if not self.version.startswith("3."):
            raise OSError(f"{path} is version {self.version}, not 3")
        self._library.dnnl_memory_desc_get_size.restype = c_size_t
        self._library.dnnl_primitive_desc_query_md.restype = c_void_p
        self.engine = self.create("engine_create", 1, c_size_t(0))
        self.call("set_primitive_cache_capacity", 0)  # the callers keep what they need
        # Its threads, if they are OpenMP's. LLVM's and Intel's have GNU's entry points too.
        self.openmp = self._library if hasattr(self._library, "GOMP_parallel") else None
        loaded.append(self)
        # GNU's OpenMP would wait forever, in a forked child, for threads that only the parent has.
        if pause := getattr(self._library, "omp_pause_resource_all", None):
            at_fork(before=lambda: pause(1))

    def __getattr__(self, function: str) -> Any:
        vars(self)[function] = found = getattr(self._library, f"dnnl_{function}")
        return found

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self, function)(*arguments):
            reason = {1: "is out of memory", 3: "has no implementation"}.get(status, "refuses it")
            raise OnednnError(f"oneDNN {reason} ({function})")

    def create(self, function: str, *arguments: Any) -> c_void_p:
        pointer = c_void_p()
        self.call(function, byref(pointer), *arguments)
        return pointer


loaded: list[Library] = []  # lets callers see whether it is loaded, without loading it


@unique
def load() -> Library | str:
    """The library, or why there is none."""
    chosen, reason = os.environ.get("MINIMX_ONEDNN_LIBRARY", ""), "it is not installed"
    for path in [chosen] if chosen else _candidates():
        try:
            return Library(path)
        except (OSError, AttributeError) as error:
            reason = str(error)
    return f"oneDNN cannot be loaded: {reason}"


def library() -> Library:
    found = load()
    if isinstance(found, str):
        raise OnednnError(found)
    return found


class _Object:
    """An object of oneDNN's, which is destroyed with this one. ctypes passes it as its pointer."""

    def __init__(self, kind: str, function: str, *arguments: Any) -> None:
        self._as_parameter_ = library().create(function, *arguments)
        self._destroy = getattr(library(), f"{kind}_destroy")

    def __del__(self) -> None:
        if hasattr(self, "_destroy"):
            self._destroy(self._as_parameter_)


def dims(sizes: Sequence[int]) -> Any:
    return (c_int64 * 12)(*sizes)


def layout(shape: Shape, strides: Shape | None, dtype: DType = float32) -> _Object:
    """How an array lies in memory. Without strides, the primitive chooses."""
    how = ("tag", _ANY_LAYOUT) if strides is None else ("strides", dims(strides))
    function = f"memory_desc_create_with_{how[0]}"
    return _Object("memory_desc", function, len(shape), dims(shape), DATA_TYPES[dtype.name], how[1])


def _attributes(adds_to_output: bool, ceiling: float | None) -> _Object:
    """The post-ops: add the output's old contents, and then a ReLU that is capped at `ceiling`."""
    dnnl, steps = library(), _Object("post_ops", "post_ops_create")
    if adds_to_output:
        dnnl.call("post_ops_append_sum", steps, c_float(1), 0, 0)
    # oneDNN's own ReLU turns NaN into zero, and an ELU with no negative part does not.
    functions = [] if ceiling is None else [(_ELU, 0.0, 0.0)]
    if ceiling is not None and ceiling < math.inf:
        # Its clip turns NaN into the lower bound, and x * clip(3e38 * x, 0, 1) turns that back.
        functions += [(_CLIP, -math.inf, ceiling), (_HARDSWISH, _LARGEST, 0.0)]
    if functions:
        functions.append((_LINEAR, 1.0, 0.0))  # takes the sign off a zero
    for kind, alpha, beta in functions:
        dnnl.call("post_ops_append_eltwise", steps, kind, c_float(alpha), c_float(beta))
    attributes = _Object("primitive_attr", "primitive_attr_create")
    dnnl.call("primitive_attr_set_post_ops", attributes, steps)
    dnnl.call("primitive_attr_set_scratchpad_mode", attributes, 1)  # so any thread may run it
    return attributes


class Description(_Object):
    """What a primitive is to do. The arguments are those of `dnnl_KIND_primitive_desc_create`."""

    def __init__(
        self, kind: str, *arguments: Any, adds_to_output: bool = False, ceiling: float | None = None
    ) -> None:
        engine = library().engine
        if kind == "reorder":
            arguments = arguments[0], engine, arguments[1], engine
        else:
            arguments = engine, *arguments
        attributes = _attributes(adds_to_output, ceiling)
        super().__init__("primitive_desc", f"{kind}_primitive_desc_create", *arguments, attributes)

    def layout_of(self, argument: int) -> c_void_p:
        return c_void_p(library().primitive_desc_query_md(self, _ARGUMENT_LAYOUT, argument))

    def nbytes(self, argument: int) -> int:
        return int(library().memory_desc_get_size(self.layout_of(argument)))

    def takes(self, argument: int, given: _Object) -> bool:
        """Whether the primitive wants this argument in the given layout."""
        return bool(library().memory_desc_equal(self.layout_of(argument), given))

    @property
    def implementation(self) -> str:
        name = ctypes.c_char_p()
        library().call("primitive_desc_query", self, _IMPLEMENTATION, 0, byref(name))
        return (name.value or b"").decode()


class _Argument(ctypes.Structure):
    _fields_ = [("number", c_int), ("memory", c_void_p)]


class _Primitive:
    """It takes an address for each of its arguments, and then one for its scratch memory."""

    def __init__(self, description: Description, arguments: Sequence[int]) -> None:
        self._description, self._arguments = description, (*arguments, _SCRATCHPAD)
        self._primitive = _Object("primitive", "primitive_create", description)
        self.scratch_bytes = description.nbytes(_SCRATCHPAD)
        self._idle: list[tuple[list[_Object], Any]] = []  # operands that no call is using

    def _operands(self) -> tuple[list[_Object], Any]:
        layouts, engine = map(self._description.layout_of, self._arguments), library().engine
        memories = [_Object("memory", "memory_create", it, engine, None) for it in layouts]
        pairs = [_Argument(n, it._as_parameter_) for n, it in zip(self._arguments, memories)]
        return memories, (_Argument * len(pairs))(*pairs)

    def __call__(self, *addresses: int) -> None:
        dnnl, stream = library(), _per_thread.stream
        try:
            memories, table = self._idle.pop()
        except IndexError:
            memories, table = self._operands()
        for memory, address in zip(memories, addresses):
            dnnl.memory_set_data_handle(memory, c_void_p(address))
        dnnl.call("primitive_execute", self._primitive, stream, len(table), table)
        dnnl.stream_wait(stream)
        self._idle.append((memories, table))


class _PerThread(threading.local):
    @functools.cached_property
    def stream(self) -> _Object:
        return _Object("stream", "stream_create", library().engine, 1)


_per_thread = _PerThread()


class Operation:
    """A primitive on dense arrays. It takes the inputs, the outputs and the workspace.

    Each array comes with its layout, or None if it is in the one that the primitive wants. If
    the two differ, it is converted in the workspace.
    """

    def __init__(
        self,
        description: Description,
        inputs: Mapping[int, _Object | None],
        outputs: Mapping[int, _Object | None],
    ) -> None:
        arguments = {**inputs, **outputs}
        main = _Primitive(description, list(arguments))
        self._offsets: list[int] = []  # of the converted arrays, and then of the scratch memory
        places, end = list(range(len(arguments))), 0
        self._steps: list[tuple[_Primitive, Sequence[int]]] = [(main, places)]
        for index, (argument, given) in enumerate(arguments.items()):
            if given is not None and not description.takes(argument, given):
                places[index] = len(arguments) + len(self._offsets)
                self._offsets.append(end)
                end += -(-description.nbytes(argument) // 64) * 64
                order = 1 if argument in inputs else -1
                pair = (given, description.layout_of(argument))[::order]
                reorder = _Primitive(Description("reorder", *pair), (SRC, DST))
                position = 0 if argument in inputs else len(self._steps)
                self._steps.insert(position, (reorder, (index, places[index])[::order]))
        self._offsets.append(end)
        self.workspace_bytes = 64 + end + max(step.scratch_bytes for step, _ in self._steps)

    def __call__(self, *buffers: Buffer) -> None:
        *addresses, workspace = map(host_address, buffers)
        start = workspace + -workspace % 64
        addresses += [start + offset for offset in self._offsets]
        for primitive, places in self._steps:
            primitive(*[addresses[index] for index in places], addresses[-1])
