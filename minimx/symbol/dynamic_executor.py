"""The executors that run on the tape: where a shape depends on data, or an array is sparse."""

import functools
from collections.abc import Callable, Mapping, Sequence

from .. import autograd
from ..base.errors import MXNetError
from ..base.modes import mode_scope
from ..execution.frame import Frame
from ..ndarray import NDArray, zeros
from ..ops.library.control_flow import DynamicShapeError
from .dynamic import interpret
from .executor import Executor
from .node import SymbolNode
from .splitting import SplitSymbol

_LARGE_BYTES = 1 << 30


class DynamicExecutor(Executor):
    """It runs node by node, on the tape. Each `forward` makes new `outputs`."""

    def _new_outputs(self, shared: Sequence[NDArray]) -> list[NDArray]:
        return []

    def _frames(self) -> dict[str, Frame]:
        raise MXNetError("a shape in this symbol depends on data, so it runs node by node")

    def _run(self, training: bool, saves: bool) -> Sequence[NDArray]:
        _, arguments, states = self._symbol._interface
        arrays = [array.detach() for array in self.arg_arrays + self.aux_arrays]
        for index, request in self._grad_requests if saves else ():
            autograd.mark_variables([arrays[index]], [self._grads[index]], request)
        heads, variables = self._symbol._heads, dict(zip(arguments + states, arrays))
        with self._as_when_bound(), mode_scope(recording=saves, training=training):
            results = self._evaluate(variables)
        self._recorded = results[: len(heads)]
        self._publish([array.detach() for array in self._recorded])
        return results[len(heads) :]

    def _evaluate(self, variables: Mapping[SymbolNode, NDArray]) -> list[NDArray]:
        return interpret([*self._symbol._heads, *self._monitored], variables, self._device)

    def _publish(self, results: list[NDArray]) -> None:
        self.outputs = results

    def _run_backward(self, training: bool, given: Sequence[NDArray]) -> None:
        for index, request in self._grad_requests:
            if request == "write":  # the tape leaves those alone that it does not reach
                self._grads[index][...] = 0
        seeds = [*given, *(y._dense().ones_like() for y in self.outputs[len(given) :])]
        pairs = [(y, seed) for y, seed in zip(self._recorded, seeds) if y.origin is not None]
        if pairs:
            autograd.backward([y for y, _ in pairs], [dy for _, dy in pairs], retain_graph=True)


class SparseExecutor(DynamicExecutor):
    """Its `outputs` stay the same arrays once a first `forward` has settled their stypes."""

    def _new_outputs(self, shared: Sequence[NDArray]) -> list[NDArray]:
        try:
            specs = [value.spec for value in self._lower(self._trains).outputs]
        except DynamicShapeError:
            return []
        # One that is too large to be dense will turn out to be sparse.
        stypes = ["row_sparse" if spec.nbytes > _LARGE_BYTES else None for spec in specs]
        pairs = zip(specs, stypes)
        return [zeros(spec.shape, self._ctx, spec.dtype, stype) for spec, stype in pairs]

    @functools.cached_property
    def _split(self) -> SplitSymbol:
        _, arguments, states = self._symbol._interface
        variables = arguments + states
        fixed = {*states, *(variables[index] for index in self._weight_positions())}
        return SplitSymbol([*self._symbol._heads, *self._monitored], fixed)

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], None], monitor_all: bool = False
    ) -> None:
        super().set_monitor_callback(callback, monitor_all)
        vars(self).pop("_split", None)

    def _frames(self) -> dict[str, Frame]:
        pool = self._split.recent.latest
        return pool.frames() if pool else {}

    def _evaluate(self, variables: Mapping[SymbolNode, NDArray]) -> list[NDArray]:
        return self._split(variables, self._device)

    def _publish(self, results: list[NDArray]) -> None:
        kinds = [[(y.spec, y.stype) for y in arrays] for arrays in (results, self.outputs)]
        if kinds[0] == kinds[1]:
            Executor._publish(self, results)
        else:
            self.outputs = [result.copy() for result in results]
