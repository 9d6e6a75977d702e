"""Operators of many arrays as a loop for each, which a device then starts together."""

import itertools
import math
from collections.abc import Sequence

from ..base.dtypes import float64
from ..ir import Graph, trace
from ..ops.core.kernels import Call
from ..ops.primitives.fused import Fused
from ..ops.primitives.movement import Concat
from ..ops.primitives.multi_tensor import ForEach
from ..ops.primitives.relayout import Repack
from .index import Affine, axis
from .loop import Array, Loop, load, store
from .lowering import lower

Batch = list[tuple[Loop, Sequence[int]]]  # each with the call's buffer for each of its slots


def for_each_loops(op: ForEach, call: Call) -> Batch:
    """A loop for each group of arrays, which loads its numbers from its row of the table."""
    step, loops = Fused(Graph(op.body.inputs, op.body.results)), Batch()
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
    return loops


def repack_loops(op: Repack, call: Call) -> Batch:
    return [
        (lower(trace(Repack((shape,), op.dtype), [x])), (slot, len(call.inputs) + slot))
        for slot, (x, shape) in enumerate(zip(call.inputs, op.shapes))
    ]


def concat_loops(op: Concat, call: Call) -> Batch:
    """A loop for each part, which copies it to its columns of the result."""
    (out,), loops, start = call.outputs, Batch(), 0
    rows, width = math.prod(out.shape[: op.axis]), math.prod(out.shape[op.axis :])
    for slot, part in enumerate(call.inputs):
        own = part.size // rows
        row, column = axis(own, rows), axis(1, own)
        element = load(Array(0, out.dtype), Affine({row: own, column: 1}))
        moved = store(Array(1, out.dtype), Affine({row: width, column: 1}, start), element)
        axes = [row] * (rows > 1) + [column] * (own > 1)
        loops.append((Loop(axes, [moved]), (slot, len(call.inputs))))
        start += own
    return loops
