"""`minimx inspect`: a model's layers, sizes and kernels."""

import collections
import math
import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .. import ndarray as nd
from ..base.attributes import Shape
from ..base.errors import check, printable
from ..context import Context
from ..execution.explain import explain
from ..ir import Graph
from ..ops.primitives.conv import Conv, ConvDataGrad
from ..ops.primitives.matmul import MatMul
from ..symbol.checkpoint import symbol_path
from ..symbol.executor import Executor
from ..symbol.node import Port
from ..visualization import Layers, print_summary
from .models import Model, open_model, prefix_of

_MOST_ROWS = 40  # more layers or arrays than these are summed up
_MOST_STAGES = 10


def _multiply_adds(graph: Graph) -> int:
    total = 0
    for node in graph.nodes:
        if isinstance(op := node.op, Conv | ConvDataGrad):
            total += math.prod(op.geometry.y) * math.prod(op.geometry.w[1:])
        elif isinstance(op, MatMul):
            total += node.outputs[0].size * node.inputs[0].shape[-2 if op.transpose_a else -1]
    return total


def _counted(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in collections.Counter(names).most_common())


def _list_arrays(path: str, everything: bool) -> None:
    loaded = nd.load(path)
    arrays = loaded if isinstance(loaded, dict) else dict(enumerate(loaded))
    names = [printable(name) for name in arrays][: None if everything else _MOST_ROWS]
    width = max(map(len, names), default=0)
    for name, array in zip(names, arrays.values()):
        print(f"{name:{width}}  {array.spec.dtype.name:8}  {array.shape}")
    if len(names) < len(arrays):
        print(f"For the other {len(arrays) - len(names)}, add --all")
    _print_total(path, arrays.values())


def _print_total(path: str, arrays: Collection[Any]) -> None:
    values = sum(array.size for array in arrays)
    print(f"{printable(path)} holds {len(arrays)} arrays, with {values:,} values")


def _print_stages(model: Model) -> None:
    """The first layer at each resolution."""
    layers, firsts = Layers.of(model.symbol, model.shapes), dict[Shape, str]()
    for node in layers.nodes:
        if node.op and (shape := layers.shapes.get(Port(node, 0))):
            sizes = "x".join(map(str, shape[1:]))
            firsts.setdefault(shape[2:], f"  {sizes:14} from {node.name} ({node.op.name})")
    for line in list(firsts.values())[:_MOST_STAGES]:
        print(printable(line))


def _print_outline(model: Model, executor: Executor | None) -> None:
    inputs = [f"{name} {model.shapes.get(name, '')}".strip() for name in model.inputs]
    outputs = model.symbol.list_outputs()
    if executor:
        outputs = [f"{name} {array.shape}" for name, array in zip(outputs, executor.outputs)]
    print("Inputs:", printable(", ".join(inputs)))
    if executor:
        _print_stages(model)
    print("Outputs:", printable(", ".join(outputs)))


def _kernels(executor: Executor) -> list[str]:
    steps = (step for frame in executor._frames().values() for step in frame.program.steps)
    return [step.choice.kernel for step in steps if step.choice and step.plan]


def inspect(model: str, shape: Sequence[str], ctx: str, everything: bool) -> None:
    has_no_symbol = model.endswith(".params") and not os.path.exists(symbol_path(prefix_of(model)))
    if has_no_symbol or model.endswith(".safetensors"):
        check(not shape, f"--shape needs a whole model, and {model} has only arrays")
        _list_arrays(model, everything)
        return
    found = open_model(model, shape)
    executor = None if found.hint() else found.bind(Context(ctx), found.shapes)
    operators = [node.op.name for node in found.symbol._interface.nodes if node.op]
    is_listed = everything or len(operators) <= _MOST_ROWS
    if is_listed:
        print_summary(found.symbol, found.shapes if executor else None, line_length=100)
    else:
        _print_outline(found, executor)
    print("Operators:", _counted(operators))
    if found.path:
        _print_total(found.path, found.arrays.values())
    for name, text in found.metadata.items():
        print(f"{name}: {text if everything or len(text) < 200 else f'{text[:200]}...'}")
    if executor:
        total = _multiply_adds(executor._lower(False))
        print(f"Multiply-adds in convolutions and products: {total:,}")
        print(explain(executor) if is_listed else f"Kernels: {_counted(_kernels(executor))}")
    else:
        print(f"For shapes and kernels, add {printable(found.hint())}")
    if not is_listed:
        print(f"For each of the {len(operators)} layers, add --all")
