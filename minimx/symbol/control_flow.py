"""`foreach`, `while_loop` and `cond` on symbols: each calls its functions once, on variables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import attribute, name as naming
from ..attribute import AttrScope
from ..base.attributes import to_text
from ..base.errors import ArgumentError, ArgumentTypeError, check_argument
from ..base.lists import as_list
from ..base.nesting import leaves, nested_like
from ..ndarray.control_flow import loop_limit
from ..ops.core.registry import lookup
from .node import Nested, Port, SymbolNode, operator_node, topological
from .subgraphs import Cond, Foreach, WhileLoop
from .symbol import Symbol


class UnusedArgumentError(ArgumentError, AssertionError):
    """MXNet raises `AssertionError` for it in `foreach`, and `ValueError` in `while_loop`."""


def _ports(nested: Any, what: str) -> list[Port]:
    for leaf in leaves(nested):
        if not isinstance(leaf, Symbol):
            raise ArgumentTypeError(f"{what} must be Symbols, not {type(leaf).__name__}")
    return [symbol._port() for symbol in leaves(nested)]


class _Subgraph(NamedTuple):
    heads: tuple[Port, ...]
    result: Any  # as the function gave it
    # For each variable in order: the number of the argument that it is, or what it reads outside.
    sources: list[int | Port]

    def positions(self, numbers: range, what: str) -> list[int]:
        """Where these arguments are among the variables. The file format needs each to be used."""
        for number in numbers:
            if number not in self.sources:
                raise UnusedArgumentError(f"the body does not use {what} {number - numbers.start}")
        return [self.sources.index(number) for number in numbers]


def _cut(function: Callable[..., Any], arguments: Sequence[Any], name: str) -> _Subgraph:
    """Call a function on new variables, nested like the arguments, and cut out the graph it makes.

    The nodes that it makes are inside. Older ones, and other variables, become inputs.
    """
    scope = f"{name}{AttrScope._subgraph_names[name]}"
    AttrScope._subgraph_names[name] += 1
    start = SymbolNode(scope, {}).time  # every node that the function makes is later
    given = [Port(SymbolNode(f"{scope}_in{n}", {}), 0) for n in range(len(leaves(arguments)))]
    result = function(*nested_like(arguments, (Symbol([port]) for port in given)))
    outputs = _ports(result, f"the results of {name}")
    sources: dict[Port, int | Port] = {port: number for number, port in enumerate(given)}
    inner = {port: port for port in given}

    def is_inside(node: SymbolNode) -> bool:
        return node.op is not None and node.time > start

    def read(port: Port) -> Port:
        if port not in inner:
            inner[port] = Port(SymbolNode(f"{scope}_in{len(sources)}", {}), 0)
            sources[inner[port]] = port
        return inner[port]

    for node in topological(outputs, is_inside):
        twin = SymbolNode(node.name, node.attributes, node.op, map(read, node.inputs))
        inner.update(zip(node.outputs(), twin.outputs()))
    heads: list[Port] = []
    for head in map(read, outputs):
        if head.node.op is None or head in heads:  # MXNet wants an array of its own for each
            copy = operator_node(lookup("_copy"), f"{scope}_out{len(heads)}", {}, [head])
            heads += copy.outputs()
        else:
            heads.append(head)
    variables = [Port(node, 0) for node in topological(heads) if node.op is None]
    return _Subgraph(tuple(heads), result, [sources[variable] for variable in variables])


def _wired(given: Sequence[Port], *parts: _Subgraph) -> tuple[list[Port], list[list[int]]]:
    """A node's inputs, and for each subgraph the one that each of its variables stands for."""
    free = dict.fromkeys(s for part in parts for s in part.sources if isinstance(s, Port))
    places = {port: place for place, port in enumerate(free, len(given))}
    wiring = [[places[s] if isinstance(s, Port) else s for s in part.sources] for part in parts]
    return [*given, *free], wiring


