"""From a symbol and its parameters to an ONNX file."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd, symbol as symbols
from ..base.attributes import Shape
from ..base.dtypes import DType, as_dtype, int64
from ..base.errors import MXNetError, check, check_argument, import_extra
from ..base.lists import as_list
from ..files.access import Path, atomic_writer
from ..ir import Graph, Spec
from ..ops.core.options import DEFAULT_OPTIONS
from ..symbol import Symbol
from ..symbol.checkpoint import bare_name
from ..symbol.infer import infer_specs
from ..symbol.lowering import lower
from .builder import Body, Builder, Call, Tensor
from .rules import OPSET, translate

_IR_VERSION = 8  # that of the opset, so that older runtimes read the file
# For an open batch size the model is lowered at these multiples of the given one. No other size
# is likely to equal them by chance.
_PROBES = 101, 103, 109
_BATCH = "batch"


def read_parameters(params: Any) -> dict[str, np.ndarray[Any, Any]]:
    """From a file, a dict, or a list of dicts. "arg:" and "aux:" are taken off the names."""
    arrays = {}
    for group in as_list(params):
        named = (nd.load(group) or {}) if isinstance(group, str | os.PathLike) else group
        check_argument(isinstance(named, Mapping), "the parameters have no names")
        for key, array in named.items():
            name = bare_name(key)
            arrays[name] = array.asnumpy() if isinstance(array, nd.NDArray) else np.asarray(array)
    return arrays


def label_names(symbol: Symbol) -> set[str]:
    """The variables that only the gradients of output layers read."""
    uses = [
        (
            port.node.name,
            name == "label" and node.op is not None and node.op.name.endswith("Output"),
        )
        for node in symbol._interface.nodes
        for name, port in node.named_inputs().items()
        if port.node.op is None
    ]
    uses += [(head.name, False) for head in symbol._heads]
    return {name for name, _ in uses} - {name for name, is_label in uses if not is_label}


def _by_input(what: str, given: Any, names: Sequence[str], labels: set[str]) -> dict[str, Any]:
    """A list may have items for the labels too, or leave them out."""
    inputs = [name for name in names if name not in labels]
    if not isinstance(given, Mapping):
        order = names if len(given) == len(names) else inputs
        listed = ", ".join(inputs[:10])
        check_argument(
            len(given) == len(order),
            f"{what} has {len(given)} items, but the inputs that are not parameters are {listed}",
        )
        given = dict(zip(order, given))
    missing = [name for name in inputs if name not in given]
    check_argument(not missing, f"{what} has nothing for {', '.join(missing[:10])}")
    return {name: given[name] for name in inputs}


def _listed(labels: Sequence[str], kinds: Mapping[str, str]) -> str:
    """Each operator once, with some of its nodes."""
    nodes: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        nodes.setdefault(kinds.get(label, label), []).append(label)
    return "; ".join(f"{kind} ({', '.join(some[:3])})" for kind, some in nodes.items())


class _Translation:
    """The model at one batch size."""

    def __init__(
        self, symbol: Symbol, arrays: Mapping[str, Any], inputs: Mapping[str, Spec]
    ) -> None:
        _, arguments, states = symbol._interface
        variables, labels = arguments + states, label_names(symbol)
        known = {
            n.name: Spec(arrays[n.name].shape, arrays[n.name].dtype)
            for n in variables
            if n.name in arrays and n.name not in labels
        }
        known |= inputs
        shapes = {name: spec.shape for name, spec in known.items()}
        specs = infer_specs(symbol._interface, shapes, {n: spec.dtype for n, spec in known.items()})
        self.graph: Graph = lower(
            symbol._heads, dict(zip(variables, specs)), False, DEFAULT_OPTIONS
        )
        self.output_names = symbol.list_outputs()
        self.builder = b = Builder({*(node.name for node in variables), *self.output_names})
        tensors = [Tensor(b, node.name, spec.dtype) for node, spec in zip(variables, specs)]
        failures: list[str] = []
        results = translate(b, self.graph, [*tensors, Tensor(b, "", int64)], failures)
        kinds = {node.name: node.op.name for node in symbol._interface.nodes if node.op}
        check(not failures, f"these cannot be exported to ONNX: {_listed(failures, kinds)}")
        for name, result in dict(zip(self.output_names, results)).items():
            if name != result.name:
                b.calls.append(Call("Identity", (result.name,), (name,), {}, name))


def _open_batch(probes: Sequence[Builder], sizes: Sequence[int], source: str, axis: int) -> None:
    """In the first graph, compute from the input's shape each constant that differs in the rest."""
    b, *others = probes
    for other in others:
        culprit = next(
            (ours.label for ours, theirs in zip(b.calls, other.calls) if ours != theirs), ""
        )
        check(
            b.calls == other.calls,
            f"the batch size cannot stay open: it decides the form of {culprit}",
        )
    calls, b.calls = b.calls, []
    batch = b.Gather(b.Shape(Tensor(b, source, int64)), axis)
    for name in list(others[0].constants):
        first, second, third = (probe.constants[name] for probe in probes)
        if np.array_equal(first, second, equal_nan=True) and np.array_equal(
            first, third, equal_nan=True
        ):
            continue
        user = next((call.label for call in calls if name in call.inputs), "")
        problem = f"the batch size cannot stay open: {user} depends on it too closely"
        check(first.shape == second.shape == third.shape, problem)
        exact = np.dtype(int64 if first.dtype.kind == "i" else float)
        rise, run = second.astype(exact) - first, sizes[1] - sizes[0]
        is_linear = np.allclose(
            third, first + rise * (sizes[2] - sizes[0]) / run, rtol=1e-6, atol=0
        )
        check(is_linear, problem)
        value = ((batch.astype(exact) - sizes[0]) * rise / run + b.constants.pop(name)).astype(
            first.dtype
        )
        b.calls.append(Call("Identity", (value.name,), (name,), {}, user))
    b.calls += calls


