"""Iterators over files: what they share, and those of CSV and MNIST's idx.

All give batches on the CPU. `ctx`, `device_id`, `prefetch_buffer`, `verbose` and `silent` change
no result. A value may also be given as text, as MXNet allowed.
"""

import math
import os
import typing
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..base.attributes import Positive, Shape, parse
from ..base.dtypes import DType, as_dtype, float32
from ..base.errors import MXNetError, check, suggestion
from ..context import cpu, device_of
from ..files.access import Path
from ..files.mnist import read_idx
from ..files.tables import Table
from ..ndarray import NDArray
from .io import BatchIter, DataBatch, DataDesc
from .sources import share

_HINTS = {"ctx", "device_id", "prefetch_buffer", "verbose", "silent"}


def on_host(array: Any) -> NDArray:
    return NDArray.own(array, device_of(cpu()))


class FileIter(BatchIter):
    """A short last batch is filled from the start. With `round_batch`, the next epoch goes on."""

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
        """An epoch. If it does not refer to this iterator, dropping that ends its workers."""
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
        """One array, where other iterators give a list; so too `getlabel`."""
        return self.current_batch.data[0]

    def getlabel(self) -> Any:
        return self.current_batch.label[0]


class _TableIter(FileIter):
    def __init__(self, batch_size: Any, data: Any, labels: Any, **options: Any) -> None:
        check(
            len(data) == len(labels) > 0, f"there are {len(data)} samples and {len(labels)} labels"
        )
        super().__init__(
            batch_size, len(data), (data.shape[1:], labels.shape[1:]), data.dtype, **options
        )
        self.provide_label[0].dtype = labels.dtype.type
        self._tables = data, labels.reshape(-1, *self.provide_label[0].shape[1:])

    def _batches(self) -> Iterator[DataBatch]:
        for samples, pad in self._spans():
            data, labels = (on_host(table[samples]) for table in self._tables)
            yield DataBatch([data], [labels], pad, samples)


def files_in(path: Path) -> list[Path]:
    """A file, or those of a folder that are not hidden."""
    if not os.path.isdir(path):
        return [path]
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    return [os.path.join(path, name) for name in names]


def _tables_in(path: Path) -> list[Table]:
    return list(map(Table, files_in(path)))


def _samples(tables: list[Table], shape: Shape, dtype: DType) -> Any:
    parts = [table.matrix(math.prod(shape), dtype).reshape(-1, *shape) for table in tables]
    return np.concatenate([np.empty((0, *shape), dtype), *parts])


def _read_labels(path: Path, shape: Shape, dtype: DType, data: list[Table]) -> Any:
    tables = _tables_in(path)
    if math.prod(shape) == 1 and all(table.separator == ";" for table in data):
        for table in tables:  # one column shows no separator, but has the data's decimal commas
            table.separator = ";"
    labels = _samples(tables, shape, dtype)
    for pair in zip(data, tables):
        _check_blank_lines(*pair)
    return labels


def _check_blank_lines(data: Table, labels: Table) -> None:
    """In a single column, a spreadsheet saves a missing value as a blank line."""
    if data.separator or labels.separator:
        return
    ours, theirs = ([row.line - t.rows[0].line for row in t.rows] for t in (data, labels))
    if len(ours) == len(theirs) and ours[-1:] == theirs[-1:]:
        for index in np.flatnonzero(np.not_equal(ours, theirs))[:1]:
            table = data if ours[index] > theirs[index] else labels
            cause = "the blank line above may be a missing value: the other file has it elsewhere"
            raise table.error(table.rows[index], cause)


class CSVIter(_TableIter):
    """Rows of numbers from a file, or from each file of a folder. Without labels, they are 0.

    Labels from a file share a `dtype` of 32 or 64 bits, and are float32 otherwise.
    """

    def __init__(
        self,
        *,
        data_csv: Path,
        data_shape: Shape,
        batch_size: int,
        label_csv: Path | None = None,
        label_shape: Shape = (1,),
        dtype: Any = None,
        num_parts: int = 1,
        part_index: int = 0,
        **options: Any,
    ) -> None:
        tables, dtype = _tables_in(data_csv), as_dtype(dtype or "float32")
        data = _samples(tables, parse(Shape, data_shape), dtype)
        labels = np.zeros((len(data), 1), float32)
        if label_csv not in (None, "NULL"):
            label_dtype = dtype if dtype.itemsize >= 4 else float32
            labels = _read_labels(label_csv or "", parse(Shape, label_shape), label_dtype, tables)
        check(len(data) == len(labels), f"there are {len(data)} samples and {len(labels)} labels")
        part = parse(Positive, num_parts), parse(int, part_index)
        own = list(share(range(len(data)), *part))
        super().__init__(batch_size, data[own], labels[own], **options)


class MNISTIter(_TableIter):
    """Pixels divided by 256, shuffled once. A short last batch is dropped."""

    def __init__(
        self,
        *,
        image: Path = "./train-images-idx3-ubyte",
        label: Path = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        num_parts: int = 1,
        part_index: int = 0,
        input_shape: Any = None,
        data_shape: Any = None,
        **options: Any,
    ) -> None:
        """`input_shape` and `data_shape`, which old scripts pass, must fit the images."""
        images, labels = read_idx(image), read_idx(label)
        check(
            len(images) == len(labels), f"there are {len(images)} images and {len(labels)} labels"
        )
        for shape in filter(None, (input_shape, data_shape)):
            check(math.prod(parse(Shape, shape)) == images[0].size, f"the images are not {shape}")
        part = parse(int, num_parts), parse(int, part_index)
        order = np.array(share(range(len(images)), *part))
        if parse(bool, shuffle):
            np.random.default_rng(parse(int, seed)).shuffle(order)
        order = order[: len(order) - len(order) % parse(Positive, batch_size)]
        data = images[order].astype(float32) / 256
        data = data.reshape(len(data), -1) if parse(bool, flat) else data[:, None]
        super().__init__(batch_size, data, labels[order, None].astype(float32), **options)