def _outputs(
    cls: type[Nested],
    parts: Sequence[_Subgraph],
    inputs: Sequence[Port],
    pattern: Any,
    **attrs: Any,
) -> Any:
    """Make the node that holds these subgraphs, and give its outputs nested like the pattern."""
    attrs |= {"num_args": len(parts) + len(inputs), "num_outputs": len(parts[-1].heads)}
    attributes = attribute.current().get(None) | {k: to_text(v) for k, v in attrs.items()}
    name, subgraphs = naming.current().get(None, cls.name), [part.heads for part in parts]
    node = operator_node(cls, name, attributes, inputs, subgraphs=subgraphs)
    return nested_like(pattern, (Symbol([port]) for port in node.outputs()))


def _step_outputs(body: _Subgraph, carried: Any, what: str) -> Any:
    outputs, following = body.result
    found, wanted = len(leaves(following)), len(leaves(carried))
    check_argument(found == wanted, f"the body gives {found} {what}, but takes {wanted}")
    return outputs


def foreach(
    body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Run `body` on each row of `data`, and carry states from one row to the next.

    Args:
        body: `body(row, states)` gives (outputs, next states). It is called once, on variables, and
            must use all the data and states.
        data: A symbol of (steps, ...), or a list of them.
        init_states: A symbol or a list of them. A state keeps its shape from step to step.
        name: The prefix of the body's variables.

    Returns:
        The outputs stacked as (steps, ...), and the last states.
    """
    given, count = _ports([data, init_states], "the data and states"), len(leaves(data))
    part = _cut(body, [data, init_states], name)
    rows = _step_outputs(part, init_states, "states")
    outputs, states = _outputs(
        Foreach,
        [part],
        _wired(given, part)[0],
        [rows, init_states],
        num_out_data=len(leaves(rows)),
        in_data_locs=part.positions(range(count), "data"),
        in_state_locs=part.positions(range(count, len(given)), "state"),
        remain_locs=[n for n, source in enumerate(part.sources) if isinstance(source, Port)],
    )
    return outputs, states


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Run `func` for as long as `cond` holds.

    Args:
        cond: `cond(*loop_vars)` gives a symbol of one element.
        func: `func(*loop_vars)` gives (outputs, next loop variables), and must use all of these.
        loop_vars: A symbol or a list of them.
        max_iterations: The largest number of steps, which must be given.
        name: The prefix of the functions' variables.

    Returns:
        The outputs stacked as (max_iterations, ...), with zeros after the last step, and the last
        loop variables.
    """
    given, limit = _ports(loop_vars, "loop_vars"), loop_limit(loop_vars, max_iterations)
    test = _cut(cond, as_list(loop_vars), f"{name}_cond")
    check_argument(len(test.heads) == 1, "cond must give one symbol")
    body = _cut(func, as_list(loop_vars), f"{name}_func")
    rows = _step_outputs(body, loop_vars, "loop variables")
    inputs, wiring = _wired(given, test, body)
    outputs, last = _outputs(
        WhileLoop,
        [test, body],
        inputs,
        [rows, loop_vars],
        num_out_data=len(leaves(rows)),
        max_iterations=limit,
        cond_input_locs=wiring[0],
        func_input_locs=wiring[1],
        func_var_locs=body.positions(range(len(given)), "loop variable"),
    )
    return outputs, last


def cond(
    pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """`then_func()` if the one element of `pred` is not zero, and otherwise `else_func()`.

    Both give a symbol or a list of them, of the same dtypes. Only the chosen branch is computed.
    `name` is the prefix of their variables.
    """
    functions = {"pred": lambda: pred, "then": then_func, "else": else_func}
    test, then, otherwise = parts = [_cut(f, [], f"{name}_{n}") for n, f in functions.items()]
    check_argument(len(test.heads) == 1, "pred must be one symbol")
    counts = len(then.heads), len(otherwise.heads)
    check_argument(counts[0] == counts[1], "the branches give {} and {} outputs".format(*counts))
    inputs, wiring = _wired([], *parts)
    locations = dict(zip(("cond_input_locs", "then_input_locs", "else_input_locs"), wiring))
    return _outputs(Cond, parts, inputs, then.result, **locations)
