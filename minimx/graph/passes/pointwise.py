"""Loop fusion: pointwise functions, movements and reductions, as few nodes.

There are two steps. `grouping.py` joins the nodes that run in one iteration space. `inlining.py`
then lets a group compute an operand itself, where that moves fewer bytes than storing it.
"""

from collections.abc import Callable, Iterable, Sequence

from ...ir import Graph, Node, Value, labelled, walk
from ...ops.primitives.fused import Fused
from ..rewrite import rewrite
from .grouping import Group, group_nodes
from .inlining import inline


def fuse_loops(graph: Graph, is_fusible: Callable[[Node], bool], launch_bytes: int) -> Graph:
    """Replace groups of nodes with Fused ones. `launch_bytes` is what a launch costs."""
    if not any(map(is_fusible, graph.nodes)):
        return graph
    groups = inline(group_nodes(graph, is_fusible), graph.results, launch_bytes)
    return _with_a_node_for_each(groups, graph)


def _with_a_node_for_each(groups: Sequence[Group], graph: Graph) -> Graph:
    new = {value: value for value in graph.inputs}

    def renewed(values: Iterable[Value]) -> list[Value]:
        values = list(values)
        for alias in walk(values, new):
            new[alias.outputs[0]] = alias.reading(new[v] for v in alias.inputs).outputs[0]
        return [new[value] for value in values]

    for group in groups:
        first, *rest = group.nodes
        if rest or (group.is_fusible and len(first.inputs) > 3):
            body = rewrite(Graph(tuple(group.operands), tuple(group.outputs)))
            own = (node.label for node in group.nodes if node.outputs[0] in group.levels)
            with labelled(next(filter(None, own), "")):
                new.update(zip(group.outputs, Fused(body).outputs(*renewed(group.operands))))
        else:
            new.update(zip(first.outputs, first.reading(renewed(first.inputs)).outputs))
    return graph.like(graph.inputs, renewed(graph.results))
