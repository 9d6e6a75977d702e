"""Pointwise functions and the movement of elements on the GPU."""

import itertools

from ...backends import Buffer
from ..core.kernels import Call, Plan, implement
from ..primitives.movement import Broadcast, Concat, Fill, Slice, Transpose, Unslice
from ..primitives.pointwise import Pointwise
from .strided import Access, StridedMap, broadcast, copier, dense, filler, sliced


def cuda_pointwise(op: Pointwise, call: Call) -> Plan:
    (out,) = call.outputs
    operands = [broadcast(spec, out.ndim) for spec in call.inputs]
    working = op.working_dtype(call.inputs)
    run = StridedMap(op.function.cuda, working, out.shape, operands, dense(out))
    return Plan(run, capturable=True, in_place=call.elementwise())


def cuda_fill(op: Fill, call: Call) -> Plan:
    return Plan(filler(op.spec), capturable=True)


def cuda_copy(op: Broadcast | Transpose | Slice, call: Call) -> Plan:
    (x,), (out,) = call.inputs, call.outputs
    if isinstance(op, Transpose):
        source: Access | None = Access(x.dtype, tuple(dense(x).strides[axis] for axis in op.axes))
    else:
        source = sliced(x, op.ranges) if isinstance(op, Slice) else broadcast(x, out.ndim)
    assert source is not None
    return Plan(copier(out.shape, source, dense(out)), capturable=True)


def cuda_unslice(op: Unslice, call: Call) -> Plan:
    (x,), (out,) = call.inputs, call.outputs
    clear, place = filler(out), copier(x.shape, dense(x), sliced(out, op.ranges))

    def run(source: Buffer, target: Buffer) -> None:
        clear(0, target)
        place(source, target)

    return Plan(run, capturable=True)


def cuda_concat(op: Concat, call: Call) -> Plan:
    whole = dense(call.outputs[0])
    starts = itertools.accumulate((part.shape[op.axis] for part in call.inputs), initial=0)
    copies = [
        copier(part.shape, dense(part), whole._replace(offset=start * whole.strides[op.axis]))
        for part, start in zip(call.inputs, starts)
    ]

    def run(*buffers: Buffer) -> None:
        for copy, part in zip(copies, buffers):
            copy(part, buffers[-1])

    return Plan(run, capturable=True)


implement(Pointwise, "gpu", cuda_pointwise)
implement(Fill, "gpu", cuda_fill)
for _moving in (Broadcast, Transpose, Slice):
    implement(_moving, "gpu", cuda_copy)
implement(Unslice, "gpu", cuda_unslice)
implement(Concat, "gpu", cuda_concat)
