"""Loss scaling inside a graph, so that float16 gradients do not underflow."""

from collections.abc import Callable, Sequence

from ...base.dtypes import float32, is_float
from ...ir import Graph, Node, Spec, Value
from ...ops.core.primitive import Primitive
from ...ops.primitives.pointwise import divide, multiply
from ...ops.primitives.views import WithGradient, with_gradient


def _enlarged(dy: Value, y: Value, x: Value, scale: Value) -> Value:
    return multiply(dy, scale, dtype=dy.dtype)


def _restored(dy: Value, y: Value, x: Value, scale: Value) -> Value:
    return divide(dy, scale, dtype=dy.dtype)


def scale_gradients(graph: Graph, wanted: Sequence[bool]) -> Graph:
    """Add an input, the float32 loss scale, by which gradients inside the graph are multiplied.

    They are divided by it again at the `wanted` inputs, which so get their true gradients.
    """
    scale = Value(Spec((), float32))
    count = len(graph.inputs) - graph.draws
    inputs = (*graph.inputs[:count], scale, *graph.inputs[count:])
    updates = tuple((index + (index >= count), value) for index, value in graph.updates)
    graph = Graph(inputs, graph.outputs, updates, graph.draws)

    def through(x: Value, rule: Callable[..., Value]) -> Value:
        return with_gradient(x, (x, scale), rule) if is_float(x.dtype) else x

    new = {x: through(x, _restored) for x, is_wanted in zip(graph.inputs, wanted) if is_wanted}
    for node in graph.nodes:
        operands = [new.get(x, x) for x in node.inputs]
        if _may_make_gradients(node):
            results = node.reading(through(x, _enlarged) for x in operands).outputs
            new.update(zip(node.outputs, (through(y, _restored) for y in results)))
        else:
            new.update(zip(node.outputs, node.reading(operands).outputs))
    outputs = [through(new.get(y, y), _enlarged) for y in graph.outputs]
    return graph.like(graph.inputs, [*outputs, *(new.get(y, y) for _, y in graph.updates)])


def _may_make_gradients(node: Node) -> bool:
    """Whether it may be a loss, such as SoftmaxOutput, whose gradient ignores a scaled `dy`."""
    may_be_loss = isinstance(node.op, Primitive) and node.op.may_be_loss
    has_rule = isinstance(node.op, WithGradient) and len(node.inputs) > 1
    return (has_rule or may_be_loss) and node.outputs[0].dtype.itemsize > 2
