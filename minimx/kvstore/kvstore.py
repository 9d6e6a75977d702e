"""Summing and sharing arrays between the devices of a process, and between a job's processes."""

from collections.abc import Callable, Iterator
from typing import Any

from ..base.errors import MXNetError, check, suggestion
from ..base.faces import in_nd
from ..base.lists import as_list
from ..context import Context, gpu, num_gpus
from ..files.access import Path, atomic_writer
from ..ndarray import NDArray
from ..ndarray.ndarray import sparse_module
from ..optimizer import Optimizer, Updater
from ..optimizer.states import load_states
from .base import KVStoreBase
from .job import Buckets, current_job, entries_of, set_to_sum
from .replicas import spread, total

_KINDS = (
    "local", "device", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"
)  # fmt: skip
_DISTRIBUTED = "dist", "dist_sync", "dist_device_sync", "dist_sync_device"


def _by_key(key: Any, value: Any) -> Iterator[tuple[Any, list[NDArray]]]:
    if not isinstance(key, list | tuple):
        key, value = [key], [value]
    check(len(key) == len(value), f"there are {len(key)} keys but {len(value)} values")
    grouped: dict[Any, list[NDArray]] = {}
    for each, arrays in zip(key, value):
        grouped.setdefault(each, []).extend(as_list(arrays))
    return iter(grouped.items())


class KVStore(KVStoreBase):
    """Arrays by key. A push sums its list, and the sum replaces or updates the stored value.

    In a distributed store it sums over the ranks too, all of which must make the same calls.
    `priority` changes nothing, since work is done in the order in which it is given.
    """

    def __init__(self, kind: str) -> None:
        self.type = kind
        self._job = current_job() if kind.lower() in _DISTRIBUTED else None
        self.rank, self.num_workers = (self._job.rank, self._job.size) if self._job else (0, 1)
        self._values: dict[Any, NDArray] = {}
        self._updater: Callable[[Any, NDArray, NDArray], None] | None = None

    def _stored(self, key: Any) -> NDArray:
        check(key in self._values, f"the key {key!r} has not had init")
        return self._values[key]

    @in_nd
    def init(self, key: Any, value: Any) -> None:
        """Rank 0's values count."""
        for each, arrays in _by_key(key, value):
            check(each not in self._values, f"the key {each!r} has had init already")
            first = arrays[0].detach().copy()
            if self._job:
                self._job.broadcast({f"the key {each!r}": [first]})
            self._values[each] = first

    @in_nd
    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum a key's arrays over devices and ranks. The sum replaces the stored value.

        With an optimizer, the sum is the gradient of a step on that value instead. `key` may be a
        list, with an array or a list of them for each. `priority` changes nothing.
        """
        sums = {each: (self._stored(each), total(arrays)) for each, arrays in _by_key(key, value)}
        if self._job and sums:
            home = next(iter(sums.values()))[1]
            sums = {each: (a, b.as_in_context(home.context)) for each, (a, b) in sums.items()}
            specs = {f"the key {each!r}": pushed.spec for each, (_, pushed) in sums.items()}
            sparse = [each for each, (_, pushed) in sums.items() if pushed.is_sparse]
            kinds = f", of which {sparse} are sparse" if sparse else ""
            self._job.agree(f"a push of {list(sums)}{kinds}", specs)
            if dense := [pushed for _, pushed in sums.values() if not pushed.is_sparse]:
                Buckets(self._job.world, [array.spec for array in dense], home.device).sum(dense)
            for each in sparse:
                set_to_sum(sums[each][1], self._job.world.gather(entries_of(sums[each][1])))
        for each, (stored, pushed) in sums.items():
            if self._updater is None:
                spread(pushed, [stored])
            else:
                self._updater(each, pushed.as_in_context(stored.context), stored)

    @in_nd
    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """With `ignore_sparse` it passes over sparse arrays, which `row_sparse_pull` is for."""
        check(out is not None, "pull needs `out`")
        for each, arrays in _by_key(key, out):
            spread(self._stored(each), [a for a in arrays if not (ignore_sparse and a.is_sparse)])

    def row_sparse_pull(
        self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None
    ) -> None:
        """Pull just some rows. `row_ids` is one array of their numbers, or one for each `out`."""
        check(out is not None and row_ids is not None, "row_sparse_pull needs `out` and `row_ids`")
        keys, outs = (key, out) if isinstance(key, list | tuple) else ([key], [out])
        check(len(keys) == len(outs), f"there are {len(keys)} keys but {len(outs)} values")
        targets = [(each, array) for each, arrays in zip(keys, outs) for array in as_list(arrays)]
        lists = [rows for group in as_list(row_ids) for rows in as_list(group)]
        lists *= len(targets) if len(lists) == 1 else 1
        check(len(lists) == len(targets), f"{len(targets)} arrays have {len(lists)} row_ids")
        for (each, array), rows in zip(targets, lists):
            check(array.stype == "row_sparse", f"out must be row_sparse, not {array.stype}")
            spread(sparse_module("operators").retain(self._stored(each), rows), [array])

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Push, and then pull into `out`, which by default is `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, and then `pull`."""
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    def barrier(self) -> None:
        """Wait for all ranks. One that had fewer batches gets the steps that it has missed."""
        if self._job:
            self._job.meet("a barrier")

    _barrier = barrier

    @staticmethod
    def is_capable(capability: str) -> bool:
        return capability.lower() == KVStore.OPTIMIZER

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """From now on a push is a gradient, with which the stored value takes a step."""
        self._updater = Updater(optimizer)

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], None]) -> None:
        self._updater = updater

    def set_gradient_compression(self, compression_params: dict[str, Any]) -> None:
        """Gradient compression is not supported, so asking for any raises MXNetError."""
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


def create(name: str | KVStoreBase = "local") -> Any:
    """A store. "local", "device" and their variants differ in nothing but their name.

    Nor do "dist_sync" and "dist_device_sync", which span the processes that `mpiexec` started.
    Other names are those given to `KVStoreBase.register`.
    """
    if isinstance(name, KVStoreBase):
        return name
    kind, known = str(name).lower(), _KINDS + _DISTRIBUTED
    if kind in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[kind]()
    check("async" not in kind, f"minimx does not support {name}; dist_sync keeps workers in step")
    check(kind in known, f"there is no store {name!r}{suggestion(kind, known)}")
    return KVStore(name)


def worker_gpu() -> Context:
    """This rank's GPU. The ranks on a machine take its cards in turn, and share if they must."""
    job = current_job()
    return gpu(job.world.local_rank % max(num_gpus(), 1) if job else 0)
