"""What a hybridized block keeps: its symbol, and a compiled form for each signature."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import symbol as sym
from ..base.cache import Cache
from ..base.dtypes import as_dtype
from ..base.errors import check, check_argument
from ..base.modes import mode_scope, modes
from ..imperative.block_call import Replay
from ..imperative.traced import Compiled
from ..ndarray import NDArray
from ..symbol import Symbol
from ..symbol.infer import as_partial, infer_dtypes, infer_shapes, spelt
from ..symbol.lowering import lower
from ..symbol.node import Port
from .parameter import Parameter

_KEPT_SIGNATURES = 32
_KEPT_FRAMES, _KEPT_BYTES = 8, 1 << 30  # beyond three signatures' frames, no more than these

_clock = itertools.count()


def flatten(nested: Any, leaves: list[Any]) -> Any:
    """The structure of nested lists of arrays or symbols, which are added to `leaves`."""
    if isinstance(nested, NDArray):
        leaves.append(nested)
        return True
    if isinstance(nested, (list, tuple)):
        return tuple([flatten(item, leaves) for item in nested])
    if nested is None:
        return None
    check_argument(
        isinstance(nested, Symbol),
        f"a graph takes and gives arrays, or lists of them, not {type(nested).__name__}",
    )
    if len(nested) > 1:
        return flatten(list(nested), leaves)
    leaves.append(nested)
    return True


def regroup(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, tuple):
        return [regroup(item, leaves) for item in structure]
    return None if structure is None else next(leaves)


class TracedBlock:
    """A block as a symbol, and its compiled forms for the signatures that were seen last."""

    def __init__(
        self, inputs: Sequence[Symbol], output: Any, params: Mapping[str, Parameter]
    ) -> None:
        heads: list[Symbol] = []
        self.structure = flatten(output, heads)
        self.inputs, self.symbol = list(inputs), sym.Group(heads)
        self._fed = [symbol._port().node for symbol in inputs]
        others = [n for n in self.symbol._interface.nodes if n.op is None and n not in self._fed]
        unknown = ", ".join(node.name for node in others if node.name not in params)
        check(not unknown, f"the graph reads {unknown}, which is neither an input nor a parameter")
        self._params = {node: params[node.name] for node in others}
        self._replays: Cache[Replay] = Cache("a block's graphs", _KEPT_SIGNATURES)
        self._framed: list[Replay] = []  # the most recent last
        self.called_at = -1

    @property
    def latest(self) -> Replay | None:
        return self._framed[-1] if self._framed else None

    def _turn_to(self, replay: Replay) -> None:
        kept = set(self._replays.values())
        framed = [other for other in self._framed if other is not replay and other in kept]
        if framed and framed[-1].calls <= 1:  # a shape that is seen just once keeps no frame
            framed.pop().drop_frames()
        while len(framed) >= _KEPT_FRAMES or sum(old.nbytes for old in framed[:-2]) > _KEPT_BYTES:
            framed.pop(0).drop_frames()
        self._framed = [*framed, replay]

    @property
    def params(self) -> list[Parameter]:
        return list(self._params.values())

    def infer_shapes(self, arrays: Sequence[NDArray]) -> None:
        """Give the parameters the sizes that follow from these inputs."""
        nodes = self.symbol._interface.nodes
        dtypes = {node: array.spec.dtype for node, array in zip(self._fed, arrays)}
        dtypes |= {node: as_dtype(param.dtype) for node, param in self._params.items()}
        with mode_scope(np_shape=False):  # a parameter's 0 is unknown, whatever the scope
            shapes = {node: as_partial(param.shape or ()) for node, param in self._params.items()}
            shapes |= {node: array.shape for node, array in zip(self._fed, arrays)}
            found = infer_shapes(nodes, shapes, infer_dtypes(nodes, dtypes, fill=True))
            for node, param in self._params.items():
                if Port(node, 0) in found:
                    param.shape = spelt(found[Port(node, 0)])

    def infer_dtypes(self, arrays: Sequence[NDArray]) -> None:
        """Give the parameters that have no dtype those that follow from these inputs."""
        given = {node: array.spec.dtype for node, array in zip(self._fed, arrays)}
        given |= {node: as_dtype(p.dtype) for node, p in self._params.items() if p._has_dtype}
        found = infer_dtypes(self.symbol._interface.nodes, given, fill=True)
        for node, param in self._params.items():
            if found[Port(node, 0)] != as_dtype(param.dtype):
                param.cast(found[Port(node, 0)])

    def __call__(self, arrays: Sequence[NDArray], title: str) -> Any:
        device, self.called_at = arrays[0].device, next(_clock)
        resident = [
            param._replicas[device] if device in param._replicas else param._on(device)
            for param in self._params.values()
        ]
        signature = [(array.spec, array.device) for array in arrays]
        key = modes.training, modes.np_shape, *signature, *map(id, resident)
        replay = self._replays.get(key)
        if replay is None:
            for array in arrays:
                check_argument(
                    array.device is device, f"the inputs are on {device} and {array.device}"
                )
            specs = (array.spec for array in (*arrays, *resident))
            variables = dict(zip([*self._fed, *self._params], specs))
            graph = lower(self.symbol._heads, variables, modes.training)
            routine = Compiled(graph, device, title, range(len(arrays), len(variables)))
            replay = self._replays.put(key, Replay(routine, resident))
        if self._framed[-1:] != [replay]:
            self._turn_to(replay)
        outputs = replay(arrays, NDArray)
        return outputs[0] if self.structure is True else regroup(self.structure, iter(outputs))
