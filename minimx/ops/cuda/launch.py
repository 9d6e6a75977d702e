"""What the CUDA kernels' planners share."""

import functools
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from ...backends import Buffer, get_device
from ...backends.nvrtc import CudaKernel, cuda_kernel
from ...base.attributes import Shape
from ...base.dtypes import DType, int32
from ...base.errors import MXNetError
from ...codegen.cuda import c_type
from ..core.kernels import Call, Plan, require
from ..primitives.window import Window

THREADS = 256  # in a block, unless a kernel has its reasons


@functools.cache
def source(file: str) -> str:
    return with_includes(resources.files(__package__).joinpath(file).read_text(encoding="utf-8"))


def with_includes(text: str) -> str:
    """With the files of this package that it includes in their places."""
    return re.sub(r'^#include "(.+)"$', lambda line: source(line[1]), text, flags=re.MULTILINE)


@functools.lru_cache(maxsize=None, typed=True)
def kernel(file: str, name: str, *template: DType | int | str) -> CudaKernel:
    """An instance of a function template in a .cu file of this package."""
    instance = f"{name}<{', '.join(map(_spelt, template))}>" if template else name
    return cuda_kernel(source("common.cuh") + source(file), instance)


def _spelt(argument: DType | int | str) -> str:
    if isinstance(argument, bool):
        return str(argument).lower()
    return c_type(argument) if isinstance(argument, np.dtype) else str(argument)


def struct(values: Any, dtype: DType = int32) -> Buffer:
    """Numbers as one argument by value, for a C struct whose members all have this type."""
    flat = np.asarray(values, dtype).ravel()
    return flat.view([("members", dtype, flat.shape)])


def window_members(window: Window, x: Shape, y: Shape) -> list[int]:
    """The members of `Window` in window.cuh, between arrays of these shapes."""
    sizes = window.split(x)[2], window.split(y)[2]
    fields = zip(
        (*sizes, window.kernel, window.stride, window.pad, window.dilate), (1, 1, 1, 1, 0, 1)
    )
    return [n for values, filler in fields for n in (filler,) * (3 - window.ndim) + values]


def blocks(count: int, per_block: int = THREADS) -> int:
    """How many blocks hold `count` items: the quotient, rounded up."""
    return -(-count // per_block)


def multiprocessors(call: Call) -> int:
    try:
        device: Any = get_device(call.device, call.device_id)
    except MXNetError:  # planning needs no card
        return 1
    return int(device.multiprocessors)


def aligned(size: int) -> int:
    """A size in bytes, rounded up so that what follows it in a workspace is aligned too."""
    return blocks(size, 256) * 256


def require_int32(call: Call) -> None:
    largest = max(spec.size for spec in (*call.inputs, *call.outputs))
    require(largest < 2**31, "it takes fewer than 2**31 elements")


def one_launch(function: CudaKernel, threads: int, *arguments: Any) -> Plan:
    """A plan that gives a kernel the buffers and then these arguments."""
    grid = blocks(threads)
    return Plan(
        lambda *buffers: function.launch(grid, THREADS, buffers + arguments), capturable=True
    )


def vector_width(itemsize: int, multiples: Sequence[int]) -> int:
    """The most elements, up to 16 bytes of them, that divide all these counts."""
    width = 16 // itemsize
    while any(count % width for count in multiples):
        width //= 2
    return width
