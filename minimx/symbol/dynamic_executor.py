"""The executor for a symbol in which a shape depends on data."""

from collections.abc import Sequence

from .. import autograd
from ..base.errors import MXNetError
from ..base.modes import mode_scope
from ..execution.frame import Frame
from ..ndarray import NDArray
from .dynamic import interpret
from .executor import Executor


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
            results = interpret([*heads, *self._monitored], variables, self._device)
        self._recorded = results[: len(heads)]
        self.outputs = [array.detach() for array in self._recorded]
        return results[len(heads) :]

    def _run_backward(self, training: bool, given: Sequence[NDArray]) -> None:
        for index, request in self._grad_requests:
            if request == "write":  # the tape leaves those alone that it does not reach
                self._grads[index][...] = 0
        seeds = [*given, *(y.ones_like() for y in self.outputs[len(given) :])]
        pairs = [(y, seed) for y, seed in zip(self._recorded, seeds) if y.origin is not None]
        if pairs:
            autograd.backward([y for y, _ in pairs], [dy for _, dy in pairs], retain_graph=True)
