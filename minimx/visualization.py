"""A symbol's layers as a table, and as a picture."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .base.attributes import Shape
from .base.errors import check, check_argument, import_extra, printable
from .symbol import Symbol
from .symbol.node import Port, SymbolNode

__all__ = ["plot_network", "print_summary"]

_COLOURS = {
    "Convolution": "#fb8072", "Deconvolution": "#fb8072", "FullyConnected": "#fb8072",
    "BatchNorm": "#bebada", "Activation": "#ffffb3", "LeakyReLU": "#ffffb3", "Pooling": "#80b1d3",
    "Concat": "#fdb462", "Flatten": "#fdb462", "Reshape": "#fdb462", "SoftmaxOutput": "#b3de69",
}  # fmt: skip
_INPUT_COLOUR, _OTHER_COLOUR = "#8dd3c7", "#fccde5"
_WEIGHT_ENDINGS = "weight", "bias", "gamma", "beta", "parameters"


class Layers(NamedTuple):
    """A symbol's nodes. `held` are the variables that belong to a layer; `weights` are learnt."""

    nodes: list[SymbolNode]
    held: set[SymbolNode]
    weights: set[SymbolNode]
    shapes: dict[Port, Shape]

    @staticmethod
    def of(symbol: Symbol, shape: Mapping[str, Sequence[int]] | None) -> "Layers":
        if not isinstance(symbol, Symbol):
            raise TypeError(f"it takes a Symbol, not {type(symbol).__name__}")
        nodes, arguments, states = symbol._interface
        shapes: dict[Port, Shape] = {}
        if shape is not None:
            internals = symbol.get_internals()
            found = internals.infer_shape_partial(**shape)[1]
            shapes = {port: tuple(s) for port, s in zip(internals._heads, found) if s and all(s)}
            unknown = ", ".join(head.name for head in symbol._heads if head not in shapes)
            check_argument(not unknown, f"the given shapes do not decide that of {unknown}")
        labels: set[SymbolNode] = set()
        weights = {node for node in arguments if node.name.endswith(_WEIGHT_ENDINGS)}
        for node in nodes:
            for name, port in node.fitted_inputs().items():
                if port.node in arguments:
                    (labels if name == "label" else weights).add(port.node)
        weights = {node for node in weights if node.name not in (shape or ())}
        return Layers(nodes, weights | labels | set(states), weights, shapes)

    def size(self, node: SymbolNode) -> int:
        return math.prod(self.shapes.get(Port(node, 0), (0,)))


def _by_x(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print a row for each layer: its output's shape, its number of parameters, and its inputs.

    Args:
        symbol: The network.
        shape: The inputs' shapes by name. Without them, shapes and counts are left out. The shapes
            are printed without their batch axis.
        line_length: The table's width in characters.
        positions: Where the four columns end, in characters or as shares of the line.
    """
    layers = Layers.of(symbol, shape)
    check_argument(len(positions) == 4, f"positions must have 4 values, not {len(positions)}")
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]

    def row(*cells: object) -> None:
        line = ""
        for cell, end in zip(cells, ends):
            line = f"{line}{printable(cell)} ".ljust(end)
        print(line.rstrip())

    print("_" * line_length)
    row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print("=" * line_length)
    for node in (node for node in layers.nodes if node not in layers.held):
        sources = [port.node.name for port in node.inputs if port.node not in layers.held]
        count = sum(map(layers.size, layers.weights.intersection(p.node for p in node.inputs)))
        title = f"{node.name}({node.op.name if node.op else 'null'})"
        cells = title, _by_x(layers.shapes.get(Port(node, 0), ())[1:]), count if shape else ""
        for source in sources or [""]:
            row(*cells, source)
            cells = "", "", ""
    print("=" * line_length)
    if shape:
        print(f"Total params: {sum(map(layers.size, layers.weights))}")


def _caption(node: SymbolNode) -> list[str]:
    if node.op is None:
        return [node.name]
    facts = node.op.parameters()
    window = ""
    if facts.get("kernel"):
        window = f"{_by_x(facts['kernel'])}/{_by_x(facts.get('stride') or (1,))}"
    kind = facts.get("act_type", facts.get("pool_type"))
    width = facts.get("num_filter", facts.get("num_hidden"))
    details = ", ".join(str(part) for part in (kind, window, width) if part)
    return [node.op.name, details or node.name]


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """A `graphviz.Digraph`, which a notebook shows and `render` saves. It needs the `viz` extra.

    Args:
        symbol: The network.
        title, save_format: The name of the picture, and the format that `render` writes.
        shape: The inputs' shapes by name. Each edge then shows its own, without the batch axis.
        dtype: The inputs' dtypes, for the edges likewise.
        node_attrs: Graphviz's attributes for all nodes, such as {"shape": "oval"}.
        hide_weights: Leave out the parameters, auxiliary states and labels.
    """
    graphviz, layers = import_extra("graphviz", "viz"), Layers.of(symbol, shape)
    dtypes: dict[Port, Any] = {}
    if dtype is not None:
        internals = symbol.get_internals()
        found = internals.infer_type(**dtype)[1]
        check(found, "the given dtypes do not decide the others")
        dtypes = dict(zip(internals._heads, (kind.__name__ for kind in found)))

    def text(*lines: str) -> Any:
        """Graphviz would read markup, entities and escapes in a name."""
        plain = (printable(line).replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
        return graphviz.nohtml("\\n".join(filter(None, plain)))

    picture = graphviz.Digraph(title, format=save_format)
    shown = (node for node in layers.nodes if not (hide_weights and node in layers.held))
    numbers = dict(zip(shown, map(str, itertools.count())))
    for node, number in numbers.items():
        colour = _COLOURS.get(node.op.name, _OTHER_COLOUR) if node.op else _INPUT_COLOUR
        style = {"shape": "box" if node.op else "oval", "style": "filled", "fillcolor": colour}
        picture.node(number, text(*_caption(node)), **style | dict(node_attrs or {}))
        for port in (port for port in node.inputs if port.node in numbers):
            sizes = layers.shapes.get(port, ())
            if port.node not in layers.held:
                sizes = sizes[1:]  # without the batch axis
            picture.edge(numbers[port.node], number, text(_by_x(sizes), dtypes.get(port, "")))
    return picture
