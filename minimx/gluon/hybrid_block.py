"""Blocks that can be traced into a symbol, and so run as one graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import context, ndarray as nd, symbol as sym
from ..base.errors import ArgumentError, check, check_argument
from ..base.faces import in_face, is_built_in
from ..base.modes import mode_scope
from ..base.unsupported import UnsupportedError
from ..execution.frame import Frame
from ..files.access import Path
from ..files.saves import repeatable
from ..ndarray import NDArray
from ..ops.core.options import process
from ..symbol import Symbol
from ..symbol.checkpoint import epoch_path, save_checkpoint, symbol_path
from .base import Block
from .hybrid_cache import TracedBlock, flatten, regroup
from .op_hook import OpHook
from .parameter import Parameter, settling, shape_is_known
from .parameter_dict import ParameterDict

# MXNet's tuning options for `hybridize`. None of them can change a result.
_HINTS = {
    "static_alloc", "static_shape", "inline_limit", "forward_bulk_size", "backward_bulk_size",
    "data_indices", "param_indices",
}  # fmt: skip

_context_of = functools.cache(context.context_of)


class HybridBlock(Block):
    """A block that can run eagerly, or as one compiled graph after `hybridize`.

    A subclass defines `hybrid_forward` in the place of `forward`, and its children must be
    HybridBlocks. The arguments are those of `Block`.
    """

    _passes_arrays_on = True
    _op_hook: OpHook | None = None
    _has_code = True  # whether it can run without its graph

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
        """Make a HybridBlock a child, under the key `name`, or else under its position."""
        check_argument(
            isinstance(block, HybridBlock),
            f"a HybridBlock can hold only HybridBlocks, and {type(block).__name__} is none",
        )
        super().register_child(block, name)
        self._clear_cached_op()

    def hybridize(
        self, active: bool = True, backend: str | None = None, clear: bool = True, **kwargs: Any
    ) -> None:
        """Trace `hybrid_forward` with symbols at the next call, and from then on run that graph.

        Args:
            active: False goes back to running eagerly.
            backend: Must be None: graphs are not partitioned.
            clear: Whether to drop earlier traces.
            **kwargs: `static_alloc`, `static_shape` and MXNet's other hints. They have no effect.
        """
        check(backend is None, f"minimx does not support graph partitioning ({backend})")
        check(
            kwargs.keys() <= _HINTS, f"hybridize does not take {', '.join(kwargs.keys() - _HINTS)}"
        )
        self._active = active
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **kwargs)

    def register_op_hook(
        self, callback: Callable[..., Any] | None, monitor_all: bool = False
    ) -> None:
        self._op_hook = None if callback is None else OpHook(callback, monitor_all)
        super().register_op_hook(callback, monitor_all)

    def optimize_for(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported: there are no subgraph back ends. `hybridize` optimizes the graph."""
        raise UnsupportedError("minimx does not support optimize_for and its subgraph back ends")

    def cast(self, dtype: Any) -> None:
        """Convert all parameters to `dtype`, and trace anew at the next call."""
        self._clear_cached_op()
        super().cast(dtype)

    def _traced(self, args: Sequence[Any]) -> tuple[TracedBlock, list[NDArray]]:
        """The trace for inputs that are nested as `args` are, and their arrays as a flat list."""
        arrays: list[NDArray] = []
        structure = flatten(args, arrays)
        if (known := self._traces.get(structure)) and known.context_counts and known.has_moved():
            self._traces.pop(structure, None)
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
        except KeyboardInterrupt:  # it may have interrupted __exit__ itself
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
        """Finish the deferred initialization of `params`, with the sizes that `args` imply."""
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
        """Run `hybrid_forward` on arrays or symbols, or its graph if the block is hybridized."""
        first = args[0] if args and isinstance(args[0], NDArray) else _first(args)
        if isinstance(first, Symbol):
            return self._forward_symbols(*args)
        if first is None:
            kinds = ", ".join(type(arg).__name__ for arg in args)
            raise ArgumentError(f"{type(self).__name__} takes NDArrays or Symbols, not ({kinds})")
        # Anomalies are looked for eagerly, where each operator has the user's line.
        if not self._active or (process.options.anomalies and self._has_code):
            return self._forward_arrays(first, args)
        return self._forward_graph(first, args)

    def _forward_graph(self, first: NDArray, args: Sequence[Any]) -> Any:
        traced, arrays = self._traced(args)
        if [param for param in traced._params.values() if param._deferred_init]:
            self._settle(args, traced.params)
        if self._op_hook:
            return traced.observed(arrays, self._op_hook)
        return traced(arrays, self.name)

    def hybrid_forward(self, F: Any, *args: Any, **params: Any) -> Any:
        """Compute the outputs from the inputs, with the operators of `F`. Subclasses define it.

        Args:
            F: `mx.nd` when it runs eagerly, and `mx.sym` when it is traced.
            *args: The inputs, as arrays or as symbols. Symbols have no shape and no values.
            **params: The value of each Parameter attribute of the block, under that name.
        """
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
        """Save the graph and the parameters as a checkpoint, which SymbolBlock and Module load.

        The block must have been hybridized and called. Its input is named "data", or several
        "data0", "data1" and so on.

        Args:
            path, epoch: The files are PATH-symbol.json and PATH-0000.params, for epoch 0.
            remove_amp_cast: Whether to leave out the casts of mixed precision.

        Returns:
            The names of the two files.
        """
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
