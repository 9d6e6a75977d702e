"""Saving an Estimator's training, and resuming it."""

import contextlib
import json
import math
import os
import re
from typing import Any

from ....base.errors import check_argument, check_precondition
from ....files.access import Path, atomic_writer, read_text
from .events import Counting, is_due
from .utils import direction, reading


class CheckpointHandler(Counting):
    """Saves the parameters and the trainer's states as PREFIX-epochEbatchB.params and .states.

    E numbers the epoch from 0. After a batch, B numbers that batch from 0; after an epoch it is
    the count of batches. A hybridized network's symbol is saved once.

    Args:
        model_dir, model_prefix: The folder, which is made if need be, and PREFIX.
        monitor: The metric for `save_best`: one of the estimator's own.
        verbose: Whether to log each checkpoint.
        save_best: Whether to save PREFIX-best too, when `monitor` is the best so far. Its value
            goes to PREFIX-best.json, so that a resumed training knows it.
        mode: Whether the "min" or the "max" is best. "auto" takes the least of losses and errors.
        epoch_period, batch_period: After every how many epochs and batches to save, or None.
        max_checkpoints: How many to keep. Older ones are deleted.
        resume_from_checkpoint: Whether to load the last checkpoint, and train only for the rest.
    """

    def __init__(
        self,
        model_dir: Path,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self._direction = direction(monitor, mode) if save_best else 1
        os.makedirs(model_dir, exist_ok=True)
        self.model_dir, self.model_prefix, self.verbose = model_dir, model_prefix, verbose
        self.monitor, self.save_best, self.best = monitor, save_best, -self._direction * math.inf
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self._first_epoch = self._first_batch = 0

    def _path(self, name: str) -> str:
        return os.path.join(self.model_dir, name)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.best = -self._direction * math.inf
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def _after_batch(self, estimator: Any) -> None:
        if self.current_batch == 1 and (graph := getattr(estimator.net, "_cached_graph", None)):
            graph[1].save(self._path(f"{self.model_prefix}-symbol.json"))
        if is_due(self.current_batch, self.batch_period):
            self._checkpoint(estimator, self.current_epoch, self.current_batch - 1)

    def _after_epoch(self, estimator: Any) -> None:
        if is_due(self.current_epoch, self.epoch_period):
            self._checkpoint(estimator, self.current_epoch - 1, self.current_batch)

    def _checkpoint(self, estimator: Any, epoch: int, batch: int) -> None:
        epoch, batch = self._first_epoch + epoch, self._first_batch + batch
        name = f"{self.model_prefix}-epoch{epoch}batch{batch}"
        self._save(estimator, name)
        self.saved_checkpoints = [*(kept for kept in self.saved_checkpoints if kept != name), name]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self._path(self.saved_checkpoints.pop(0))
            for suffix in (".params", ".states"):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(oldest + suffix)
        if self.save_best and self._direction * ((value := reading(self.monitor)) - self.best) > 0:
            self._save_best(estimator, value)

    @property
    def _best_record(self) -> str:
        """The file with the best value, which a resumed training has to beat."""
        return self._path(f"{self.model_prefix}-best.json")

    def _save_best(self, estimator: Any, value: float) -> None:
        self.best = value
        self._save(estimator, f"{self.model_prefix}-best")
        with atomic_writer(self._best_record) as file:
            file.write(json.dumps({self.monitor.name: value}).encode())

    def _save(self, estimator: Any, name: str) -> None:
        # The parameters come last: resuming takes their file as proof of a complete checkpoint.
        estimator.trainer.save_states(self._path(f"{name}.states"))
        estimator.net.save_parameters(self._path(f"{name}.params"))
        if self.verbose:
            estimator.logger.info("Saved %s", self._path(name))

    def _resume(self, estimator: Any) -> None:
        by_epoch = bool(estimator.max_epoch)
        check_precondition(
            bool(self.epoch_period) == by_epoch != bool(self.batch_period),
            "to resume, set only epoch_period if fit counts epochs, or else only batch_period",
        )
        pattern = re.compile(rf"({re.escape(self.model_prefix)}-epoch(\d+)batch(\d+))\.params")
        matches = filter(None, map(pattern.fullmatch, os.listdir(self.model_dir)))
        found = sorted((int(match[2]), int(match[3]), match[1]) for match in matches)
        if not found:
            estimator.logger.info("There is no checkpoint in %s to resume", self.model_dir)
            return
        epoch, batch, name = found[-1]
        self._first_epoch, self._first_batch = epoch + 1, batch if by_epoch else batch + 1
        limit, done = ("max_epoch", epoch + 1) if by_epoch else ("max_batch", batch + 1)
        left = getattr(estimator, limit) - done
        check_argument(left > 0, f"{name} leaves nothing to train: unset resume_from_checkpoint")
        estimator.net.load_parameters(self._path(f"{name}.params"), ctx=estimator.context)
        estimator.trainer.load_states(self._path(f"{name}.states"))
        setattr(estimator, limit, left)
        self.saved_checkpoints = [saved for _, _, saved in found]
        if self.save_best and os.path.exists(self._best_record):
            self.best = json.loads(read_text(self._best_record)).get(self.monitor.name, self.best)
        estimator.logger.warning("Resumed %s", self._path(name))
