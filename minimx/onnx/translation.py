"""A symbol in ONNX's operators, node by node, for inputs of one shape each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..base.attributes import Shape
from ..base.errors import check
from ..base.modes import modes
from ..ir import Graph, Spec, trace
from ..ops.core.by_name import apply, naming_errors
from ..ops.core.options import DEFAULT_OPTIONS, using_options
from ..ops.core.registry import NamedOperator
from ..ops.primitives.movement import replaced
from ..symbol import Symbol
from ..symbol.imported import Sized
from ..symbol.lowering import completed
from ..symbol.node import Port, SymbolNode, topological
from ..symbol.subgraphs import Foreach
from .builder import REFUSED, Builder, Call, Inexpressible, Origin, Tensor, nested, pruned
from .composites import RULES, SLICES, slice_key
from .rules import translate

_ENDLESS = 2**50


class Cut(NamedTuple):
    """An axis on which a slice keeps at most so many elements, and of a short input fewer."""

    node: SymbolNode
    axis: int


def is_label(node: SymbolNode, input_name: str) -> bool:
    """Whether an input is read only by the gradient of an output layer."""
    return input_name == "label" and node.op is not None and node.op.name.endswith("Output")


def _listed(origins: Iterable[Origin]) -> str:
    """Each operator once, with some of its nodes."""
    nodes: dict[str, list[str]] = {}
    for operator, name in dict.fromkeys(origins):
        nodes.setdefault(operator, []).append(name)
    return "; ".join(f"{operator} ({', '.join(some[:3])})" for operator, some in nodes.items())


class Translation:
    """`lengths` says of some cuts how much they keep, whatever they would keep of these inputs."""

    def __init__(
        self,
        symbol: Symbol,
        parameters: Mapping[str, Spec],
        inputs: Mapping[str, Spec],
        lengths: Mapping[Cut, int] | None = None,
    ) -> None:
        self.inputs, self._lengths = inputs, lengths or {}
        self.cuts: dict[Cut, tuple[int, int]] = {}  # the axis's size before and after
        output_names, specs = symbol.list_outputs(), {**parameters, **inputs}
        self.builder = b = Builder({*symbol.list_inputs(), *output_names})
        b.shapes |= {name: spec.shape for name, spec in specs.items()}
        variables = {
            node: Tensor(b, node.name, specs[node.name].dtype)
            for node in symbol._interface.nodes
            if node.op is None and node.name in specs
        }
        with using_options(DEFAULT_OPTIONS):
            results = dict(zip(output_names, self._evaluate(symbol._heads, variables)))
        self.outputs = {name: y.spec for name, y in results.items()}
        for name, y in results.items():
            if name != y.name:
                b.calls.append(Call("Identity", (y.name,), (name,), {}, Origin("output", name)))
        b.calls = pruned(b.calls, output_names)
        refused = [call.origin for call in nested(b.calls) if call.kind == REFUSED]
        check(not refused, f"these cannot be exported to ONNX: {_listed(refused)}")

    def _evaluate(
        self, heads: Sequence[Port], variables: Mapping[SymbolNode, Tensor]
    ) -> list[Tensor]:
        b, known = self.builder, {Port(node, 0): x for node, x in variables.items()}
        specs = {node: x.spec for node, x in variables.items()}
        for node, op in completed(topological(heads), specs).items():
            b.origin = Origin(op.name, node.name)
            with naming_errors(type(op), node.name):
                operands: list[Tensor] = []
                for name, port in node.named_inputs().items():
                    if is_label(node, name):
                        data = operands[0].spec
                        operands.append(
                            b.variable(data.with_shape(op.input_shapes(data.shape)[name]))
                        )
                    else:
                        operands.append(known[port])
                known.update(zip(node.outputs(), self._apply(node, op, operands), strict=True))
        return [known[port] for port in heads]

    def _apply(self, node: SymbolNode, op: NamedOperator, operands: list[Tensor]) -> list[Tensor]:
        if isinstance(op, Foreach):
            return self._scan(op, operands)
        if isinstance(op, Sized):
            op = op.resolved([x.spec.shape for x in operands])
            operands = operands[: len(op.input_names() or ())]
        b, start = self.builder, len(self.builder.calls)
        graph: Graph = trace(lambda *values: apply(op, values), [x.spec for x in operands])
        try:
            rule = RULES.get(op.name)
            results = rule(b, op, graph, *operands) if rule else translate(b, graph, operands)
        except Inexpressible:
            del b.calls[start:]
            results = b.call(REFUSED, *operands, None, count=len(graph.outputs))
        for y, value in zip(results, graph.outputs):
            b.shapes[y.name] = value.shape
        if op.name in SLICES:
            b.shapes[results[0].name] = self._cut(node, op, graph)
        return [y.known_as(value.dtype) for y, value in zip(results, graph.outputs)]

    def _cut(self, node: SymbolNode, op: NamedOperator, graph: Graph) -> Shape:
        """Note the cuts of a slice, and return the shape that its result counts as."""
        before, shape = graph.inputs[0].shape, graph.outputs[0].shape
        for axis, part in enumerate(slice_key(op)):
            if len(range(_ENDLESS)[part]) == len(range(2 * _ENDLESS)[part]):
                cut = Cut(node, axis)
                self.cuts[cut] = before[axis], shape[axis]
                shape = replaced(shape, axis, self._lengths.get(cut, shape[axis]))
        return shape

    def _scan(self, op: Foreach, operands: list[Tensor]) -> list[Tensor]:
        b, first, end = self.builder, len(op.in_data_locs), len(op.in_data_locs + op.in_state_locs)
        data, states = operands[:first], operands[first:end]
        lengths = sorted({x.spec.shape[0] if x.spec.ndim else 0 for x in data})
        check(len(lengths) == 1, f"the data have different lengths: {lengths}")
        check(lengths[0], "the data are empty")
        rows = []
        for place, x in enumerate(data):
            shape = x.spec.shape[1:]
            if not (shape or modes.np_shape):
                data[place], shape = b.Unsqueeze(x, [1]), (1,)
            rows.append(b.variable(Spec(shape, x.dtype)))
        current = [b.variable(x.spec) for x in states]
        inner = [*rows, *current, *operands[end:]]
        with b.body(current + rows) as body:
            variables = {node: inner[n] for node, n in zip(op.variables[0], op.wiring()[0])}
            results = self._evaluate(op.subgraphs[0], variables)
            steps, following = results[: op.num_out_data], results[op.num_out_data :]
            b.end(body, following + steps)
        for number, (new, old) in enumerate(zip(following, states)):
            check(
                new.spec == old.spec, f"a step turns state {number} from {old.spec} to {new.spec}"
            )
        ends = b.call(
            "Scan", *states, *data, count=len(results), body=body, num_scan_inputs=len(data)
        )
        ends = ends[len(states) :] + ends[: len(states)]
        for place, (y, last) in enumerate(zip(ends, results)):
            b.shapes[y.name] = (
                (*lengths, *last.spec.shape) if place < len(steps) else last.spec.shape
            )
        return [y.known_as(last.dtype) for y, last in zip(ends, results)]
