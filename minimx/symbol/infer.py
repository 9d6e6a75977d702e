"""The shapes and dtypes of a symbol.

An operator computes its outputs' shapes from complete ones. It may also say what its weights
must be, and which of its sizes are tied. These rules run both ways, until nothing changes.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..base.attributes import Shape, parse
from ..base.cache import Cache
from ..base.dtypes import DType, as_dtype, float16, float32, float64, is_float
from ..base.errors import ArgumentError, MXNetError, check, suggestion
from ..base.modes import modes, unknown_size
from ..ir import Spec, trace
from ..ops.core.by_name import apply, naming_errors
from ..ops.core.options import current_options, using_options
from ..ops.core.registry import NamedOperator
from . import probing
from .node import DataDependent, Interface, Link, Nested, Port, SymbolNode
from .probing import Partial
from .ties import tied_shapes

_results: Cache[tuple[Shape, ...]] = Cache("inferred shapes", 8192)


def as_partial(shape: Sequence[int | None]) -> Partial | None:
    """A shape as users write it: 0 is unknown, unless under `np_shape`."""
    if not shape and not modes.np_shape:
        return None
    return tuple(None if n is None or n < 0 or not (n or modes.np_shape) else n for n in shape)


def complete(shape: Partial | None) -> Shape | None:
    return None if shape is None or None in shape else tuple(n or 0 for n in shape)


def _declared(node: SymbolNode, attribute: str, annotation: object) -> object:
    try:
        text = node.attributes.get(attribute, "None")
        return None if text == "-1" else parse(annotation, text)
    except MXNetError as error:
        raise MXNetError(f"variable {node.name!r}: {attribute} {error}") from None


def _sweep(nodes: Sequence[SymbolNode], visit: Callable[[SymbolNode, NamedOperator], bool]) -> None:
    """Visit the operators forward and backward in turn, until a whole pass learns nothing."""
    pending = [(node, node.op) for node in nodes if node.op]
    while sum(visit(node, op) for node, op in pending):
        pending.reverse()


def infer_dtypes(
    nodes: Sequence[SymbolNode], given: Mapping[SymbolNode, DType], fill: bool
) -> dict[Port, DType]:
    """The dtypes that follow. With `fill`, those that nothing decides are float32."""
    known: dict[Port, DType] = {}
    for node in nodes:
        if node.op is None:
            dtype = given[node] if node in given else _declared(node, "__dtype__", DType | None)
            if dtype is not None:
                known[Port(node, 0)] = dtype  # type: ignore[assignment]
    settled: set[SymbolNode] = set()
    is_mixed = current_options().precision is not None

    def settle(node: SymbolNode, op: NamedOperator, wanted: Iterable[tuple[Port, DType]]) -> bool:
        for port, dtype in wanted:
            found = known.setdefault(port, dtype)
            is_converted = is_mixed and is_float(dtype) and is_float(found)
            if found != dtype and not is_converted:
                name, first = next(iter(node.named_inputs().items()), ("", port))
                cause = f" as {name} is {known[first]}" if first != port and first in known else ""
                with naming_errors(type(op), node.name):
                    raise MXNetError(f"{port.name} is {found}, but must be {dtype}{cause}")
        settled.add(node)
        return True

    def learn(facts: Iterable[tuple[Port, DType]]) -> bool:
        news = {port: dtype for port, dtype in facts if port not in known}
        known.update(news)
        return bool(news)

    def visit(node: SymbolNode, op: NamedOperator, default: DType | None = None) -> bool:
        if node in settled:
            return False
        if isinstance(op, Nested):
            ports, links = [*node.inputs, *node.outputs()], op.links()
            inner = _inner_dtypes(node, op, known, fill=default is not None)
            linked = [
                (ports[link.position], inner[link.inner]) for link in links if link.inner in inner
            ]
            return settle(node, op, linked) if len(linked) == len(links) else learn(linked)
        if op.dtypes_from is not None:
            if default is None and not all(port in known for port in node.inputs):
                return False
            inputs = [known.setdefault(port, float32) for port in node.inputs]
            with naming_errors(type(op), node.name):
                outputs = op.dtypes_from(*inputs)
            return settle(node, op, zip(node.outputs(), outputs))
        alike = {
            n: p for n, p in node.named_inputs().items() if not op.has_own_dtype(n, known.get(p))
        }

        def implied(shared: DType) -> list[tuple[Port, DType]]:
            inputs = [(port, op.input_dtype(name, shared)) for name, port in alike.items()]
            return inputs + list(zip(node.outputs(), op.output_dtypes(shared)))

        # Try two types, to see which inputs and outputs follow the shared one.
        pairs = zip(implied(float16), implied(float64))
        followers = [port for (port, a), (_, b) in pairs if a == float16 and b == float64]
        shared = next((known[port] for port in followers if port in known), default)
        if shared is None and alike:
            fixed = zip(node.outputs(), op.output_dtypes(float16), op.output_dtypes(float64))
            return learn((port, a) for port, a, b in fixed if a == b)
        return settle(node, op, implied(float32 if shared is None else shared))

    _sweep(nodes, visit)
    _sweep(nodes, lambda node, op: visit(node, op, op.default_dtype()))
    if fill:
        _sweep(nodes, lambda node, op: visit(node, op, float32))
        known = {Port(node, 0): float32 for node in nodes if node.op is None} | known
    return known


def _of_variables(node: SymbolNode, links: Sequence[Link]) -> list[Link]:
    """The links between a node's inputs and its subgraphs' variables."""
    return [it for it in links if it.position < len(node.inputs) and it.inner.node.op is None]


def _inner_dtypes(
    node: SymbolNode, op: Nested, outer: Mapping[Port, DType], fill: bool
) -> dict[Port, DType]:
    sources = {it.inner.node: node.inputs[it.position] for it in _of_variables(node, op.links())}
    given = {variable: outer[port] for variable, port in sources.items() if port in outer}
    with naming_errors(type(op), node.name):
        return infer_dtypes(op.nodes, given, fill)


def _merged(port: Port, old: Partial, new: Partial) -> Partial:
    """All that two partial shapes of a port say, which must not conflict."""
    if len(old) != len(new) or any(None not in p and p[0] != p[1] for p in zip(old, new)):
        found, wanted = to_mxnet_shape(old), to_mxnet_shape(new)
        raise MXNetError(f"{port.name} has shape {found}, but must have {wanted}")
    return tuple(b if a is None else a for a, b in zip(old, new))


class _Shapes:
    """What is known of each port's shape, and the rules that add to it."""

    def __init__(self, dtypes: Mapping[Port, DType]) -> None:
        self.known: dict[Port, Partial] = {}
        self._dtypes = dtypes
        self._seen: dict[SymbolNode, list[Partial | None]] = {}
        self._inner: dict[SymbolNode, _Shapes] = {}  # those of each node's subgraphs

    def learn(self, port: Port, shape: Partial | None) -> None:
        if shape is not None and shape != (old := self.known.setdefault(port, shape)):
            self.known[port] = _merged(port, old, shape)

    def is_open(self, node: SymbolNode) -> bool:
        return any(complete(self.known.get(p)) is None for p in (*node.inputs, *node.outputs()))

    def visit(self, node: SymbolNode, op: NamedOperator) -> bool:
        """Apply the node's rules until they give nothing more. Whether they gave anything."""
        ports, has_learnt = [*node.inputs, *node.outputs()], False
        while (before := list(map(self.known.get, ports))) != self._seen.get(node):
            self._seen[node] = before
            with naming_errors(type(op), node.name):
                self._apply_rules(node, op, ports)
            has_learnt |= before != list(map(self.known.get, ports))
        return has_learnt

    def visit_with_defaults(self, node: SymbolNode, op: NamedOperator) -> bool:
        """Also give the usual shapes where nothing else has decided, as to a label."""
        if has_open_shape(node):
            self.known.setdefault(Port(node, 0), (1,))
        if isinstance(op, Nested):
            with naming_errors(type(op), node.name):
                _sweep(op.nodes, self._inner[node].visit_with_defaults)
                self._exchange(node, op)
        for name, port in node.named_inputs().items():
            if name in op.any_shape:
                with contextlib.suppress(MXNetError):
                    self.learn(port, self._fitted(node, op).get(name))
        is_news = list(map(self.known.get, (*node.inputs, *node.outputs()))) != self._seen[node]
        return self.visit(node, op) or is_news

    def _fitted(self, node: SymbolNode, op: NamedOperator) -> dict[str, Partial]:
        """What the weights and labels must be, as far as the first input is known."""
        if not node.inputs or node.inputs[0] not in self.known:
            return {}
        data = self.known[node.inputs[0]]
        return probing.forward(op, lambda shapes: op.input_shapes(*shapes), [data])

    def _apply_rules(self, node: SymbolNode, op: NamedOperator, ports: Sequence[Port]) -> None:
        if has_open_shape(node):
            self.learn(ports[0], (None,) if _is_open_range(op) else as_partial(_own_shape(op)))
            return
        if isinstance(op, Nested):
            self._exchange(node, op)
            return
        inputs, fitted = node.named_inputs(), self._fitted(node, op)
        for name, port in inputs.items():
            if name not in op.any_shape:
                self.learn(port, fitted.get(name))
        has_rule = not (isinstance(op, DataDependent) and op.is_dynamic)
        if has_rule and all(complete(self.known.get(port)) is not None for port in node.inputs):
            self._probe(node, op, list(inputs))
            self._seen[node] = list(map(self.known.get, ports))
            return
        for position, shape in tied_shapes(op, list(map(self.known.get, ports))):
            self.learn(ports[position], shape)
        free = [name for name, port in inputs.items() if name not in fitted or port == ports[0]]
        if has_rule and all(inputs[name] in self.known for name in free):
            self._probe(node, op, free)

    def _exchange(self, node: SymbolNode, op: Nested) -> None:
        """Pass shapes between a node and its subgraphs, unless they depend on data."""
        if node not in self._inner:
            self._inner[node] = _Shapes(_inner_dtypes(node, op, self._dtypes, fill=True))
        ports, links, inner = [*node.inputs, *node.outputs()], op.links(), self._inner[node]
        self._pass(node, op, _of_variables(node, links))
        trial = _Shapes({})
        try:
            for position, port, is_row in links:
                if not is_row:
                    trial.learn(ports[position], inner.known.get(port))
        except MXNetError:  # the branches differ, or a step changes the shape of what it carries
            return
        self._pass(node, op, links)

    def _pass(self, node: SymbolNode, op: Nested, links: Sequence[Link]) -> None:
        """Carry shapes into the subgraphs along these links, infer there, and carry them out."""
        inner, ports, length = self._inner[node], [*node.inputs, *node.outputs()], op.row_count()
        for position, port, is_row in links:
            shape = self.known.get(ports[position])
            if is_row and shape:
                length = shape[0] if length is None else length
                shape = shape[1:] or (() if modes.np_shape else (1,))
            inner.learn(port, shape)
        _sweep(op.nodes, inner.visit)
        for position, port, is_row in links:
            shape = inner.known.get(port)
            if is_row and shape is not None:
                # Outside `np_shape`, a row of (1,) may be an element of a vector.
                is_ambiguous = shape == (1,) and position < len(node.inputs) and not modes.np_shape
                shape = None if is_ambiguous else (length, *shape)
            self.learn(ports[position], shape)

    def _probe(self, node: SymbolNode, op: NamedOperator, names: Sequence[str]) -> None:
        """Relate the outputs to these inputs. The others are fitted to the first."""
        inputs, outputs = node.named_inputs(), node.outputs()

        def rule(shapes: Sequence[Shape]) -> dict[Port, Shape]:
            given = dict(zip(names, shapes))
            if len(given) < len(inputs):
                given = {**op.input_shapes(shapes[0]), **given}
            specs = [Spec(tuple(given[name]), self._dtypes[port]) for name, port in inputs.items()]
            return dict(zip(outputs, _output_shapes(op, specs)))

        shapes = [self.known[inputs[name]] for name in names]
        found = probing.forward(op, rule, shapes)
        for port in outputs:
            self.learn(port, found.get(port))
        wanted = {port: self.known[port] for port in found if self.known[port] != found[port]}
        if wanted:
            for index, shape in probing.backward(op, rule, shapes, wanted):
                self.learn(inputs[names[index]], shape)


