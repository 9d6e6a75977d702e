"""The handlers that come with the Estimator."""

import math
import time
from collections.abc import Callable
from typing import Any

from ....base.errors import check_argument
from ....base.lists import as_list
from ....metric import Loss
from .checkpoints import CheckpointHandler
from .events import (
    BatchBegin,
    BatchEnd,
    Counting,
    EpochBegin,
    EpochEnd,
    EventHandler as EventHandler,
    TrainBegin,
    TrainEnd,
    is_due,
)
from .utils import direction, flat_metrics, reading

__all__ = [
    "BatchBegin", "BatchEnd", "CheckpointHandler", "EarlyStoppingHandler", "EpochBegin", "EpochEnd",
    "GradientUpdateHandler", "LoggingHandler", "MetricHandler", "StoppingHandler", "TrainBegin",
    "TrainEnd", "ValidationHandler",
]  # fmt: skip


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step after each batch; at its default `priority`, before all others."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        estimator.trainer.step(sum(map(len, as_list(kwargs["loss"]))))


class MetricHandler(EpochBegin, BatchEnd):
    """Updates `metrics` with each batch, and resets them for each epoch.

    A `metric.Loss` is given the losses, and any other the predictions.
    """

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = flat_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, Loss) else "pred"])


class StoppingHandler(Counting):
    """Ends training after `max_epoch` epochs or `max_batch` batches, or as `fit` was told."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self._limits = self.max_epoch, self.max_batch = max_epoch, max_batch
        self.stop_training = False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.max_epoch = self._limits[0] or estimator.max_epoch
        self.max_batch = self._limits[1] or estimator.max_batch
        self.stop_training = False

    def _after_batch(self, estimator: Any) -> bool:
        self.stop_training |= self.current_batch == self.max_batch
        return self.stop_training

    def _after_epoch(self, estimator: Any) -> bool:
        self.stop_training |= self.current_epoch == self.max_epoch
        return self.stop_training


class ValidationHandler(Counting):
    """Validates during training.

    Args:
        val_data: The batches.
        eval_fn: An Estimator's `evaluate`, or a function with its keywords.
        epoch_period, batch_period: After every how many epochs and batches to call it, or None.
        priority: Its place among the handlers, from the lowest.
        event_handlers: Those for `eval_fn`.
    """

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.event_handlers = val_data, eval_fn, event_handlers
        self.epoch_period, self.batch_period, self.priority = epoch_period, batch_period, priority

    def _validate(self, estimator: Any) -> None:
        options = {"batch_axis": estimator.batch_axis, "event_handlers": self.event_handlers}
        self.eval_fn(val_data=self.val_data, **options)

    def _after_batch(self, estimator: Any) -> None:
        if is_due(self.current_batch, self.batch_period):
            self._validate(estimator)

    def _after_epoch(self, estimator: Any) -> None:
        if is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs the progress to the estimator's `logger`, in MXNet's format, which scripts parse.

    Args:
        log_interval: "epoch" for a line after each epoch, or a number of batches for more lines.
        metrics: The metrics to show.
        priority: Its place among the handlers: by default the last.
    """

    def __init__(
        self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf
    ) -> None:
        is_valid = log_interval == "epoch" or (isinstance(log_interval, int) and log_interval > 0)
        check_argument(is_valid, f"log_interval is 'epoch' or a count, not {log_interval!r}")
        self.log_interval, self.priority = log_interval, priority
        self.metrics = flat_metrics(metrics)
        self._restart()

    def _restart(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.log_interval_time = 0.0

    def _log(self, estimator: Any, start: str) -> None:
        values = ", ".join("{}: {:.4f}".format(*metric.get()) for metric in self.metrics)
        estimator.logger.info(f"{start} {values}".rstrip(", "))

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._restart()
        self.train_start, trainer = time.time(), estimator.trainer
        estimator.logger.info(
            "Training begin: using optimizer %s with current learning rate %.4f",
            type(trainer.optimizer).__name__,
            trainer.learning_rate,
        )
        unit = "epochs" if estimator.max_epoch else "batches"
        estimator.logger.info("Train for %d %s.", estimator.max_epoch or estimator.max_batch, unit)

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds, epochs = int(time.time() - self.train_start), self.current_epoch
        self._log(estimator, f"Train finished using total {seconds}s with {epochs} epochs.")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.epoch_start = time.time()
        if any("training" in metric.name for metric in self.metrics):
            line = "[Epoch %d] Begin, current learning rate: %.4f"
            estimator.logger.info(line, self.current_epoch, estimator.trainer.learning_rate)
        else:
            estimator.logger.info("Validation Begin")

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.time() - self.epoch_start
        self._log(estimator, f"[Epoch {self.current_epoch}] Finished in {seconds:.3f}s,")
        self.current_epoch += 1
        self.batch_index = 0

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.batch_start = time.time()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.log_interval, int):
            self.processed_samples += kwargs["batch"][0].shape[estimator.batch_axis]
            self.log_interval_time += time.time() - self.batch_start
            if self.batch_index % self.log_interval == 0:
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}]"
                place += f"[Samples {self.processed_samples}]"
                self._log(estimator, f"{place} time/interval: {self.log_interval_time:.3f}s")
                self.log_interval_time = 0.0
        self.batch_index += 1


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Ends the training when a metric has stopped improving.

    Args:
        monitor: One of the estimator's metrics, usually from `val_metrics`.
        min_delta: By how much an epoch must beat the best so far.
        patience: After how many epochs in a row without that to stop.
        mode: Whether the "min" or the "max" is best. "auto" takes the least of losses and errors.
        baseline: The value to beat at first.
    """

    def __init__(
        self,
        monitor: Any,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        self._direction, self.monitor = direction(monitor, mode), monitor
        self.min_delta, self.patience, self.baseline = min_delta, patience, baseline
        self._restart()

    def _restart(self) -> None:
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training = False
        self.best = -self._direction * math.inf if self.baseline is None else self.baseline

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._restart()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        value = reading(self.monitor)
        if self._direction * (value - self.best) > self.min_delta:
            self.best, self.wait = value, 0
        elif not math.isnan(value):
            self.wait += 1
            if self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            line = "[Epoch %d] Stopped early, since %s did not improve"
            estimator.logger.info(line, self.stopped_epoch, self.monitor.name)
