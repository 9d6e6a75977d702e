"""Metrics, as an Estimator and its handlers take and judge them."""

import math
import re
import warnings
from typing import Any

from ....base.errors import check_argument
from ....base.lists import as_list
from ....metric import CompositeEvalMetric, EvalMetric, Loss

_LOWER_IS_BETTER = re.compile("loss|err|mse|mae|entropy|perplexity|nll", re.I)


def flat_metrics(metrics: Any) -> list[EvalMetric]:
    """From none, one or several, with each composite's parts in its place."""
    found: list[EvalMetric] = []
    for metric in as_list(metrics):
        check_argument(isinstance(metric, EvalMetric), f"{metric!r} is not an EvalMetric")
        is_composite = isinstance(metric, CompositeEvalMetric)
        found += flat_metrics(metric.metrics) if is_composite else [metric]
    return found


def direction(monitor: Any, mode: str) -> int:
    """1 if the metric should rise, and -1 if it should fall. "auto" goes by its name."""
    is_single = isinstance(monitor, EvalMetric) and not isinstance(monitor, CompositeEvalMetric)
    check_argument(is_single, "monitor must be one of the estimator's train_metrics or val_metrics")
    check_argument(mode in ("auto", "min", "max"), f"mode is auto, min or max, not {mode!r}")
    if mode == "auto":
        return -1 if isinstance(monitor, Loss) or _LOWER_IS_BETTER.search(monitor.name) else 1
    return 1 if mode == "max" else -1


def reading(monitor: EvalMetric) -> float:
    """Its value, with a warning if it has none."""
    name, value = monitor.get()
    if math.isnan(value):
        warnings.warn(f"{name} is NaN: has the estimator updated it?", RuntimeWarning, stacklevel=2)
    return float(value)
