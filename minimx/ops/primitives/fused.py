"""The operators that only passes make: several of the others as one node."""

import math
from collections.abc import Sequence

from ...ir import Graph, Node, Spec, Value, walk
from ..core.primitive import Compound
from .batch_norm import column_sums
from .conv import BiasAdd, BiasGrad, Conv, Geometry
from .movement import Slice, broadcast_to, zeros
from .pointwise import add, clip, relu, relu_gradient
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


class FusedConv(Compound):
    """Takes x, w, a bias and perhaps a residual to add. `ceiling` asks for a ReLU, up to there.

    With `scales`, the bias is float32 and has two rows: each channel's factor, and what is added
    then. That is BatchNorm for inference in 16 bits.
    """

    geometry: Geometry
    ceiling: float | None = None
    scales: bool = False

    @property
    def title(self) -> str:
        activation = "" if self.ceiling is None else ", clip" if self.is_capped else ", relu"
        return f"FusedConv({'scale, ' if self.scales else ''}bias{activation})"

    @property
    def is_capped(self) -> bool:
        return self.ceiling is not None and self.ceiling < math.inf

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [inputs[0].with_shape(self.geometry.y)]

    def definition(self, x: Value, w: Value, bias: Value, *residual: Value) -> Value:
        axis, is_off = self.geometry.window.channel_axis, self.geometry.cudnn_off
        y = Conv(self.geometry)(x, w)
        y = (
            add(y * bias[0], bias[1], dtype=y.dtype)
            if self.scales
            else BiasAdd(axis, is_off)(y, bias)
        )
        y = sum(residual, y)
        return (
            y if self.ceiling is None else clip(y, 0, self.ceiling) if self.is_capped else relu(y)
        )

    def gradient(
        self, dy: Value, y: Value, x: Value, w: Value, bias: Value, *residual: Value
    ) -> Sequence[Value]:
        assert not (self.is_capped or self.scales), "these are for inference only"
        if self.ceiling is not None:
            dy = relu_gradient(dy, y)
        d_bias = BiasGrad(self.geometry.window.channel_axis, self.geometry.cudnn_off)(dy)
        return *Conv(self.geometry).gradient(dy, y, x, w), d_bias, *(dy for _ in residual)


class ConvWithSums(Compound):
    """A channel-last convolution, and the `column_sums` of its result."""

    geometry: Geometry

    def definition(self, x: Value, w: Value) -> Sequence[Value]:
        y = Conv(self.geometry)(x, w)
        return y, *column_sums(y, range(y.ndim - 1))

    def gradient(
        self, d: Sequence[Value | None], outputs: Sequence[Value], x: Value, w: Value
    ) -> Sequence[Value]:
        y = outputs[0]
        dy = zeros(y.spec) if d[0] is None else d[0]
        if d[1] is not None:
            dy = add(dy, broadcast_to(d[1], y.shape), dtype=y.dtype)
        if d[2] is not None:
            dy = add(dy, 2 * d[2] * y, dtype=y.dtype)
        return Conv(self.geometry).gradient(dy, y, x, w)
