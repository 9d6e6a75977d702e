"""Callbacks for `Module.fit`. The log lines have MXNet's form, which people's tools parse."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from .symbol.checkpoint import BatchEndParam, save_checkpoint

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def every_epochs(period: int, save: Callable[..., None]) -> Callable[..., None]:
    """An epoch-end callback that calls `save(epochs done, symbol, arguments, states)` at times."""

    def callback(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % max(int(period), 1) == 0:
            save(iter_no + 1, sym, arg, aux)

    return callback


def do_checkpoint(prefix: str, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that saves a checkpoint every `period` epochs.

    The files are PREFIX-symbol.json and, after the first epoch, PREFIX-0001.params.
    """
    return every_epochs(period, lambda *checkpoint: save_checkpoint(prefix, *checkpoint))


def module_checkpoint(
    mod: Any, prefix: str, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Like `do_checkpoint`, through the module `mod`, which can save its optimizer's states too."""
    return every_epochs(
        period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, save_optimizer_states)
    )


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A `batch_end_callback` that logs the metric every `period` batches.

    With `auto_reset`, each line is of the batches since the last one.
    """

    def callback(param: BatchEndParam) -> None:
        if param.nbatch % period == 0 and param.eval_metric is not None:
            for name, value in param.eval_metric.get_name_value():
                logging.info(
                    "Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value
                )
            if auto_reset:
                param.eval_metric.reset_local()

    return callback


class Speedometer:
    """A `batch_end_callback` that logs the samples per second and the metric, at the level INFO.

    Args:
        batch_size: The number of samples in a batch.
        frequent: After every how many batches to log.
        auto_reset: Whether the metric is of those batches alone, or of the epoch so far.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0

    def __call__(self, param: BatchEndParam) -> None:
        count, metric = param.nbatch, param.eval_metric
        is_running = self.init and count >= self.last_count
        self.init, self.last_count = True, count
        if is_running and count % self.frequent:
            return
        if is_running:
            # Reading the metric waits for the device, so it comes before the clock.
            values = "".join(f"\t{n}={v:f}" for n, v in metric.get_name_value()) if metric else ""
            speed = self.frequent * self.batch_size / max(time.time() - self.tic, 1e-9)
            if metric is None:
                place = f"Iter[{param.epoch}] Batch [{count}]"
            else:
                first = count - self.frequent if self.auto_reset else 0
                place = f"Epoch[{param.epoch}] Batch [{first}-{count}]"
                if self.auto_reset:
                    metric.reset_local()
            logging.info("%s\tSpeed: %.2f samples/sec%s", place, speed, values)
        self.tic = time.time()


class ProgressBar:
    """A `batch_end_callback` that logs the progress to `total` batches, in a bar of `length`."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        share = param.nbatch / self.total
        bar = ("=" * round(self.bar_len * share)).ljust(self.bar_len, "-")
        logging.info("[%s] %d%%\r", bar, math.ceil(100 * share))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs each metric of the evaluation."""

    def __call__(self, param: BatchEndParam) -> None:
        if param.eval_metric:
            for name, value in param.eval_metric.get_name_value():
                logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
