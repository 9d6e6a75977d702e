"""Generated kernels: for a fused group, for a large node alone, and for many arrays at once."""

import dataclasses
import functools
import struct
from collections.abc import Callable, Sequence

from ...backends import Buffer, llvm, threads
from ...backends.device import Device, host_address
from ...base.dtypes import DType, is_float
from ...codegen.batches import Batch, concat_loops, for_each_loops, repack_loops
from ...codegen.index import count
from ...codegen.llvm import Kernel
from ...codegen.llvm_operations import calls_library, is_printable, operand
from ...codegen.loop import Loop
from ...codegen.lowering import LOOPS, is_fusible, lower, lower_by_parts
from ...codegen.scalar import Scalar, in_order
from ...codegen.tasks import Tasks
from ...ir import Graph, Node, Op, trace
from ..core.kernels import Call, Decline, Plan, implement, require
from ..primitives.fused import Fused
from ..primitives.movement import Concat
from ..primitives.multi_tensor import ForEach
from ..primitives.pointwise import Function, Pointwise, number_as
from ..primitives.reduction import Softmax
from ..primitives.relayout import Repack
from ..primitives.signs import PackSigns, UnpackSigns

_WORTH_THREADS = 1 << 18  # operations; waking the threads takes a few microseconds


@functools.cache
def _formula(function: Function, dtype: DType, operands: int) -> list[Scalar]:
    return in_order([function.element([operand(dtype, at) for at in range(operands)])])


def _scalars(node: Node) -> list[Scalar]:
    if not isinstance(node.op, Pointwise):
        return []
    dtype = node.op.working_dtype([x.spec for x in node.inputs])
    return _formula(node.op.function, dtype, len(node.inputs))


def is_compilable(node: Node) -> bool:
    """Whether LLVM can print the node. A user's `ops.Function` has no formula, so it cannot."""
    is_packed = isinstance(node.op, PackSigns | UnpackSigns)
    return is_fusible(node) and not is_packed and all(map(is_printable, _scalars(node)))


def _require_compiler(call: Call) -> None:
    require(call.options.llvm, "MINIMX_LLVM is 0")
    if isinstance(reason := llvm.load(), str):
        raise Decline(reason)


def require_large(call: Call) -> None:
    largest = max(spec.size for spec in (*call.inputs, *call.outputs))
    require(largest >= Device.least_compiled, "the arrays are small")
    _require_compiler(call)


def _require_printable(body: Graph) -> None:
    scalars = (x for node in body.nodes for x in _scalars(node))
    require(all(map(is_printable, scalars)), "it has a function that only NumPy computes")


def _job(tasks: Tasks, slots: Sequence[int]) -> Callable[[Sequence[Buffer]], bytes]:
    """Compile a loop, and return the function that packs its job for backends/threads.py."""
    compiler = llvm.compiler()
    kernel = Kernel(tasks, compiler.lanes)
    head = len(kernel.words) + 3, compiler.address(kernel.text), tasks.count
    constants = [*head, *(word.constant for word in kernel.words)]
    codes = (
        "d" if word.dtype is not None and is_float(word.dtype) else "q" for word in kernel.words
    )
    pack = struct.Struct("qQq" + "".join(codes)).pack
    varying = [
        (at, slots[word.slot], word.dtype)
        for at, word in enumerate(kernel.words, len(head))
        if word.slot is not None
    ]

    def packed(buffers: Sequence[Buffer]) -> bytes:
        words = constants.copy()
        for at, slot, dtype in varying:
            words[at] = (
                host_address(buffers[slot]) if dtype is None else number_as(buffers[slot], dtype)
            )
        return pack(*words)

    return packed


def _launch(batch: Sequence[tuple[Tasks, Sequence[int]]], call: Call) -> Callable[..., None]:
    jobs, head = [_job(*item) for item in batch], struct.pack("q", len(batch))
    work = sum(count(tasks.loop.axes) * len(tasks.loop.early) for tasks, _ in batch)
    run = threads.team(call.options.onednn) if work >= _WORTH_THREADS else threads.run_alone
    return lambda *buffers: run(b"".join([head, *[job(buffers) for job in jobs]]))


def loop_plan(loop: Loop, call: Call) -> Plan:
    slots = range(len(call.inputs) + len(call.outputs) + 1)
    tasks, in_place = Tasks(loop, slots[-1]), loop.in_place(call.inputs, call.outputs)
    main = _launch([(tasks, slots)], call)
    if not loop.totals:
        return Plan(main, in_place=in_place)
    finish = _launch([(tasks.finish(), slots)], call)

    def run(*buffers: Buffer) -> None:
        main(*buffers)
        finish(*buffers)

    return Plan(run, tasks.workspace_bytes, in_place=in_place)


def batch_plan(loops: Batch, call: Call) -> Plan:
    return Plan(_launch([(Tasks(loop, len(slots)), slots) for loop, slots in loops], call))


def llvm_loop(op: Op, call: Call) -> Plan:
    require_large(call)
    body = trace(op.definition if isinstance(op, Softmax) else op.outputs, call.inputs)
    _require_printable(body)
    scalars = (x for node in body.nodes for x in _scalars(node))
    require(not any(map(calls_library, scalars)), "NumPy has this function for whole vectors")
    return loop_plan(lower(body), call)


def llvm_fused(op: Fused, call: Call) -> Plan:
    _require_compiler(call)
    _require_printable(op.body)
    if call.outputs[0].size >= Device.least_compiled and (parts := lower_by_parts(op.body)):
        slots = range(len(call.inputs) + len(call.outputs))
        return batch_plan([(loop, slots) for loop in parts], call)
    return loop_plan(lower(op.body), call)


def llvm_for_each(op: ForEach, call: Call) -> Plan:
    """An optimizer's step. It is compiled even for small arrays, since it runs so often."""
    _require_compiler(call)
    _require_printable(op.body)
    plan = batch_plan(for_each_loops(op, call), call)
    return dataclasses.replace(plan, in_place=op.in_place(call.inputs))


def llvm_repack(op: Repack, call: Call) -> Plan:
    require_large(call)
    return batch_plan(repack_loops(op, call), call)


def llvm_concat(op: Concat, call: Call) -> Plan:
    require_large(call)
    return batch_plan(concat_loops(op, call), call)


implement(Fused, "cpu", llvm_fused)
implement(ForEach, "cpu", llvm_for_each)
implement(Repack, "cpu", llvm_repack)
implement(Concat, "cpu", llvm_concat)
for _kind in {*LOOPS, Softmax} - {PackSigns, UnpackSigns}:
    implement(_kind, "cpu", llvm_loop)
