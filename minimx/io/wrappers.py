"""Iterators that are made of other iterators."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from ..base.errors import check
from ..base.lists import as_list
from ..context import current_context
from .io import BatchIter, DataBatch, DataDesc

Renames = Sequence[Mapping[str, str]] | None


def _hard_reset(iterator: Any) -> None:
    getattr(iterator, "hard_reset", iterator.reset)()


def _renamed(given: Any, names: Mapping[str, str]) -> DataDesc:
    desc = given if isinstance(given, DataDesc) else DataDesc(*given)
    return DataDesc(names.get(desc.name, desc.name), desc.shape, desc.dtype, desc.layout)


class ResizeIter(BatchIter):
    """Makes an epoch `size` batches long. `data_iter` starts again whenever it ends.

    With `reset_internal`, `reset` also resets `data_iter`. Without, each epoch goes on where the
    last one stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter = data_iter
        self.size = size
        self.reset_internal = reset_internal
        self.cur = 0
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        self.default_bucket_key = getattr(data_iter, "default_bucket_key", None)

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def hard_reset(self) -> None:
        """`reset`, without what the inner iterator rolled over."""
        self.cur = 0
        if self.reset_internal:
            _hard_reset(self.data_iter)

    def _fetch(self) -> Any:
        if self.cur == self.size:
            return None
        self.cur += 1
        try:
            return self.data_iter.next()
        except StopIteration:
            self.data_iter.reset()
            return self.data_iter.next()

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self.current_batch


class PrefetchingIter(BatchIter):
    """Reads the next batch of each iterator in a thread, and joins their lists of arrays.

    Args:
        iters: An iterator, or a list of them with equally many samples.
        rename_data, rename_label: A dict for each iterator, from its names to new ones.
    """

    def __init__(
        self, iters: Any, rename_data: Renames = None, rename_label: Renames = None
    ) -> None:
        self.iters, self.rename_data, self.rename_label = as_list(iters), rename_data, rename_label
        super().__init__(self.provide_data[0].shape[0])
        self._pool, self._context = ThreadPoolExecutor(len(self.iters)), current_context()
        self._request()

    def _provided(self, kind: str, renames: Renames) -> list[DataDesc]:
        return [
            _renamed(desc, names)
            for inner, names in zip(self.iters, renames or [{}] * len(self.iters))
            for desc in getattr(inner, kind) or ()
        ]

    @property
    def provide_data(self) -> list[DataDesc]:
        """The DataDescs of all the iterators' data, renamed."""
        return self._provided("provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The DataDescs of all the iterators' labels, renamed."""
        return self._provided("provide_label", self.rename_label)

    def _request(self) -> None:
        def read(inner: Any) -> Any:
            with self._context:
                try:
                    return inner.next()
                except StopIteration:
                    return None

        self._pending = [self._pool.submit(read, inner) for inner in self.iters]

    def reset(self) -> None:
        wait(self._pending)
        for inner in self.iters:
            inner.reset()
        self._request()

    def hard_reset(self) -> None:
        """`reset`, without what the inner iterators rolled over."""
        wait(self._pending)
        for inner in self.iters:
            _hard_reset(inner)
        self._request()

    def _fetch(self) -> DataBatch | None:
        batches = [pending.result() for pending in self._pending]
        pads = {"end" if batch is None else batch.pad for batch in batches}
        check(len(pads) == 1, "the iterators have different numbers of samples")
        if batches[0] is None:
            return None
        # Copies, since an iterator may fill the same arrays again.
        data = [array.copy() for batch in batches for array in batch.data]
        labels = [array.copy() for batch in batches for array in batch.label or ()]
        self._request()
        return DataBatch(data, labels, batches[0].pad, batches[0].index)
