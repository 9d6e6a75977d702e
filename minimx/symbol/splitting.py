"""Running a symbol that has sparse arrays in it.

They are nearly always at its front, as in an Embedding or `dot(csr, weight)`. So the nodes that
have to do with them, and those before these, run one by one. The rest is an ordinary graph.
"""

from collections.abc import Collection, Mapping, Sequence

from ..backends import Device
from ..base.cache import Cache
from ..base.modes import modes
from ..imperative.block_call import FramePool, RecentPools
from ..imperative.traced import Passes, TracedFunction
from ..ndarray import NDArray
from ..ops.core.by_name import naming_errors
from ..ops.core.kernels import Target
from ..ops.core.options import current_options, using_options
from ..ops.core.registry import NamedOperator
from ..ops.library.control_flow import DynamicShapeError
from .dynamic import call_operator, interpret
from .lowering import completed, lower
from .node import Port, SymbolNode, topological
from .storage import asks_for_sparse

_KEPT_SIGNATURES = 32


class _Split:
    """The sparse front and the compiled rest of a symbol, for one signature of its variables.

    Making it runs the front, since only the results tell which arrays are sparse.
    """

    def __init__(
        self,
        heads: Sequence[Port],
        arrays: dict[Port, NDArray],
        fixed: Collection[SymbolNode],
        device: Device,
    ) -> None:
        nodes, self._device = topological(heads), device
        operators = completed(nodes, {port.node: array.spec for port, array in arrays.items()})
        self.front: dict[SymbolNode, NamedOperator] = {}
        for node in operators:
            known = (arrays[port] for port in node.inputs if port in arrays)
            if asks_for_sparse(node) or any(array.is_sparse for array in known):
                needed = (n for n in topological([Port(node, 0)]) if n.op and n not in self.front)
                steps = {n: operators[n] for n in needed}
                self.run(steps, arrays)
                self.front |= steps
        rest = {node: op for node, op in operators.items() if node not in self.front}
        self.heads = [port for port in heads if port.node in rest]
        read = dict.fromkeys(port for node in rest for port in node.inputs if port in arrays)
        self.inputs = sorted(read, key=lambda port: port.node in fixed)
        self._given = sum(port.node not in fixed for port in read)
        self.pool = self._compile(rest, arrays) if rest else None
        self._bound_to = [arrays[port].buffer for port in self.inputs[self._given :]]

    def _compile(
        self, rest: Mapping[SymbolNode, NamedOperator], arrays: Mapping[Port, NDArray]
    ) -> FramePool:
        variables = {SymbolNode(port.name, {}): arrays[port].spec for port in self.inputs}
        copies = {port: Port(node, 0) for port, node in zip(self.inputs, variables)}
        for node, op in rest.items():
            copy = SymbolNode(node.name, node.attributes, op, [copies[p] for p in node.inputs])
            copies.update(zip(node.outputs(), copy.outputs()))
        heads, training = [copies[port] for port in self.heads], modes.training
        target = Target(self._device, current_options())
        constants = range(self._given, len(variables))

        def trace() -> TracedFunction:
            graph = lower(heads, variables, training, target.options)
            return TracedFunction(graph, target, "a symbol", Passes.ALL, constants, is_forward=True)

        return FramePool(trace, self._given)

    def run(self, steps: Mapping[SymbolNode, NamedOperator], arrays: dict[Port, NDArray]) -> None:
        for node, op in steps.items():
            with naming_errors(type(op), node.name):
                inputs = [arrays[port] for port in node.inputs]
                arrays.update(zip(node.outputs(), call_operator(op, inputs, self._device)))

    def run_rest(self, pool: FramePool, arrays: dict[Port, NDArray]) -> None:
        inputs = [arrays[port] for port in self.inputs]
        buffers = [array.buffer for array in inputs[self._given :]]
        if list(map(id, buffers)) != list(map(id, self._bound_to)):
            pool.drop_frames()
            self._bound_to = buffers
        arrays.update(zip(self.heads, pool(inputs, NDArray)))


class SplitSymbol:
    """A symbol as a function of arrays. The variables in `fixed` seldom get other arrays."""

    def __init__(self, heads: Sequence[Port], fixed: Collection[SymbolNode]) -> None:
        self._heads, self._fixed = heads, fixed
        self._splits: Cache[_Split] = Cache("a sparse symbol's graphs", _KEPT_SIGNATURES)
        self._is_dynamic = False
        self.recent = RecentPools()

    def __call__(self, variables: Mapping[SymbolNode, NDArray], device: Device) -> list[NDArray]:
        if self._is_dynamic:
            return interpret(self._heads, variables, device)
        with using_options(current_options()):  # or each node would read the environment
            return self._run(variables, device)

    def _run(self, variables: Mapping[SymbolNode, NDArray], device: Device) -> list[NDArray]:
        arrays = {Port(node, 0): array for node, array in variables.items()}
        signature = [(array.spec, array.stype) for array in variables.values()]
        key = device, current_options(), modes.training, modes.np_shape, *signature
        if split := self._splits.get(key):
            split.run(split.front, arrays)
        else:
            try:
                split = self._splits.put(key, _Split(self._heads, arrays, self._fixed, device))
            except DynamicShapeError:
                self._is_dynamic = True
                return self(variables, device)
        if split.pool:
            self.recent.turn_to(split.pool)
            split.run_rest(split.pool, arrays)
        return [arrays[port] if port.node.op else arrays[port].copy() for port in self._heads]
