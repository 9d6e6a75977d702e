"""What an Estimator does with one batch."""

from typing import Any

from .... import autograd
from ...utils import split_and_load

__all__ = ["BatchProcessor"]


class BatchProcessor:
    """Runs an Estimator's network on one batch. Subclass it for other batches than (data, label).

    Both methods give (data, labels, predictions, losses), each a list by device.
    """

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> tuple[Any, Any]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> Any:
        """Split a batch along `batch_axis`, and run the estimator's `val_net` and `val_loss`."""
        data, label = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        pred = list(map(estimator.val_net, data))
        return data, label, pred, list(map(estimator.val_loss, pred, label))

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> Any:
        """Split a batch, and run forward and backward. The GradientUpdateHandler takes the step."""
        data, label = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            pred = list(map(estimator.net, data))
            loss = list(map(estimator.loss, pred, label))
        autograd.backward(loss)
        return data, label, pred, loss
