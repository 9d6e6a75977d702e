"""Caches: one that cannot grow without bound, and one for what must exist only once."""

import functools
import itertools
import random
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from .errors import warn_once
from .forking import at_fork

V = TypeVar("V")

_caches: "weakref.WeakValueDictionary[int, Cache[Any]]" = weakref.WeakValueDictionary()
_chance = random.Random(0)
_lock = threading.RLock()
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Cache(dict[Hashable, V], Generic[V]):
    """A dict that drops an entry when full. A hit costs no more than in any dict.

    The entry is any of the older half. Were it always the oldest, keys that come in turn would
    all miss as soon as there is one too many.
    """

    def __init__(self, purpose: str, capacity: int) -> None:
        self._purpose, self._capacity = purpose, capacity
        self._dropped: set[int] = set()
        self._rebuilt = 0
        with _lock:
            _caches[id(self)] = self

    def put(self, key: Hashable, value: V) -> V:
        with _lock:
            if len(self) >= self._capacity:
                self._drop_one()
            self._rebuilt += hash(key) in self._dropped
            if self._rebuilt > 8 * self._capacity:
                warn_once(
                    f"the cache of {self._purpose} holds {self._capacity} entries and keeps "
                    "rebuilding them; fewer distinct shapes would run faster"
                )
            return self.setdefault(key, value)

    def clear(self) -> None:
        super().clear()
        self._dropped.clear()  # what is rebuilt now says nothing about the capacity
        self._rebuilt = 0

    def _drop_one(self) -> None:
        dropped = next(itertools.islice(self, _chance.randrange(len(self) // 2 + 1), None))
        del self[dropped]
        if len(self._dropped) > 4 * self._capacity:
            self._dropped.clear()
        self._dropped.add(hash(dropped))


def unique(make: Callable[..., V]) -> Callable[..., V]:
    """Like `functools.cache`, but threads that ask at the same moment get one and the same."""
    made: dict[Hashable, V] = {}

    @functools.wraps(make)
    def get(*key: Hashable) -> V:
        return made[key] if key in made else made.setdefault(key, make(*key))

    return get


def clear_caches() -> None:
    """Forget all that was traced or planned, because operators or kernels have changed."""
    with _lock:
        for cache in list(_caches.values()):
            cache.clear()


# Buffers that are kept only for reuse, by device. Clearing it is always safe, and frees them.
spare_buffers: Cache[Any] = Cache("spare buffers", 64)
