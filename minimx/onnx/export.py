"""From a symbol and its parameters to an ONNX file."""

import functools
import itertools
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd, symbol as symbols
from ..base.attributes import Shape
from ..base.dtypes import DType, as_dtype
from ..base.errors import ArgumentError, MXNetError, check, check_argument, import_extra
from ..base.lists import as_list
from ..files.access import Path, atomic_writer
from ..ir import Spec
from ..symbol import Symbol
from ..symbol.checkpoint import bare_name
from .builder import Body, Builder, Call, Origin, names_read
from .open_sizes import leave_open
from .rules import OPSET
from .translation import Translation, is_label
from .trials import Inputs, grouped, trials_for

_IR_VERSION = 8  # that of the opset, so that older runtimes read the file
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
        (port.node.name, is_label(node, name))
        for node in symbol._interface.nodes
        for name, port in node.named_inputs().items()
        if port.node.op is None
    ]
    return {name for name, _ in uses} - {name for name, as_label in uses if not as_label}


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


def _ends(inputs: Inputs, trials: Sequence[Translation]) -> list[list[Any]]:
    """The name, dtype and shape of each input and of each output, with names for open sizes."""
    titles = [f"{name}_{axis}" for (name, axis), *_ in inputs.groups]
    if titles and (len(titles) == 1 or inputs.groups[0][0][1] == 0):
        titles[0] = _BATCH
    sizes_of = [
        tuple(it.inputs[name].shape[axis] for it in trials) for (name, axis), *_ in inputs.groups
    ]
    by_sizes, outputs = dict(zip(sizes_of, titles)), {}
    for name in trials[0].outputs:
        alike = [trial.outputs[name] for trial in trials]
        axes = zip(*(y.shape for y in alike))
        shape = [sizes[0] if len(set(sizes)) == 1 else by_sizes.get(sizes) for sizes in axes]
        outputs[name] = name, alike[0].dtype, shape
    named = inputs.shapes(titles).items()
    return [[(n, inputs.specs[n].dtype, shape) for n, shape in named], list(outputs.values())]


def _write(onnx: Any, b: Builder, arrays: Mapping[str, Any], ends: Sequence[Sequence[Any]]) -> Any:
    """The protocol buffer. `ends` are the (name, dtype, shape) of the inputs and of the outputs."""
    helper = onnx.helper

    def described(name: str, dtype: DType, shape: Any = None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    def attribute(value: Any) -> Any:
        if isinstance(value, Body):
            return graph(*value)
        if isinstance(value, np.ndarray):
            return onnx.numpy_helper.from_array(value)
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    def graph(calls: Sequence[Call], *sides: Sequence[Any]) -> Any:
        nodes = []
        for kind, inputs, outputs, attributes, origin in calls:
            values = {key: attribute(value) for key, value in attributes.items()}
            name = f"{origin.name}/{outputs[0]}"
            nodes.append(helper.make_node(kind, inputs, outputs, name, **values))
        return helper.make_graph(
            nodes, "minimx", *([described(*end) for end in side] for side in sides)
        )

    read = names_read(b.calls).difference(name for name, *_ in ends[0])
    stored = {name: array for name, array in arrays.items() if name in read}
    constants = {name: array for name, array in b.constants.items() if name in read}
    size = sum(array.nbytes for array in (stored | constants).values())
    check(size < 2**31 - 2**24, f"the parameters take {size:,} bytes, and an ONNX file holds 2 GB")
    # Only parameters are initializers, so that a reader can tell what to train.
    origin = Origin("", "constant")
    made = [Call("Constant", (), (n,), {"value": array}, origin) for n, array in constants.items()]
    main = graph(made + b.calls, *ends)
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

    Args:
        sym: A symbol, or its file.
        params: A file, a dict of arrays, or a list of dicts such as [arg_params, aux_params].
        in_shapes: The shapes of the variables that are neither parameters nor labels: in the order
            of `list_inputs`, or by name. `input_shape` is its older name.
        in_types: Their dtypes likewise, or one for all. `input_type` is its older name.
        onnx_file_path: Where to write. The file appears only once it is whole.
        verbose: Whether to log the number of nodes.
        dynamic: Whether sizes stay open; by default, the first of every input.
        dynamic_input_shapes: Shapes like `in_shapes`, with None for each size that stays open.
        run_shape_inference: Whether the file also gives the shapes between the nodes.
        metadata: Texts by name, which the file carries as its `metadata_props`.

    Raises:
        MXNetError: It lists the operators that ONNX cannot express, or names one that cannot
            follow the open sizes.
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
    parameters = {name: Spec(a.shape, a.dtype) for name, a in arrays.items() if name not in labels}
    translated = functools.partial(Translation, symbol, parameters)
    inputs = grouped(translated, specs, places)
    trials = trials_for(translated, inputs)
    leave_open([trial.builder for trial in trials], list(specs))
    model = _write(onnx, trials[0].builder, arrays, _ends(inputs, trials))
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
