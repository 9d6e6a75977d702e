"""Kernels that take many arrays in one launch: an optimizer's step, its overflow check, packing."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...backends import Buffer
from ...backends.nvrtc import CudaKernel, cuda_kernel
from ...base.dtypes import int64
from ...ir import NUMBER
from ..core.kernels import Call, Plan, implement, require
from ..primitives.multi_tensor import AllFinite, ForEach
from ..primitives.relayout import Repack
from .launch import THREADS, blocks, c_type, kernel, require_int32, source, struct
from .scalar import statement
from .strided import filler

_PER_BLOCK = 4 * THREADS  # as in lists.cuh
_ARGUMENT_BYTES = 32000  # what a launch may pass by value


class _List:
    """`List` in lists.cuh, for arrays of these sizes. A long one takes several launches."""

    def __init__(self, sizes: Sequence[int], words: int) -> None:
        self._sizes, self._words = sizes, words
        wanted = next((n for n in (4, 32) if n >= len(sizes)), blocks(len(sizes), 128) * 128)
        self.capacity = min(wanted, _ARGUMENT_BYTES // (8 * (2 + words)))

    def launches(self, rows: Sequence[Sequence[int]]) -> Iterator[tuple[int, int, Buffer]]:
        """Given each item's words: the first item, the blocks and the argument of each launch."""
        for first in range(0, len(rows), self.capacity):
            sizes = self._sizes[first : first + self.capacity]
            starts = [0, *itertools.accumulate(blocks(size, _PER_BLOCK) for size in sizes)]
            items = np.zeros((self.capacity, 2 + self._words), int64)
            items[: len(sizes)] = np.column_stack([starts[:-1], sizes, rows[first:][: len(sizes)]])
            yield first, starts[-1], struct(np.append(len(sizes), items), int64)


@functools.cache
def _generate(loads: str, work: str, numbers: int, words: int, capacity: int) -> CudaKernel:
    text = f"""
__global__ void for_each(
    const double* table, const __grid_constant__ List<{words}, {capacity}> list) {{
  const int own = list.own();
  const auto& item = list.at[own];
  const double* numbers = table + own * {numbers};
  const i64 first = first_element(item);
  {loads}
  #pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {{
    const i64 i = first + k * {THREADS};
    if (i >= item.size) return;
    {work}
  }}
}}
"""
    return cuda_kernel(source("common.cuh") + source("multi_tensor.cuh") + text, "for_each")


def _for_each_kernel(op: ForEach, capacity: int) -> CudaKernel:
    """All loads come first, so it may work in place, and many are in flight."""
    body, loads, work, names = op.body, [], [], {}
    for index, value in enumerate(body.inputs):
        if value.spec == NUMBER:
            names[value] = f"in{index}"
            loads.append(f"const double in{index} = numbers[{index}];")
        else:
            names[value], type_ = f"in{index}[k]", c_type(value.dtype)
            place = f"min(first + k * {THREADS}, item.size - 1)"
            load = f"in{index}[k] = ((const {type_}*)item.words[{index - op.numbers}])[{place}]"
            loads.append(
                f"{type_} in{index}[PER_THREAD]; for (int k = 0; k < PER_THREAD; ++k) {load};"
            )
    for node in body.nodes:
        name = names[node.outputs[0]] = f"step{len(names)}"
        work.append(statement(node, name, [names[value] for value in node.inputs]))
    arrays = len(body.inputs) - op.numbers
    for index, (_, value) in enumerate(body.updates, arrays):
        work.append(f"(({c_type(value.dtype)}*)item.words[{index}])[i] = {names[value]};")
    words = arrays + len(body.updates)
    return _generate("\n  ".join(loads), "\n    ".join(work), op.numbers, words, capacity)


def cuda_for_each(op: ForEach, call: Call) -> Plan:
    sizes = [group[0].size for group in op.groups(call.inputs[1:])]
    reads, writes = len(op.body.inputs) - op.numbers, len(op.updated)
    items = _List(sizes, reads + writes)
    function = _for_each_kernel(op, items.capacity)

    def run(table: Buffer, *buffers: Buffer) -> None:
        addresses = np.array([buffer.data.ptr for buffer in buffers], int64)
        inputs, outputs = np.split(addresses, [len(sizes) * reads])
        rows = np.hstack([inputs.reshape(-1, reads), outputs.reshape(-1, writes)]).tolist()
        for first, grid, argument in items.launches(rows):
            function.launch(grid, THREADS, (table[first:], argument))

    return Plan(run, capturable=True, in_place=op.in_place(call.inputs))


def cuda_all_finite(op: AllFinite, call: Call) -> Plan:
    set_flag, checks = filler(call.outputs[0]), []
    for dtype in dict.fromkeys(spec.dtype for spec in call.inputs):
        places = [index for index, spec in enumerate(call.inputs) if spec.dtype == dtype]
        items = _List([call.inputs[index].size for index in places], 1)
        function = kernel("multi_tensor.cu", "clear_unless_finite", dtype, items.capacity)
        checks.append((places, items, function))

    def run(*buffers: Buffer) -> None:
        set_flag(1, buffers[-1])
        for places, items, function in checks:
            for _, grid, argument in items.launches(
                [[buffers[index].data.ptr] for index in places]
            ):
                function.launch(grid, THREADS, (argument, buffers[-1]))

    return Plan(run, capturable=True)


def cuda_repack(op: Repack, call: Call) -> Plan:
    require_int32(call)
    require(len({spec.dtype for spec in call.inputs}) == 1, "the arrays' dtypes differ")
    items = _List([spec.size for spec in call.outputs], 7)
    function = kernel("multi_tensor.cu", "repack", call.inputs[0].dtype, op.dtype, items.capacity)

    def run(*buffers: Buffer) -> None:
        pairs = zip(buffers, buffers[len(call.inputs) :])
        rows = [[x.data.ptr, y.data.ptr, *x.shape, *y.shape[1:]] for x, y in pairs]
        for _, grid, argument in items.launches(rows):
            function.launch(grid, THREADS, (argument,))

    return Plan(run, capturable=True)


implement(ForEach, "gpu", cuda_for_each)
implement(AllFinite, "gpu", cuda_all_finite)
implement(Repack, "gpu", cuda_repack)
