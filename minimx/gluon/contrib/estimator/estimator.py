"""Estimator: the loop over epochs and batches."""

import copy
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .... import metric
from ....base.errors import check, check_argument, check_precondition
from ....base.lists import as_list
from ....context import Context, cpu, gpu, num_gpus
from ...data import DataLoader
from ...loss import Loss, SoftmaxCrossEntropyLoss
from ...trainer import Trainer
from .batch_processor import BatchProcessor
from .event_handler import (
    GradientUpdateHandler,
    LoggingHandler,
    MetricHandler,
    StoppingHandler,
    ValidationHandler,
)
from .events import BatchBegin, BatchEnd, EpochBegin, EpochEnd, EventHandler, TrainBegin, TrainEnd
from .utils import flat_metrics

__all__ = ["Estimator"]


class Estimator:
    """A ready training loop: `Estimator(net, loss).fit(batches, epochs=3)`.

    Event handlers do all beyond forward and backward. Its `logger` prints to stdout.

    Args:
        net, loss: The block to train, and a `gluon.loss.Loss` of its output and the label.
        train_metrics: By default the loss, and for softmax cross-entropy the accuracy before it.
        val_metrics: By default, copies of those. Names get "training" or "validation" in front.
        initializer: For the parameters that have not been initialized.
        trainer: By default SGD, with a learning rate of 0.001.
        context: One or several. By default the first GPU, if there is one.
        val_net, val_loss: What validation uses in the place of `net` and `loss`.
        batch_processor: Anything with the methods of a BatchProcessor.
    """

    def __init__(
        self,
        net: Any,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Any = None,
        val_loss: Loss | None = None,
        batch_processor: Any = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = loss, loss if val_loss is None else val_loss
        for each in (self.loss, self.val_loss):
            check_argument(isinstance(each, Loss), f"{each!r} is not a gluon.loss.Loss")
        check_argument(isinstance(trainer, Trainer | None), f"{trainer!r} is not a gluon.Trainer")
        self.batch_processor = batch_processor or BatchProcessor()
        for method in ("fit_batch", "evaluate_batch"):
            is_there = callable(getattr(self.batch_processor, method, None))
            check_argument(is_there, f"the batch processor has no method {method}")
        self.context = _contexts(context)
        self.train_metrics = flat_metrics(train_metrics) or _usual_metrics(loss)
        self.val_metrics = flat_metrics(val_metrics) or copy.deepcopy(self.train_metrics)
        for word, metrics in (("training", self.train_metrics), ("validation", self.val_metrics)):
            for measure in metrics:
                bare = measure.name.removeprefix("training ").removeprefix("validation ")
                measure.name = f"{word} {bare}"
        self.logger = logging.Logger("Estimator", logging.INFO)  # its own, so handlers never add up
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified: using SGD at a rate of 0.001", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = trainer
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0

    def _initialize(self, initializer: Any) -> None:
        params = self.net.collect_params().values()
        waiting = [param for param in params if not (param._replicas or param._deferred_init)]
        default = {"default_init": initializer} if initializer else {}
        for param in waiting:
            param.initialize(ctx=self.context, **default)
        if initializer and not waiting:
            warnings.warn(
                "Network already fully initialized: `initializer` is unused", stacklevel=3
            )

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train, and leave the last epoch's results in `train_metrics` and `val_metrics`.

        Args:
            train_data: The batches (data, label).
            val_data: Batches to evaluate after each epoch.
            epochs, batches: How long to train. Give just one of them.
            event_handlers: One handler or a list. Those that update, measure, validate and log are
                added, unless one of that kind is given.
            batch_axis: The axis along which a batch is split over the contexts.
        """
        for loader in (train_data, *([] if val_data is None else [val_data])):
            _check_loader(loader)
        check_argument(bool(epochs) != bool(batches), "give either epochs or batches")
        limit = epochs or batches or 0
        check_argument(limit > 0 and limit % 1 == 0, f"cannot train for {limit} epochs or batches")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        starting, *within, ending = self._categorize_handlers(handlers)
        for handler in starting:
            handler.train_begin(self)
        while not self._epoch(train_data, batch_axis, within, is_training=True):
            pass
        for handler in ending:
            handler.train_end(self)

    def evaluate(
        self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None
    ) -> None:
        """Go once through `val_data`, and leave the results in `val_metrics`. See `fit`."""
        _check_loader(val_data)
        for measure in self.val_metrics:
            measure.reset()
        usual = [MetricHandler(self.val_metrics), LoggingHandler(metrics=self.val_metrics)]
        handlers = _completed(event_handlers, usual, self.val_metrics)
        self._epoch(val_data, batch_axis, self._categorize_handlers(handlers)[1:-1], False)

    def _epoch(
        self, data: DataLoader, batch_axis: int, handlers: Sequence[Any], is_training: bool
    ) -> bool:
        """Run one epoch, and say whether a handler wants to stop. All are called regardless."""
        epoch_begin, batch_begin, batch_end, epoch_end = handlers
        processor, batch = self.batch_processor, None
        process = processor.fit_batch if is_training else processor.evaluate_batch
        for handler in epoch_begin:
            handler.epoch_begin(self)
        for batch in data:
            for handler in batch_begin:
                handler.batch_begin(self, batch=batch)
            _, label, pred, loss = process(self, batch, batch_axis)
            results = {"batch": batch, "pred": pred, "label": label, "loss": loss}
            stops = [handler.batch_end(self, **results) for handler in batch_end]
            if is_training and any(stops):
                break
        check(batch is not None or not is_training, "train_data has no batches")
        stops = [handler.epoch_end(self) for handler in epoch_end]
        return any(stops)

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[Any]:
        usual: list[Any] = [GradientUpdateHandler(), MetricHandler(self.train_metrics)]
        if val_data is not None:
            usual.append(ValidationHandler(val_data, self.evaluate))
        usual.append(LoggingHandler(metrics=self.train_metrics))
        # The StoppingHandler comes last, since resuming a checkpoint lowers the limit it reads.
        given = [*as_list(event_handlers), StoppingHandler()]
        return _completed(given, usual, self.train_metrics + self.val_metrics)

    def _categorize_handlers(self, handlers: Sequence[Any]) -> list[list[Any]]:
        """Those for each event, in the order in which the events first occur."""
        events = TrainBegin, EpochBegin, BatchBegin, BatchEnd, EpochEnd, TrainEnd
        return [[each for each in handlers if isinstance(each, event)] for event in events]


def _check_loader(data: Any) -> None:
    check_argument(isinstance(data, DataLoader), f"give a DataLoader, not a {type(data).__name__}")


def _contexts(given: Any) -> list[Context]:
    contexts = as_list(given) or [gpu() if num_gpus() else cpu()]
    for each in contexts:
        check_argument(isinstance(each, Context), f"{each!r} is not a Context such as mx.cpu()")
        is_there = each.device_type != "gpu" or each.device_id < num_gpus()
        check_precondition(is_there, f"there is no {each}")
    return contexts


def _usual_metrics(loss: Loss) -> list[metric.EvalMetric]:
    mean = metric.Loss(loss.name.rstrip("0123456789"))
    return [metric.Accuracy(), mean] if isinstance(loss, SoftmaxCrossEntropyLoss) else [mean]


def _completed(given: Any, usual: list[Any], known: list[metric.EvalMetric]) -> list[Any]:
    """The given handlers and the usual ones of other kinds, by priority."""
    handlers = as_list(given)
    for handler in handlers:
        check_argument(isinstance(handler, EventHandler), f"{handler!r} is not an event handler")
        held = (value for name, value in vars(handler).items() if "metric" in name)
        for measure in (item for value in held for item in as_list(value)):
            if isinstance(measure, metric.EvalMetric):
                check_argument(
                    measure in known,
                    f"{type(handler).__name__} has a metric {measure.name!r} that the estimator "
                    "does not: take it from train_metrics or val_metrics",
                )
    handlers += [each for each in usual if not any(isinstance(h, type(each)) for h in handlers)]
    return sorted(handlers, key=lambda handler: getattr(handler, "priority", 0))
