"""An optimizer's step for all its tensors in one launch, generated from the step's graph."""

import functools
import itertools

import numpy as np

from ...backends import Buffer
from ...backends.nvrtc import CudaKernel, cuda_kernel
from ...base.dtypes import float64, int64
from ...ir import NUMBER
from ..alias import Number
from ..plan import Call, Plan, implement
from ..pointwise import NumberMath, Pointwise
from ..update import ForEach
from .launch import THREADS, blocks, c_type, source, struct
from .strided import OPERAND_NAMES

_PER_BLOCK = 4 * THREADS
_ARGUMENT_BYTES = 32000  # what a launch may pass by value


def _statements(op: ForEach) -> list[str]:
    """C++ for element `i` of one group. All loads come first, so it may work in place."""
    body, lines = op.body, []
    names = {value: f"in{at}" for at, value in enumerate(body.inputs)}
    for at, value in enumerate(body.inputs):
        if value.spec == NUMBER:
            lines.append(f"const double in{at} = numbers[{at}];")
        else:
            array = f"((const {c_type(value.dtype)}*)group.arrays[{at - op.numbers}])"
            lines.append(f"const auto in{at} = {array}[i];")
    for node in op.nodes():
        (value,), step = node.outputs, node.op
        names[value] = name = f"step{len(names)}"
        if isinstance(step, Number):
            lines.append(f"const double {name} = {float(step.value).hex()};")
            continue
        assert isinstance(step, Pointwise | NumberMath), f"{step.title} is not pointwise"
        specs = [operand.spec for operand in node.inputs]
        working = step.working_dtype(specs) if isinstance(step, Pointwise) else float64
        result = c_type(float64 if value.spec == NUMBER else value.dtype)
        operands = (f"{n} = convert<T>({names[v]})" for n, v in zip(OPERAND_NAMES, node.inputs))
        lines.append(
            f"{result} {name}; {{ using T = {c_type(working)}; const T {', '.join(operands)}; "
            f"{name} = convert<{result}>({step.function.cuda}); }}"
        )
    for at, (_, value) in enumerate(body.updates, len(body.inputs) - op.numbers):
        lines.append(f"(({c_type(value.dtype)}*)group.arrays[{at}])[i] = {names[value]};")
    return lines


@functools.cache
def _generate(statements: str, numbers: int, arrays: int, capacity: int) -> CudaKernel:
    text = f"""
struct Group {{ i64 first_block, size; void* arrays[{arrays}]; }};
struct Groups {{ Group at[{capacity}]; }};

__global__ void for_each(const double* table, const __grid_constant__ Groups groups, int count) {{
  int low = 0;
  for (int high = count; high - low > 1;) {{
    const int middle = (low + high) / 2;
    if (groups.at[middle].first_block <= blockIdx.x) low = middle; else high = middle;
  }}
  const Group& group = groups.at[low];
  const double* numbers = table + low * {numbers};
  const i64 start = (blockIdx.x - group.first_block) * {_PER_BLOCK};
  for (i64 i = start + threadIdx.x; i < min(start + {_PER_BLOCK}, group.size); i += {THREADS}) {{
    {statements}
  }}
}}
"""
    return cuda_kernel(source("common.cuh") + text, "for_each")


def cuda_for_each(op: ForEach, call: Call) -> Plan:
    sizes = [group[0].size for group in op.groups(call.inputs[1:])]
    reads, writes = len(op.body.inputs) - op.numbers, len(op.updated)
    most = _ARGUMENT_BYTES // (8 * (2 + reads + writes))
    capacity = min(blocks(len(sizes), 32) * 32, most)
    function = _generate("\n    ".join(_statements(op)), op.numbers, reads + writes, capacity)

    def run(table: Buffer, *buffers: Buffer) -> None:
        addresses = np.array([buffer.data.ptr for buffer in buffers], int64)
        inputs, outputs = np.split(addresses, [len(sizes) * reads])
        arrays = np.hstack([inputs.reshape(-1, reads), outputs.reshape(-1, writes)])
        for first in range(0, len(sizes), capacity):
            part = sizes[first : first + capacity]
            starts = [0, *itertools.accumulate(blocks(size, _PER_BLOCK) for size in part)]
            groups = np.zeros((capacity, 2 + reads + writes), int64)
            groups[: len(part)] = np.column_stack([starts[:-1], part, arrays[first:][:capacity]])
            arguments = table[first:], struct(groups, int64), np.int32(len(part))
            function.launch(starts[-1], THREADS, arguments)

    return Plan(run, capturable=True, in_place=op.in_place(call.inputs))


implement(ForEach, "gpu", cuda_for_each)
