"""Branches and loops that are decided while a graph runs: primitives that hold other graphs.

A nested graph is pure. What it would write back becomes further outputs, and its random state is
a further input. So backward needs only the node's inputs: it computes the nested graph again,
with the same random numbers, and so with the same dropout masks.

The host reads each condition. So a GPU waits there, and a CUDA graph is split around the node.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ...backends import Buffer, Device, get_device
from ...base.dtypes import float64, int64, is_float
from ...base.errors import MXNetError, check
from ...execution.program import Program
from ...graph import pipeline
from ...graph.gradient import gradients
from ...ir import GENERATOR, Graph, Spec, Value, is_training, latest, trace, write_back
from ..core.kernels import Target
from ..core.options import CompileOptions, current_options
from ..core.primitive import Primitive
from ..primitives.collective import waits_for_devices
from ..primitives.movement import Fill, zeros
from ..primitives.random import uniform
from ..primitives.views import Number, WithGradient

Function: TypeAlias = Callable[..., Sequence[Value]]
Seeds: TypeAlias = Mapping[int, Value]  # the gradients of some outputs, by their positions


class DynamicShapeError(MXNetError):
    """A shape depends on data, so there can be no graph. A symbol then runs node by node."""


class Subprogram:
    """A graph without write-backs, which is compiled for a device when it first runs there."""

    def __init__(self, graph: Graph, options: CompileOptions, is_gradient: bool = False) -> None:
        check(
            not any(waits_for_devices(node.op) for node in graph.nodes),
            "SyncBatchNorm cannot wait for other contexts inside a loop or a branch",
        )
        self.graph, self._options, self._is_gradient = graph, options, is_gradient
        self._programs: dict[Device, Program] = {}

    def _compile(self, target: Target) -> Program:
        graph = self.graph
        if not self._is_gradient:
            graph = pipeline.before_gradient(graph, target, trains=False)
        return Program(pipeline.after_gradient(graph, target), target)

    def __call__(self, device: Device, inputs: Sequence[Buffer]) -> list[Buffer]:
        if device not in self._programs:
            self._programs[device] = self._compile(Target(device, self._options))
        outputs = [device.empty(value.spec) for value in self.graph.outputs]
        self._programs[device].run([*inputs, *outputs], may_overlap=False)
        return outputs

    def _gradients(self, seeds: Seeds) -> list[Value | None]:
        graph = self.graph
        pairs = [(graph.outputs[position], seed) for position, seed in seeds.items()]
        floats = [x for x in graph.inputs if is_float(x.dtype)]
        found = dict(zip(floats, gradients(pairs, floats, set(graph.inputs))))
        return list(map(found.get, graph.inputs))

    def _seeds(self, seeded: Collection[int]) -> Seeds:
        return {position: Value(self.graph.outputs[position].spec) for position in seeded}

    def reached(self, seeded: Collection[int]) -> set[int]:
        """The positions of the inputs that get a gradient from the outputs at these."""
        parts = self._gradients(self._seeds(seeded))
        return {position for position, part in enumerate(parts) if part is not None}

    def pullback(
        self, seeded: Collection[int], wanted: Sequence[int], summed: Collection[int] = ()
    ) -> Subprogram:
        """From the inputs and the gradients of some outputs to those of the wanted inputs.

        For each input that is `summed` it also takes a sum so far, to which it adds.
        """
        inputs, seeds = self.graph.inputs, self._seeds(seeded)
        parts, sums = self._gradients(seeds), {place: Value(inputs[place].spec) for place in summed}
        results = []
        for place in wanted:
            part = parts[place]
            part = zeros(inputs[place].spec) if part is None else part
            results.append(sums[place] + part if place in sums else part)
        graph = Graph((*inputs, *seeds.values(), *sums.values()), tuple(results))
        return Subprogram(graph, self._options, is_gradient=True)


class _Nesting(Primitive):
    def _operators(self) -> Iterator[Any]:
        for part in self.parameters().values():
            if isinstance(part, Subprogram):
                yield from (node.op for node in part.graph.nodes)

    is_pure: ClassVar[Any] = property(lambda self: all(op.is_pure for op in self._operators()))
    may_be_loss: ClassVar[Any] = property(
        lambda self: any(op.may_be_loss or isinstance(op, WithGradient) for op in self._operators())
    )


def _device_of(xp: Any, buffer: Buffer) -> Device:
    return get_device("cpu") if xp is np else get_device("gpu", buffer.device.id)


def _holds(device: Device, condition: Buffer) -> bool:
    return bool(device.read(condition).item())


def _nonzero(dy: Value | Sequence[Value]) -> Seeds:
    """The output gradients that are not constant zeros, which could give 0 * inf = NaN."""

    def is_zero(seed: Value) -> bool:
        return isinstance(seed.op, Fill) and seed.inputs[0].op == Number(0)

    seeds = enumerate([dy] if isinstance(dy, Value) else dy)
    return {place: seed for place, seed in seeds if is_float(seed.dtype) and not is_zero(seed)}


class Cond(_Nesting):
    """Its first input says which of the two branches gets the others."""

    then: Subprogram
    otherwise: Subprogram

    def infer(self, condition: Spec, *operands: Spec) -> list[Spec]:
        return [value.spec for value in self.then.graph.outputs]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        device = _device_of(xp, inputs[0])
        branch = self.then if _holds(device, inputs[0]) else self.otherwise
        for output, result in zip(outputs, branch(device, inputs[1:])):
            device.write(output, result)

    def gradient(self, dy: Any, y: Any, condition: Value, *operands: Value) -> list[Value | None]:
        seeds = _nonzero(dy)
        wanted = sorted(self.then.reached(seeds) | self.otherwise.reached(seeds))
        backward = Cond(self.then.pullback(seeds, wanted), self.otherwise.pullback(seeds, wanted))
        found = dict(zip(wanted, backward.outputs(condition, *operands, *seeds.values())))
        return [None, *map(found.get, range(len(operands)))]


class While(_Nesting):
    """A loop whose first `carried` inputs are replaced in each step by the body's first outputs.

    It gives their last values; then the body's other outputs, each step's in a row, with zeros
    for the steps that were not taken; and then the number of steps.
    """

    test: Subprogram
    body: Subprogram
    carried: int
    most_steps: int

    def infer(self, *operands: Spec) -> list[Spec]:
        rows = self.body.graph.outputs[self.carried :]
        stacks = [row.spec.with_shape((self.most_steps, *row.shape)) for row in rows]
        return [*operands[: self.carried], *stacks, Spec((1,), int64)]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        device, count = _device_of(xp, inputs[0]), self.carried
        values, stacks, steps = list(inputs), outputs[count:-1], 0
        while steps < self.most_steps and _holds(device, *self.test(device, values)):
            results = self.body(device, values)
            values[:count] = results[:count]
            for stack, row in zip(stacks, results[count:]):
                device.write(stack[steps : steps + 1], row[None])
            steps += 1
        for output, value in zip(outputs[:count], values):
            device.write(output, value)
        for stack in stacks:
            stack[steps:] = 0
        outputs[-1][...] = steps

    def gradient(self, dy: Any, y: Any, *operands: Value) -> list[Value | None]:
        seeded, carried = set(_nonzero(dy)), set(range(self.carried))
        # What a step reads of the carried values is the output of the step before.
        while more := (self.body.reached(seeded) & carried) - seeded:
            seeded |= more
        summed = sorted(self.body.reached(seeded) - carried)
        passed = sorted(seeded & carried)
        pullback = self.body.pullback(sorted(seeded), passed + summed, summed)
        backward = WhileGrad(self.body, pullback, self.carried, len(passed))
        parts = backward.outputs(y[-1], *operands, *(dy[place] for place in sorted(seeded)))
        return list(map(dict(zip(passed + summed, parts)).get, range(len(operands))))


class WhileGrad(_Nesting):
    """From the number of steps, the loop's inputs, and the gradients of its outputs.

    The first `passed` gradients are of carried values, and go from each step to the one before.
    It runs the loop again first, so that it needs memory only for the steps that were taken.
    """

    body: Subprogram
    pullback: Subprogram
    carried: int
    passed: int

    title: ClassVar[Any] = "the gradient of while_loop"

    def infer(self, *operands: Spec) -> list[Spec]:
        return [value.spec for value in self.pullback.graph.outputs]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        device, count = _device_of(xp, inputs[0]), self.carried
        steps, first_seed = device.read(inputs[0]).item(), 1 + len(self.body.graph.inputs)
        history, fixed = [inputs[1 : 1 + count]], inputs[1 + count : first_seed]
        while len(history) < steps:
            history.append(self.body(device, [*history[-1], *fixed])[:count])
        passed, stacks = inputs[first_seed:][: self.passed], inputs[first_seed:][self.passed :]
        sums = outputs[self.passed :]
        for total in sums:
            total[...] = 0
        for step in reversed(range(steps)):
            rows = [stack[step : step + 1].reshape(stack.shape[1:]) for stack in stacks]
            results = self.pullback(device, [*history.pop(), *fixed, *passed, *rows, *sums])
            passed, sums = results[: self.passed], results[self.passed :]
        for output, result in zip(outputs, [*passed, *sums]):
            device.write(output, result)


def _own_random_state() -> Value:
    """A new random state for a nested graph, whose number of draws is not known in advance."""
    return (uniform(GENERATOR.shape, float64) * 2.0**53).astype(int64)


def _check_condition(condition: Value) -> None:
    check(condition.size == 1, f"a condition must be one number, not {condition.spec}")


def conformed(value: Value, spec: Spec, what: str) -> Value:
    """A value that must have this spec. Under mixed precision, floats are converted to it."""
    if current_options().precision and is_float(value.dtype) and is_float(spec.dtype):
        value = value.astype(spec.dtype)
    check(value.dtype == spec.dtype, f"{what} is {value.dtype}, but must be {spec.dtype}")
    if value.shape != spec.shape:
        raise DynamicShapeError(f"{what} has shape {value.shape}, and not {spec.shape}")
    return value


def _traced(function: Function, carried: Sequence[Value], operands: Sequence[Value]) -> Graph:
    """A graph of the carried values and the operands. A state given twice is one input."""
    distinct = list(dict.fromkeys(operands))

    def spread(*inputs: Value) -> Sequence[Value]:
        inner = dict(zip(distinct, inputs[len(carried) :]))
        return function(*inputs[: len(carried)], *(inner[operand] for operand in operands))

    return trace(spread, [value.spec for value in (*carried, *distinct)], is_training())


def cond(
    condition: Value, then: Function, otherwise: Function, operands: Sequence[Value]
) -> Sequence[Value]:
    """`then(*operands)` if the condition is not zero, or else `otherwise(*operands)`."""
    _check_condition(condition)
    graphs, given = (
        [_traced(f, (), operands) for f in (then, otherwise)],
        [*dict.fromkeys(operands)],
    )
    written = sorted({place for g in graphs for place, _ in g.updates if place < len(given)})
    random_state = [_own_random_state()] if any(graph.draws for graph in graphs) else []
    specs = [value.spec for value in graphs[0].outputs]

    def branch(graph: Graph) -> Subprogram:
        inputs = (
            graph.inputs
            if graph.draws
            else (*graph.inputs, *map(Value, [x.spec for x in random_state]))
        )
        pairs = enumerate(zip(graph.outputs, specs, strict=True))
        results = [conformed(y, spec, f"the else-branch's output {n}") for n, (y, spec) in pairs]
        states = [dict(graph.updates).get(place, inputs[place]) for place in written]
        return Subprogram(Graph(inputs, (*results, *states)), current_options())

    outputs = Cond(*map(branch, graphs)).outputs(condition, *map(latest, given), *random_state)
    for place, value in zip(written, outputs[len(specs) :]):
        write_back(given[place], value)
    return outputs[: len(specs)]


def while_loop(
    step: Function, initial: Sequence[Value], operands: Sequence[Value], most_steps: int
) -> tuple[Sequence[Value], Sequence[Value]]:
    """The last values of the loop's variables, and the outputs of its steps in rows.

    `step(*variables, *operands)` gives the condition, the next variables, and then the outputs.
    Only the condition is computed before it is known to hold.
    """
    graph, count = _traced(step, initial, operands), len(initial)
    condition, *results = graph.outputs
    _check_condition(condition)
    given = [*initial, *dict.fromkeys(operands)]
    starts = [
        *initial,
        *map(latest, given[count:]),
        *([_own_random_state()] if graph.draws else []),
    ]
    # States, the random one among them, are carried like the loop's own variables.
    following = {
        place: conformed(value, given[place].spec, f"the next value of loop variable {place}")
        for place, value in enumerate(results[:count])
    }
    following |= {place: value for place, value in graph.updates if place >= count}
    order = [*following, *(place for place in range(len(starts)) if place not in following)]
    inputs, options = tuple(graph.inputs[place] for place in order), current_options()
    test = Subprogram(Graph(inputs, (condition,)), options)
    body = Subprogram(Graph(inputs, (*following.values(), *results[count:])), options)
    outputs = While(test, body, len(following), most_steps).outputs(*(starts[n] for n in order))
    for place, value in zip(following, outputs):
        if count <= place < len(given):
            write_back(given[place], value)
    return outputs[:count], outputs[len(following) : -1]
