"""Reverse-mode differentiation: the one implementation behind executors and the tape."""

import enum
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ..base.dtypes import is_float
from ..base.errors import MXNetError
from ..ir import NUMBER, Graph, Node, Spec, Value, as_values, labelled, walk
from ..ops.core.primitive import Compound, Primitive, Substitute
from ..ops.primitives.movement import full, zeros
from ..ops.primitives.pointwise import Pointwise
from ..ops.primitives.relayout import Repack, SpaceToDepth
from ..ops.primitives.views import Reshape, WithGradient, with_gradient

_LONGEST_CHAIN = 12  # of pointwise nodes that backward computes again


def gradients(
    seeds: Sequence[tuple[Value, Value]],
    wanted: Sequence[Value],
    inputs: Collection[Value],
    stand_in: Callable[[Value], Value] = lambda value: value,
) -> list[Value | None]:
    """The gradient of each wanted input, given (output, its gradient) pairs; None if it is zero.

    `stand_in` gives what the rule of a pointwise function reads in the place of a value.
    """
    nodes = walk([output for output, _ in seeds], inputs)
    varying = {value for value in wanted if is_float(value.dtype) or value.dtype.kind in "iu"}
    for node in nodes:
        if reached := varying.intersection(node.inputs):
            # Integers have gradients only from a rule that says so, such as Cast's, onward.
            has_integers = isinstance(node.op, WithGradient) or not all(
                is_float(v.dtype) for v in reached
            )
            is_open = (
                has_integers and isinstance(node.op, Primitive) and node.op.gradient is not None
            )
            kept = (
                v for v in node.outputs if is_float(v.dtype) or (is_open and v.dtype.kind in "iu")
            )
            varying.update(v for v in kept if v not in inputs)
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
                for value, part in zip(node.inputs, _apply_rule(node, incoming, stand_in)):
                    add(value, part)
    return [totals.get(value) for value in wanted]


def _apply_rule(
    node: Node, dy: Sequence[Value | None], stand_in: Callable[[Value], Value]
) -> Sequence[Value | None]:
    op, inputs, outputs = node.op, node.inputs, node.outputs
    if isinstance(op, Substitute):
        return dy
    if isinstance(op, Compound) and op.gradient is None:
        apart = [with_gradient(x, [x], lambda dy, y, x: dy) for x in inputs]  # even if one repeats
        pairs = zip(as_values(op.definition(*apart)), dy)
        return gradients([(y, seed) for y, seed in pairs if seed is not None], apart, set(apart))
    if not isinstance(op, Primitive) or op.gradient is None:
        raise MXNetError(f"{op.title} has no gradient")
    if isinstance(op, Pointwise):
        inputs, outputs = tuple(map(stand_in, inputs)), tuple(map(stand_in, outputs))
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

    With `recomputes`, where a pointwise rule reads a function of one array that is saved anyway,
    it computes that again. Fused, this is cheaper than reading a second array.
    """

    def __init__(self, graph: Graph, wanted: Sequence[bool], recomputes: bool = False) -> None:
        self._wanted = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        self.forward = graph
        self._chains: dict[Value, list[Node]] = {}
        read = self._values_read_backward()
        if recomputes and (chains := _chains_from(set(read), graph)):
            self._chains = chains
            read = self._values_read_backward()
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
        # With packed copies saved in their place, changing these is still the user's mistake.
        originals = {_original(value) for value in read}
        self.watched = sorted({*self.saved, *(places[v] for v in originals if v in places)})

    def _values_read_backward(self) -> list[Value]:
        graph = self.forward
        seeds = [Value(output.spec) for output in graph.outputs]
        computed = walk(graph.outputs, set(graph.inputs))
        stops = {v for node in computed if not _is_free(node) for v in node.outputs}
        stops.update(graph.inputs, graph.outputs)
        results = [value for value in self._gradients(seeds) if value is not None]
        read = [*results, *(v for n in walk(results, stops.union(seeds)) for v in n.inputs)]
        return [value for value in dict.fromkeys(read) if value in stops]

    def _gradients(self, seeds: Sequence[Value | None]) -> list[Value | None]:
        graph = self.forward
        pairs = [(output, seed) for output, seed in zip(graph.outputs, seeds) if seed is not None]
        copies: dict[Value, Value] = {}

        def stand_in(value: Value) -> Value:
            for node in self._chains.get(value, ()):
                if node.outputs[0] not in copies:
                    copy = node.reading(copies.get(v, v) for v in node.inputs)
                    copies[node.outputs[0]] = copy.outputs[0]
            return copies.get(value, value)

        wanted = [graph.inputs[index] for index in self._wanted]
        return gradients(pairs, wanted, set(graph.inputs), stand_in)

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
        found = {
            index: g for index, g in zip(self._wanted, self._gradients(values)) if g is not None
        }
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


def _chains_from(saved: Collection[Value], graph: Graph) -> dict[Value, list[Node]]:
    """The nodes behind each value that follows elementwise from just one large, saved array."""
    sources: dict[Value, Value] = {}
    chains: dict[Value, list[Node]] = {}
    overwritten = {graph.inputs[index] for index, _ in graph.updates}
    for node in graph.nodes:
        y = node.outputs[0]
        large = [x for x in node.inputs if x.size >= y.size and x.spec != NUMBER]
        roots = {sources.get(x, x) for x in large}
        if isinstance(node.op, Pointwise | WithGradient) and len(roots) == 1:
            (root,) = roots
            chain = dict.fromkeys([*(step for x in large for step in chains.get(x, ())), node])
            if root in saved and root not in overwritten and len(chain) <= _LONGEST_CHAIN:
                sources[y], chains[y] = root, list(chain)
    return chains


def _original(value: Value) -> Value:
    while isinstance(value.op, Reshape | Repack | SpaceToDepth) and len(value.inputs) == 1:
        (value,) = value.inputs
    return value


def _is_free(node: Node) -> bool:
    """Whether computing a node again in backward is cheaper than keeping its result."""
    return isinstance(node.op, Reshape) or all(value.spec == NUMBER for value in node.inputs)
