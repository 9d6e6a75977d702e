"""The walk through an ONNX graph, which turns each node into symbols."""

import collections
import inspect
import itertools
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any

from ... import symbol as symbols
from ...base.dtypes import DType, as_dtype, float32, is_float
from ...base.errors import MXNetError, check
from ...name import Prefix
from ...symbol import Symbol
from ...symbol.node import SymbolNode
from ...symbol.probing import Partial
from . import elementwise, norms, reductions, regions, resizing, shapes, windows  # noqa: F401
from .folding import folded
from .loops import scan
from .operands import READERS, Array, Known, Node, Operand, Parameter, call, single

_STANDARD_DOMAINS = "", "ai.onnx"
_WALKED = "Identity", "If", "Scan"  # the operators that GraphReader reads itself
# Older releases of onnx infer nothing for these on their own.
_INFERRED_AS = {"LessOrEqual": "Less", "GreaterOrEqual": "Greater"}
_MOST_SETTINGS = 64  # the elements of a constant that shape inference may look at

Scope = MutableMapping[str, Operand]


def all_nodes(graph: Any) -> Iterator[Any]:
    """With those of nested graphs."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)


def _names_read(graph: Any) -> collections.Counter[str]:
    nodes = list(all_nodes(graph))
    graphs = [graph, *(it.g for node in nodes for it in node.attribute if it.HasField("g"))]
    outputs = (end.name for each in graphs for end in each.output)
    return collections.Counter(itertools.chain(outputs, *(node.input for node in nodes)))


def _check_operators(graph: Any) -> None:
    unread = {
        node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
        for node in all_nodes(graph)
    }.difference(READERS, _WALKED)
    check(not unread, f"these operators are not read: {', '.join(sorted(unread))}")


def declared_shape(kind: Any) -> Partial | None:
    """That of an ONNX type."""
    if not kind.tensor_type.HasField("shape"):
        return None
    sizes = kind.tensor_type.shape.dim
    return tuple(
        n.dim_value if n.HasField("dim_value") and n.dim_value >= 0 else None for n in sizes
    )


def _declared_dtype(onnx: Any, kind: Any) -> DType:
    check(kind.tensor_type.elem_type, "only tensors are read, not sequences, maps or optionals")
    return as_dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))


def free_inputs(graph: Any) -> list[Any]:
    """Old files list their parameters among the inputs."""
    stored = {tensor.name for tensor in graph.initializer}
    return [end for end in graph.input if end.name not in stored]


def _held_to_shape(name: str, x: Operand) -> Operand:
    """Exporters build fixed sizes into constants, so others fail, but for the batch size."""
    if not any(sizes := [size or 0 for size in (x.shape or ())[1:]]):
        return x
    declared = call("broadcast_to", x, shape=[0, *sizes], name=f"{name}_as_the_file_declares")
    unstretched = call("reshape_like", declared, x, name=f"{name}_with_its_declared_sizes")
    return Operand(unstretched, x.dtype, x.shape)


class GraphReader:
    """`outputs` are the model's symbols, and `arrays` has the elements of each stored variable."""

    def __init__(self, onnx: Any, model: Any) -> None:
        self._onnx, self._model, graph = onnx, model, model.graph
        _check_operators(graph)
        versions = [it.version for it in model.opset_import if it.domain in _STANDARD_DOMAINS]
        self._opset, self._uses = max(versions, default=0), _names_read(graph)
        check(self._opset >= 7, f"it has opset {self._opset}, and those before 7 are not read")
        self.arrays: dict[str, Array] = {}
        scope: Scope = {end.name: self._input(end) for end in free_inputs(graph)}
        self.inputs = [x.symbol for x in scope.values()]
        scope = {name: _held_to_shape(name, x) for name, x in scope.items()}
        self.outputs = [y.symbol for y in self._graph(graph, scope)]

    def _input(self, end: Any) -> Operand:
        dtype = _declared_dtype(self._onnx, end.type)
        variable = symbols.var(end.name, dtype=None if dtype == float32 else dtype)
        return Operand(variable, dtype, declared_shape(end.type))

    def _array(self, tensor: Any) -> Array:
        array: Array = self._onnx.numpy_helper.to_array(tensor)
        as_dtype(array.dtype)
        return array

    def _parameter(self, name: str, array: Array) -> Parameter:
        names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1)))
        free = next(n for n in names if n not in self.arrays and (n == name or n not in self._uses))
        self.arrays[free] = array
        return Parameter(free, array)

    def _store(self, x: Any, dtype: DType) -> Parameter:
        """Exporters merge equal arrays, such as fresh means and biases, but no state is shared."""
        if isinstance(x, Parameter) and self._uses[x.name] == 1:
            del self.arrays[x.name]
        return self._parameter(
            x.name if isinstance(x, Parameter) else "state", x.array.astype(dtype)
        )

    def _graph(self, graph: Any, scope: Scope) -> list[Operand]:
        check(not graph.sparse_initializer, "sparse initializers are not read")
        for tensor in graph.initializer:
            array = self._array(tensor)
            is_trained = is_float(array.dtype) and array.ndim and array.size
            scope[tensor.name] = self._parameter(tensor.name, array) if is_trained else Known(array)
        for node in graph.node:
            name = node.name or "".join(node.output[:1])
            try:
                scope.update(zip(node.output, self._named(name, node, scope)))
            except MXNetError as error:
                raise MXNetError(f"{node.op_type} {name!r}: {error}") from None
        return [self._find(end.name, scope) for end in graph.output]

    def _find(self, name: str, scope: Scope) -> Operand:
        check(name in scope, f"nothing before gives {name!r}")
        return scope[name]

    def _named(self, name: str, node: Any, scope: Scope) -> list[Operand]:
        """A node's results. The last of the symbols that it becomes has its name."""
        start = SymbolNode(name, {}).time
        with Prefix(f"{name}_"):
            results = self._results(
                node, [self._find(n, scope) if n else None for n in node.input], scope
            )
        unread = [n for n in node.output[len(results) :] if n and self._uses[n]]
        check(not unread, f"its outputs {', '.join(unread)} are not read")
        if len(results) == 1 and not isinstance(results[0], Known):
            last = results[0].symbol._port().node
            if last.op and last.time > start:
                last.name = name
        return results

    def _attribute(self, attribute: Any) -> Any:
        value = self._onnx.helper.get_attribute_value(attribute)
        if attribute.HasField("t"):
            return self._array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _results(self, node: Any, operands: Sequence[Any], scope: Scope) -> list[Operand]:
        operator = node.op_type
        attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
        if operator in _WALKED:
            method = getattr(self, f"_{operator.lower()}")
            return list(_called(method, node, scope, *operands, **attributes))
        kinds = self._inferred(node, operands)
        dtypes = [_declared_dtype(self._onnx, kind) for kind in kinds]
        context = Node(self._opset, dtypes[0], list(map(declared_shape, kinds)), self._store)
        found = folded(operator, context, operands, attributes)
        found = found or _called(READERS[operator], context, *operands, **attributes)
        results = []
        for y, dtype, shape in zip(
            found if isinstance(found, list) else [found], dtypes, context.shapes
        ):
            if isinstance(y, Symbol):
                y = Operand(call("Reshape", y, shape=[1]) if shape == () else y, dtype, shape)
            results.append(y)
        return results

    def _inferred(self, node: Any, operands: Sequence[Operand | None]) -> list[Any]:
        """The types of a node's outputs, by ONNX's own rules, which also check the node."""
        onnx, kinds, settings = self._onnx, {}, {}
        for name, x in zip(node.input, operands):
            if x is None:
                continue
            code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            kinds[name] = onnx.helper.make_tensor_type_proto(code, x.shape)
            if isinstance(x, Known) and not x.is_open and x.array.size <= _MOST_SETTINGS:
                settings[name] = onnx.numpy_helper.from_array(x.array)
        kinds[""] = onnx.TypeProto()
        refusals = (
            onnx.checker.ValidationError,
            onnx.shape_inference.InferenceError,
            onnx.defs.SchemaError,
        )
        try:
            schema = onnx.defs.get_schema(_INFERRED_AS.get(node.op_type, node.op_type), self._opset)
            opsets = [onnx.helper.make_opsetid("", self._opset)]
            found = onnx.shape_inference.infer_node_outputs(
                schema, node, kinds, settings, None, opsets
            )
        except refusals as error:
            raise MXNetError(" ".join(str(error).split())) from None
        check(node.output[0] in found, f"onnx {onnx.__version__} infers no type for it")
        return [found.get(name, found[node.output[0]]) for name in node.output if name]

    def _identity(self, node: Any, scope: Scope, x: Operand) -> list[Operand]:
        """PyTorch stores equal parameters once, and gives the others their names this way."""
        return [self._parameter(node.output[0], x.array) if isinstance(x, Parameter) else x]

    def _if(
        self, node: Any, scope: Scope, condition: Operand, *, then_branch: Any, else_branch: Any
    ) -> list[Operand]:
        holds = single(condition)
        check(isinstance(holds, bool), "its condition must not depend on inputs or on open sizes")
        return self._graph(then_branch if holds else else_branch, collections.ChainMap({}, scope))

    def _scan(
        self,
        node: Any,
        scope: Scope,
        *operands: Operand,
        body: Any,
        num_scan_inputs: int,
        scan_input_axes: Sequence[int] = (),
        scan_output_axes: Sequence[int] = (),
    ) -> list[Operand]:
        check(self._opset >= 9, "it is read from opset 9 on")
        names = [end.name for end in body.input]

        def step(*inputs: Operand) -> list[Operand]:
            return self._graph(body, collections.ChainMap(dict(zip(names, inputs)), scope))

        count = len(operands) - num_scan_inputs
        return scan(step, operands[:count], operands[count:], scan_input_axes, scan_output_axes)


def _called(reader: Any, *operands: Any, **attributes: Any) -> Any:
    unread = attributes.keys() - inspect.signature(reader).parameters.keys()
    check(not unread, f"these attributes are not read: {', '.join(sorted(unread))}")
    return reader(*operands, **attributes)
