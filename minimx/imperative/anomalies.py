"""Finding the first NaN or infinity, for `autograd.detect_anomaly`."""

import functools
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from ..backends import Buffer, Device, backlog
from ..base.dtypes import is_float, widened
from ..base.errors import AnomalyError, users_line
from ..ir import current_label
from ..ops.core.options import process
from .array import Array


def _values(array: Array) -> Buffer:
    parts: Any = array.storage
    return parts.values if array.is_sparse else array.buffer


def _anomaly(device: Device, buffer: Buffer, kinds: Sequence[str]) -> str:
    """Which of the kinds a buffer holds; empty if none."""
    wide = device.run(lambda: buffer.astype(widened(buffer.dtype), copy=False))
    tests = {"NaN": device.xp.isnan, "infinity": device.xp.isinf}
    return next((kind for kind in kinds if tests[kind](wide).any()), "")


def _floats(arrays: Sequence[Array | None]) -> dict[int, Array]:
    given = ((place, array) for place, array in enumerate(arrays) if array is not None)
    return {place: array for place, array in given if is_float(array.spec.dtype)}


def _innermost_block() -> str:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_qualname == "Block.__call__":
            block = frame.f_locals["self"]
            return f"{type(block).__name__} {block.name!r}"
    return ""


def _name(place: int, array: Array) -> str:
    parameter = array.parameter()
    return f"the parameter {parameter.name}" if parameter else f"its input {place}"


class Site:
    """Where an operator was called: in which layer or symbol node, and on which line."""

    def __init__(self, operator: str) -> None:
        self._operator = operator.lstrip("_")
        self._node, self._block, self._line = current_label(), _innermost_block(), users_line()
        self._kinds = process.options.anomalies  # the scope may end before the gradient is taken

    def check_forward(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """The blocks and nodes that an error passes through put their own names before it."""
        written = {array.storage for array in outputs}
        sources = {
            _name(place, array): array
            for place, array in _floats(inputs).items()
            if array.storage not in written
        }
        self._check(f"{self._operator} gave", outputs, sources)

    def check_backward(self, seeds: Sequence[Array | None], grads: Sequence[Array | None]) -> None:
        node = f"node {self._node!r}" if self._node else ""
        layers = "".join(f"{layer}: " for layer in (self._block, node) if layer)
        sources = {f"the gradient of its output {at}": seed for at, seed in _floats(seeds).items()}
        self._check(f"{layers}the gradient of {self._operator} gave", grads, sources)

    def _check(
        self, subject: str, results: Sequence[Array | None], sources: dict[str, Array]
    ) -> None:
        def inspect(device: Device, buffer: Buffer) -> None:
            if kind := _anomaly(device, buffer, self._kinds):
                held = (
                    (name, _anomaly(source.device, _values(source), self._kinds))
                    for name, source in sources.items()
                )
                causes = "".join(f"; {name} already held {what}" for name, what in held if what)
                raise AnomalyError(f"{subject} {kind}{causes}\n  called at {self._line}")

        for array in _floats(results).values():
            buffer = _values(array)
            backlog.submit(functools.partial(inspect, array.device, buffer), [buffer], [])
