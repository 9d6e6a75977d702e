"""The driver of the passes: it walks a graph, and asks rules for a replacement of each node."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ..ir import Graph, Node, Value, as_values, labelled
from ..ops.core.kernels import Call, Target, choose, kernels_of
from ..ops.core.primitive import Compound, Substitute
from ..ops.primitives.views import WithGradient

Replacement: TypeAlias = Value | Sequence[Value] | None
# A rule gets a node whose inputs are rewritten already, and how often each value is read.
Rule: TypeAlias = Callable[[Node, Counter[Value]], Replacement]


def count_reads(nodes: Sequence[Node], results: Sequence[Value]) -> Counter[Value]:
    return Counter([*results, *(value for node in nodes for value in node.inputs)])


def rewrite(graph: Graph, *rules: Rule) -> Graph:
    """A copy of the graph. The first rule with a replacement for a node's outputs decides."""
    nodes = graph.nodes
    old_reads = count_reads(nodes, graph.results)
    inputs = [Value(value.spec) for value in graph.inputs]
    new = dict(zip(graph.inputs, inputs))
    reads = Counter({new[value]: old_reads[value] for value in graph.inputs})
    for old in nodes:
        node = old.reading([new[value] for value in old.inputs])
        values = node.outputs
        with labelled(node.label):
            for rule in rules:
                if (replacement := rule(node, reads)) is not None:
                    values = as_values(replacement)
                    break
        for before, after in zip(old.outputs, values, strict=True):
            assert after.spec == before.spec, f"{old.op.title}: {before.spec} became {after.spec}"
            reads[new.setdefault(before, after)] += old_reads[before]
    return graph.like(inputs, [new[value] for value in graph.results])


def has_kernel(node: Node, target: Target) -> bool:
    return choose(node.op, Call.of(node.inputs, node.outputs, target)).plan is not None


def expand(graph: Graph, target: Target) -> Graph:
    """Replace each Compound that no kernel of the device takes with its definition."""

    def is_stranded(node: Node) -> bool:
        return isinstance(node.op, Compound) and not has_kernel(node, target)

    def rule(node: Node, reads: Counter[Value]) -> Replacement:
        op = node.op
        return (
            op.definition(*node.inputs) if isinstance(op, Compound) and is_stranded(node) else None
        )

    while any(map(is_stranded, graph.nodes)):
        graph = rewrite(graph, rule)
    return graph


def drop_substitutes(node: Node, reads: Counter[Value], target: Target) -> Replacement:
    """Remove a Substitute that has no kernel for the device, so passes can see its definition."""
    op = node.op
    is_idle = isinstance(op, Substitute) and not kernels_of(type(op.op), target.device.kind)
    return node.inputs[: len(node.outputs)] if is_idle else None


def drop_gradient_rules(node: Node, reads: Counter[Value]) -> Replacement:
    """Remove WithGradient nodes once the gradient is taken, since they would hide patterns."""
    return node.inputs[0] if isinstance(node.op, WithGradient) else None
