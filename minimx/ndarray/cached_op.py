"""A symbol as a function of arrays."""

import importlib
from collections.abc import Sequence
from typing import Any

from ..base.errors import check
from ..base.lists import as_list
from ..context import device_of
from .ndarray import NDArray


class CachedOp:
    """A symbol as a function of arrays, which autograd records.

    Call it with an array for each of `sym.list_inputs()`, in that order. It returns the symbol's
    output, or a list of several, or with `out` writes them there.

    Args:
        sym: The symbol.
        flags: MXNet's hints on memory and speed, which change no result.
    """

    def __init__(self, sym: Any, flags: Sequence[tuple[str, Any]] = ()) -> None:
        self.is_np_sym: bool = sym.is_numpy
        nodes, _, states = sym._interface
        self._variables = [node for node in nodes if node.op is None]
        split = importlib.import_module("minimx.symbol.splitting")
        self._function = split.SplitSymbol(sym._heads, states)

    def __call__(self, *args: NDArray, out: Any = None, default_ctx: Any = None) -> Any:
        count = len(self._variables)
        check(len(args) == count, f"the symbol has {count} inputs, not {len(args)}")
        device = args[0].device if args else device_of(default_ctx)
        for node, array in zip(self._variables, args):
            check(array.device is device, f"{node.name} is on {array.device}, not {device}")
        results = self._function(dict(zip(self._variables, args)), device)
        if out is None:
            return results if len(results) > 1 else results[0]
        check(len(as_list(out)) == len(results), f"out must be {len(results)} arrays")
        for result, target in zip(results, as_list(out)):
            result.copyto(target)
        return out
