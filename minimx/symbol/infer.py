"""The shapes and dtypes of a symbol.

An operator computes its outputs' shapes from complete ones. It may also say what its weights
must be, or that everything has one shape. These rules run both ways, until nothing changes.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..base.attributes import Shape, parse
from ..base.cache import Cache
from ..base.dtypes import DType, as_dtype, float16, float32, float64, is_float
from ..base.errors import ArgumentError, MXNetError, check, suggestion
from ..base.modes import modes
from ..ir import Spec, trace
from ..ops.core.by_name import apply, naming_errors
from ..ops.core.options import current_options, using_options
from ..ops.core.registry import NamedOperator
from .node import Interface, Port, SymbolNode

Partial: TypeAlias = tuple[int | None, ...]  # None is an unknown size

# An unknown size is tried with both of these. What comes out the same does not depend on it.
_PROBES = (840, 1680)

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
                with naming_errors(type(op), node.name):
                    raise MXNetError(f"{port.name} is {found}, but must be {dtype}")
        settled.add(node)
        return True

    def visit(node: SymbolNode, op: NamedOperator, default: DType | None = None) -> bool:
        if node in settled:
            return False
        if op.dtypes_from is not None:
            if default is None and not all(port in known for port in node.inputs):
                return False
            inputs = [known.setdefault(port, float32) for port in node.inputs]
            with naming_errors(type(op), node.name):
                outputs = op.dtypes_from(*inputs)
            return settle(node, op, zip(node.outputs(), outputs))
        alike = {n: port for n, port in node.named_inputs().items() if n not in op.any_dtype}

        def implied(shared: DType) -> list[tuple[Port, DType]]:
            inputs = [(port, op.input_dtype(name, shared)) for name, port in alike.items()]
            return inputs + list(zip(node.outputs(), op.output_dtypes(shared)))

        pairs = zip(implied(float16), implied(float64))
        followers = [port for (port, a), (_, b) in pairs if a == float16 and b == float64]
        shared = next((known[port] for port in followers if port in known), default)
        if shared is None and alike:
            fixed = zip(node.outputs(), op.output_dtypes(float16), op.output_dtypes(float64))
            news = {port: a for port, a, b in fixed if a == b and port not in known}
            known.update(news)
            return bool(news)
        return settle(node, op, implied(float32 if shared is None else shared))

    _sweep(nodes, visit)
    _sweep(nodes, lambda node, op: visit(node, op, op.default_dtype()))
    if fill:
        _sweep(nodes, lambda node, op: visit(node, op, float32))
        known = {Port(node, 0): float32 for node in nodes if node.op is None} | known
    return known


class _Shapes:
    def __init__(self, dtypes: Mapping[Port, DType]) -> None:
        self.known: dict[Port, Partial] = {}
        self._dtypes = dtypes
        self._settled: set[SymbolNode] = set()
        self._changed = False

    def learn(self, port: Port, shape: Partial | None) -> None:
        old = self.known.get(port)
        if shape is None or shape == old:
            return
        if old is not None:
            if len(old) != len(shape) or any(
                None not in p and p[0] != p[1] for p in zip(old, shape)
            ):
                found, wanted = to_mxnet_shape(old), to_mxnet_shape(shape)
                raise MXNetError(f"{port.name} has shape {found}, but must have {wanted}")
            shape = tuple(b if a is None else a for a, b in zip(old, shape))
        self._changed |= shape != old
        self.known[port] = shape

    def visit(self, node: SymbolNode, op: NamedOperator) -> bool:
        self._changed = False
        if node not in self._settled:
            with naming_errors(type(op), node.name):
                self._apply_rules(node, op)
        return self._changed

    def _apply_rules(self, node: SymbolNode, op: NamedOperator) -> None:
        inputs, outputs = node.named_inputs(), node.outputs()
        if has_open_shape(node):
            self.learn(outputs[0], as_partial(vars(op)["shape"]))
            return
        if op.same_shape:
            ports = [*node.inputs, *outputs]
            for port in ports + ports[::-1]:
                for other in (ports[0], ports[-1]):
                    self.learn(port, self.known.get(other))
                    self.learn(other, self.known.get(port))
        if inputs and node.inputs[0] in self.known:
            wanted = _probe([self.known[node.inputs[0]]], op.input_shapes)
            for name, port in inputs.items():
                if not (name in op.any_shape and complete(self.known.get(port)) is not None):
                    self.learn(port, wanted.get(name))
        if all(port in self.known for port in node.inputs):
            shapes = [self.known[port] for port in node.inputs]
            dtypes = [self._dtypes[port] for port in node.inputs]
            found = _probe(shapes, lambda *given: _forward(op, list(map(Spec, given, dtypes))))
            for port in outputs:
                self.learn(port, found.get(port.position))
            if all(None not in shape for shape in shapes):
                self._settled.add(node)
            elif any(found.get(port.position) != self.known.get(port) for port in outputs):
                for axis in {i for shape in shapes for i, n in enumerate(shape) if n is None}:
                    with contextlib.suppress(MXNetError):
                        self._pull_back(node, op, axis, dtypes)

    def _pull_back(
        self, node: SymbolNode, op: NamedOperator, axis: int, dtypes: Sequence[DType]
    ) -> None:
        """Learn the inputs' unknown size on one axis from an output size that moves with it.

        If concat(x, y) has 7 columns and y has 4, a probe of 840 for x gives 844, and one of 1680
        gives 1684. The output moves one for one, so x has 7 - 4.
        """
        shapes = [self.known[port] for port in node.inputs]
        lacking = [index for index, shape in enumerate(shapes) if shape[axis : axis + 1] == (None,)]
        small, large = _PROBES

        def sized(index: int, size: int) -> Partial:
            return (*shapes[index][:axis], size, *shapes[index][axis + 1 :])

        def outputs(changed: Sequence[int], size: int, others: int) -> dict[int, Shape]:
            given = [sized(i, size) if i in changed else shape for i, shape in enumerate(shapes)]
            return _forward(op, [Spec(_filled(s, others), t) for s, t in zip(given, dtypes)])

        def may_differ(index: int) -> bool:
            """As the inputs of a broadcast may, and then the output does not decide them."""
            with contextlib.suppress(MXNetError):
                return bool(outputs([index], 1, small))
            return False

        if len(lacking) > 1 and any(map(may_differ, lacking)):
            return
        probes = (small, small), (large, small), (large, large)
        trials = [outputs(lacking, *pair) for pair in probes]
        for port in node.outputs():
            columns = zip(self.known.get(port, ()), *(trial[port.position] for trial in trials))
            for place, (size, low, high, with_others) in enumerate(columns):
                moves_one_for_one = high - low == large - small and high == with_others
                if size is None or not moves_one_for_one:
                    continue
                guess = size + small - low
                # Beyond the probes an output may stop growing, as a slice does at its end.
                near = (outputs(lacking, guess + n, small)[port.position][place] for n in (0, 1))
                if guess >= (0 if modes.np_shape else 1) and list(near) == [size, size + 1]:
                    for index in lacking:
                        self.learn(node.inputs[index], sized(index, guess))


def _filled(shape: Partial, size: int) -> Shape:
    return tuple(size if n is None else n for n in shape)


def has_open_shape(node: SymbolNode) -> bool:
    """Whether a node makes an array of a shape that it leaves to its readers to complete."""
    shape = None if node.inputs or node.op is None else vars(node.op).get("shape")
    return bool(shape) and complete(as_partial(shape or ())) is None


def to_mxnet_shape(shape: Partial) -> Shape:
    unknown = -1 if modes.np_shape else 0
    return tuple(unknown if n is None else n for n in shape)


def _probe(
    shapes: Sequence[Partial], rule: Callable[..., Mapping[str, Shape] | Mapping[int, Shape]]
) -> dict[object, Partial]:
    """Apply a rule for complete shapes to ones that may have unknown sizes."""
    if all(None not in shape for shape in shapes):
        return {key: tuple(shape) for key, shape in rule(*shapes).items()}
    with contextlib.suppress(MXNetError):
        first, second = (
            list(rule(*(_filled(shape, size) for shape in shapes)).items()) for size in _PROBES
        )
        return {
            key: tuple(a if a == b else None for a, b in zip(one, other))
            for (key, one), (_, other) in zip(first, second)
        }
    return {}


def _forward(op: NamedOperator, specs: Sequence[Spec]) -> dict[int, Shape]:
    key = op, *specs, modes.np_shape, current_options()
    if (shapes := _results.get(key)) is None:
        graph = trace(lambda *values: apply(op, values), specs)
        shapes = _results.put(key, tuple(value.shape for value in graph.outputs))
    return dict(enumerate(shapes))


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
