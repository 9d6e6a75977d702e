"""What a command's MODEL stands for: an MXNet checkpoint, or a model of the hub's format."""

import dataclasses
import glob
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .. import ndarray as nd, symbol as sym
from ..base.attributes import Shape, parse
from ..base.errors import check, suggestion
from ..context import Context, cpu, num_gpus
from ..gluon.model_zoo import hub
from ..onnx.export import label_names, read_parameters
from ..symbol import Symbol
from ..symbol.checkpoint import symbol_path
from ..symbol.executor import Executor
from ..visualization import Layers


def choose_context(name: str | None) -> Context:
    context = Context(name or ("gpu" if num_gpus() else "cpu"))
    nd.empty(1, context)  # so that a missing GPU is not taken for a fault of the model's
    return context


def prefix_of(model: str) -> str:
    return re.sub(r"(-symbol)?\.json$|(-\d+)?\.params$", "", model)


def find_checkpoint(model: str) -> str | None:
    """Its prefix or one of its files. None for what `hub.load` takes: a folder or a hub name."""
    if model.endswith((".params", ".json")) or os.path.isfile(symbol_path(model)):
        return model
    kinds = "a model's folder, a hub name, or a checkpoint"
    check(not os.path.isfile(model), f"{model} cannot stand for a model: give {kinds}")
    if not os.path.isdir(model):
        is_hub_name = model.count("/") == 1 and not os.path.isdir(os.path.dirname(model))
        return None if is_hub_name else model
    if os.path.exists(os.path.join(model, "model.safetensors")):
        return None
    is_run = os.path.exists(os.path.join(model, "run.json"))
    check(not is_run, f"the run in {model} is not finished: give its train command again")
    symbols = sorted(glob.glob(os.path.join(glob.escape(model), "*-symbol.json")))
    check(symbols, f"{model} has neither a model.safetensors nor a NAME-symbol.json")
    check(len(symbols) == 1, f"{model} has several models: name one, such as {symbols[0]}")
    return symbols[0]


class Model:
    """A symbol with its weights, which came from `path`, and the shapes of its inputs.

    `metadata` is what a deployed copy should carry.
    """

    def __init__(
        self, symbol: Symbol, arrays: Mapping[str, Any], path: str | None, shapes: Sequence[str]
    ) -> None:
        self.symbol, self.arrays, self.path = symbol, arrays, path
        self.metadata: dict[str, str] = {}
        held = {node.name for node in Layers.of(symbol, None).held if not path}
        skipped = held | label_names(symbol) | arrays.keys()
        nodes = {node.name: node for node in symbol._interface.arguments}
        self.inputs = [name for name in nodes if name not in skipped]
        self.shapes = self._parse(shapes)
        for name in self.inputs:
            declared = parse(Shape, nodes[name].attributes.get("__shape__", "()"))
            if declared and min(declared) > 0:
                self.shapes.setdefault(name, declared)
        if self.shapes:  # Some inputs follow from the others, as a label that a loss reads does.
            found = dict(zip(nodes, symbol.infer_shape_partial(**self.shapes)[0]))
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


def open_model(model: str, shapes: Sequence[str] = ()) -> Model:
    """Of a checkpoint's epochs, the last is taken."""
    if (checkpoint := find_checkpoint(model)) is None:
        return _from_hub(model, shapes)
    prefix = prefix_of(checkpoint)
    symbol = sym.load(checkpoint if checkpoint.endswith(".json") else symbol_path(prefix))
    files = glob.glob(f"{glob.escape(prefix)}-*.params")
    epochs = {f: int(n) for f in files if (n := f[len(prefix) + 1 : -7]).isdecimal()}
    latest = max(epochs, key=epochs.__getitem__, default=None)
    path = checkpoint if checkpoint.endswith(".params") else latest
    return Model(symbol, read_parameters(path), path, shapes)


def _from_hub(name: str, shapes: Sequence[str]) -> Model:
    net = hub.load(name, ctx=cpu())
    size = net.preprocessing.size
    symbol = sym.identity(net(sym.var("data")), name="logits")
    arrays = read_parameters({key: value.data() for key, value in net.collect_params().items()})
    model = Model(symbol, arrays, name, shapes or [f"1,3,{size},{size}"])
    model.metadata["preprocessing"] = json.dumps(dataclasses.asdict(net.preprocessing))
    if net.class_names:
        model.metadata["class_names"] = json.dumps(net.class_names)
    return model
