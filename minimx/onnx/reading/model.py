"""From an ONNX file to a symbol and its parameters."""

import os
from typing import Any

from ... import ndarray as nd, symbol as symbols
from ...base.errors import MXNetError, check, import_extra
from ...context import Context, cpu
from ...files.access import Path, read_bytes
from ...gluon import SymbolBlock
from ...ndarray import NDArray
from ...symbol import Symbol
from .graphs import GraphReader, declared_shape, free_inputs


def _parsed(onnx: Any, path: Path) -> Any:
    protobuf = import_extra("google.protobuf.message", "onnx")
    try:
        model = onnx.load_model_from_string(read_bytes(path))
    except protobuf.DecodeError:
        model = onnx.ModelProto()
    check(model.graph.output, f"{os.fspath(path)} is not a whole ONNX file")
    return model


def _read(path: Path) -> tuple[Symbol, list[Symbol], dict[str, NDArray]]:
    """The outputs, the inputs, and the array of each other variable."""
    onnx = import_extra("onnx", "onnx")
    model = _parsed(onnx, path)
    try:
        onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
        if model.functions:
            model = import_extra("onnx.inliner", "onnx").inline_local_functions(model)
        reader = GraphReader(onnx, model)
    except (MXNetError, onnx.checker.ValidationError, OSError, ValueError) as error:
        raise MXNetError(f"cannot import {os.fspath(path)}: {error}") from None
    symbol = symbols.Group(reader.outputs)
    stored = ((name, reader.arrays.get(name)) for name in symbol.list_inputs())
    arrays = {name: nd.array(a, cpu(), a.dtype) for name, a in stored if a is not None}
    return symbol, reader.inputs, arrays


def import_model(model_file: Path) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """Read an ONNX file as `(symbol, arg_params, aux_params)`, with the arrays on the CPU.

    Inputs and parameters keep their names. The moving statistics of batch normalizations are the
    auxiliary states. Constants, integers and scalars are part of the symbol, and are not trained.

    Args:
        model_file: The file. Any files of external data must lie where it says.

    Raises:
        MXNetError: It lists the operators that are not read, or names a node and its attribute.
    """
    symbol, _, arrays = _read(model_file)
    states = {name: arrays.pop(name) for name in symbol.list_auxiliary_states() if name in arrays}
    return symbol, arrays, states


def import_to_gluon(model_file: Path, ctx: Context | list[Context] | None = None) -> SymbolBlock:
    """Read an ONNX file as a block, which takes its inputs in order and is ready to run or train.

    Args:
        model_file: As for `import_model`.
        ctx: Where the parameters go; the current context if None.
    """
    symbol, inputs, arrays = _read(model_file)
    block = SymbolBlock(symbol, inputs)
    block.collect_params().load_dict(arrays, ctx)
    return block


def get_model_metadata(model_file: Path) -> dict[str, Any]:
    """What an ONNX file says of its ends, even if its operators are not read.

    Returns:
        "input_tensor_data" lists the (name, shape, ONNX's code for the type) of the inputs, and
        "output_tensor_data" the (name, shape) of the outputs. An open size is 0. "metadata" has
        the file's texts, by name.
    """
    onnx = import_extra("onnx", "onnx")
    model = _parsed(onnx, model_file)

    def shape(end: Any) -> tuple[int, ...]:
        return tuple(size or 0 for size in declared_shape(end.type) or ())

    inputs = [(x.name, shape(x), x.type.tensor_type.elem_type) for x in free_inputs(model.graph)]
    return {
        "input_tensor_data": inputs,
        "output_tensor_data": [(y.name, shape(y)) for y in model.graph.output],
        "metadata": {item.key: item.value for item in model.metadata_props},
    }
