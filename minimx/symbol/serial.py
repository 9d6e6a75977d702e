"""Symbol JSON: every generation is read, and that of MXNet 1.9.1 is written."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from ..base.attributes import parse, to_text
from ..base.errors import MXNetError, check, suggestion
from ..base.modes import modes
from ..base.unsupported import feature_of
from ..ops.core.registry import find, lookup, registered
from .dynamic import BooleanMask
from .imported import Literal, Sized
from .node import HINTS, Port, SymbolNode, is_dunder, operator_node, topological
from .subgraphs import Cond, Foreach, WhileLoop

VERSION = 10901
MOST_NESTING = 64
# The registry does not list these, since no array can be given to them by `invoke`.
SYMBOL_ONLY = {cls.name: cls for cls in (Foreach, WhileLoop, Cond, BooleanMask, Literal, Sized)}
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]', re.DOTALL)


def to_json(heads: Sequence[Port], skipped: Sequence[str] = ()) -> str:
    """A node whose operator is in `skipped` is replaced by its inputs."""
    fields = _graph_fields(heads, skipped)
    convention = {"is_np_shape": ["int", 1]} if modes.np_shape else {}
    fields["attrs"] = convention | {"mxnet_version": ["int", VERSION]}
    # MXNet's reader knows no \u escapes.
    lines = ",\n    ".join(json.dumps(node, ensure_ascii=False) for node in fields.pop("nodes"))
    tail = ",\n  ".join(f'"{key}": {json.dumps(value)}' for key, value in fields.items())
    return f'{{\n  "nodes": [\n    {lines}\n  ],\n  {tail}\n}}\n'


def _graph_fields(heads: Sequence[Port], skipped: Sequence[str]) -> dict[str, Any]:
    def source(port: Port) -> Port:
        while port.node.op and port.node.op.name in skipped:
            has_input = port.position < len(port.node.inputs)
            check(has_input, f"{port.node.name} has more outputs than inputs")
            port = port.node.inputs[port.position]
        return port

    nodes = [node for node in topological(heads) if not (node.op and node.op.name in skipped)]
    numbers = {node: number for number, node in enumerate(nodes)}

    def edges(ports: Sequence[Port]) -> list[list[int]]:
        return [[numbers[port.node], port.position, 0] for port in map(source, ports)]

    def record(node: SymbolNode) -> dict[str, Any]:
        fields: dict[str, Any] = {"op": node.op.name if node.op else "null", "name": node.name}
        if node.attributes:
            fields["attrs"] = dict(sorted(node.attributes.items()))
        fields["inputs"] = edges(node.inputs)
        if node.subgraphs:  # skipping nodes there could change the order of their variables
            fields["subgraphs"] = [_graph_fields(inner, ()) for inner in node.subgraphs]
        return fields

    return {
        "nodes": list(map(record, nodes)),
        "arg_nodes": [numbers[node] for node in nodes if node.op is None],
        "node_row_ptr": [0, *itertools.accumulate(len(node.outputs()) for node in nodes)],
        "heads": edges(heads),
    }


def from_json(text: str) -> list[Port]:
    """The heads of the symbol in a JSON text."""
    document = _parse(text.removeprefix("\ufeff"))
    has_old_unknowns = modes.np_shape and not _number(document, "is_np_shape")
    return _read_graph(document, "the file", _number(document, "mxnet_version"), has_old_unknowns)


def _read_graph(graph: Any, title: str, version: int, has_old_unknowns: bool) -> list[Port]:
    records = _field(graph, "nodes", list, title)
    _check_operators_exist(
        [_field(r, "op", str, f"node {index}") for index, r in enumerate(records)]
    )
    nodes: list[SymbolNode] = []
    for number, record in enumerate(records):
        name = _field(record, "name", str, f"node {number}")
        where = f"node {number} ({name!r})"
        attributes = _attributes(record, where)
        inputs = [_port(edge, nodes, where) for edge in _field(record, "inputs", list, where)]
        # Operators without inputs, such as the zeros of a first state, leave sizes open too.
        key = "__shape__" if record["op"] == "null" else "shape"
        if has_old_unknowns and not inputs and key in attributes:
            attributes[key] = _with_np_unknowns(attributes[key], key == "__shape__")
        if record["op"] == "null":
            check(not inputs, f"{where} is a variable, but has inputs")
            nodes.append(SymbolNode(name, attributes))
        elif cls := SYMBOL_ONLY.get(record["op"]):
            subgraphs = [
                _read_graph(inner, f"a subgraph of {where}", version, has_old_unknowns)
                for inner in _field({"subgraphs": []} | record, "subgraphs", list, where)
            ]
            nodes.append(operator_node(cls, name, attributes, inputs, subgraphs=subgraphs))
        else:
            nodes.append(_operator_node(record["op"], name, attributes, inputs, version))
    heads = [_port(edge, nodes, "a head") for edge in _field(graph, "heads", list, title)]
    check(heads, f"{title} has no heads")
    return heads


def _parse(text: str) -> Any:
    depth = 0
    for token in _STRING_OR_BRACKET.findall(text):
        depth += (token in "[{") - (token in "]}")
        if depth > MOST_NESTING:
            raise MXNetError(f"the JSON is nested more than {MOST_NESTING} deep")
    try:
        return json.loads(text, strict=False)
    except ValueError as error:
        raise MXNetError(f"this is not JSON: {error}") from None


def _field(record: Any, name: str, kind: type, where: str) -> Any:
    value = record.get(name) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise MXNetError(f"{where} has no {kind.__name__} called {name!r}, as a symbol's does")
    return value


def _number(document: Any, name: str) -> int:
    """An integer attribute of the whole file; 0 if there is none."""
    attributes = document.get("attrs") if isinstance(document, dict) else None
    match attributes.get(name) if isinstance(attributes, dict) else None:
        case ["int", int(number)]:
            return number
    return 0


def _with_np_unknowns(text: str, is_variable: bool) -> str:
    """A shape written outside `np_shape`, where 0 is an unknown size and () an unknown shape."""
    shape = parse(tuple[int | None, ...] | None, text)
    if not shape:
        return "None" if is_variable else text
    return to_text(tuple(size or -1 for size in shape)) if 0 in shape else text


def _with_hint(operator: str) -> str:
    hint = feature_of(operator) or suggestion(operator, registered())[2:]
    return f"{operator} ({hint})" if hint else operator


def _check_operators_exist(names: Sequence[str]) -> None:
    missing = sorted(name for name in set(names) - {"null", *SYMBOL_ONLY} if find(name) is None)
    listed = ", ".join(map(_with_hint, missing))
    check(not missing, f"it uses operators that minimx does not have: {listed}")


def _attributes(record: dict[str, Any], where: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key in ("param", "attr", "attrs"):
        if record.get(key) is not None:
            found |= {name: to_text(v) for name, v in _field(record, key, dict, where).items()}
    if record["op"] != "null" and "param" in record:
        # The oldest files keep users' own attributes apart, and without underscores.
        for name in record.get("attr") or ():
            if not (is_dunder(name) or name.endswith(HINTS)):
                found[f"__{name}__"] = found.pop(name)
    return found


def _port(edge: Any, nodes: Sequence[SymbolNode], where: str) -> Port:
    match edge:
        case [int(number), int(position), *_] if 0 <= number < len(nodes):
            if 0 <= position < len(nodes[number].outputs()):
                return Port(nodes[number], position)
    raise MXNetError(f"{where} reads {edge!r:.60}, which is no output of an earlier node")


def _operator_node(
    op: str, name: str, attributes: dict[str, str], inputs: Sequence[Port], version: int
) -> SymbolNode:
    # Old files put a hint for an input on its operator, as in "weight_lr_mult".
    for_inputs = {
        (key.removesuffix(f"_{hint}"), hint): attributes.pop(key)
        for key in list(attributes)
        for hint in HINTS
        if key.endswith(f"_{hint}")
    }
    if version < 905 and op in ("argmax", "argmin") and attributes.get("axis") == "-1":
        del attributes["axis"]  # it used to mean all axes
    node = operator_node(lookup(op), name, attributes, inputs)
    for (input_name, hint), text in for_inputs.items():
        port = node.named_inputs().get(input_name)
        owner, key = (port.node, hint) if port else (node, f"{input_name}_{hint}")
        owner.attributes[f"__{key}__"] = text
    return node
