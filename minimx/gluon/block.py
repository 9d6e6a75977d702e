"""Blocks that can be traced into a symbol, and so run as one graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

from .. import context, ndarray as nd, symbol as sym
from ..base.attributes import parse
from ..base.dtypes import DType, as_dtype
from ..base.errors import ArgumentError, check, check_argument
from ..base.faces import in_face, in_nd, is_built_in
from ..base.interruption import change_all
from ..base.lists import as_list
from ..base.modes import mode_scope
from ..execution.frame import Frame
from ..files.access import Path
from ..files.saves import repeatable
from ..initializer import weight_layouts
from ..ndarray import NDArray
from ..symbol import Symbol
from ..symbol.checkpoint import epoch_path, save_checkpoint, symbol_path
from ..symbol.infer import infer_dtypes
from ..symbol.node import Port, SymbolNode
from .base import Block
from .hybrid_cache import TracedBlock, flatten, regroup
from .parameter import Parameter, settling, shape_is_known
from .parameter_dict import ParameterDict

__all__ = ["Block", "HybridBlock", "SymbolBlock"]
# These chose among ways to get the same results, which minimx now does by itself.
_HINTS = {
    "static_alloc", "static_shape", "inline_limit", "forward_bulk_size", "backward_bulk_size",
    "data_indices", "param_indices",
}  # fmt: skip

_context_of = functools.cache(context.context_of)


class HybridBlock(Block):
    """Subclasses define `hybrid_forward(F, x, ..., **params)`, where F is `mx.nd` or `mx.sym`.

    After `hybridize` it is traced once with symbols, and runs as a graph, as a Module does.
    """

    _passes_arrays_on = True

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._active = False
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        self._traces: dict[Any, TracedBlock] = {}  # by the structure of the inputs

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_traces": {}}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, Parameter):
            self._clear_cached_op()

    def register_child(self, block: Block, name: str | None = None) -> None:
        check_argument(
            isinstance(block, HybridBlock),
            f"a HybridBlock can hold only HybridBlocks, and {type(block).__name__} is none",
        )
        super().register_child(block, name)
        self._clear_cached_op()

    def hybridize(
        self, active: bool = True, backend: str | None = None, clear: bool = True, **kwargs: Any
    ) -> None:
        """Run as a graph from the next call on. `static_alloc` and its like change nothing."""
        check(backend is None, f"minimx does not support graph partitioning ({backend})")
        check(
            kwargs.keys() <= _HINTS, f"hybridize does not take {', '.join(kwargs.keys() - _HINTS)}"
        )
        self._active = active
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def _traced(self, args: Sequence[Any]) -> tuple[TracedBlock, list[NDArray]]:
        arrays: list[NDArray] = []
        structure = flatten(args, arrays)
        if structure not in self._traces:
            is_mixed = len({isinstance(array, Symbol) for array in arrays}) > 1
            check_argument(not is_mixed, f"{self.name} takes NDArrays or Symbols, but not both")
            with settling:
                if structure not in self._traces:
                    self._traces[structure] = self._trace(structure, len(arrays))
        return self._traces[structure], arrays

    def _trace(self, structure: Any, count: int) -> TracedBlock:
        inputs = [sym.var("data" if count == 1 else f"data{index}") for index in range(count)]
        output = self._forward_symbols(*regroup(structure, iter(inputs)))
        return TracedBlock(inputs, output, dict(self.collect_params().items()))

    def _forward_symbols(self, *args: Any) -> Any:
        params = {name: param.var() for name, param in self._reg_params.items()}
        params = in_face(params, getattr(_first(args), "is_numpy", False))
        scope = self.name_scope()
        try:
            with scope:
                return self.hybrid_forward(sym, *args, **params)
        except KeyboardInterrupt:  # it may have struck in __exit__
            scope.__exit__()
            raise

    def _forward_arrays(self, first: NDArray, args: Sequence[Any]) -> Any:
        device, params = first.device, {}
        for name, param in self._reg_params.items():
            if param._deferred_init:
                self._settle(args, list(self._reg_params.values()))
            params[name] = param.data(first.context) if param._is_computed else param._on(device)
        if first.is_numpy and params and not is_built_in(self.hybrid_forward):
            params = in_face(params, True)
        # Not `with first.context`: Ctrl-C in its __exit__ would leave it the default for good.
        entered = context._scopes.entered
        entered.append(_context_of(device))
        try:
            return self.hybrid_forward(nd, *args, **params)
        finally:
            entered.pop()

    def infer_shape(self, *args: Any) -> None:
        """Work out the parameters' unknown sizes from these inputs."""
        traced, arrays = self._traced(args)
        traced.infer_shapes(arrays)

    def infer_type(self, *args: Any) -> None:
        """Work out the dtypes of parameters made with `dtype=None`. The others must fit."""
        traced, arrays = self._traced(args)
        traced.infer_dtypes(arrays)

    def _settle(self, args: Sequence[Any], params: Sequence[Parameter]) -> None:
        with settling:
            if not all(shape_is_known(param.shape) for param in params):
                self.infer_shape(*args)
            own = self._reg_params.values()
            if any(not shape_is_known(p.shape) and p not in own for p in params):
                # A block inside has its own `infer_shape`, which needs to see its inputs.
                with mode_scope(recording=False, training=False):
                    self._forward_arrays(_first(args), args)
            for param in params:
                param._finish_deferred_init()

    def forward(self, *args: Any) -> Any:
        first = args[0] if args and isinstance(args[0], NDArray) else _first(args)
        if isinstance(first, Symbol):
            return self._forward_symbols(*args)
        if first is None:
            kinds = ", ".join(type(arg).__name__ for arg in args)
            raise ArgumentError(f"{type(self).__name__} takes NDArrays or Symbols, not ({kinds})")
        if not self._active:
            return self._forward_arrays(first, args)
        traced, arrays = self._traced(args)
        if [param for param in traced._params.values() if param._deferred_init]:
            self._settle(args, traced.params)
        return traced(arrays, self.name)

    def hybrid_forward(self, F: Any, *args: Any, **params: Any) -> Any:
        raise NotImplementedError

    def _last_trace(self) -> TracedBlock:
        check(
            self._traces or type(self).forward is HybridBlock.forward,
            f"{type(self).__name__} defines forward, which is never traced into a graph: "
            "define hybrid_forward(self, F, x) in its place, and call hybridize and the block",
        )
        check(self._traces, "call hybridize, and then the block on a batch, first")
        return max(self._traces.values(), key=lambda traced: traced.called_at)

    @property
    def _cached_graph(self) -> Any:
        """The inputs and the symbol, where scripts look for them in MXNet."""
        return (self._last_trace().inputs, self._last_trace().symbol) if self._traces else ()

    def _frames(self) -> dict[str, Frame]:
        pool = self._last_trace().recent.latest
        check(pool, "call hybridize, and then the block on a batch, first")
        return pool.frames() if pool else {}

    @repeatable
    def export(self, path: Path, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Save a checkpoint, which SymbolBlock and Module load. Returns the two files' names."""
        traced = self._last_trace()
        states = set(traced.symbol.list_auxiliary_states())
        values = {param.name: param._reduce() for param in traced.params}
        arguments = {name: value for name, value in values.items() if name not in states}
        auxiliary = {name: value for name, value in values.items() if name in states}
        save_checkpoint(path, epoch, traced.symbol, arguments, auxiliary, remove_amp_cast)
        return symbol_path(path), epoch_path(path, epoch)


def _first(nested: Any) -> Any:
    """The first array or symbol in nested lists."""
    for item in nested:
        found = _first(item) if isinstance(item, (list, tuple)) else item
        if isinstance(found, (NDArray, Symbol)):
            return found
    return None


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
    """A block from a symbol. Its variables other than `inputs` are the parameters.

    `params` may hold parameters of those names, to share.
    """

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
        """A block from the files of `export` or of a Module's checkpoint."""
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
        """A symbol has only one way to run."""
        super().hybridize(True, *args, **kwargs)

    def cast(self, dtype: Any) -> None:
        wanted = dict.fromkeys(self._params, as_dtype(dtype))
        for node in self._symbol._interface.nodes:  # BatchNorm's parameters stay in float32
            for name, port in node.named_inputs().items():
                if node.op and port.node.op is None:
                    wanted[port.node.name] = node.op.input_dtype(name, as_dtype(dtype))
        self._clear_cached_op()
        change_all(self._params, lambda name: self._params[name].cast(wanted[name]))

    def reset_ctx(self, ctx: Any) -> None:
        self.collect_params().reset_ctx(ctx)
