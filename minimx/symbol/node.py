"""The nodes of a symbol. Unlike the IR they keep names and raw attributes, and have no shapes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..base.attributes import Positive, Shape
from ..base.errors import check
from ..ops.core.by_name import build, names_for, naming_errors
from ..ops.core.registry import Composite, NamedOperator, numbered

# Hints that may be written bare, and are stored between double underscores.
HINTS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")

_clock = itertools.count()


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def stored(attributes: Mapping[str, str]) -> dict[str, str]:
    return {f"__{name}__" if name in HINTS else name: text for name, text in attributes.items()}


class SymbolNode:
    """A variable, if `op` is None, or one use of a named operator."""

    __slots__ = ("attributes", "inputs", "name", "op", "time")

    def __init__(
        self,
        name: str,
        attributes: Mapping[str, str],
        op: NamedOperator | None = None,
        inputs: Iterable[Port] = (),
    ) -> None:
        self.name, self.attributes = name, stored(attributes)
        self.op, self.inputs = op, tuple(inputs)
        self.time = next(_clock)  # tells the nodes of a loop's body from those before it

    @property
    def subgraphs(self) -> Sequence[Sequence[Port]]:
        return self.op.subgraphs if isinstance(self.op, Nested) else ()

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


class DataDependent(Composite):
    """An operator whose outputs' shapes depend on its inputs' elements: see dynamic.py."""

    is_dynamic: ClassVar[Any] = True  # some are so only with certain parameters

    def run(self, *inputs: Any) -> Sequence[Any]:
        """Its outputs, from NDArrays."""
        raise NotImplementedError


class Link(NamedTuple):
    """A port of a subgraph, which has the shape and dtype of one of its node's."""

    position: int  # among the node's inputs followed by its outputs
    inner: Port
    is_row: bool = False  # the outer one has a further first axis, along which the loop runs


class Nested(Composite):
    """An operator that holds other symbols, each as its heads. See subgraphs.py."""

    num_args: Positive  # the subgraphs count too
    num_outputs: Positive
    subgraphs: tuple[tuple[Port, ...], ...] = ()

    any_dtype: ClassVar[Any] = property(lambda self: names_for(self, self.input_count))

    def wiring(self) -> Sequence[Shape]:
        """For each variable of each subgraph, the position of the input that it stands for."""
        raise NotImplementedError

    def head_counts(self) -> Sequence[int]:
        """How many outputs each subgraph must have."""
        raise NotImplementedError

    def links(self) -> list[Link]:
        """The ports inside and outside that share their shapes and dtypes."""
        raise NotImplementedError

    def row_count(self) -> int | None:
        """The length of the axis along which it loops, unless its inputs decide that."""
        return None

    @property
    def input_count(self) -> int:
        return self.num_args - len(self.subgraphs)

    @functools.cached_property
    def nodes(self) -> list[SymbolNode]:
        return topological([head for heads in self.subgraphs for head in heads])

    @functools.cached_property
    def variables(self) -> list[list[SymbolNode]]:
        return [[n for n in topological(heads) if n.op is None] for heads in self.subgraphs]

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs) if self.num_outputs > 1 else ("output",)

    def verify(self, input_count: int) -> None:
        """Check that the attributes fit the subgraphs and the inputs, as a file's may not."""
        found = [(len(v), len(heads)) for v, heads in zip(self.variables, self.subgraphs)]
        wanted = list(zip(map(len, self.wiring()), self.head_counts()))
        check(found == wanted, f"its subgraphs have {found} inputs and outputs, not {wanted}")
        check(
            input_count == self.input_count, f"it has {input_count} inputs, not {self.input_count}"
        )
        places = set(itertools.chain(*self.wiring()))
        check(places == set(range(input_count)), f"its subgraphs read the inputs {sorted(places)}")


def operator_node(
    cls: type[NamedOperator],
    name: str,
    attributes: Mapping[str, str],
    given: Sequence[Port],
    named: Mapping[str, Port] | None = None,
    subgraphs: Sequence[Sequence[Port]] = (),
) -> SymbolNode:
    """A node with a new variable for each input that it needs and is not given."""
    attributes, named = stored(attributes), dict(named or {})
    with naming_errors(cls, name):
        op = build(cls, {key: text for key, text in attributes.items() if not is_dunder(key)})
        if isinstance(op, Nested):
            op = op.replace(subgraphs=tuple(map(tuple, subgraphs)))
            op.verify(len(given))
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


def topological(
    heads: Sequence[Port], enters: Callable[[SymbolNode], bool] = lambda node: True
) -> list[SymbolNode]:
    """Depth first, each node after its inputs: the order in which arguments are listed."""
    order: list[SymbolNode] = []
    entered: set[SymbolNode] = set()
    stack: list[Port | SymbolNode] = list(reversed(heads))
    while stack:
        item = stack.pop()
        if isinstance(item, SymbolNode):
            order.append(item)
        elif item.node not in entered and enters(item.node):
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
