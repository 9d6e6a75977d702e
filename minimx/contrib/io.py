"""A Gluon DataLoader as an iterator for Module."""

from typing import Any

from .. import ndarray as nd
from ..io.io import BatchIter, DataBatch, DataDesc

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchIter):
    """For a loader of (data, label) batches. A short last one is padded with zeros."""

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

    def _fetch(self) -> DataBatch | None:
        batch = next(self._batches, None)
        if batch is None:
            return None
        data, label = (
            nd.zeros((self.batch_size, *a.shape[1:]), a.context, self.dtype) for a in batch
        )
        data[: len(batch[0])], label[: len(batch[0])] = batch
        return DataBatch([data], [label], self.batch_size - len(batch[0]))
