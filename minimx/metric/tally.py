"""Metrics that add up on the device, and wait for it only when they are read."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..backends import Device
from ..base.dtypes import float64
from ..base.lists import as_list
from ..base.modes import mode_scope
from ..imperative.dispatch import evaluate
from ..ir import Operand, Value, write_back
from ..ndarray import NDArray, array
from .base import EvalMetric, Names, check_label_shapes


def _add_statistics(*arguments: Any) -> tuple[()]:
    label, pred, *sums, measure, settings, share = arguments
    parts = list(measure(label, pred, *settings))
    if share != 1:
        parts[:2] = parts[0] * share, parts[1] * share
    for total, part in zip(sums, parts, strict=True):
        write_back(total, total + (part.reshape(total.shape) if isinstance(part, Value) else part))
    return ()


def _tallied(scope: str, index: int) -> Any:
    """A property for one of the sums, which first fetches what the devices have added up."""

    def read(self: "Tally") -> Any:
        self._collect()
        return vars(self)[scope][index]

    def write(self: "Tally", value: Any) -> None:
        self._collect()
        vars(self)[scope][index] = value

    what = ("The total of the measure", "The count that the total is divided by")[index]
    since = "`reset_local`" if scope == "_local" else "`reset`"
    return property(read, write, doc=f"{what}, since the last {since}.")


class Tally(EvalMetric):
    """A metric whose sums stay on the device until they are read, so `update` never waits.

    A subclass defines `_measure(label, pred, *settings)` on Values, which gives a batch's total,
    its count, and any further sums.
    """

    _measure: Callable[..., Sequence[Operand]]
    _sums = 2
    _counts_batches = False  # or else samples

    sum_metric, num_inst = _tallied("_local", 0), _tallied("_local", 1)
    global_sum_metric, global_num_inst = _tallied("_global", 0), _tallied("_global", 1)

    def __init__(self, name: str, output_names: Names, label_names: Names, **settings: Any) -> None:
        vars(self).update(settings)
        self._clear()
        super().__init__(name, output_names, label_names, has_global_stats=True, **settings)

    def _clear(self) -> None:
        self._pending: dict[Device, list[NDArray]] = {}
        self._local: list[Any] = [0.0] + [0] * (self._sums - 1)
        self._global = list(self._local)

    def _collect(self) -> None:
        """Move the devices' pending sums into the local and the global ones on the host."""
        pending, self._pending = self._pending, {}
        for sums in pending.values():
            for index, total in enumerate(sums):
                value = float(total)
                value = int(value) if index == 1 and value.is_integer() else value
                self._local[index] += value
                self._global[index] += value

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in zip(*check_label_shapes(as_list(labels), as_list(preds))):
            self._add(label, pred)

    def _add(self, label: NDArray, pred: NDArray) -> None:
        device = pred.device
        if device not in self._pending:
            zeros = (array(np.zeros(1), pred.context, float64) for _ in range(self._sums))
            self._pending[device] = list(zeros)
        settings: tuple[Hashable, ...] = tuple(getattr(self, name) for name in self._kwargs)
        with mode_scope(recording=False):
            label = label if label.device is device else label.as_in_context(pred.context)
            operands = [label, pred, *self._pending[device]]
            share = self._batch_share if self._counts_batches else 1
            evaluate(_add_statistics, operands, type(self)._measure, settings, share)

    def reset(self) -> None:
        self._clear()

    def reset_local(self) -> None:
        self._collect()
        self._local = [0.0] + [0] * (self._sums - 1)

    def __getstate__(self) -> dict[str, Any]:
        self._collect()
        return vars(self)
