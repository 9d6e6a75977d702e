"""The operators that only passes make: several of the others as one node."""

from ...ir import Graph, Node, Spec, Value, walk
from ..core.primitive import Compound
from .movement import Slice
from .reduction import Reduce
from .views import Alias


def pairs_by_place(node: Node) -> bool:
    """Whether an elementwise node pairs elements by their places in memory, whatever the shapes."""
    size = node.outputs[0].size
    return not isinstance(node.op, Slice) and all(v.size in (1, size) for v in node.inputs)


class Fused(Compound):
    """Pointwise functions on one shape, any sums of their results, and functions of the sums."""

    body: Graph

    @property
    def title(self) -> str:
        names = [node.op.title for node in self.body.nodes if not isinstance(node.op, Alias)]
        return f"Fused({', '.join(dict.fromkeys(names))})"

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [value.spec for value in self.body.outputs]

    def definition(self, *inputs: Value) -> list[Value]:
        values = dict(zip(self.body.inputs, inputs))
        for node in self.body.nodes:
            values.update(zip(node.outputs, node.op.outputs(*(values[v] for v in node.inputs))))
        return [values[value] for value in self.body.outputs]

    def _structure(self) -> tuple[object, ...]:
        """Bodies that compute alike are equal, so that they share a plan."""
        if "structure" not in vars(self):
            nodes = self.body.nodes
            values = (*self.body.inputs, *(v for node in nodes for v in node.outputs))
            number = {value: index for index, value in enumerate(values)}
            steps = ((node.op, *(number[v] for v in node.inputs)) for node in nodes)
            vars(self)["structure"] = (*steps, *(number[v] for v in self.body.outputs))
        structure: tuple[object, ...] = vars(self)["structure"]
        return structure

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fused) and other._structure() == self._structure()

    def __hash__(self) -> int:
        return hash(self._structure())


class Stages:
    """A Fused node's body in two parts: the early one up to its sums, and the late one after."""

    def __init__(self, op: Fused) -> None:
        graph, inputs = op.body, set(op.body.inputs)
        self.sums = [node for node in graph.nodes if isinstance(node.op, Reduce)]
        summed = [node.inputs[0] for node in self.sums]
        first = (summed or graph.outputs)[0]
        self.stored = [value for value in graph.outputs if value.size == first.size]
        self.results = [value for value in graph.outputs if value.size != first.size]
        self.before_sums = walk([*self.stored, *summed], inputs)
        self.after_sums = walk(self.results, inputs.union(node.outputs[0] for node in self.sums))
        self.is_flat = not self.sums and all(map(pairs_by_place, graph.nodes))
        self.shape = (first.size,) if self.is_flat else first.shape
