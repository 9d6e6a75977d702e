"""One launch packs all the weights at the start of a graph, and one unpacks their gradients."""

from collections.abc import Sequence

from ...base.dtypes import DType
from ...ir import Graph, Value, labelled
from ...ops.primitives.pointwise import is_float_cast
from ...ops.primitives.relayout import Repack, uncast
from ...ops.primitives.views import unreshaped
from ..rewrite import count_reads


def batch_repacking(graph: Graph) -> Graph:
    """Merge the casts and repackings of the graph's inputs, and those of its outputs."""
    return _at_the_end(_at_the_start(graph))


def _together(values: Sequence[Value], sources: Sequence[Value]) -> list[Value]:
    """Repacked or cast values, by one Repack for each pair of dtypes."""
    batches: dict[tuple[DType, DType], dict[Value, Value]] = {}
    for value, source in zip(values, sources):
        batches.setdefault((source.dtype, value.dtype), {})[value] = source
    results: dict[Value, Value] = {}
    for (_, dtype), batch in batches.items():
        arrays = [x.reshape((1, 1, -1)) if is_float_cast(y) else x for y, x in batch.items()]
        shapes = tuple((1, y.size, 1) if is_float_cast(y) else y.shape for y in batch)
        with labelled(""):
            results.update(zip(batch, Repack(shapes, dtype).outputs(*arrays)))
    return [results[value].reshape(value.shape) for value in values]


def _is_single_repack(value: Value) -> bool:
    return isinstance(value.op, Repack) and len(value.inputs) == 1


def _is_widening(value: Value) -> bool:
    return is_float_cast(value) and value.dtype.itemsize > value.inputs[0].dtype.itemsize


def _at_the_start(graph: Graph) -> Graph:
    inputs = set(graph.inputs)
    values = [
        y
        for node in graph.nodes
        if (y := node.outputs[0]).size
        and (_is_single_repack(y) or (is_float_cast(y) and uncast(y) is not y))
        if unreshaped(node.inputs[0]) in inputs
    ]
    if len(values) < 2:
        return graph
    new = dict(zip(values, _together(values, [value.inputs[0] for value in values])))
    for node in graph.nodes:
        if node.outputs[0] not in new:
            new.update(zip(node.outputs, node.reading(new.get(v, v) for v in node.inputs).outputs))
    return graph.like(graph.inputs, [new.get(value, value) for value in graph.results])


def _at_the_end(graph: Graph) -> Graph:
    reads = count_reads(graph.nodes, graph.results)
    values = [
        y
        for output in graph.outputs
        if (y := unreshaped(output)).size and reads[y] == reads[output] == 1
        if _is_single_repack(y) or _is_widening(y)
    ]
    if len(values) < 2:
        return graph
    new = dict(zip(values, _together(values, [value.inputs[0] for value in values])))
    results = [new[y].reshape(v.shape) if (y := unreshaped(v)) in new else v for v in graph.results]
    return graph.like(graph.inputs, results)
