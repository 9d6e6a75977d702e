"""Generated kernels: for a fused group, and for each of its kinds of node when that is alone."""

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...backends.nvrtc import CudaKernel, cuda_kernel
from ...base.dtypes import int64, is_float
from ...codegen.cuda import Kernel
from ...codegen.loop import Loop
from ...codegen.lowering import LOOPS, lower, lower_by_parts
from ...codegen.tiling import THREADS, Tiling
from ...ir import NUMBER, Op, Spec, Value, trace
from ..core.kernels import Call, Plan, implement
from ..primitives.fused import Fused
from ..primitives.movement import full
from ..primitives.pointwise import number_as
from ..primitives.reduction import Softmax
from .launch import blocks, multiprocessors, source, with_includes

_NULL = bytes(8)
_ABREAST = 8  # as in loop.cuh
_WORTH_SPLITTING = 1 << 20  # elements, into several launches
_ARGUMENT_BYTES = 32000  # what a launch may pass by value


class _Printed:
    """A loop's text, and its `Arguments` for given buffers."""

    def __init__(self, loop: Loop, call: Call, batch: bool = False) -> None:
        self.tiling = Tiling(loop, multiprocessors(call), batch)
        kernel = Kernel(self.tiling)
        self.text, self._words = source("common.cuh") + with_includes(kernel.text), kernel.words
        codes = (
            "Q" if dtype is None else "d" if is_float(dtype) else "q" for _, dtype in self._words
        )
        self._pack = struct.Struct("".join(codes)).pack
        self._sizes = np.array(kernel.grid + kernel.sizes, kernel.index_dtype).tobytes()
        self.nbytes = 8 * len(self._words) + len(self._sizes)

    def function(self, name: str) -> CudaKernel:
        return cuda_kernel(self.text, name, exact=True)

    def arguments(self, buffers: Sequence[Buffer]) -> bytes:
        words = [
            buffers[slot].data.ptr if dtype is None else number_as(buffers[slot], dtype)
            for slot, dtype in self._words
        ]
        return self._pack(*words) + self._sizes


def loop_plan(loop: Loop, call: Call) -> Plan:
    printed = _Printed(loop, call)
    tiling, pack = printed.tiling, printed.arguments
    main = printed.function("loop<0>").launcher(tiling.blocks, tiling.threads)
    if tiling.parts == 1:
        in_place = loop.in_place(call.inputs, call.outputs)
        return Plan(lambda *buffers: main(pack(buffers), _NULL), 0, True, in_place)
    finish = printed.function("finish_loop").launcher(blocks(tiling.results, _ABREAST), THREADS)

    def run(*buffers: Buffer) -> None:
        arguments, partials = pack(buffers), buffers[-1].data.ptr.to_bytes(8, "little")
        main(arguments, partials)
        finish(arguments, partials)

    workspace = 8 * len(loop.totals) * tiling.parts * tiling.results
    return Plan(run, workspace, capturable=True, in_place=loop.in_place(call.inputs, call.outputs))


def batch_plan(loops: Sequence[tuple[Loop, Sequence[int]]], call: Call) -> Plan:
    """Launch many loops, each with the buffers of its slots. Those of one text share a launch."""
    alike: dict[str, list[tuple[_Printed, Sequence[int]]]] = {}
    for loop, slots in loops:
        printed = _Printed(loop, call, batch=True)
        alike.setdefault(printed.text, []).append((printed, slots))
    launches = []
    for items in alike.values():
        room = 1 << (_ARGUMENT_BYTES // (8 + items[0][0].nbytes)).bit_length() - 1
        capacity = min(room, 4 if len(items) <= 4 else 32 if len(items) <= 32 else room)
        starts = range(0, len(items), capacity)
        launches += [_batch(items[start : start + capacity], capacity) for start in starts]
    return _in_turn(launches)


def _in_turn(launches: Sequence[Callable[..., object]]) -> Plan:
    def run(*buffers: Buffer) -> None:
        for launch in launches:
            launch(*buffers)

    return Plan(run, capturable=True)


def _batch(items: Sequence[tuple[_Printed, Sequence[int]]], capacity: int) -> Callable[..., None]:
    first, spare = items[0][0], capacity - len(items)
    *starts, grid = itertools.accumulate((it.tiling.blocks for it, _ in items), initial=0)
    head, tail = np.array(starts + [grid] * spare, int64).tobytes(), bytes(spare * first.nbytes)
    function = first.function(f"loops<{capacity}>").launcher(grid, THREADS)

    def launch(*buffers: Buffer) -> None:
        parts = (it.arguments([buffers[slot] for slot in slots]) for it, slots in items)
        function(b"".join([head, *parts, tail]))

    return launch


def traced_plan(function: Callable[..., Any], inputs: Sequence[Spec], call: Call) -> Plan:
    """One kernel for what a function does with Values of these specs."""
    body = trace(function, inputs)
    outputs = tuple(y.spec for y in body.outputs)
    return loop_plan(lower(body), call._replace(inputs=tuple(inputs), outputs=outputs))


def filler(spec: Spec, call: Call) -> Callable[..., object]:
    """A function of a number and a buffer of this spec, which fills the buffer."""

    def fill(number: Value) -> Value:
        return full(spec, number)

    return traced_plan(fill, [NUMBER], call).run


def cuda_loop(op: Op, call: Call) -> Plan:
    return traced_plan(op.definition if isinstance(op, Softmax) else op.outputs, call.inputs, call)


def cuda_fused(op: Fused, call: Call) -> Plan:
    parts = lower_by_parts(op.body) if call.outputs[0].size >= _WORTH_SPLITTING else []
    if not parts:
        return loop_plan(lower(op.body), call)
    return _in_turn([loop_plan(loop, call).run for loop in parts])


implement(Fused, "gpu", cuda_fused)
for _kind in (*LOOPS, Softmax):
    implement(_kind, "gpu", cuda_loop)
