"""`minimx info`, `minimx inspect` and `minimx export`."""

import collections
import glob
import math
import os
import platform
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import metadata, util
from typing import Any

import numpy as np

from . import __version__, ndarray as nd, symbol as sym
from .backends import cuda, cudnn, llvm, onednn
from .base.attributes import Shape, parse
from .base.errors import MXNetError, check, printable, suggestion
from .context import Context, cpu
from .execution.explain import explain
from .ir import Graph
from .onnx.export import export_model, label_names, read_parameters, without_outputs
from .ops.core.options import current_options
from .ops.primitives.conv import Conv, ConvDataGrad
from .ops.primitives.matmul import MatMul
from .symbol.checkpoint import symbol_path
from .symbol.executor import Executor
from .visualization import Layers, print_summary

_PACKAGES = "numpy", "opencv-python-headless", "mpi4py", "onnx", "onnxruntime", "graphviz"
_TOLERANCE = 1e-4  # of an output's scale


def _gpus() -> str:
    count, cupy = cuda.device_count(), cuda.import_cupy()
    cards = map(cupy.cuda.runtime.getDeviceProperties, range(count))
    names = [f"{card['name'].decode()} ({card['totalGlobalMem'] >> 30} GB)" for card in cards]
    major, minor = divmod(cupy.cuda.runtime.runtimeGetVersion() // 10, 100)
    return f"{', '.join(names)}; CuPy {cupy.__version__}, CUDA {major}.{minor}"


def _onednn() -> str:
    check(current_options().onednn, "MINIMX_ONEDNN is 0")
    library = onednn.library()
    return f"{library.version}, from {library.path}"


def _llvm() -> str:
    check(current_options().llvm, "MINIMX_LLVM is 0")
    compiler = llvm.compiler()
    return f"{compiler.version}, for {compiler.processor}"


def _cudnn() -> str:
    check(current_options().cudnn, "MINIMX_CUDNN is 0")
    return cudnn.version()


def info() -> None:
    print(f"minimx {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print(f"CPU: {os.cpu_count()} cores, {platform.machine()}")
    reports: dict[str, Callable[[], str]] = {
        "oneDNN": _onednn,
        "LLVM": _llvm,
        "GPU": _gpus,
        "cuDNN": _cudnn,
    }
    for name, report in reports.items():
        try:
            print(f"{name}: {report()}")
        except MXNetError as error:
            print(f"{name}: not in use: {error}")
    for package in _PACKAGES:
        found = next(iter(metadata.distributions(name=package)), None)
        print(f"{package}: {found.version if found else 'not installed'}")


def _prefix(model: str) -> str:
    return re.sub(r"(-symbol)?\.json$|(-\d+)?\.params$", "", model)


class _Model:
    """The files that a MODEL stands for. Of several epochs, the last is taken."""

    def __init__(self, model: str, shapes: Sequence[str]) -> None:
        is_params, is_symbol = model.endswith(".params"), model.endswith(".json")
        self.prefix = _prefix(model)
        self.symbol = sym.load(model if is_symbol else symbol_path(self.prefix))
        files = glob.glob(f"{glob.escape(self.prefix)}-*.params")
        epochs = {f: int(n) for f in files if (n := f[len(self.prefix) + 1 : -7]).isdecimal()}
        self.path = model if is_params else max(epochs, key=epochs.__getitem__, default=None)
        self.arrays = read_parameters(self.path)
        held = {node.name for node in Layers.of(self.symbol, None).held if not self.path}
        skipped = held | label_names(self.symbol) | self.arrays.keys()
        nodes = {node.name: node for node in self.symbol._interface.arguments}
        self.inputs = [name for name in nodes if name not in skipped]
        self.shapes = self._parse(shapes)
        for name in self.inputs:
            declared = parse(Shape, nodes[name].attributes.get("__shape__", "()"))
            if declared and min(declared) > 0:
                self.shapes.setdefault(name, declared)
        if self.shapes:  # Some inputs follow from the others, as a label that a loss reads does.
            found = dict(zip(nodes, self.symbol.infer_shape_partial(**self.shapes)[0]))
            self.shapes |= {n: found[n] for n in self.inputs if found[n] and all(found[n])}

    def _parse(self, texts: Sequence[str]) -> dict[str, Shape]:
        shapes = {}
        for text in texts:
            name, _, sizes = text.rpartition("=")
            check(name or len(self.inputs) == 1, f"say which of {', '.join(self.inputs)} is {text}")
            name, known = name or self.inputs[0], self.symbol.list_arguments()
            check(name in known, f"the model has no input {name!r}{suggestion(name, self.inputs)}")
            is_valid = re.fullmatch(r"[1-9][0-9]{0,9}([,x][1-9][0-9]{0,9})*", sizes)
            check(is_valid, f"a shape looks like 1,3,224,224, not {sizes!r}")
            shapes[name] = tuple(map(int, re.split("[,x]", sizes)))
        return shapes

    def hint(self) -> str:
        """How to give the shapes that are missing; empty if none is."""
        missing = [name for name in self.inputs if name not in self.shapes]
        return " ".join(f"--shape {name}=SIZES" for name in missing[:4])

    def bind(self, context: Context, shapes: Mapping[str, Shape]) -> Executor:
        known, labels = set(self.symbol.list_inputs()), label_names(self.symbol)
        arrays = {n: a for n, a in self.arrays.items() if n in known - labels - shapes.keys()}
        sizes: dict[str, Any] = {name: array.shape for name, array in arrays.items()} | dict(shapes)
        dtypes = {name: array.dtype for name, array in arrays.items()}
        executor = self.symbol.simple_bind(context, "null", dtypes, **sizes)
        executor.copy_params_from({n: nd.array(a, cpu(), a.dtype) for n, a in arrays.items()})
        return executor


def _multiply_adds(graph: Graph) -> int:
    total = 0
    for node in graph.nodes:
        if isinstance(op := node.op, Conv | ConvDataGrad):
            total += math.prod(op.geometry.y) * math.prod(op.geometry.w[1:])
        elif isinstance(op, MatMul):
            total += node.outputs[0].size * node.inputs[0].shape[-2 if op.transpose_a else -1]
    return total


def _list_arrays(path: str) -> None:
    loaded = nd.load(path)
    arrays = loaded if isinstance(loaded, dict) else dict(enumerate(loaded))
    names = [printable(name) for name in arrays]
    width = max(map(len, names), default=0)
    for name, array in zip(names, arrays.values()):
        print(f"{name:{width}}  {array.spec.dtype.name:8}  {array.shape}")
    _print_total(path, arrays.values())


def _print_total(path: str, arrays: Collection[Any]) -> None:
    values = sum(array.size for array in arrays)
    print(f"{printable(path)} holds {len(arrays)} arrays, with {values:,} values")


def inspect(model: str, shape: Sequence[str], ctx: str) -> None:
    if model.endswith(".params") and not os.path.exists(symbol_path(_prefix(model))):
        check(not shape, f"--shape needs the model's {symbol_path(_prefix(model))}")
        _list_arrays(model)
        return
    found = _Model(model, shape)
    executor = None if found.hint() else found.bind(Context(ctx), found.shapes)
    print_summary(found.symbol, found.shapes if executor else None, line_length=100)
    kinds = collections.Counter(node.op.name for node in found.symbol._interface.nodes if node.op)
    print("Operators:", ", ".join(f"{count} {name}" for name, count in kinds.most_common()))
    if found.path:
        _print_total(found.path, found.arrays.values())
    if executor is None:
        print(f"For shapes and kernels, add {printable(found.hint())}")
        return
    print(f"Multiply-adds in convolutions and products: {_multiply_adds(executor._lower(False)):,}")
    print(explain(executor))


def export(model: str, shape: Sequence[str], output: str | None, dynamic: bool) -> None:
    found = _Model(model, shape)
    check(found.path, f"there is no file {found.prefix}-NNNN.params")
    check(not found.hint(), f"the inputs' shapes are not in the model: add {found.hint()}")
    found.symbol = without_outputs(found.symbol, label_names(found.symbol))
    executor, path = found.bind(cpu(), found.shapes), output or f"{found.prefix}.onnx"
    dtypes = {name: executor.arg_dict[name].dtype for name in found.inputs}
    export_model(found.symbol, found.arrays, found.shapes, dtypes, path, dynamic=dynamic)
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
