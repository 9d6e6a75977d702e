"""Lowering a symbol to the IR."""

from collections.abc import Mapping, Sequence

from ..ir import Graph, Spec, Value, trace
from ..ops.core.by_name import apply, naming_errors
from ..ops.core.options import CompileOptions, using_options
from ..ops.core.registry import NamedOperator
from .infer import has_open_shape, infer_dtypes, infer_shapes, with_shape
from .node import Port, SymbolNode, topological


def completed(
    nodes: Sequence[SymbolNode], variables: Mapping[SymbolNode, Spec]
) -> dict[SymbolNode, NamedOperator]:
    """The operator of each node that has one, with any sizes that it leaves open filled in."""
    operators = {node: node.op for node in nodes if node.op}
    if open_nodes := list(filter(has_open_shape, nodes)):
        dtypes = infer_dtypes(nodes, {node: spec.dtype for node, spec in variables.items()}, True)
        shapes = infer_shapes(nodes, {node: spec.shape for node, spec in variables.items()}, dtypes)
        for node in open_nodes:
            with naming_errors(type(operators[node]), node.name):
                operators[node] = with_shape(operators[node], shapes[Port(node, 0)])
    return operators


def evaluate(heads: Sequence[Port], variables: Mapping[SymbolNode, Value]) -> list[Value]:
    """The values of the heads, inside a trace."""
    specs = {node: value.spec for node, value in variables.items()}
    values = {Port(node, 0): value for node, value in variables.items()}
    for node, op in completed(topological(heads), specs).items():
        with naming_errors(type(op), node.name):
            results = apply(op, [values[port] for port in node.inputs], node.name)
        values.update(zip(node.outputs(), results, strict=True))
    return [values[port] for port in heads]


def lower(
    heads: Sequence[Port],
    variables: Mapping[SymbolNode, Spec],
    training: bool,
    options: CompileOptions,
) -> Graph:
    """The graph from the variables, in this order, to the heads."""

    def function(*inputs: Value) -> list[Value]:
        return evaluate(heads, dict(zip(variables, inputs)))

    with using_options(options):
        return trace(function, variables.values(), training)
