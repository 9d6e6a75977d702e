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
from ..base.dtypes import as_dtype, float32
from ..base.errors import MXNetError, check, suggestion
from ..context import cpu, device_of
from ..files import tables
from ..files.access import Path
from ..files.mnist import read_idx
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
        order, skipped, self._skipped = self._order.copy(), self._skipped % len(self._order), 0
        size, count = self.batch_size, len(order)
        return (
            (order[np.arange(start, start + size) % count], max(start + size - count, 0))
            for start in range(skipped, count, size)
        )

    def _batches(self) -> Iterator[DataBatch]:
        """An epoch. If it does not refer to this iterator, dropping that ends its workers."""
        raise NotImplementedError

    def reset(self) -> None:
        self._epoch = None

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
        self._tables = data, labels.reshape(-1, *self.provide_label[0].shape[1:])

    def _batches(self) -> Iterator[DataBatch]:
        for samples, pad in self._spans():
            data, labels = (on_host(table[samples]) for table in self._tables)
            yield DataBatch([data], [labels], pad, samples)


def _whole_numbers(cells: list[str], dtype: Any) -> list[int]:
    """Exact also beyond 2**53, as hashed ids are."""
    limits = np.iinfo(dtype)
    values = [int(x) if x.removeprefix("-").isdecimal() else tables.number(x) for x in cells]
    for value in values:
        if not limits.min <= value <= limits.max:
            raise ValueError(f"{value} has no value in {dtype}")
    return list(map(int, values))


def _read_csv(path: Path, shape: Shape, dtype: Any) -> Any:
    def row(line: str) -> Any:
        cells = tables.fields(line)
        values = (
            _whole_numbers(cells, dtype) if dtype.kind in "iu" else [*map(tables.number, cells)]
        )
        if len(values) != math.prod(shape):
            raise ValueError(
                f"it has {len(values)} values, but the shape {shape} needs {math.prod(shape)}"
            )
        return np.array(values, dtype)

    names = sorted(os.listdir(path)) if os.path.isdir(path) else None
    paths = [path] if names is None else [os.path.join(path, name) for name in names]
    rows = [values for each in paths for values in tables.read_rows(each, row)]
    return np.array(rows, dtype).reshape(-1, *shape)


class CSVIter(_TableIter):
    """Rows of numbers from a file, or from each file of a folder. Without labels, they are 0."""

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
        data = _read_csv(data_csv, parse(Shape, data_shape), as_dtype(dtype or "float32"))
        labels = np.zeros((len(data), 1), float32)
        if label_csv not in (None, "NULL"):
            labels = _read_csv(label_csv or "", parse(Shape, label_shape), float32)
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
