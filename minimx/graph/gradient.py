"""Reverse-mode differentiation: the one implementation behind executors and the tape."""

import enum
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ..base.dtypes import is_float
from ..base.errors import MXNetError
from ..ir import NUMBER, Graph, Node, Spec, Value, as_values, labelled, walk
from ..ops.core.primitive import Compound, Primitive, Substitute
from ..ops.primitives.movement import full, zeros
from ..ops.primitives.relayout import Repack, SpaceToDepth
from ..ops.primitives.views import Reshape, WithGradient, with_gradient
from .recompute import Recomputation


def gradients(
    seeds: Sequence[tuple[Value, Value]],
    wanted: Sequence[Value],
    inputs: Collection[Value],
) -> list[Value | None]:
    """The gradient of each wanted input, given (output, its gradient) pairs; None if it is zero."""
    nodes = walk([output for output, _ in seeds], inputs)
    varying = _varying(nodes, wanted, inputs)
    totals: dict[Value, Value] = {}

    def add(value: Value, part: Value | None) -> None:
        if part is not None and value in varying and part.spec == value.spec:
            totals[value] = totals[value] + part if value in totals else part

    for output, seed in seeds:
        add(output, seed)
    for node in reversed(nodes):
        incoming = [None if value in inputs else totals.get(value) for value in node.outputs]
        if any(part is not None for part in incoming):
            with labelled(node.label):
                for value, part in zip(node.inputs, _apply_rule(node, incoming)):
                    add(value, part)
    return [totals.get(value) for value in wanted]


def _varying(
    nodes: Sequence[Node], wanted: Sequence[Value], inputs: Collection[Value]
) -> set[Value]:
    """The values that depend on the wanted ones, and so get a gradient.

    Any float that is computed from them does. An integer does only if it comes from a rule that
    says so, such as Cast's, or from another integer that has a gradient.
    """
    varying = {value for value in wanted if value.spec != NUMBER}
    for node in nodes:
        op, reached = node.op, varying.intersection(node.inputs)
        if not reached:
            continue
        has_integers = isinstance(op, WithGradient) or not all(is_float(x.dtype) for x in reached)
        passes_integers = has_integers and isinstance(op, Primitive) and op.gradient is not None
        kinds = "iub" if any(x.dtype.kind == "b" for x in reached) else "iu"
        for y in node.outputs:
            has_gradient = is_float(y.dtype) or (passes_integers and y.dtype.kind in kinds)
            if has_gradient and y not in inputs:
                varying.add(y)
    return varying


def _apply_rule(node: Node, dy: Sequence[Value | None]) -> Sequence[Value | None]:
    """The gradients of a node's inputs, given those of its outputs."""
    op, inputs, outputs = node.op, node.inputs, node.outputs
    if isinstance(op, Substitute):
        return dy
    if isinstance(op, Compound) and op.gradient is None:
        # Differentiate its definition. An input that is given twice must become two values.
        apart = [with_gradient(x, [x], lambda dy, y, x: dy) for x in inputs]
        pairs = zip(as_values(op.definition(*apart)), dy)
        return gradients([(y, seed) for y, seed in pairs if seed is not None], apart, set(apart))
    if not isinstance(op, Primitive) or op.gradient is None:
        raise MXNetError(f"{op.title} has no gradient")
    if not isinstance(op, Compound):
        dy = tuple(zeros(y.spec) if part is None else part for part, y in zip(dy, outputs))
    result = op.gradient(*((dy[0], outputs[0]) if len(dy) == 1 else (dy, outputs)), *inputs)
    parts: Sequence[Value | None] = [result] if isinstance(result, Value) else result or []
    for value, part in zip(node.inputs, parts):
        if part is not None and is_float(value.dtype) and part.spec != value.spec:
            raise MXNetError(f"{op.title} gives a gradient of {part.spec} for {value.spec}")
    return parts


class Seed(enum.IntEnum):
    """Where the gradient of an output comes from."""

    NONE = enum.auto()
    ONES = enum.auto()
    GIVEN = enum.auto()


Requests = tuple[tuple[int, str], ...]  # an input's position, and its `grad_req`


class Backward(NamedTuple):
    graph: Graph  # from the saved values, the given seeds and the sums, to the gradients
    positions: tuple[int, ...]  # of the forward inputs that these belong to; the others' are zero


