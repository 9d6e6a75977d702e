"""`minimx export`: a model as an ONNX file, which ONNX Runtime checks."""

import os
from collections.abc import Mapping, Sequence
from importlib import util
from typing import Any

import numpy as np

from ..base.errors import MXNetError, check, printable
from ..context import cpu
from ..onnx.export import export_model, label_names, without_outputs
from ..ops.core.options import current_options, using_options
from ..symbol.executor import Executor
from .models import find_checkpoint, open_model, prefix_of

_TOLERANCE = 1e-4  # of an output's scale


def _default_path(model: str) -> str:
    if checkpoint := find_checkpoint(model):
        return f"{prefix_of(checkpoint)}.onnx"
    is_folder = os.path.isdir(model)
    path = os.path.join(model, "model.onnx") if is_folder else f"{os.path.basename(model)}.onnx"
    check(not os.path.exists(path), f"{path} exists: give -o, with that name to replace it")
    return path


def export(model: str, shape: Sequence[str], output: str | None, dynamic: bool) -> None:
    found, path = open_model(model, shape), output or _default_path(model)
    is_free = path.endswith(".onnx") or not os.path.exists(path)
    check(is_free, f"{path} exists, and only an .onnx file is replaced: give another -o")
    check(found.path, f"{model} has no weights: there is no file PREFIX-NNNN.params beside it")
    check(not found.hint(), f"the inputs' shapes are not in the model: add {found.hint()}")
    found.symbol = without_outputs(found.symbol, label_names(found.symbol))
    with using_options(current_options().replace(precision=None)):  # `train` may have set one
        executor = found.bind(cpu(), found.shapes)
        dtypes = {name: executor.arg_dict[name].dtype for name in found.inputs}
        parts = found.symbol, found.arrays, found.shapes, dtypes
        export_model(*parts, path, dynamic=dynamic, metadata=found.metadata)
    if util.find_spec("onnxruntime") is None:
        print(f"Wrote {printable(path)}. It is unchecked, as onnxruntime is not installed.")
        return
    rng = np.random.default_rng(0)
    feeds = {name: rng.uniform(0, 1, found.shapes[name]).astype(dtypes[name]) for name in dtypes}
    error = _largest_error(path, feeds, executor)
    is_half = any(array.dtype == np.float16 for array in executor.arg_arrays)
    agrees = error <= _TOLERANCE * (100 if is_half else 1)
    check(agrees, f"wrote {path}, but ONNX Runtime's outputs are off by {error:.1e} of their scale")
    print(f"Wrote {printable(path)}. ONNX Runtime agrees to {error:.1e} of the outputs' scale.")


def _largest_error(path: str, feeds: Mapping[str, Any], executor: Executor) -> float:
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        theirs = session.run(executor._symbol.list_outputs(), feeds)
    except Exception as error:  # its errors share no base class
        raise MXNetError(f"wrote {path}, but ONNX Runtime cannot run it: {error}") from None
    ours = (y.asnumpy().astype(float) for y in executor.forward(**feeds))
    return float(
        np.max([np.abs(a - b).max() / max(np.abs(a).max(), 1e-30) for a, b in zip(ours, theirs)])
    )
