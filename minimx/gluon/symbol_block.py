"""SymbolBlock: a block that runs a given symbol, such as that of a checkpoint."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from .. import symbol as sym
from ..base.attributes import parse
from ..base.dtypes import DType, as_dtype
from ..base.errors import check_argument
from ..base.faces import in_face, in_nd
from ..base.interruption import change_all
from ..base.lists import as_list
from ..files.access import Path
from ..initializer import weight_layouts
from ..symbol import Symbol
from ..symbol.infer import infer_dtypes
from ..symbol.node import Port, SymbolNode
from .hybrid_block import HybridBlock
from .hybrid_cache import TracedBlock, flatten, regroup
from .parameter_dict import ParameterDict


def _initializers(nodes: Sequence[SymbolNode]) -> dict[SymbolNode, str | None]:
    """Each variable's own initializer.

    The variables that an operator makes for itself inherit its attributes, but its `__init__` is
    meant for the weight: the others start as their names say.
    """
    found = {node: node.attributes.get("__init__") for node in nodes}
    by_name = {"bias": "zeros", "beta": "zeros", "gamma": "ones"}
    for node in nodes:
        if node.op and (inherited := node.attributes.get("__init__")):
            usual: dict[str, str | None] = {**by_name, **node.op.initializers}
            if str(inherited).startswith("<"):  # MXNet stores an object's repr, which says nothing
                usual["weight"] = None
            for role, port in node.named_inputs().items():
                if role in usual and found[port.node] == inherited:
                    found[port.node] = usual[role]
    return found


class SymbolBlock(HybridBlock):
    """A block that runs a symbol. The symbol's variables other than `inputs` are its parameters.

    Args:
        outputs: A symbol, or a list of them.
        inputs: The variable, or the list of variables, for which a call gives arrays.
        params: Parameters to share, under the names of the variables.
    """

    _has_code = False

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix, self._params, self._active = "", ParameterDict("", params), True
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            outputs = outputs[0]
        heads: list[Symbol] = []
        variables: list[Symbol] = []
        self._structure = flatten(in_face(outputs, False), heads)
        flatten(as_list(inputs), variables)
        for variable in variables:
            check_argument(variable._port().node.op is None, f"{variable} is not a variable")
        self._symbol, self._input_names = sym.Group(heads), [v.name for v in variables]
        nodes, _, states = self._symbol._interface
        declared = {v.name: v.attr("__dtype__") for v in variables if v.attr("__dtype__")}
        given = {
            n: parse(DType, declared[n.name]) for n in nodes if n.op is None and n.name in declared
        }
        dtypes = infer_dtypes(nodes, given, fill=True)
        others = [n for n in nodes if n.op is None and n.name not in self._input_names]
        others.sort(key=lambda node: node in states)  # arguments first, as MXNet lists them
        initializers, layouts = _initializers(nodes), weight_layouts(self._symbol)
        for node in others:
            if self._params._find(node.name) is None:
                param = self._params.get(
                    node.name,
                    dtype=dtypes[Port(node, 0)],
                    lr_mult=float(node.attributes.get("__lr_mult__", 1)),
                    wd_mult=float(node.attributes.get("__wd_mult__", 1)),
                    init=initializers.get(node),
                    allow_deferred_init=True,
                    differentiable=node not in states,
                )
                param._layout = layouts.get(node.name)
        shared = len(os.path.commonprefix(list(self._params)))  # noqa: RUF071 (these are names)
        self._reg_params = {name[shared:]: param for name, param in self._params.items()}

    def _settings(self) -> str:
        return f"\n{self._symbol} : {len(self._input_names)} -> {len(self._symbol)}\n"

    @staticmethod
    def imports(
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> SymbolBlock:
        """A block from the files of `export` or of a Module's checkpoint.

        Args:
            symbol_file: The graph, such as "net-symbol.json".
            input_names: The name of the input, such as "data", or a list of names.
            param_file: The parameters, which keep their saved dtypes. Without it they are empty.
            ctx, allow_missing, ignore_extra: As in `Block.load_parameters`.
        """
        block = SymbolBlock(sym.load(symbol_file), [sym.var(n) for n in as_list(input_names)])
        if param_file is not None:
            leniency = allow_missing, ignore_extra
            block.params.load(param_file, ctx, *leniency, cast_dtype=True, dtype_source="saved")
        return block

    @in_nd
    def _forward_symbols(self, *args: Any) -> Any:
        given: list[Symbol] = []
        flatten(args, given)
        names = self._input_names
        check_argument(
            len(given) == len(names), f"it takes {', '.join(names)}, not {len(given)} inputs"
        )
        replacements: dict[str, Any] = {name: p._variable() for name, p in self._params.items()}
        used = set(self._symbol.list_inputs())
        replacements |= {name: symbol for name, symbol in zip(names, given) if name in used}
        return regroup(self._structure, iter(self._symbol(**replacements)))

    def _trace(self, structure: Any, count: int) -> TracedBlock:
        inputs = [sym.var(name) for name in self._input_names]
        check_argument(count == len(inputs), f"it takes {len(inputs)} inputs, not {count}")
        output = self._forward_symbols(*regroup(structure, iter(inputs)))
        return TracedBlock(inputs, output, dict(self._params.items()))

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        """Drop the compiled graphs. A SymbolBlock runs as a graph whatever `active` is."""
        super().hybridize(True, *args, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters to `dtype`, except those that their operators need in float32."""
        wanted = dict.fromkeys(self._params, as_dtype(dtype))
        for node in self._symbol._interface.nodes:  # BatchNorm's parameters stay in float32
            for name, port in node.named_inputs().items():
                if node.op and port.node.op is None:
                    wanted[port.node.name] = node.op.input_dtype(name, as_dtype(dtype))
        self._clear_cached_op()
        change_all(self._params, lambda name: self._params[name].cast(wanted[name]))

    def reset_ctx(self, ctx: Any) -> None:
        """Move all parameters to a context, or to a list of them."""
        self.collect_params().reset_ctx(ctx)