class Derivative:
    """A graph split for training: a forward part that saves what a backward part reads.

    `forward` has the graph's outputs and then the intermediate values to save. `saved` gives
    the position of each saved value among the forward inputs followed by the forward outputs.

    With `recomputes`, backward computes some values again: see recompute.py.
    """

    def __init__(
        self,
        graph: Graph,
        wanted: Sequence[bool],
        recomputes: bool = False,
        packs_signs: bool = False,
    ) -> None:
        self._wanted = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        self.forward = graph
        # Backward may read any of these. It is traced once here, to see which it does.
        computed = (node for node in walk(graph.outputs, set(graph.inputs)) if not _is_free(node))
        self._stops = {*graph.inputs, *graph.outputs, *(y for n in computed for y in n.outputs)}
        seeds = [Value(output.spec) for output in graph.outputs]
        self._recomputation: Recomputation | None = None
        results = list(self._gradients(seeds).values())
        if recomputes:
            self._recomputation = Recomputation(
                graph, self._nodes(results, seeds), results, packs_signs
            )
            self._stops.update(self._recomputation.packed)
            results = self._recomputed(results, seeds)
        operands = (x for node in self._nodes(results, seeds) for x in node.inputs)
        read = [value for value in dict.fromkeys([*results, *operands]) if value in self._stops]
        # A state is overwritten before backward runs, so it is saved as an output: a copy.
        overwritten = {index for index, _ in graph.updates}
        external = enumerate((*graph.inputs, *graph.outputs))
        places = {v: index for index, v in reversed(list(external)) if index not in overwritten}
        extra = [value for value in read if value not in places]
        places |= {
            v: len(graph.inputs) + len(graph.outputs) + index for index, v in enumerate(extra)
        }
        self.forward = Graph(graph.inputs, (*graph.outputs, *extra), graph.updates, graph.draws)
        self.saved = tuple(places[value] for value in read)
        self._saved_values = tuple(read)
        # Until backward, users must change neither what is saved nor a packed copy's source.
        originals = {_original(value) for value in read}
        self.watched = sorted({*self.saved, *(places[v] for v in originals if v in places)})

    def _nodes(self, results: Sequence[Value], seeds: Sequence[Value | None]) -> list[Node]:
        """The nodes that backward runs, from the saved values and seeds to the results."""
        return walk(results, self._stops.union(seed for seed in seeds if seed is not None))

    def _gradients(self, seeds: Sequence[Value | None]) -> dict[int, Value]:
        """The wanted inputs' gradients, by position. Those that are zero are left out."""
        graph = self.forward
        pairs = [(output, seed) for output, seed in zip(graph.outputs, seeds) if seed is not None]
        found = gradients(pairs, [graph.inputs[index] for index in self._wanted], set(graph.inputs))
        return {index: part for index, part in zip(self._wanted, found) if part is not None}

    def _recomputed(self, results: Sequence[Value], seeds: Sequence[Value | None]) -> list[Value]:
        new = self._recomputation.apply(self._nodes(results, seeds)) if self._recomputation else {}
        return [new.get(value, value) for value in results]

    def backward(self, seeds: tuple[Seed, ...], requests: Requests = ()) -> Backward:
        """The backward part, for a Seed for each forward output. Missing ones are NONE.

        A gradient to "write" is an output even if it is zero. One to "add" is no output: its sum
        is a further input, which is written back.
        """
        makers: dict[Seed, Callable[[Spec], Any]] = {
            Seed.GIVEN: Value,
            Seed.ONES: lambda spec: full(spec, 1),
            Seed.NONE: lambda _: None,
        }
        values = [makers[seed](y.spec) for seed, y in zip(seeds, self.forward.outputs)]
        inputs = [*self._saved_values, *(v for v, seed in zip(values, seeds) if seed is Seed.GIVEN)]
        found = self._gradients(values)
        found = dict(zip(found, self._recomputed(list(found.values()), values)))
        updates = []
        for index, request in requests:
            spec = self.forward.inputs[index].spec
            if request == "write":
                found.setdefault(index, zeros(spec))
                continue
            inputs.append(Value(spec))
            if index in found:
                updates.append((len(inputs) - 1, inputs[-1] + found.pop(index)))
        return Backward(Graph(tuple(inputs), tuple(found.values()), tuple(updates)), tuple(found))


def _original(value: Value) -> Value:
    """The value of which this one is only a reshaped or repacked copy."""
    while isinstance(value.op, Reshape | Repack | SpaceToDepth) and len(value.inputs) == 1:
        (value,) = value.inputs
    return value


def _is_free(node: Node) -> bool:
    """Whether computing a node again in backward is cheaper than keeping its result."""
    return isinstance(node.op, Reshape) or all(value.spec == NUMBER for value in node.inputs)