def _own_shape(op: NamedOperator) -> Shape:
    return vars(op)["shape"] or ()


def _is_open_range(op: NamedOperator) -> bool:
    return bool(vars(op).get("infer_range")) and vars(op)["stop"] is None


def has_open_shape(node: SymbolNode) -> bool:
    """Whether a node makes an array of a shape that it leaves to its readers to complete."""
    if node.inputs or (op := node.op) is None:
        return False
    if isinstance(vars(op).get("shape", 0), tuple | None):  # a gamma distribution's is a number
        return complete(as_partial(_own_shape(op))) is None
    return _is_open_range(op)


def with_shape(op: NamedOperator, found: Partial) -> NamedOperator:
    """The operator of a node with an open shape, made to give the shape that was found."""
    if (shape := complete(found)) is None:
        raise MXNetError(f"nothing decides the unknown sizes in its shape {to_mxnet_shape(found)}")
    if not _is_open_range(op):
        return op.replace(shape=shape)
    start, step, repeat = (vars(op)[name] for name in ("start", "step", "repeat"))
    check(shape[0] % repeat == 0, f"{shape[0]} values cannot each appear {repeat} times")
    # Half a step short, so that rounding cannot add a value.
    return op.replace(stop=start + step * max(shape[0] // repeat - 0.5, 0))


def to_mxnet_shape(shape: Partial) -> Shape:
    unknown = unknown_size()
    return tuple(unknown if n is None else n for n in shape)


def _output_shapes(op: NamedOperator, specs: Sequence[Spec]) -> tuple[Shape, ...]:
    key = op, *specs, modes.np_shape, current_options()
    if (shapes := _results.get(key)) is None:
        graph = trace(lambda *values: apply(op, values), specs)
        shapes = _results.put(key, tuple(value.shape for value in graph.outputs))
    return shapes


def infer_shapes(
    nodes: Sequence[SymbolNode],
    given: Mapping[SymbolNode, Partial | None],
    dtypes: Mapping[Port, DType],
) -> dict[Port, Partial]:
    """The shapes that follow. A given shape takes the place of a declared one."""
    shapes = _Shapes(dtypes)
    for node in nodes:
        if given.get(node) is not None:
            shapes.learn(Port(node, 0), given[node])
        elif node.op is None:
            declared = _declared(node, "__shape__", tuple[int | None, ...] | None)
            shapes.learn(
                Port(node, 0), as_partial(declared) if isinstance(declared, tuple) else None
            )
    with using_options(current_options()):  # so that the environment is read once
        _sweep(nodes, shapes.visit)
        _sweep([node for node in nodes if shapes.is_open(node)], shapes.visit_with_defaults)
    return shapes.known


def infer_specs(
    interface: Interface,
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any],
    fallback: Mapping[str, Shape] | None = None,
) -> list[Spec]:
    """The spec of each argument and then each state, for binding: here a 0 is an empty size.

    `fallback` has the shapes of variables that the given ones do not decide.
    """
    nodes, variables = interface.nodes, interface.arguments + interface.states
    names = [node.name for node in variables]
    for name in (shapes.keys() | dtypes.keys()) - set(names):
        raise ArgumentError(f"the symbol has no variable {name!r}{suggestion(name, names)}")
    given_dtypes = {n: as_dtype(dtypes[n.name]) for n in variables if n.name in dtypes}
    types = infer_dtypes(nodes, given_dtypes, fill=True)
    given = {n: parse(Shape, shapes[n.name]) for n in variables if n.name in shapes}
    while True:
        found = infer_shapes(nodes, given, types)
        unknown = [node for node in variables if complete(found.get(Port(node, 0))) is None]
        if not unknown:
            return [Spec(to_mxnet_shape(found[Port(n, 0)]), types[Port(n, 0)]) for n in variables]
        listed = ", ".join(node.name for node in unknown[:10])
        check(fallback, f"nothing decides the shape of {listed}; give the shape of each input")
        given[unknown[0]] = (fallback or {})[unknown[0].name]