def _write(
    onnx: Any, translation: _Translation, arrays: Mapping[str, Any], ends: Sequence[Sequence[Any]]
) -> Any:
    """The protocol buffer. `ends` are the (name, dtype, shape) of the inputs and of the outputs."""
    helper, b = onnx.helper, translation.builder

    def described(name: str, dtype: DType, shape: Any = None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    def attribute(value: Any) -> Any:
        if isinstance(value, Body):
            return graph(*value)
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    def graph(calls: Sequence[Call], *sides: Sequence[Any]) -> Any:
        nodes = []
        for kind, inputs, outputs, attributes, label in calls:
            values = {key: attribute(value) for key, value in attributes.items()}
            nodes.append(helper.make_node(kind, inputs, outputs, f"{label}/{outputs[0]}", **values))
        return helper.make_graph(
            nodes, "minimx", *([described(*end) for end in side] for side in sides)
        )

    main = graph(b.calls, *ends)
    read = _names_read(b.calls).difference(name for name, *_ in ends[0])
    stored = {name: array for name, array in {**arrays, **b.constants}.items() if name in read}
    size = sum(array.nbytes for array in stored.values())
    check(size < 2**31 - 2**24, f"the parameters take {size:,} bytes, and an ONNX file holds 2 GB")
    main.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in stored.items())
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        main, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="minimx"
    )


def _names_read(calls: Sequence[Call]) -> set[str]:
    inner = (
        _names_read(call.attributes["body"].calls) for call in calls if "body" in call.attributes
    )
    return {name for call in calls for name in call.inputs}.union(*inner)


def export_model(
    sym: Symbol | Path,
    params: Any,
    in_shapes: Sequence[Shape] | Mapping[str, Shape] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: Path = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Any = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Any = None,
) -> Path:
    """Write a model for inference, and return the path. Inputs and outputs keep their names.

    sym: A symbol, or its file.
    params: A file, a dict of arrays, or a list of dicts such as [arg_params, aux_params].
    in_shapes: The shapes of the variables that are neither parameters nor labels: in the order of
        `list_inputs`, or by name. `input_shape` is its older name.
    in_types: Their dtypes likewise, or one for all. `input_type` is its older name.
    dynamic: Whether the batch size stays open. It is the first axis of every input, unless
        `dynamic_input_shapes` has a None in its place; no other size can stay open.
    run_shape_inference: Whether the file also gives the shapes between the nodes.
    """
    onnx = import_extra("onnx", "onnx")
    symbol = sym if isinstance(sym, Symbol) else symbols.load(sym)
    arrays, labels = read_parameters(params), label_names(symbol)
    names = [name for name in dict.fromkeys(symbol.list_inputs()) if name not in arrays]
    in_shapes = in_shapes if input_shape is None else input_shape
    in_types = in_types if input_type is None else input_type
    check_argument(in_shapes is not None, "in_shapes must be given")
    shapes = _by_input("in_shapes", in_shapes, names, labels)
    is_one = not isinstance(in_types, list | tuple | Mapping)
    dtypes = _by_input("in_types", [in_types] * len(names) if is_one else in_types, names, labels)
    patterns = {name: (None, *shape[1:]) if dynamic else shape for name, shape in shapes.items()}
    if dynamic_input_shapes is not None:
        check_argument(dynamic, "dynamic_input_shapes needs dynamic=True")
        patterns = _by_input("dynamic_input_shapes", dynamic_input_shapes, names, labels)
    places = [
        (n, axis)
        for n, sizes in patterns.items()
        for axis, size in enumerate(sizes)
        if size is None
    ]
    batches = {shapes[name][axis] for name, axis in places}
    is_one_size = len(batches) <= 1 and len(dict(places)) == len(places)
    check_argument(is_one_size, "only the batch size can stay open, and the inputs must share it")

    def at_batch(size: int) -> _Translation:
        filled = {n: tuple(size if s is None else s for s in patterns[n]) for n in shapes}
        return _Translation(
            symbol, arrays, {n: Spec(filled[n], as_dtype(dtypes[n])) for n in shapes}
        )

    sizes = [batch * factor for batch in batches for factor in _PROBES]
    first, *others = map(at_batch, sizes or [0])
    if others:
        _open_batch([it.builder for it in (first, *others)], sizes, *places[0])
    inputs = [
        (n, as_dtype(dtypes[n]), [_BATCH if s is None else s for s in patterns[n]]) for n in shapes
    ]
    outputs = {}
    for name, y, again in zip(
        first.output_names, first.graph.outputs, (others or [first])[0].graph.outputs
    ):
        open_sizes = (
            a if a == b else _BATCH if a == sizes[0] else None for a, b in zip(y.shape, again.shape)
        )
        outputs[name] = name, y.dtype, list(open_sizes)
    model = _write(onnx, first, arrays, (inputs, list(outputs.values())))
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise MXNetError(f"the model is not valid in ONNX: {error}") from None
    if run_shape_inference:
        model = onnx.shape_inference.infer_shapes(model)
    with atomic_writer(onnx_file_path) as file:
        file.write(model.SerializeToString())
    if verbose:
        logging.info("Exported %d nodes to %s", len(model.graph.node), onnx_file_path)
    return onnx_file_path
