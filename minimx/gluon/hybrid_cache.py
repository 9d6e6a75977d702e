"""What a hybridized block keeps: its symbol, and a compiled form for each signature."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .. import name as naming, symbol as sym
from ..backends import Device
from ..base.cache import Cache
from ..base.dtypes import as_dtype
from ..base.errors import check, check_argument
from ..base.faces import in_face
from ..base.modes import mode_scope, modes
from ..imperative.block_call import KEPT_FRAMES, FramePool, RecentPools
from ..imperative.traced import Passes, TracedFunction
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.kernels import Target
from ..ops.core.options import process
from ..ops.library.control_flow import DynamicShapeError
from ..ops.library.nn.batch_norm import SyncBatchNorm
from ..symbol import Symbol
from ..symbol.dynamic import interpret
from ..symbol.infer import as_partial, infer_dtypes, infer_shapes, to_mxnet_shape
from ..symbol.lowering import evaluate, lower
from ..symbol.node import Port, SymbolNode, topological
from ..symbol.splitting import SplitSymbol
from ..symbol.storage import asks_for_sparse
from .op_hook import OpHook
from .parameter import Parameter

T = TypeVar("T")

_KEPT_SIGNATURES = 64
_WEIGHTS_OUTWEIGH = 16  # times the inputs

_clock = itertools.count()


def flatten(nested: Any, leaves: list[Any]) -> Any:
    """The structure of nested lists of arrays or symbols, which are added to `leaves`.

    In the place of a leaf it has whether that is one of `mx.np`.
    """
    if isinstance(nested, NDArray):
        leaves.append(nested)
        return nested.is_numpy
    if isinstance(nested, (list, tuple)):
        return tuple([flatten(item, leaves) for item in nested])
    if nested is None:
        return None
    check_argument(
        isinstance(nested, Symbol),
        f"a graph takes and gives arrays, or lists of them, not {type(nested).__name__}",
    )
    outputs = list(nested.as_nd_ndarray())
    leaves += outputs
    return nested.is_numpy if len(outputs) == 1 else (nested.is_numpy,) * len(outputs)


def regroup(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, tuple):
        return [regroup(item, leaves) for item in structure]
    return None if structure is None else in_face(next(leaves), structure)


class TracedBlock:
    """A block as a symbol, and its compiled forms for the signatures that were seen last."""

    def __init__(
        self, inputs: Sequence[Symbol], output: Any, params: Mapping[str, Parameter]
    ) -> None:
        heads: list[Symbol] = []
        self.structure = flatten(output, heads)
        self.inputs, self.symbol = list(inputs), sym.Group(heads)
        self._input_nodes = [symbol._port().node for symbol in inputs]
        others = [
            n for n in self.symbol._interface.nodes if n.op is None and n not in self._input_nodes
        ]
        unknown = ", ".join(node.name for node in others if node.name not in params)
        check(not unknown, f"the graph reads {unknown}, which is neither an input nor a parameter")
        others.sort(key=lambda node: not params[node.name]._is_computed)
        self._params = {node: params[node.name] for node in others}
        self._computed = [param for param in self._params.values() if param._is_computed]
        # The symbol says among how many contexts each SyncBatchNorm shares its statistics.
        synchronized = [n for n in self.symbol._interface.nodes if isinstance(n.op, SyncBatchNorm)]
        gammas = filter(None, (self._params.get(node.inputs[1].node) for node in synchronized))
        self.context_counts = {gamma: gamma._context_count for gamma in gammas}
        self._is_dynamic = False  # whether a shape has turned out to depend on data
        self._asks_for_sparse = any(map(asks_for_sparse, self.symbol._interface.nodes))
        self._split = SplitSymbol(self.symbol._heads, others[len(self._computed) :])
        self._pools: Cache[FramePool] = Cache("a block's graphs", _KEPT_SIGNATURES)
        self.recent = RecentPools()
        # For each device, the ids of the parameters' buffers, and arrays that keep them valid.
        self._bound_to: dict[Device, tuple[Sequence[int], Sequence[NDArray]]] = {}
        self._previous: FramePool | None = None
        self.called_at = -1

    @property
    def params(self) -> list[Parameter]:
        return list(self._params.values())

    def has_moved(self) -> bool:
        """Whether a SyncBatchNorm is on more or fewer contexts than when it was traced."""
        return any(gamma._context_count != count for gamma, count in self.context_counts.items())

    def infer_shapes(self, arrays: Sequence[NDArray]) -> None:
        """Give the parameters the sizes that follow from these inputs."""
        nodes = self.symbol._interface.nodes
        dtypes = {node: array.spec.dtype for node, array in zip(self._input_nodes, arrays)}
        dtypes |= {node: as_dtype(param.dtype) for node, param in self._params.items()}
        with mode_scope(np_shape=False):  # a parameter's 0 is unknown, whatever the scope
            shapes = {node: as_partial(param.shape or ()) for node, param in self._params.items()}
        shapes |= {node: array.shape for node, array in zip(self._input_nodes, arrays)}
        found = infer_shapes(nodes, shapes, infer_dtypes(nodes, dtypes, fill=True))
        for node, param in self._params.items():
            if Port(node, 0) in found:
                param.shape = to_mxnet_shape(found[Port(node, 0)])

    def infer_dtypes(self, arrays: Sequence[NDArray]) -> None:
        """Give the parameters that have no dtype those that follow from these inputs."""
        given = {node: array.spec.dtype for node, array in zip(self._input_nodes, arrays)}
        given |= {node: as_dtype(p.dtype) for node, p in self._params.items() if p._has_dtype}
        found = infer_dtypes(self.symbol._interface.nodes, given, fill=True)
        for node, param in self._params.items():
            if found[Port(node, 0)] != as_dtype(param.dtype):
                param.cast(found[Port(node, 0)])

    def on_values(self, *values: Value) -> list[Value]:
        """As a part of another graph. It takes the inputs, and then the parameters."""
        return evaluate(self.symbol._heads, self._variables(values))

    def on_symbols(self, symbols: Sequence[Symbol]) -> Symbol:
        """Likewise. Its nodes get new names, since it may be a part several times."""
        ports = [symbol._port() for symbol in symbols]
        result, given = self.symbol._rebuilt(self._variables(ports)), set(topological(ports))
        for node in result._interface.nodes:
            if node not in given:
                node.name = naming.current().get(None, f"{node.name}_")
        return result

    def observed(self, arrays: Sequence[NDArray], hook: OpHook) -> Any:
        """The outputs, computed node by node, so that the hook sees each node's arrays."""
        check(not modes.tracer, "an op hook needs elements, which arrays lack under mx.compile")
        params = [param.data(arrays[0].context) for param in self._params.values()]
        return self._interpreted([*arrays, *params], hook)

    def _variables(self, given: Sequence[T]) -> dict[SymbolNode, T]:
        """What is given for the inputs and then for the parameters, by their nodes."""
        return dict(zip([*self._input_nodes, *self._params], given))

    def _interpreted(self, given: Sequence[NDArray], hook: OpHook | None = None) -> Any:
        variables = self._variables(in_face(given, False))
        observe = hook.report if hook else None
        outputs = interpret(self.symbol._heads, variables, given[0].device, observe)
        return regroup(self.structure, iter(outputs))

    def __call__(self, arrays: Sequence[NDArray], title: str) -> Any:
        device, self.called_at = arrays[0].device, next(_clock)
        params = [
            param._replicas[device] if device in param._replicas else param._on(device)
            for param in self._params.values()
        ]
        if self._computed:  # new arrays at each call, so they are passed as the inputs are
            arrays = [*arrays, *(param.data(arrays[0].context) for param in self._computed)]
            del params[: len(self._computed)]
        if modes.tracer:
            outputs = modes.tracer.call(self.on_values, [*arrays, *params], NDArray, device)
            return regroup(self.structure, iter(outputs))
        is_sparse = self._asks_for_sparse
        for array in arrays:
            is_sparse |= array.is_sparse
        if is_sparse and not process.options.anomalies:
            self.recent = self._split.recent
            variables = self._variables(in_face([*arrays, *params], False))
            return regroup(self.structure, iter(self._split(variables, device)))
        if self._is_dynamic or process.options.anomalies:
            return self._interpreted([*arrays, *params])
        identity = [id(array.buffer) for array in params]
        if identity != self._bound_to.get(device, ((), ()))[0]:
            self._rebind(device, identity, params)
        key = modes.training, modes.np_shape, *[(array.spec, array.device) for array in arrays]
        pool = self._pools.get((process.options, key))
        if pool is None:
            target = Target(device, process.update())
            try:
                pool = self._compile(arrays, params, target, title)
            except DynamicShapeError:
                self._is_dynamic = True
                return self(arrays[: len(self._input_nodes)], title)
            self._pools.put((target.options, key), pool)
        if pool is self._previous or not self._is_passing(pool, arrays, params):
            self.recent.turn_to(pool)
            outputs = pool([*arrays, *params], NDArray)
        else:
            outputs = pool.without_passes([*arrays, *params], NDArray)
        self._previous = pool
        return outputs[0] if self.structure is False else regroup(self.structure, iter(outputs))

    def _is_passing(
        self, pool: FramePool, arrays: Sequence[NDArray], params: Sequence[NDArray]
    ) -> bool:
        """Whether folding and packing the weights for a frame would take longer than it saves.

        So it is on a CPU, for inference on small inputs of more shapes than can keep a frame.
        """
        if len(self._pools) <= KEPT_FRAMES or pool in self.recent.framed or modes.recording:
            return False
        given, weights = (sum(array.spec.nbytes for array in part) for part in (arrays, params))
        return not arrays[0].device.compiles_kernels and weights > _WEIGHTS_OUTWEIGH * given

    def _rebind(self, device: Device, identity: list[int], params: Sequence[NDArray]) -> None:
        """The parameters have new memory. Let go of the old, but keep the graphs if they fit."""
        views, (_, old) = [array.detach() for array in params], self._bound_to.get(device, ((), ()))
        has_left = [
            other for other in self._bound_to if any(other not in p._replicas for p in self.params)
        ]
        if (old and [array.spec for array in old] != [array.spec for array in views]) or has_left:
            self._pools.clear()
            self._bound_to, self.recent = {}, RecentPools()
        elif old:
            for pool in self._pools.values():
                pool.drop_frames()
        self._bound_to[device] = identity, views

    def _compile(
        self, arrays: Sequence[NDArray], params: Sequence[NDArray], target: Target, title: str
    ) -> FramePool:
        for array in arrays:
            is_together = array.device is target.device
            check_argument(is_together, f"the inputs are on {target.device} and {array.device}")
        variables = self._variables([array.spec for array in (*arrays, *params)])
        heads, training = self.symbol._heads, modes.training
        constants = range(len(arrays), len(variables))

        def trace() -> TracedFunction:
            graph = lower(heads, variables, training, target.options)
            return TracedFunction(graph, target, title, Passes.ALL, constants, is_forward=True)

        return FramePool(trace, len(arrays))
