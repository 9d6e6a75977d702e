"""Summing and sharing arrays between the devices of one process."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import ndarray as nd
from .base.errors import MXNetError, check, suggestion
from .base.files import Path, atomic_writer
from .base.lists import as_list
from .base.modes import mode_scope
from .ndarray import NDArray
from .optimizer import Optimizer, Updater
from .optimizer.updater import load_states

__all__ = ["KVStore", "create"]

_KINDS = (
    "local", "device", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"
)  # fmt: skip


def total(replicas: Sequence[NDArray]) -> NDArray:
    """The sum of arrays from any devices, on the first one's."""
    home = replicas[0].context
    with mode_scope(recording=False):
        result: NDArray = nd.add_n(*(array.as_in_context(home) for array in replicas))
    return result


def spread(source: NDArray, replicas: Sequence[NDArray]) -> None:
    with mode_scope(recording=False):
        for array in replicas:
            if array is not source:
                source.copyto(array)


def _by_key(key: Any, value: Any) -> Iterator[tuple[Any, list[NDArray]]]:
    if not isinstance(key, list | tuple):
        key, value = [key], [value]
    check(len(key) == len(value), f"there are {len(key)} keys but {len(value)} values")
    grouped: dict[Any, list[NDArray]] = {}
    for each, arrays in zip(key, value):
        grouped.setdefault(each, []).extend(as_list(arrays))
    return iter(grouped.items())


class KVStore:
    """Arrays by key. A push sums its list, and the sum replaces or updates the stored value.

    `priority` changes nothing, since work is done in the order in which it is given.
    """

    rank, num_workers = 0, 1

    def __init__(self, kind: str) -> None:
        self.type = kind
        self._values: dict[Any, NDArray] = {}
        self._updater: Callable[[Any, NDArray, NDArray], None] | None = None

    def _stored(self, key: Any) -> NDArray:
        check(key in self._values, f"the key {key!r} has not had init")
        return self._values[key]

    def init(self, key: Any, value: Any) -> None:
        for each, arrays in _by_key(key, value):
            check(each not in self._values, f"the key {each!r} has had init already")
            self._values[each] = arrays[0].detach().copy()

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        for each, arrays in _by_key(key, value):
            stored, pushed = self._stored(each), total(arrays)
            if self._updater is None:
                spread(pushed, [stored])
            else:
                self._updater(each, pushed.as_in_context(stored.context), stored)

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        check(out is not None, "pull needs `out`")
        for each, arrays in _by_key(key, out):
            spread(self._stored(each), arrays)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Push, and then pull into `out`, which by default is `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, and then `pull`."""
        self.init(key, value)
        self.pull(key, out)

    @staticmethod
    def is_capable(capability: str) -> bool:
        return capability.lower() == "optimizer"

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """From now on a push is a gradient, with which the stored value takes a step."""
        self._updater = Updater(optimizer)

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], None]) -> None:
        self._updater = updater

    def set_gradient_compression(self, compression_params: dict[str, Any]) -> None:
        check_no_compression(compression_params)

    def _own_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("the store has no optimizer")
        return self._updater

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        with atomic_writer(fname) as file:
            file.write(self._own_updater().get_states(dump_optimizer))

    def load_optimizer_states(self, fname: Path) -> None:
        self._own_updater()._adopt(*load_states(fname))


def check_no_compression(options: dict[str, Any] | None) -> None:
    kind = (options or {}).get("type", "none")
    check(kind == "none", f"minimx does not support gradient compression ({kind!r})")


def create(name: str | KVStore = "local") -> KVStore:
    """A store. "local", "device" and their variants differ in nothing but their name."""
    if isinstance(name, KVStore):
        return name
    check(not str(name).startswith("dist"), f"minimx does not support distributed stores ({name})")
    check(str(name).lower() in _KINDS, f"there is no store {name!r}{suggestion(name, _KINDS)}")
    return KVStore(name)
