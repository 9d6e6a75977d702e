"""What the iterators over files share.

All give batches on the CPU. `ctx`, `device_id`, `prefetch_buffer`, `verbose` and `silent` change
no result. A value may also be given as text, as MXNet allowed.
"""

import os
import typing
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..base.attributes import Positive, Shape, parse
from ..base.errors import MXNetError, suggestion
from ..context import cpu, device_of
from ..files.access import Path
from ..ndarray import NDArray
from .io import BatchIter, DataBatch, DataDesc

_HINTS = {"ctx", "device_id", "prefetch_buffer", "verbose", "silent"}


def on_host(array: Any) -> NDArray:
    return NDArray.own(array, device_of(cpu()))


class FileIter(BatchIter):
    """An iterator over `count` samples, with one data array and one label array.

    A short last batch is filled from the start. With `round_batch`, the next epoch begins after the
    samples that filled it. `shapes` are those of one sample's data and label. `_known` are further
    options of a subclass, for the hint about a misspelt one.
    """

    def __init__(
        self,
        batch_size: Any,
        count: int,
        shapes: tuple[Shape, Shape],
        dtype: Any,
        round_batch: Any = True,
        data_name: str = "data",
        label_name: str = "softmax_label",
        _known: Iterable[str] = (),
        **hints: Any,
    ) -> None:
        for name in hints.keys() - _HINTS:
            known = [*typing.get_type_hints(type(self).__init__), *_known]
            raise MXNetError(
                f"{type(self).__name__} has no option {name!r}{suggestion(name, known)}"
            )
        super().__init__(parse(Positive, batch_size))
        self._order, self._rounds, self._skipped = np.arange(count), parse(bool, round_batch), 0
        labels = () if shapes[1] == (1,) else shapes[1]
        self.provide_data = [DataDesc(data_name, (self.batch_size, *shapes[0]), dtype.type)]
        self.provide_label = [DataDesc(label_name, (self.batch_size, *labels))]
        self._epoch: Iterator[DataBatch] | None = None

    def _spans(self) -> Iterator[tuple[Any, int]]:
        """The samples of each batch of an epoch, and how many of them are padding."""
        size, count = self.batch_size, len(self._order)
        order, skipped, self._skipped = self._order, self._skipped % count, 0
        # The padding is the head of the next epoch, which skips just those samples.
        self._order = self._next_order()
        filled = np.concatenate([order, np.resize(self._order, size)])
        return (
            (filled[start : start + size], max(start + size - count, 0))
            for start in range(skipped, count, size)
        )

    def _next_order(self) -> Any:
        return self._order

    def _batches(self) -> Iterator[DataBatch]:
        """An epoch. One with workers must not refer to `self`, so that dropping it ends them."""
        raise NotImplementedError

    def reset(self) -> None:
        self._epoch = None

    def hard_reset(self) -> None:
        """Start again at the first sample, also if the last batch was filled with it."""
        self._skipped = 0
        self.reset()

    def _fetch(self) -> DataBatch | None:
        if self._epoch is None:
            self._epoch = self._batches()
        batch = next(self._epoch, None)
        if batch is not None and self._rounds:
            self._skipped = batch.pad or 0
        return batch

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def getdata(self) -> Any:
        """The current batch's data: one array, where other iterators give a list."""
        return self.current_batch.data[0]

    def getlabel(self) -> Any:
        """The current batch's labels: one array, where other iterators give a list."""
        return self.current_batch.label[0]


def files_in(path: Path) -> list[Path]:
    """A file, or those of a folder that are not hidden."""
    if not os.path.isdir(path):
        return [path]
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    return [os.path.join(path, name) for name in names]
