"""The base class of metrics, and those that are made of others or of a function."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..base.class_registry import ClassRegistry
from ..base.errors import ArgumentError, MXNetError, check_argument
from ..base.lists import as_list
from ..ndarray import NDArray

Names = Sequence[str] | None


class UnknownNameError(MXNetError, KeyError):
    """A metric names a label or an output that there is not."""


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> Any:
    """Raise unless `labels` and `preds` are equally long, or with `shape` have one shape.

    Returns both; with `wrap`, a single array comes in a list.
    """
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    check_argument(sizes[0] == sizes[1], "labels {} do not match predictions {}".format(*sizes))
    if wrap:
        labels, preds = ([item] if isinstance(item, NDArray) else item for item in (labels, preds))
    return labels, preds


def _check_given(names: Names, arrays: Mapping[str, NDArray]) -> None:
    for name in names or ():
        if name not in arrays:
            raise UnknownNameError(f"the metric asks for {name!r}, but is given {list(arrays)}")


class EvalMetric:
    """The base of metrics: `update` with each batch, `get` the value so far, and `reset`.

    A subclass defines `update`, which adds to `sum_metric` and `num_inst`. The value is their
    quotient, or NaN before any update.

    Args:
        name: What `get` calls it.
        output_names, label_names: What `update_dict` passes on. By default, everything.
        **kwargs: Settings for `get_config`. With `has_global_stats=True`, `update` also adds to
            `global_sum_metric` and `global_num_inst`, which survive `reset_local`.
    """

    sum_metric: Any
    num_inst: Any
    global_sum_metric: Any
    global_num_inst: Any
    output_names: Names = None
    label_names: Names = None
    _has_global_stats = False
    _batch_share: float = 1  # what a batch weighs in a mean over batches

    def __init__(
        self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name: Any = str(name)
        self.output_names, self.label_names = output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The keywords from which `create` makes this metric again."""
        names = {"output_names": self.output_names, "label_names": self.label_names}
        return self._kwargs | {"metric": type(self).__name__, "name": self.name} | names

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        """`update` from labels and outputs by name; see `label_names` and `output_names`."""
        _check_given(self.label_names, label)
        _check_given(self.output_names, pred)
        labels = [label[name] for name in (label if self.label_names is None else self.label_names)]
        preds = [pred[name] for name in (pred if self.output_names is None else self.output_names)]
        self.update(labels, preds)

    def _weigh_batches(self, share: float) -> None:
        """Say what part of a whole batch the next ones are, as when padding was left out."""
        self._batch_share = share

    def update(self, labels: Any, preds: Any) -> None:
        """Add a batch: an array of labels and one of predictions, or equally long lists of them."""
        raise NotImplementedError

    def reset(self) -> None:
        """Forget all updates."""
        self.num_inst = self.global_num_inst = 0
        self.sum_metric = self.global_sum_metric = 0.0

    def reset_local(self) -> None:
        """Start `get` anew, as between log lines, while `get_global` goes on."""
        self.num_inst, self.sum_metric = 0, 0.0

    def _value(self, total: float, count: float) -> float:
        return total / count if count else math.nan

    def get(self) -> tuple[Any, Any]:
        """(name, value) for the updates since the last reset. A composite gives two lists."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """Like `get`, over all updates since `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """`get` as a list of (name, value) pairs."""
        return list(zip(*map(as_list, self.get())))

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """`get_global` as a list of (name, value) pairs."""
        if not self._has_global_stats:
            return self.get_name_value()
        return list(zip(*map(as_list, self.get_global())))


_registry = ClassRegistry(EvalMetric, "metric")
register, alias = _registry.register, _registry.alias


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric, with any further arguments for its class.

    Args:
        metric: A name such as "acc", a metric, a dict from `get_config`, a function for
            `CustomMetric`, or a list of these for a `CompositeEvalMetric`.
    """
    if isinstance(metric, list):
        return CompositeEvalMetric([create(item, *args, **kwargs) for item in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _registry.create(metric, *args, **kwargs)


@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics that are updated together. `get` gives a list of names and one of values.

    Args:
        metrics: A list of anything that `create` takes.
    """

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics = [create(metric) for metric in metrics or ()]
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def add(self, metric: Any) -> None:
        """Append a metric, or anything that `create` makes one of."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The metric at this position."""
        if not -len(self.metrics) <= index < len(self.metrics):
            raise ArgumentError(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def update_dict(self, labels: Mapping[str, NDArray], preds: Mapping[str, NDArray]) -> None:
        _check_given(self.label_names, labels)
        _check_given(self.output_names, preds)
        labels, preds = (
            arrays if names is None else {n: a for n, a in arrays.items() if n in names}
            for arrays, names in ((labels, self.label_names), (preds, self.output_names))
        )
        for metric in self.metrics:
            metric.update_dict(labels, preds)

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def _weigh_batches(self, share: float) -> None:
        for metric in self.metrics:
            metric._weigh_batches(share)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _unzip([pair for metric in self.metrics for pair in metric.get_name_value()])

    def get_global(self) -> tuple[Any, Any]:
        return _unzip([pair for metric in self.metrics for pair in metric.get_global_name_value()])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"metrics": [metric.get_config() for metric in self.metrics]}


def _unzip(pairs: Sequence[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    return [name for name, _ in pairs], [value for _, value in pairs]


def _plain(number: Any) -> Any:
    """A NumPy scalar would make the running sum its own type, which may be float16."""
    return number.item() if getattr(number, "shape", None) == () else number


@register
class CustomMetric(EvalMetric):
    """A metric from a function of NumPy arrays.

    Args:
        feval: `feval(label, pred)` gives a batch's value, of which the mean is taken; or a pair
            (sum, count), for the total of the sums over that of the counts.
        name: By default, the function's.
        allow_extra_outputs: Whether there may be more outputs than labels. The rest are ignored.
    """

    def __init__(
        self,
        feval: Callable[[Any, Any], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = f"custom({feval.__name__})" if "<" in feval.__name__ else feval.__name__
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        if not self._allow_extra_outputs:
            check_label_shapes(labels, preds)
        for label, pred in zip(as_list(labels), as_list(preds)):
            result = self._feval(label.asnumpy(), pred.asnumpy())
            if isinstance(result, tuple):
                total, count = map(_plain, result)
            else:
                total, count = _plain(result) * self._batch_share, self._batch_share
            self.sum_metric += total
            self.global_sum_metric += total
            self.num_inst += count
            self.global_num_inst += count

    def get_config(self) -> dict[str, Any]:
        raise ArgumentError("a CustomMetric holds a function, so it has no configuration")


def np(
    numpy_feval: Callable[[Any, Any], Any],
    name: str | None = None,
    allow_extra_outputs: bool = False,
) -> CustomMetric:
    """A `CustomMetric` of `numpy_feval(label, pred)`, with the same other arguments."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
