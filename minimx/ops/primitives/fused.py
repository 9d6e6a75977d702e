"""The node that loop fusion makes."""

from ...ir import Graph, Spec, Value
from ..core.primitive import Compound
from .views import Alias


class Fused(Compound):
    """Pointwise functions, movements and reductions that make up one loop."""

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
        """The body with its values numbered, so that bodies which compute alike share a plan."""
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
