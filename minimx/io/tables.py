"""Iterators that read a whole table of numbers at the start: CSV, and MNIST's idx."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..base.attributes import Positive, Shape, parse
from ..base.dtypes import DType, as_dtype, float32
from ..base.errors import check
from ..files.access import Path
from ..files.mnist import read_idx
from ..files.tables import Table
from .files import FileIter, files_in, on_host
from .io import DataBatch
from .sources import share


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
    """Batches of (batch_size, *data_shape) from rows of numbers. It reads all rows at the start.

    Args:
        data_csv: A file with a sample in each row, or a folder of such files.
        data_shape: The shape of one sample.
        batch_size: The number of samples in every batch. A short last one is filled from the start.
        label_csv, label_shape: Likewise for the labels, which are 0 without a file. With the shape
            (1,), a batch's labels are a vector.
        dtype: That of the data, by default float32. Labels from a file share it if it has 32 or 64
            bits, and are float32 otherwise.
        num_parts, part_index: The samples are cut into so many runs, of which it reads this one.
        options: `data_name` and `label_name`; and `round_batch`, by default True, with which the
            next epoch begins after the samples that filled the last batch.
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
    """Batches of (batch_size, 1, height, width) from MNIST's idx files, with pixels divided by 256.

    Args:
        image, label: The two files, gzipped or not.
        batch_size: The number of samples in every batch. A short last one is dropped.
        shuffle, seed: Whether to shuffle, which is done once and not for each epoch, and its seed.
        flat: Give batches of (batch_size, height * width).
        input_shape, data_shape: Only checked: they must have as many elements as an image.
        num_parts, part_index, options: As for `CSVIter`.
    """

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
