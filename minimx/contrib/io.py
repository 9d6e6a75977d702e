"""A Gluon DataLoader as an iterator for Module."""

from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.errors import check
from ..files.labels import rounds_in_float32
from ..gluon.data.sampler import BatchSampler
from ..io.io import BatchIter, DataBatch, DataDesc

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchIter):
    """A Gluon DataLoader as a DataIter. A short last batch is padded with zeros.

    Args:
        loader: It must give (data, label) batches.
        data_name, label_name: The names in `provide_data` and `provide_label`.
        dtype: What both are converted to.
    """

    def __init__(
        self,
        loader: Any,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
    ) -> None:
        data, label = next(iter(loader))
        super().__init__(len(data))
        self._loader, self.dtype = loader, dtype
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]
        self.reset()

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def hard_reset(self) -> None:
        """Start an epoch that nothing rolls into or out of."""
        sampler = getattr(self._loader, "_batch_sampler", None)
        if isinstance(sampler, BatchSampler):
            sampler.stand_alone()
        self.reset()

    def _fetch(self) -> DataBatch | None:
        batch = next(self._batches, None)
        if batch is None:
            return None
        if np.dtype(self.dtype) == np.float32 and np.dtype(batch[1].dtype).kind in "iu":
            is_rounded = rounds_in_float32(batch[1].asnumpy())
            check(not is_rounded, "float32 would round these integer labels: give another dtype")
        data, label = (
            nd.zeros((self.batch_size, *a.shape[1:]), a.context, self.dtype) for a in batch
        )
        data[: len(batch[0])], label[: len(batch[0])] = batch
        return DataBatch([data], [label], self.batch_size - len(batch[0]))
