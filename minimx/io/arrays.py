"""Batches from arrays in memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..base.errors import check_argument
from ..base.lists import as_list
from ..files.labels import rounds_in_float32
from ..ndarray import NDArray, array
from .io import BatchIter, DataBatch, DataDesc
from .sources import share

LAST_BATCH = ("pad", "discard", "roll_over")


def check_batching(batch_size: int, last_batch: str) -> None:
    check_argument(last_batch in LAST_BATCH, f"last_batch_handle must be one of {LAST_BATCH}")
    check_argument(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}")


class Epochs:
    """The samples of each batch, epoch after epoch.

    A short last batch is padded from the start ("pad"), dropped ("discard"), or put at the head
    of the next epoch ("roll_over").
    """

    def __init__(self, count: int, batch_size: int, last_batch: str) -> None:
        check_batching(batch_size, last_batch)
        self.order, self.batch_size, self.last_batch = np.arange(count), batch_size, last_batch
        self.left_over, self.position = self.order[:0], 0
        self._ending = last_batch

    def reset(self) -> None:
        self.position, self._ending = 0, self.last_batch

    def stand_alone(self) -> None:
        """Nothing rolls into this epoch or out of it, so it has each sample once."""
        if self.last_batch == "roll_over":
            self.left_over, self._ending = self.order[:0], "pad"

    def next(self) -> tuple[np.ndarray[Any, Any], int] | None:
        """The samples and the batch's `pad`: how many fill it up, or were rolled over into it."""
        carried = len(self.left_over) if self.position == 0 else 0
        own = self.order[self.position :][: self.batch_size - carried]
        self.position += self.batch_size - carried
        samples = np.concatenate([self.left_over, own]) if carried else own
        missing = self.batch_size - len(samples)
        if carried:
            self.left_over = self.order[:0]
        if not missing:
            return samples, carried
        if len(own) and self._ending == "pad":
            return np.concatenate([samples, np.resize(self.order, missing)]), missing
        if len(own) and self._ending == "roll_over":
            self.left_over = samples.copy()
        return None


def _named_arrays(
    source: Any, default_name: str, convert: Callable[[Any], NDArray]
) -> list[tuple[str, NDArray]]:
    if isinstance(source, Mapping):
        named = sorted(source.items(), key=lambda item: item[0])
    else:
        arrays = as_list(source)
        names = [f"_{index}_{default_name}" for index in range(len(arrays))]
        named = list(zip([default_name] if len(arrays) == 1 else names, arrays))
    for name, value in named:
        if not getattr(value, "shape", None):
            raise TypeError(f"{name} must be an array with a batch axis, not {value!r:.40}")
    return [(name, a if isinstance(a, NDArray) else convert(a)) for name, a in named]


def _exact_labels(labels: Any) -> NDArray:
    return (
        array(labels, dtype=np.asarray(labels).dtype)
        if rounds_in_float32(labels)
        else array(labels)
    )


class NDArrayIter(BatchIter):
    """Batches from arrays in memory, along their first axis.

    NumPy's arrays become float32, except for integer labels which that would round.

    Args:
        data, label: An array, or a list or a dict of them, each of (samples, ...).
        batch_size: The number of samples in every batch.
        shuffle: Whether each epoch has a new order, from NumPy's generator.
        last_batch_handle: "pad" fills a short last batch up from the start, "discard" drops it, and
            "roll_over" keeps it for the next epoch.
        data_name, label_name: The names of single arrays. Those of a list are `_0_data`, `_1_data`
            and so on, and those of a dict are its keys, in sorted order.
        layout: That of every DataDesc.
        num_parts, part_index: The samples are cut into so many runs, of which it reads this one.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
        num_parts: int = 1,
        part_index: int = 0,
    ) -> None:
        super().__init__(batch_size)
        self.data = _named_arrays(data, data_name, array)
        self.label = _named_arrays(label, label_name, _exact_labels)
        check_argument(self.data, "there is no data")
        self.num_data = len(self.data[0][1])
        for name, values in self.data + self.label:
            count = self.num_data
            check_argument(len(values) == count, f"{name} has {len(values)} samples, not {count}")
        part = share(range(self.num_data), num_parts, part_index)
        if len(part) < self.num_data:
            check_argument(part, f"part {part_index} of {num_parts} has no sample")
            self.num_data, own = len(part), slice(part[0], part[-1] + 1)
            self.data, self.label = ([(n, a[own]) for n, a in it] for it in (self.data, self.label))
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self._epochs = Epochs(self.num_data, batch_size, last_batch_handle)
        self.idx = self._epochs.order
        self.reset()

    def _describe(self, arrays: list[tuple[str, NDArray]]) -> list[DataDesc]:
        return [
            DataDesc(name, (self.batch_size, *values.shape[1:]), values.dtype, self.layout)
            for name, values in arrays
        ]

    @property
    def provide_data(self) -> list[DataDesc]:
        """A DataDesc for each data array of a batch."""
        return self._describe(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """A DataDesc for each label array of a batch."""
        return self._describe(self.label)

    def reset(self) -> None:
        if self.shuffle:
            np.random.shuffle(self.idx)
        self._epochs.reset()

    def hard_reset(self) -> None:
        """Start an epoch that nothing rolls into, and whose last batch is padded, not kept."""
        self.reset()
        self._epochs.stand_alone()

    def _fetch(self) -> DataBatch | None:
        found = self._epochs.next()
        if found is None:
            return None
        samples, pad = found
        key = samples if self.shuffle or pad else slice(int(samples[0]), int(samples[-1]) + 1)
        data, label = ([values[key] for _, values in group] for group in (self.data, self.label))
        return DataBatch(data, label, pad)
