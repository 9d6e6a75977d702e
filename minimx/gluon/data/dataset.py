"""Data sets: samples by index."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ... import recordio
from ...base.errors import check, check_argument
from ...files.access import Path
from ...ndarray import NDArray


def _on_first(function: Callable[[Any], Any], first: Any, *others: Any) -> Any:
    return (function(first), *others) if others else function(first)


class Dataset:
    """Samples by index, usually (data, label). Define `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """A data set of `fn(*sample)`, or of `fn(sample)` if a sample is no tuple.

        Args:
            fn: Gives the new sample.
            lazy: Whether it runs at each read, as random augmentation must. Else it runs now.
        """
        result = _Transformed(self, fn)
        return result if lazy else SimpleDataset([result[index] for index in range(len(result))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """Like `transform`, but `fn` replaces only a sample's first part, such as its image."""
        return self.transform(functools.partial(_on_first, fn), lazy)

    def sample(self, sampler: Iterable[int]) -> Dataset:
        """A data set of the samples at the indices that `sampler` gives now, in that order."""
        return _Chosen(self, list(sampler))

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """A data set of the samples for which `fn(sample)` is true. It reads them all now."""
        return self.sample(index for index in range(len(self)) if fn(self[index]))

    def take(self, count: int | None) -> Dataset:
        """A data set of the first `count` samples; of all, if there are fewer or it is None."""
        return self.sample(range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Part `index` of `num_shards` consecutive parts. The first ones may have a sample more."""
        check_argument(0 <= index < num_shards, f"there is no shard {index} of {num_shards}")
        each, extra = divmod(len(self), num_shards)
        return self.sample(range(*(part * each + min(part, extra) for part in (index, index + 1))))


class SimpleDataset(Dataset):
    """A data set whose samples are the items of `data`, a list or an array."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: int) -> Any:
        return self._data[idx]


class _Transformed(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        self._data, self._fn = data, fn

    def __getitem__(self, idx: int) -> Any:
        item = self._data[idx]
        return self._fn(*item) if isinstance(item, tuple) else self._fn(item)


class _Chosen(SimpleDataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset, self._data = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self._dataset[self._data[idx]]


class ArrayDataset(Dataset):
    """Zips equally long arrays or lists: sample i of `ArrayDataset(x, y)` is (x[i], y[i]).

    With one argument, a sample is the item itself.
    """

    def __init__(self, *args: Any) -> None:
        lengths = [len(items) for items in args]
        check_argument(len(set(lengths)) == 1, f"the arrays must be equally long, not {lengths}")
        self._data = [a.asnumpy() if isinstance(a, NDArray) and a.ndim == 1 else a for a in args]

    def __len__(self) -> int:
        return len(self._data[0])

    def __getitem__(self, idx: int) -> Any:
        sample = tuple(items[idx] for items in self._data)
        return sample if len(sample) > 1 else sample[0]


class RecordFileDataset(Dataset):
    """The records, as bytes, of the RecordIO file `filename`, with an `.idx` file beside it."""

    def __init__(self, filename: Path) -> None:
        self.filename, self.idx_file = filename, os.path.splitext(filename)[0] + ".idx"
        self._record = recordio.MXIndexedRecordIO(self.idx_file, filename, "r")
        self._positions = [position for _, position in self._record.entries()]

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, idx: int) -> Any:
        record = self._record.read_at(self._positions[idx])[0]
        check(record is not None, f"{self.filename} ends before record {idx} of {self.idx_file}")
        return record
