"""From a symbol and its parameters to an ONNX file."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ndarray as nd, symbol as symbols
from ..base.attributes import Shape
from ..base.dtypes import DType, as_dtype, int64
from ..base.errors import ArgumentError, MXNetError, check, check_argument, import_extra
from ..base.lists import as_list
from ..files.access import Path, atomic_writer
from ..ir import Graph, Spec
from ..ops.core.options import DEFAULT_OPTIONS
from ..symbol import Symbol
from ..symbol.checkpoint import bare_name
from ..symbol.infer import infer_specs
from ..symbol.lowering import lower
from .builder import Body, Builder, Call, Tensor, names_read
from .open_sizes import check_slices, leave_open, multiples, uneven
from .rules import OPSET, translate

_IR_VERSION = 8  # that of the opset, so that older runtimes read the file
_BATCH = "batch"

Place = tuple[str, int]  # an input, and one of its axes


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
    return {name for name, _ in uses} - {name for name, is_label in uses if not is_label}


def without_outputs(symbol: Symbol, labels: Collection[str]) -> Symbol:
    return Symbol([head for head in symbol._heads if head.node.op or head.name not in labels])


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


def _texts(metadata: Mapping[str, str]) -> dict[str, str]:
    for text in itertools.chain(*metadata.items()):
        check_argument(isinstance(text, str), f"metadata holds {text!r}, which is not a string")
        is_unicode = text.encode(errors="replace").decode() == text
        check_argument(is_unicode, f"metadata holds {text!r}, which UTF-8 cannot encode")
    return dict(metadata)


def _listed(labels: Sequence[str], kinds: Mapping[str, str]) -> str:
    """Each operator once, with some of its nodes."""
    nodes: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        nodes.setdefault(kinds.get(label, label), []).append(label)
    return "; ".join(f"{kind} ({', '.join(some[:3])})" for kind, some in nodes.items())


class _Translation:
    """The model for inputs of one shape each."""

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
        b.rounding_up = {
            node.name
            for node in symbol._interface.nodes
            if node.attributes.get("pooling_convention") == "full"
        }
        tensors = [Tensor(b, node.name, spec.dtype) for node, spec in zip(variables, specs)]
        failures: list[str] = []
        results = translate(b, self.graph, [*tensors, Tensor(b, "", int64)], failures)
        kinds = {node.name: node.op.name for node in symbol._interface.nodes if node.op}
        check(not failures, f"these cannot be exported to ONNX: {_listed(failures, kinds)}")
        for name, result in dict(zip(self.output_names, results)).items():
            if name != result.name:
                b.calls.append(Call("Identity", (result.name,), (name,), {}, name))


class _Inputs(NamedTuple):
    """The inputs as they were given, and the groups of their axes that share an open size."""

    specs: Mapping[str, Spec]
    groups: Sequence[Sequence[Place]]

    @property
    def given(self) -> list[int]:
        return [self.specs[name].shape[axis] for (name, axis), *_ in self.groups]

    def shapes(self, sizes: Sequence[Any]) -> dict[str, tuple[Any, ...]]:
        chosen = {place: size for group, size in zip(self.groups, sizes) for place in group}
        return {
            name: tuple(chosen.get((name, axis), n) for axis, n in enumerate(spec.shape))
            for name, spec in self.specs.items()
        }

    def at(self, sizes: Sequence[int]) -> dict[str, Spec]:
        return {n: self.specs[n].with_shape(shape) for n, shape in self.shapes(sizes).items()}


def _grouped(
    specs: Mapping[str, Spec], places: Sequence[Place], fits: Callable[[_Inputs], bool]
) -> _Inputs:
    """Open axes that were given one size share it, where the model does not let them differ."""
    alike: dict[int, list[Place]] = {}
    for name, axis in places:
        alike.setdefault(specs[name].shape[axis], []).append((name, axis))
    groups = list(alike.values())
    # The heights of two images may have to stay together, so whole axes are tried first.
    by_axis = [[p for p in places if p[1] == axis] for axis in {axis for _, axis in places}]
    for leaving in (*by_axis, *([place] for place in places)):
        for group in list(groups):
            parts = [[p for p in group if (p in leaving) == side] for side in (True, False)]
            parted = sorted([*(other for other in groups if other != group), *parts])
            if all(parts) and fits(_Inputs(specs, parted)):
                groups = parted
    return _Inputs(specs, sorted(groups, key=lambda group: places.index(group[0])))


def _trials(
    translated: Callable[[Mapping[str, Spec]], _Translation], inputs: _Inputs
) -> dict[Shape, _Translation]:
    """The model at several values of the open sizes. The first is made right for all."""
    as_given = translated(inputs.specs)  # so that its errors are not blamed on open sizes
    if not inputs.groups:
        return {(): as_given}
    try:
        trials = {sizes: translated(inputs.at(sizes)) for sizes in multiples(inputs.given)}
    except MXNetError as error:
        raise MXNetError(f"the sizes cannot stay open, as others do not fit: {error}") from None
    for sizes in uneven(inputs.given):
        with contextlib.suppress(MXNetError):
            trials[sizes] = translated(inputs.at(sizes))
    builders = [trial.builder for trial in trials.values()]
    try:
        short = translated(inputs.at([max(size, 2) for size in inputs.given]))
    except MXNetError:
        pass  # The model does not take such short inputs.
    else:
        check_slices(builders[0], short.builder)
    leave_open(builders, list(inputs.specs))
    return trials


def _ends(inputs: _Inputs, trials: Mapping[Shape, _Translation]) -> list[list[Any]]:
    """The name, dtype and shape of each input and of each output, with names for open sizes."""
    titles = [f"{name}_{axis}" for (name, axis), *_ in inputs.groups]
    if titles and (len(titles) == 1 or inputs.groups[0][0][1] == 0):
        titles[0] = _BATCH
    by_sizes = dict(zip(zip(*trials), titles))
    first, *_ = trials.values()
    outputs = {}
    for name, *alike in zip(first.output_names, *(it.graph.outputs for it in trials.values())):
        axes = zip(*(y.shape for y in alike))
        shape = [sizes[0] if len(set(sizes)) == 1 else by_sizes.get(sizes) for sizes in axes]
        outputs[name] = name, alike[0].dtype, shape
    named = inputs.shapes(titles).items()
    return [[(n, inputs.specs[n].dtype, shape) for n, shape in named], list(outputs.values())]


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
    read = names_read(b.calls).difference(name for name, *_ in ends[0])
    stored = {name: array for name, array in {**arrays, **b.constants}.items() if name in read}
    size = sum(array.nbytes for array in stored.values())
    check(size < 2**31 - 2**24, f"the parameters take {size:,} bytes, and an ONNX file holds 2 GB")
    main.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in stored.items())
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        main, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="minimx"
    )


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
    *,
    metadata: Mapping[str, str] | None = None,
) -> Path:
    """Write a model for inference, and return the path. Inputs and outputs keep their names.

    sym: A symbol, or its file.
    params: A file, a dict of arrays, or a list of dicts such as [arg_params, aux_params].
    in_shapes: The shapes of the variables that are neither parameters nor labels: in the order of
        `list_inputs`, or by name. `input_shape` is its older name.
    in_types: Their dtypes likewise, or one for all. `input_type` is its older name.
    dynamic: Whether sizes stay open: the first of every input, or else those that are None in
        `dynamic_input_shapes`.
    run_shape_inference: Whether the file also gives the shapes between the nodes.
    metadata: Texts by name, which the file carries as its `metadata_props`.
    """
    onnx = import_extra("onnx", "onnx")
    texts = _texts(metadata or {})
    symbol = sym if isinstance(sym, Symbol) else symbols.load(sym)
    arrays, labels = read_parameters(params), label_names(symbol)
    names = [name for name in dict.fromkeys(symbol.list_inputs()) if name not in arrays]
    in_shapes = in_shapes if input_shape is None else input_shape
    in_types = in_types if input_type is None else input_type
    if in_shapes is None:
        raise ArgumentError("in_shapes must be given")
    # A label that is also an output is kept, as an input, only if its shape is given.
    is_named = isinstance(in_shapes, Mapping)
    given = set(in_shapes if is_named else names if len(in_shapes) == len(names) else ())
    labels -= given.intersection(symbol.list_outputs())
    symbol = without_outputs(symbol, labels)
    shapes = _by_input("in_shapes", in_shapes, names, labels)
    is_one = not isinstance(in_types, list | tuple | Mapping)
    dtypes = _by_input("in_types", [in_types] * len(names) if is_one else in_types, names, labels)
    patterns = {name: (None, *shape[1:]) if dynamic else shape for name, shape in shapes.items()}
    if dynamic_input_shapes is not None:
        check_argument(dynamic, "dynamic_input_shapes needs dynamic=True")
        patterns = _by_input("dynamic_input_shapes", dynamic_input_shapes, names, labels)
    specs, places = {}, []
    for name, pattern in patterns.items():
        shape = shapes[name]
        check_argument(len(pattern) == len(shape), f"{name} has shape {shape}, not {pattern}")
        sizes = tuple(m if n is None else n for n, m in zip(pattern, shape))
        specs[name] = Spec(sizes, as_dtype(dtypes[name]))
        places += [(name, axis) for axis, size in enumerate(pattern) if size is None]
    translated = functools.partial(_Translation, symbol, arrays)

    def fits(inputs: _Inputs) -> bool:
        with contextlib.suppress(MXNetError):
            return all(translated(inputs.at(sizes)) for sizes in multiples(inputs.given))
        return False

    inputs = _grouped(specs, places, fits)
    trials = _trials(translated, inputs)
    model = _write(onnx, next(iter(trials.values())), arrays, _ends(inputs, trials))
    onnx.helper.set_model_props(model, texts)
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
