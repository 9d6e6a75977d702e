"""Batches, and the base class of the iterators that give them."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..base.errors import check_argument


class DataDesc(collections.namedtuple("DataDesc", ["name", "shape"])):
    """An input's name and shape, as a pair. Its dtype and layout are attributes.

    Args:
        name: The argument of the symbol that the input fills.
        shape: That of a whole batch.
        dtype: The type of its elements.
        layout: A letter for each axis, of which only the batch's, N, is read: "TNC" is time-major.
    """

    dtype: Any
    layout: str | None

    def __new__(
        cls, name: str, shape: Sequence[int], dtype: Any = np.float32, layout: str | None = "NCHW"
    ) -> DataDesc:
        desc = super().__new__(cls, name, shape)
        desc.dtype, desc.layout = dtype, layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of N in a layout. It is -1 if there is none, and 0 for None."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, Sequence[int]]], types: Iterable[tuple[str, Any]] | None
    ) -> list[DataDesc]:
        """DataDescs from (name, shape) pairs, and from (name, dtype) pairs for any of them."""
        dtypes = dict(types or ())
        return [DataDesc(name, shape, dtypes.get(name, np.float32)) for name, shape in shapes]


class DataBatch:
    """What an iterator gives, and `Module.forward` takes.

    Args:
        data, label: Lists of arrays, in the order of the iterator's `provide_data` and
            `provide_label`.
        pad: How many samples at the end only fill the batch up.
        index: The numbers of the samples, if they have any.
        bucket_key, provide_data, provide_label: For a BucketingModule: the batch's bucket, and the
            DataDescs of its arrays.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for name, arrays in (("data", data), ("label", label)):
            check_argument(isinstance(arrays, list | tuple | None), f"{name} must be a list")
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key = bucket_key
        self.provide_data, self.provide_label = provide_data, provide_label

    def __str__(self) -> str:
        data, label = (
            [a.shape for a in arrays] if arrays else None for arrays in (self.data, self.label)
        )
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base class of iterators, which give DataBatches of `batch_size` samples.

    Subclasses have `provide_data` and `provide_label`, which list DataDescs or (name, shape) pairs.
    They define `reset`, and either `next`, or `iter_next` with the `get` methods.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> DataIter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """The next batch. At the end of the epoch it raises StopIteration."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Start the next epoch."""

    def iter_next(self) -> Any:
        """Move to the next batch, and say whether there is one."""

    def getdata(self) -> Any:
        """The current batch's list of data arrays."""

    def getlabel(self) -> Any:
        """The current batch's list of label arrays."""

    def getindex(self) -> Any:
        """The numbers of the current batch's samples, if they have any."""

    def getpad(self) -> Any:
        """How many samples at the end of the current batch only fill it up."""


class BatchIter(DataIter):
    """A DataIter whose subclasses define `_fetch`: the next batch, or None at the epoch's end."""

    current_batch: DataBatch

    def _fetch(self) -> DataBatch | None:
        raise NotImplementedError

    def iter_next(self) -> bool:
        batch = self._fetch()
        if batch is not None:
            self.current_batch = batch
        return batch is not None

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad
