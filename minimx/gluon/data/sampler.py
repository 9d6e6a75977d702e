"""Samplers: the order in which a data set is read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...base.errors import check_argument


class Sampler:
    """An iterable of the indices of one epoch. Subclasses define `__iter__` and `__len__`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError


class SequentialSampler(Sampler):
    """The `length` indices from `start` on, in order."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._indices: Sequence[int] = range(start, start + length)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class RandomSampler(SequentialSampler):
    """The `length` indices from `start` on, in a new order each time, from NumPy's generator."""

    def __iter__(self) -> Iterator[int]:
        return map(int, np.random.permutation(self._indices))


class ShardSampler(Sampler):
    """One rank's share of the indices, for distributed training.

    All parts have ceil(length / num_parts) indices: the first samples repeat to fill the last.

    Args:
        length: The size of the data set.
        num_parts, part_index: The number of ranks, and this one.
        shuffle: Whether each epoch has a new order. It follows from `seed` and from the attribute
            `epoch`, which counts the passes, so ranks that agree on those cover the data together.
        seed: The seed of those orders.
    """

    def __init__(
        self, length: int, num_parts: int, part_index: int, shuffle: bool = False, seed: int = 0
    ) -> None:
        check_argument(0 <= part_index < num_parts, f"there is no part {part_index} of {num_parts}")
        self._length, self._num_parts, self._part_index = length, num_parts, part_index
        self._shuffle, self._seed, self.epoch = shuffle, seed, 0

    def __iter__(self) -> Iterator[int]:
        order = np.arange(self._length)
        if self._shuffle:
            np.random.default_rng([self._seed, self.epoch]).shuffle(order)
        self.epoch += 1
        filled = np.resize(order, len(self) * self._num_parts)
        return map(int, filled[self._part_index :: self._num_parts])

    def __len__(self) -> int:
        return -(-self._length // self._num_parts)


class FilterSampler(SequentialSampler):
    """The indices of the samples of `dataset` for which `fn(sample)` is true, in order."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]


class BatchSampler(Sampler):
    """Groups the indices of `sampler` into lists of `batch_size`.

    Args:
        last_batch: Whether to "keep" a short last list, to "discard" it, or to "rollover" its
            indices to the start of the next epoch.
    """

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        known = ("keep", "discard", "rollover")
        check_argument(
            last_batch in known, f"last_batch must be one of {known}, not {last_batch!r}"
        )
        check_argument(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}")
        self._sampler, self._batch_size, self._last_batch = sampler, batch_size, last_batch
        self._prev: list[int] = []
        self._ending = last_batch  # that of the next epoch

    def __iter__(self) -> Iterator[list[int]]:
        batch, self._prev = self._prev, []
        ending, self._ending = self._ending, self._last_batch
        for index in self._sampler:
            batch.append(index)
            if len(batch) == self._batch_size:
                yield batch
                batch = []
        if batch and ending == "keep":
            yield batch
        elif ending == "rollover":
            self._prev = batch

    def stand_alone(self) -> None:
        """Make the next epoch have each index once: with "rollover", it keeps its last batch."""
        if self._last_batch == "rollover":
            self._prev, self._ending = [], "keep"

    def __len__(self) -> int:
        extra = self._batch_size - 1 if self._ending == "keep" else len(self._prev)
        return (len(self._sampler) + extra) // self._batch_size
