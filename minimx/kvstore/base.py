"""Stores that a script or a library brings, such as one over Horovod."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from ..base.errors import check_argument
from ..base.lists import as_list
from ..files.access import Path
from ..ndarray import NDArray
from ..optimizer import Optimizer, Updater
from .replicas import spread, total

S = TypeVar("S", bound=type)


class KVStoreBase:
    """Subclasses define `broadcast`, `pushpull`, and the attributes `type`, `rank`, `num_workers`.

    A Trainer or a Module broadcasts each parameter once, under its index, and sums its gradient
    with `pushpull` in each step. Every rank then takes the step itself.
    """

    OPTIMIZER = "optimizer"  # the one capability
    kv_registry: ClassVar[dict[str, Callable[[], KVStoreBase]]] = {}

    type: str
    rank: int
    num_workers: int

    @staticmethod
    def register(klass: S) -> S:
        """Let `create` make a class by its name."""
        KVStoreBase.kv_registry[klass.__name__.lower()] = klass
        return klass

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{self.__class__.__name__} does not define {method}")

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Write rank 0's value to `out` on every rank."""
        raise self._lacks("broadcast")

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Write the sum of all ranks' values to `out`, which by default is `value`."""
        raise self._lacks("pushpull")

    def is_capable(self, capability: str) -> bool:
        """Whether the store has a capability. There is one: "optimizer", for `set_optimizer`."""
        raise self._lacks("is_capable")

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """From now on, take an optimizer's step on a stored value with each pushed gradient."""
        raise self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Save the optimizer's states; with `dump_optimizer`, the optimizer itself too."""
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: Path) -> None:
        """Take the states that `save_optimizer_states` wrote."""
        raise self._lacks("load_optimizer_states")

    def _barrier(self) -> None:
        """Its ranks wait for each other in `pushpull`, and none may have fewer batches."""

    @functools.cached_property
    def _job(self) -> Any:
        return _StoreJob(self)


class _StoreJob:
    """A Job and its one model's Replicas, through a store's two methods."""

    def __init__(self, store: KVStoreBase) -> None:
        self.job, self._store = self, store

    def replicas(
        self, updater: Updater, weights: Callable[[], Mapping[int, Sequence[NDArray]]]
    ) -> _StoreJob:
        self.update, self._weights, self._shared = updater, weights, set[Any]()
        return self

    def broadcast(self, copies: Mapping[Any, Sequence[NDArray]]) -> None:
        indices = {id(arrays[0]): index for index, arrays in self._weights().items()}
        for name, arrays in copies.items():
            if (key := indices.get(id(arrays[0]), name)) not in self._shared:
                self._store.broadcast(key, arrays[0], list(arrays))
                self._shared.add(key)

    def sum_gradients(self, indices: list[int], grad: Callable[[int], NDArray]) -> list[int]:
        for index in indices:
            self._store.pushpull(index, [grad(index)], priority=-index)
        return indices


@KVStoreBase.register
class TestStore(KVStoreBase):
    """The least that a store needs, for one process."""

    __test__ = False  # pytest would collect it from a module that imports it
    type, rank, num_workers = "teststore", 0, 1

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        spread(value, as_list(out))

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        spread(total(as_list(value)), as_list(value if out is None else out))

    @staticmethod
    def is_capable(capability: str) -> bool:
        check_argument(capability.lower() == KVStoreBase.OPTIMIZER, f"{capability!r} is unknown")
        return False
