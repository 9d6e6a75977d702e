"""Sparse batches from LibSVM's text."""

import math
from collections.abc import Iterator
from typing import Any

from ..base.attributes import Positive, Shape, parse
from ..base.dtypes import float32
from ..base.errors import check
from ..files.access import Path
from ..files.libsvm import read_libsvm
from ..ndarray import NDArray
from ..ndarray.ndarray import sparse_module
from .files import FileIter, files_in, on_host
from .io import DataBatch
from .sources import share


def _read(path: Path, shape: Shape) -> tuple[NDArray, NDArray]:
    check(len(shape) == 1, f"a sample of a LibSVM file has one axis, not the shape {shape}")
    labels, *parts = read_libsvm(files_in(path), shape[0])
    return sparse_module("creation").checked_csr(*parts, (len(labels), *shape)), on_host(labels)


class LibSVMIter(FileIter):
    """`csr` batches of (batch_size, columns) from LibSVM's text, in which columns count from 0.

    Args:
        data_libsvm: A file, or a folder of them.
        data_shape: (columns,).
        batch_size: The number of samples in every batch.
        label_libsvm, label_shape: A file whose features are the labels, as a `csr` matrix, and
            their shape. By default, the labels are the first numbers of the lines, as a vector.
        num_parts, part_index, options: As for `CSVIter`.
    """

    def __init__(
        self,
        *,
        data_libsvm: Path,
        data_shape: Shape,
        batch_size: int,
        label_libsvm: Path | None = None,
        label_shape: Shape = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        **options: Any,
    ) -> None:
        shapes = parse(Shape, data_shape), parse(Shape, label_shape)
        data, labels = _read(data_libsvm, shapes[0])
        if label_libsvm is not None and label_libsvm != "NULL":
            check(math.prod(shapes[1]) > 1, "labels from label_libsvm need a label_shape above 1")
            labels, _ = _read(label_libsvm, shapes[1])
        else:
            check(shapes[1] == (1,), f"a label_shape of {shapes[1]} needs label_libsvm")
        check(len(data) == len(labels), f"there are {len(data)} samples and {len(labels)} labels")
        own = share(range(len(data)), parse(Positive, num_parts), parse(int, part_index))
        check(own, f"there is no sample for part {part_index} of {num_parts} in {data_libsvm}")
        super().__init__(batch_size, len(own), shapes, float32, **options)
        self._data, self._labels = (whole[own[0] : own[-1] + 1] for whole in (data, labels))

    def _batches(self) -> Iterator[DataBatch]:
        for samples, pad in self._spans():
            yield DataBatch([self._data[samples]], [self._labels[samples]], pad, samples)
