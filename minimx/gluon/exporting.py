"""A checkpoint of what `mx.compile` traced."""

from collections.abc import Sequence

from .. import name as naming, symbol as sym
from ..base.errors import MXNetError, check
from ..context import cpu
from ..files.access import Path
from ..imperative.tracing import NamedCall, Step, Tracer
from ..ir import Value
from ..ndarray.ndarray import as_ndarray
from ..symbol import Symbol
from ..symbol.checkpoint import epoch_path, save_checkpoint, symbol_path
from ..symbol.symbol import operator_function
from .hybrid_cache import TracedBlock


def _symbols_of(step: Step, inputs: Sequence[Symbol]) -> list[Symbol]:
    function = step.function
    check(not (step.training or step.states), "a symbol cannot hold a call in training mode")
    if isinstance(function, NamedCall):
        attributes = {name: value for name, value in function.attributes.items() if name != "ctx"}
        return list(operator_function(function.cls.name)(*inputs, **attributes))
    if isinstance(block := getattr(function, "__self__", None), TracedBlock):
        return list(block.on_symbols(inputs))
    name = getattr(function, "name", None) or function.__name__
    raise MXNetError(f"MXNet has no operator for this use of {name}, so it cannot be exported")


def export_trace(
    tracer: Tracer, arguments: Sequence[Value], outputs: Sequence[Value], path: Path, epoch: int
) -> tuple[str, str]:
    """Save a trace as a checkpoint, and give the two files' names.

    A captured array is saved under its parameter's name, or else as a constant.
    """
    check(not tracer.written, "a symbol cannot write to an array from outside it")
    symbols: dict[Value, Symbol] = {}
    arrays = {}
    for at, (value, array) in enumerate(tracer.arrays.items()):
        if value in arguments:
            symbols[value] = sym.var("data" if len(arguments) == 1 else f"data{at}")
            continue
        param = array.parameter()
        name = param.name if param else f"constant{at}"
        symbols[value] = (
            param._variable() if param else sym.var(name, None, value.shape, dtype=value.dtype)
        )
        arrays[name] = (
            param._reduce() if param else as_ndarray(array).as_nd_ndarray().detach().copyto(cpu())
        )
    with naming.NameManager():
        for step in tracer.live_steps(outputs):
            symbols.update(zip(step.outputs, _symbols_of(step, [symbols[x] for x in step.inputs])))
    symbol = sym.Group([symbols[value] for value in outputs])
    parts = symbol.list_arguments(), symbol.list_auxiliary_states()
    saved = ({name: arrays[name] for name in names if name in arrays} for names in parts)
    save_checkpoint(path, epoch, symbol, next(saved), next(saved))
    return symbol_path(path), epoch_path(path, epoch)
