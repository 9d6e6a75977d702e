"""Many arrays in one launch: an optimizer's step, its overflow check, packing and joins."""

import dataclasses
import itertools
import math

import numpy as np

from ...backends import Buffer
from ...base.dtypes import float64, int64
from ...codegen.index import Affine, axis
from ...codegen.loop import Array, Loop, load, store
from ...codegen.lowering import lower
from ...ir import Graph, trace
from ..core.kernels import Call, Plan, implement
from ..primitives.fused import Fused
from ..primitives.movement import Concat
from ..primitives.multi_tensor import AllFinite, ForEach
from ..primitives.relayout import Repack
from .launch import THREADS, blocks, kernel, struct
from .loops import batch_plan, filler

_PER_BLOCK, _CAPACITY = 32 * THREADS, 512  # as in all_finite.cu


def cuda_for_each(op: ForEach, call: Call) -> Plan:
    """A group's slots are its numbers, which the table serves, its arrays and its results."""
    step, loops = Fused(Graph(op.body.inputs, op.body.results)), []
    results = iter(range(len(call.inputs), len(call.inputs) + len(call.outputs)))
    for row, group in enumerate(op.groups(range(1, len(call.inputs)))):
        arrays = [call.inputs[slot].with_shape([call.inputs[slot].size]) for slot in group]
        body = trace(step.definition, [x.spec for x in op.body.inputs[: op.numbers]] + arrays)
        numbers = {
            x: load(Array(0, float64), Affine(constant=row * op.numbers + column))
            for column, x in enumerate(body.inputs[: op.numbers])
        }
        slots = [*[0] * op.numbers, *group, *itertools.islice(results, len(op.updated))]
        loops.append((lower(body, numbers), slots))
    return dataclasses.replace(batch_plan(loops, call), in_place=op.in_place(call.inputs))


def cuda_repack(op: Repack, call: Call) -> Plan:
    loops = [
        (lower(trace(Repack((shape,), op.dtype), [x])), (slot, len(call.inputs) + slot))
        for slot, (x, shape) in enumerate(zip(call.inputs, op.shapes))
    ]
    return batch_plan(loops, call)


def cuda_concat(op: Concat, call: Call) -> Plan:
    """A loop for each part, which stores at its place in each row of the result."""
    (out,), loops, start = call.outputs, [], 0
    rows, width = math.prod(out.shape[: op.axis]), math.prod(out.shape[op.axis :])
    for slot, part in enumerate(call.inputs):
        own = part.size // rows
        row, column = axis(own, rows), axis(1, own)
        element = load(Array(0, out.dtype), Affine({row: own, column: 1}))
        moved = store(Array(1, out.dtype), Affine({row: width, column: 1}, start), element)
        axes = [row] * (rows > 1) + [column] * (own > 1)
        loops.append((Loop(axes, [moved]), (slot, len(call.inputs))))
        start += own
    return batch_plan(loops, call)


def cuda_all_finite(op: AllFinite, call: Call) -> Plan:
    set_flag, checks = filler(call.outputs[0], call), []
    for dtype in dict.fromkeys(spec.dtype for spec in call.inputs):
        slots = [slot for slot, spec in enumerate(call.inputs) if spec.dtype == dtype]
        function = kernel("all_finite.cu", "clear_unless_finite", dtype)
        checks += [(function, slots[at : at + _CAPACITY]) for at in range(0, len(slots), _CAPACITY)]

    def run(*buffers: Buffer) -> None:
        set_flag(1, buffers[-1])
        for function, slots in checks:
            sizes = [call.inputs[slot].size for slot in slots]
            *starts, grid = itertools.accumulate((blocks(n, _PER_BLOCK) for n in sizes), initial=0)
            items = np.full((3, _CAPACITY), grid, int64)
            items[:, : len(slots)] = starts, sizes, [buffers[slot].data.ptr for slot in slots]
            function.launch(grid, THREADS, (struct(items, int64), buffers[-1]))

    return Plan(run, capturable=True)


implement(ForEach, "gpu", cuda_for_each)
implement(AllFinite, "gpu", cuda_all_finite)
implement(Repack, "gpu", cuda_repack)
implement(Concat, "gpu", cuda_concat)
