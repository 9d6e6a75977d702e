"""Chains of pointwise functions in NumPy, a chunk at a time, so that only their ends leave the
processor's cache: fused nodes, and an optimizer's step.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...ir import NUMBER, Node, Value, walk
from ..core.kernels import Call, Decline, Plan, implement, require
from ..primitives.fused import Fused, is_chunkable
from ..primitives.multi_tensor import ForEach
from ..primitives.pointwise import Pointwise
from ..primitives.reduction import Reduce
from ..primitives.views import Alias, unreshaped
from .pointwise import into, may_overwrite
from .reduction import sum_rows

CHUNK = 1 << 15  # elements
_SLOT_BYTES = 8 * CHUNK


def _kernel(node: Node) -> Callable[..., Any]:
    op = node.op
    if not isinstance(op, Pointwise):  # it only moves its operand
        return lambda x, out: np.copyto(out, x, "unsafe")
    try:
        return into(op, [value.spec for value in node.inputs], node.outputs[0].dtype)
    except Decline:
        return lambda *buffers: op.compute(np, buffers[:-1], buffers[-1:])


class _Chain:
    """Nodes on flat arrays. What is not given lies in a slot of the workspace."""

    def __init__(
        self, nodes: Sequence[Node], results: Sequence[Value], first_slot: int = 0
    ) -> None:
        self._numbers = [node for node in nodes if node.outputs[0].spec == NUMBER]
        steps = [node for node in nodes if not isinstance(node.op, Alias)]
        self._steps = [
            (_kernel(node), [*map(unreshaped, node.inputs), node.outputs[0]]) for node in steps
        ]
        last = {value: index for index, (_, values) in enumerate(self._steps) for value in values}
        self._slots: dict[Value, int] = {}
        self.slots, free = first_slot, list[int]()
        for index, (_, (*operands, output)) in enumerate(self._steps):
            self._slots[output] = free.pop() if free else self.slots
            self.slots = max(self.slots, self._slots[output] + 1)
            dying = (v for v in set(operands) if last[v] == index and v not in results)
            free += [self._slots[value] for value in dying if value in self._slots]

    def bind(self, numbers: Mapping[Value, float]) -> dict[Value, Buffer]:
        """The numbers, with those that follow from them."""
        known = dict(numbers)
        for node in self._numbers:
            assert isinstance(node.op, Alias)
            known[node.outputs[0]] = node.op.resolve(*(known[value] for value in node.inputs))
        return known

    def scratch(self, workspace: Buffer, size: int) -> dict[Value, Buffer]:
        return {value: _slot(workspace, index, value, size) for value, index in self._slots.items()}

    def run(self, known: Mapping[Value, Buffer]) -> None:
        for kernel, values in self._steps:
            kernel(*[known[value] for value in values])


def _slot(workspace: Buffer, index: int, value: Value, size: int) -> Buffer:
    return np.ndarray(size, value.dtype, workspace, index * _SLOT_BYTES)


def chunked_fused(op: Fused, call: Call) -> Plan:
    graph = op.body
    steps = [node for node in graph.nodes if not isinstance(node.op, Alias)]
    require(all(is_chunkable(node, 1) for node in steps), "it takes functions and sums of rows")
    sums = [node for node in steps if isinstance(node.op, Reduce)]
    summed = [unreshaped(node.inputs[0]) for node in sums]
    stored = [y for y in graph.outputs if y.node not in sums]
    early = walk([*stored, *summed], set(graph.inputs))
    require(
        steps != sums and set(sums).isdisjoint(early),
        "it takes functions before sums, not after them",
    )
    size = (summed or stored)[0].size
    require(all(node.outputs[0].size == size for node in steps if node not in sums), "sizes differ")
    arrays = [value for value in graph.inputs if value.spec != NUMBER]
    repeated = [value for value in arrays if value.size < size]
    period = math.lcm(*(v.size for v in (*repeated, *(node.outputs[0] for node in sums))))
    require(period <= CHUNK, "a row is longer than a chunk")
    chunk = CHUNK // period * period
    require(
        all(
            x.dtype == node.outputs[0].dtype and x.dtype.itemsize > 2
            for x, node in zip(summed, sums)
        ),
        "it would have to convert",
    )
    chain = _Chain(early, [*stored, *summed], len(repeated) + len(summed))
    streamed = [value for value in (*arrays, *stored) if value not in repeated]

    def run(*buffers: Buffer) -> None:
        given, workspace = dict(zip((*graph.inputs, *graph.outputs), buffers)), buffers[-1]
        numbers = {value: given[value] for value in graph.inputs if value.spec == NUMBER}
        steady = [
            _slot(workspace, index, value, chunk) for index, value in enumerate(repeated + summed)
        ]
        for value, buffer in zip(repeated, steady):
            buffer.reshape(-1, value.size)[...] = given[value].reshape(-1)
        totals = steady[len(repeated) :]
        for total in totals:
            total.fill(0)
        flat, known = {value: given[value].reshape(-1) for value in streamed}, {}
        for start in range(0, size, chunk):
            count = min(chunk, size - start)
            if not start or count < chunk:
                known = numbers | chain.scratch(workspace, count)
                known |= {value: buffer[:count] for value, buffer in zip(repeated, steady)}
            known.update((value, whole[start : start + count]) for value, whole in flat.items())
            chain.run(known)
            for value, total in zip(summed, totals):
                np.add(total[:count], known[value], out=total[:count])
        for node, total in zip(sums, totals):
            out = given[node.outputs[0]].reshape(-1)
            sum_rows(total.reshape(-1, out.size), out)

    last = [node for node in early if not isinstance(node.op, Alias)][-1]
    return Plan(run, max(chain.slots, 1) * _SLOT_BYTES, in_place=_in_place(op, last, summed))


def _in_place(op: Fused, last: Node, summed: Sequence[Value]) -> frozenset[tuple[int, int]]:
    """The last function of a chain may overwrite an input, as it might if it stood alone."""
    (y,), function, read = last.outputs, last.op, list(map(unreshaped, last.inputs))
    if y not in op.body.outputs or not isinstance(function, Pointwise):
        return frozenset()
    return frozenset(
        (op.body.outputs.index(y), position)
        for position, x in enumerate(op.body.inputs)
        if x.spec != NUMBER and (x.size, x.dtype) == (y.size, y.dtype) and x not in summed
        if all(may_overwrite(function, index) for index, operand in enumerate(read) if operand is x)
    )


def chunked_for_each(op: ForEach, call: Call) -> Plan:
    body, count = op.body, len(call.inputs)
    chain = _Chain(body.nodes, body.results)
    numbers = body.inputs[: op.numbers]
    arrays = body.inputs[op.numbers :]

    def run(*buffers: Buffer) -> None:
        targets, workspace = iter(buffers[count:]), buffers[-1]
        whole = chain.scratch(workspace, CHUNK)
        for row, group in zip(buffers[0].tolist(), op.groups(buffers[1:count])):
            constants = chain.bind(dict(zip(numbers, row)))
            sources = [array.reshape(-1) for array in group]
            results = [(value, next(targets).reshape(-1)) for value in body.results]
            for start in range(0, len(sources[0]), CHUNK):
                parts = [source[start : start + CHUNK] for source in sources]
                size = len(parts[0])
                known = constants | (whole if size == CHUNK else chain.scratch(workspace, size))
                known.update(zip(arrays, parts))
                chain.run(known)
                for value, target in results:
                    target[start : start + CHUNK] = known[value]

    return Plan(run, chain.slots * _SLOT_BYTES, in_place=op.in_place(call.inputs))


implement(Fused, "cpu", chunked_fused)
implement(ForEach, "cpu", chunked_for_each)
