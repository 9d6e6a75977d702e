"""Pointwise functions and the movement of elements on the GPU."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ...backends import Buffer, get_device
from ...base.dtypes import float32, float64
from ...base.settings import determinism_enforced
from ...ir import Spec
from ..gather import ScatterAdd, Take
from ..movement import Broadcast, Concat, Constant, Fill, Iota, Slice, Transpose, Unslice, replaced
from ..plan import Call, Plan, implement, reference_on_host, require
from ..pointwise import Pointwise
from ..randomness import Uniform
from .launch import THREADS, blocks, kernel, one_launch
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


def cuda_constant(op: Constant, call: Call) -> Plan:
    """The values go to the GPU on the first run, which is never a capture."""
    device = functools.partial(get_device, call.device, call.device_id)
    resident = functools.cache(lambda: device().copy(op.array()))
    return Plan(lambda out: device().write(out, resident()), capturable=True)


def cuda_iota(op: Iota, call: Call) -> Plan:
    return one_launch(kernel("generate.cu", "iota"), op.size, np.int64(op.size))


def cuda_philox(op: Uniform, call: Call) -> Plan:
    size, per_thread = op.spec.size, 32 // op.spec.dtype.itemsize
    function = kernel("generate.cu", "uniform", op.spec.dtype)
    return one_launch(function, blocks(size, per_thread), np.int64(size), np.int64(op.draw))


def _gather_sizes(table: Spec, indices: Spec, axis: int) -> Sequence[np.int64]:
    inner = table.with_shape(table.shape[axis + 1 :]).size
    total = table.with_shape(replaced(table.shape, axis, indices.size)).size
    return [np.int64(n) for n in (total, table.shape[axis], indices.size, inner)]


def cuda_take(op: Take, call: Call) -> Plan:
    sizes = _gather_sizes(call.inputs[0], call.inputs[1], op.axis)
    return one_launch(kernel("gather.cu", "take", call.inputs[0].dtype), int(sizes[0]), *sizes)


def atomic_scatter_add(op: ScatterAdd, call: Call) -> Plan:
    (out,) = call.outputs
    require(not determinism_enforced(), "atomic sums come in no fixed order")
    require(out.dtype in (float32, float64), "it takes float32 and float64")
    sizes = _gather_sizes(out, call.inputs[1], op.axis)
    clear, add = filler(out), kernel("gather.cu", "scatter_add", out.dtype)

    def run(*buffers: Buffer) -> None:
        clear(0, buffers[-1])
        add.launch(blocks(int(sizes[0])), THREADS, (*buffers, *sizes))

    return Plan(run, capturable=True)


def scatter_add_on_host(op: ScatterAdd, call: Call) -> Plan:
    require(determinism_enforced(), "only MXNET_ENFORCE_DETERMINISM asks for it")
    return reference_on_host(op, call)


implement(Pointwise, "gpu", cuda_pointwise)
implement(Fill, "gpu", cuda_fill)
for _moving in (Broadcast, Transpose, Slice):
    implement(_moving, "gpu", cuda_copy)
implement(Unslice, "gpu", cuda_unslice)
implement(Concat, "gpu", cuda_concat)
implement(Constant, "gpu", cuda_constant)
implement(Iota, "gpu", cuda_iota)
implement(Uniform, "gpu", cuda_philox)
implement(Take, "gpu", cuda_take)
implement(ScatterAdd, "gpu", atomic_scatter_add, scatter_add_on_host)
