"""The nodes of a symbol. Unlike the IR they keep names and raw attributes, and have no shapes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..base.errors import check
from ..ops.core.by_name import build, names_for, naming_errors
from ..ops.core.registry import NamedOperator

# Hints that may be written bare, and are stored between double underscores.
HINTS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def stored(attributes: Mapping[str, str]) -> dict[str, str]:
    return {f"__{name}__" if name in HINTS else name: text for name, text in attributes.items()}


class SymbolNode:
    """A variable, if `op` is None, or one use of a named operator."""

    __slots__ = ("attributes", "inputs", "name", "op")

    def __init__(
        self,
        name: str,
        attributes: Mapping[str, str],
        op: NamedOperator | None = None,
        inputs: Iterable[Port] = (),
    ) -> None:
        self.name, self.attributes = name, stored(attributes)
        self.op, self.inputs = op, tuple(inputs)

    def outputs(self) -> list[Port]:
        return [Port(self, index) for index in range(len(self.op.output_names()) if self.op else 1)]

    def fitted_inputs(self) -> dict[str, Port]:
        """Its weights and labels: the inputs whose shapes follow from the first one's."""
        is_layer = self.op and type(self.op).input_shapes is not NamedOperator.input_shapes
        return dict(list(self.named_inputs().items())[1:]) if is_layer else {}

    def named_inputs(self) -> dict[str, Port]:
        return dict(zip(names_for(self.op, len(self.inputs)), self.inputs)) if self.op else {}

    def visible_attributes(self) -> dict[str, str]:
        """With each hint under both of its names."""
        bare = {h: self.attributes[f"__{h}__"] for h in HINTS if f"__{h}__" in self.attributes}
        return self.attributes | bare


class Port(NamedTuple):
    """One output of a node."""

    node: SymbolNode
    position: int

    @property
    def name(self) -> str:
        node = self.node
        return f"{node.name}_{node.op.output_names()[self.position]}" if node.op else node.name


def operator_node(
    cls: type[NamedOperator],
    name: str,
    attributes: Mapping[str, str],
    given: Sequence[Port],
    named: Mapping[str, Port] | None = None,
) -> SymbolNode:
    """A node with a new variable for each input that it needs and is not given."""
    attributes, named = stored(attributes), dict(named or {})
    with naming_errors(cls, name):
        op = build(cls, {key: text for key, text in attributes.items() if not is_dunder(key)})
        inputs = list(given)
        wanted = op.input_names()
        if wanted is None:
            inputs += named.values()
            named.clear()
        for input_name in (wanted or ())[len(given) :]:
            if input_name not in named:
                variable = SymbolNode(f"{name}_{input_name}" if name else input_name, attributes)
                named[input_name] = Port(variable, 0)
            inputs.append(named.pop(input_name))
        check(not named, f"it takes the inputs {', '.join(wanted or ())}, not {', '.join(named)}")
        if cls.counts_inputs:
            count = attributes.setdefault("num_args", str(len(inputs) if wanted is None else 1))
            fits = wanted is not None or count == str(len(inputs))
            check(fits, f"num_args is {count}, but there are {len(inputs)} inputs")
        node = SymbolNode(name, attributes, op, inputs)
        for input_name, port in node.named_inputs().items():
            if input_name in op.initializers and port.node.op is None:
                port.node.attributes.setdefault("__init__", op.initializers[input_name])
    return node


def topological(heads: Sequence[Port]) -> list[SymbolNode]:
    """Depth first, each node after its inputs: the order in which arguments are listed."""
    order: list[SymbolNode] = []
    entered: set[SymbolNode] = set()
    stack: list[Port | SymbolNode] = list(reversed(heads))
    while stack:
        item = stack.pop()
        if isinstance(item, SymbolNode):
            order.append(item)
        elif item.node not in entered:
            entered.add(item.node)
            stack += [item.node, *reversed(item.node.inputs)]
    return order


class Interface(NamedTuple):
    """A symbol's nodes, and its variables by role."""

    nodes: list[SymbolNode]
    arguments: list[SymbolNode]
    states: list[SymbolNode]

    @staticmethod
    def of(heads: Sequence[Port]) -> Interface:
        nodes = topological(heads)
        written = {
            port.node
            for node in nodes
            if node.op and node.op.states
            for name, port in node.named_inputs().items()
            if name in node.op.states
        }
        variables = [node for node in nodes if node.op is None]
        arguments = [node for node in variables if node not in written]
        return Interface(nodes, arguments, [node for node in variables if node in written])
