"""The moments of training. A handler inherits from those at which it is to be called."""

from typing import Any


class EventHandler:
    """Handlers are called in the order of their `priority`, from the lowest. It is 0 if unset."""


class TrainBegin(EventHandler):
    """A handler that is called when `fit` starts."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Before the first epoch."""


class TrainEnd(EventHandler):
    """A handler that is called when `fit` ends."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """After the last epoch."""


class EpochBegin(EventHandler):
    """A handler that is called before each epoch."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Before an epoch of training or of validation."""


class EpochEnd(EventHandler):
    """A handler that is called after each epoch."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """After an epoch. A true result ends the training."""


class BatchBegin(EventHandler):
    """A handler that is called before each batch."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Before a batch, which it gets as the keyword `batch`."""


class BatchEnd(EventHandler):
    """A handler that is called after each batch."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """After a batch, with the keywords `batch`, `pred`, `label` and `loss`.

        A true result ends a training epoch.
        """


class Counting(TrainBegin, BatchEnd, EpochEnd):
    """Counts the batches and the epochs that this training has finished."""

    current_batch = current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch = self.current_epoch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        return self._after_batch(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        return self._after_epoch(estimator)

    def _after_batch(self, estimator: Any) -> Any:
        raise NotImplementedError

    def _after_epoch(self, estimator: Any) -> Any:
        raise NotImplementedError


def is_due(count: int, period: int | None) -> bool:
    """Whether `count` is a multiple of `period`; never, if there is no period."""
    return bool(period and count % period == 0)
