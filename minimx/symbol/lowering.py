"""Lowering a symbol to the IR."""

from collections.abc import Mapping, Sequence

from ..ir import Graph, Spec, Value, trace
from ..ops.core.by_name import apply, naming_errors
from ..ops.core.options import CompileOptions, using_options
from .infer import has_open_shape, infer_dtypes, infer_shapes, with_shape
from .node import Interface, Port, SymbolNode
from .probing import Partial


def lower(
    heads: Sequence[Port],
    variables: Mapping[SymbolNode, Spec],
    training: bool,
    options: CompileOptions,
) -> Graph:
    """The graph from the variables, in this order, to the heads."""
    nodes = Interface.of(heads).nodes
    shapes: Mapping[Port, Partial] = {}
    if any(map(has_open_shape, nodes)):
        with using_options(options):
            dtypes = infer_dtypes(
                nodes, {node: spec.dtype for node, spec in variables.items()}, True
            )
            shapes = infer_shapes(
                nodes, {node: spec.shape for node, spec in variables.items()}, dtypes
            )

    def function(*inputs: Value) -> list[Value]:
        values = {Port(node, 0): value for node, value in zip(variables, inputs)}
        for node in nodes:
            if (op := node.op) is not None:
                with naming_errors(type(op), node.name):
                    if has_open_shape(node):
                        op = with_shape(op, shapes[Port(node, 0)])
                    results = apply(op, [values[port] for port in node.inputs], node.name)
                values.update(zip(node.outputs(), results, strict=True))
        return [values[port] for port in heads]

    with using_options(options):
        return trace(function, variables.values(), training)
