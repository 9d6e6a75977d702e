"""Many arrays in one launch: an optimizer's step, its overflow check, packing and joins."""

import dataclasses
import itertools

import numpy as np

from ...backends import Buffer
from ...base.dtypes import int64
from ...codegen.batches import concat_loops, for_each_loops, repack_loops
from ..core.kernels import Call, Plan, implement
from ..primitives.movement import Concat
from ..primitives.multi_tensor import AllFinite, ForEach
from ..primitives.relayout import Repack
from .launch import THREADS, blocks, kernel, struct
from .loops import batch_plan, filler

_PER_BLOCK, _CAPACITY = 32 * THREADS, 512  # as in all_finite.cu


def cuda_for_each(op: ForEach, call: Call) -> Plan:
    plan = batch_plan(for_each_loops(op, call), call)
    return dataclasses.replace(plan, in_place=op.in_place(call.inputs))


def cuda_repack(op: Repack, call: Call) -> Plan:
    return batch_plan(repack_loops(op, call), call)


def cuda_concat(op: Concat, call: Call) -> Plan:
    return batch_plan(concat_loops(op, call), call)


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
