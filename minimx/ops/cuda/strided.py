"""One generated kernel for all that maps elements: pointwise functions, and moving them.

Each operand is walked with strides of its own. Sizes and strides are arguments, so the source
depends only on the expression, the dtypes and the number of axes.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...backends import Buffer
from ...backends.nvrtc import CudaKernel, cuda_kernel
from ...base.attributes import Shape
from ...base.dtypes import DType, int32, int64, is_float, widened
from ...ir import NUMBER, Spec, dense_strides
from ..primitives.pointwise import number_as
from .launch import THREADS, blocks, c_type, source, struct, vector_width
from .scalar import OPERAND_NAMES


class Access(NamedTuple):
    """How an array is read or written, in elements."""

    dtype: DType
    strides: Shape
    offset: int = 0


def dense(spec: Spec) -> Access:
    return Access(spec.dtype, dense_strides(spec.shape))


def broadcast(spec: Spec, ndim: int) -> Access | None:
    """None stands for a number."""
    if spec == NUMBER:
        return None
    strides = (stride * (size > 1) for stride, size in zip(dense(spec).strides, spec.shape))
    return Access(spec.dtype, (0,) * (ndim - spec.ndim) + tuple(strides))


def sliced(spec: Spec, ranges: Sequence[range]) -> Access:
    strides = dense(spec).strides
    steps = tuple(stride * span.step for stride, span in zip(strides, ranges))
    return Access(spec.dtype, steps, sum(n * span.start for n, span in zip(strides, ranges)))


def merge_axes(shape: Shape, accesses: Sequence[Access]) -> tuple[list[int], list[list[int]]]:
    """Fewer axes that visit the same elements: the sizes, and each axis's strides."""
    sizes: list[int] = []
    strides: list[list[int]] = []
    for axis, size in enumerate(shape):
        steps = [access.strides[axis] for access in accesses]
        if sizes and strides[-1] == [step * size for step in steps]:
            sizes[-1], strides[-1] = sizes[-1] * size, steps
        elif size > 1:
            sizes.append(size)
            strides.append(steps)
    return sizes or [1], strides or [[1] * len(accesses)]


class StridedMap:
    """out = expression(operands) at each position of `shape`, computed in the type `working`."""

    def __init__(
        self,
        expression: str,
        working: DType,
        shape: Shape,
        operands: Sequence[Access | None],
        out: Access,
    ) -> None:
        arrays = [out, *filter(None, operands)]
        sizes, strides = merge_axes(shape, arrays)
        along = [position for position, step in enumerate(strides[-1]) if step]
        width = 1
        if all(strides[-1][position] == 1 for position in along):
            counts = [sizes[-1], *(arrays[position].offset for position in along)]
            counts += [steps[position] for steps in strides[:-1] for position in along]
            width = vector_width(max(arrays[position].dtype.itemsize for position in along), counts)
        sizes[-1] //= width
        packed = [[step * width for step in strides[-1]]]
        reach = max(
            abs(array.offset)
            + sum(abs(steps[position]) * n for steps, n in zip(strides[:-1] + packed, sizes))
            for position, array in enumerate(arrays)
        )
        index = int32 if reach < 2**31 - THREADS else int64
        members = [math.prod(sizes), *sizes, *(array.offset for array in arrays)]
        self._layout = struct(
            members + [n for steps in strides[:-1] + packed for n in steps], index
        )
        self._grid, self._working = blocks(math.prod(sizes)), working
        self._numbers = [position for position, operand in enumerate(operands) if operand is None]
        steps = iter(strides[-1][1:])
        forms = tuple(operand and (operand.dtype, next(steps) != 0) for operand in operands)
        self._kernel = _generate(expression, working, forms, out.dtype, len(sizes), width, index)

    def __call__(self, *buffers: Buffer) -> None:
        """The operands, then the output."""
        arguments = [*buffers, self._layout]
        for index in self._numbers:
            is_real = is_float(self._working)
            arguments[index] = (
                np.float64(buffers[index]) if is_real else number_as(buffers[index], self._working)
            )
        self._kernel.launch(self._grid, THREADS, arguments)


def copier(shape: Shape, source: Access, target: Access) -> StridedMap:
    return StridedMap("x", widened(source.dtype), shape, [source], target)


def filler(spec: Spec) -> StridedMap:
    """It takes a number and the output."""
    return StridedMap("x", widened(spec.dtype), spec.shape, [None], dense(spec))


@functools.cache
def _generate(
    expression: str,
    working: DType,
    operands: tuple[tuple[DType, bool] | None, ...],
    out: DType,
    ndim: int,
    width: int,
    index: DType,
) -> CudaKernel:
    """An operand is None for a number, or its dtype and whether it varies along the last axis."""
    loads: list[str] = []
    parameters, elements = [], []
    for name, operand in zip(OPERAND_NAMES, operands):
        if operand is None:
            parameters.append(f"{'double' if is_float(working) else 'T'} {name}_in")
            elements.append(f"const T {name} = T({name}_in);")
        else:
            stored, lanes = c_type(operand[0]), width if operand[1] else 1
            parameters.append(f"const {stored}* {name}_in")
            place = f"{name}_in + at[{len(loads) + 1}]"
            loads.append(f"const auto {name}_pack = *(const Vector<{stored}, {lanes}>*)({place});")
            elements.append(f"const T {name} = convert<T>({name}_pack.at[lane % {lanes}]);")
    text = f"""
using T = {c_type(working)};
using Out = {c_type(out)};
using Index = {c_type(index)};
constexpr int AXES = {ndim}, ARRAYS = {len(loads) + 1}, WIDTH = {width};
struct Layout {{ Index count, sizes[AXES], offsets[ARRAYS], strides[AXES][ARRAYS]; }};

__global__ void strided_map({"".join(f"{p}, " for p in parameters)}Out* out, const Layout layout) {{
  {"unsigned" if index == int32 else "u64"} rest = thread_index();
  if (rest >= layout.count) return;
  Index at[ARRAYS];
  for (int array = 0; array < ARRAYS; ++array) at[array] = layout.offsets[array];
  #pragma unroll
  for (int axis = AXES - 1; axis >= 0; --axis) {{
    const Index position = axis ? rest % layout.sizes[axis] : rest;
    rest /= layout.sizes[axis];
    for (int array = 0; array < ARRAYS; ++array)
      at[array] += position * layout.strides[axis][array];
  }}
  {" ".join(loads)}
  Vector<Out, WIDTH> result;
  #pragma unroll
  for (int lane = 0; lane < WIDTH; ++lane) {{
    {" ".join(elements)}
    result.at[lane] = convert<Out>({expression});
  }}
  *(Vector<Out, WIDTH>*)(out + at[0]) = result;
}}
"""
    return cuda_kernel(source("common.cuh") + text, "strided_map", exact=True)
