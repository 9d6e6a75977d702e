"""Keeping the ranks of a job in step.

Before they exchange arrays, ranks meet and say what for. So a mismatch is an error, never a hang,
and a rank whose data has run out can stand in with zeros for as long as the others go on.
"""

from __future__ import annotations

import atexit
import functools
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..backends import Buffer, Device, backlog
from ..backends.mpi import World, world
from ..base.dtypes import DType
from ..base.errors import MXNetError, check
from ..files.saves import forget_saves, keep_saves, repeat_saves
from ..ir import Spec
from ..ndarray import NDArray
from ..ndarray.ndarray import sparse_module
from ..ops.primitives.collective import AllReduce
from ..optimizer import Updater

_BUCKET_BYTES = 32 << 20
_STATISTICS, _SUM, _UPDATE = "a batch's statistics", "a sum of gradients", "an update"
_FIRST_VALUES = "the first values"


class Job:
    def __init__(self, ranks: World) -> None:
        self.world, self.rank, self.size = ranks, ranks.rank, ranks.size
        self.models: list[Replicas] = []
        self._may_stand_in = True
        self._has_stood_in = False
        atexit.register(self._leave)
        keep_saves()
        AllReduce.over_ranks = self._sum_statistics

    def meet(self, purpose: str, detail: Any = None, model: int = -1) -> dict[int, Any]:
        """The detail from each rank that came for the same. For a step, that may be only some."""
        if purpose in (_SUM, _UPDATE):
            forget_saves()
        if purpose != _FIRST_VALUES:  # which may be made in the middle of a forward pass
            backlog.finish()
        while True:
            posts = self.world.gather((purpose, model, detail))
            if self._have_shared_statistics(posts):
                continue
            first = next((post for post in posts if post[0] in (_SUM, _UPDATE)), posts[0])
            present = {rank: post[2] for rank, post in enumerate(posts) if post[:2] == first[:2]}
            if len(present) == self.size:
                if purpose != _UPDATE:
                    if self._has_stood_in and any(model.was_set for model in self.models):
                        forget_saves()  # they are of the script's own values, not of a step's
                    for replicas in self.models:
                        replicas.catch_up()
                    if self._has_stood_in:
                        repeat_saves()
                self._has_stood_in = False
                return present
            if first[0] not in (_SUM, _UPDATE):
                other = next(rank for rank in range(self.size) if rank not in present)
                raise MXNetError(
                    f"rank 0 is waiting for {first[0]}, but rank {other} for {posts[other][0]}"
                )
            replicas = self.models[first[1]]
            replicas.note_progress(present)
            if self.rank in present:
                return present
            check(self._may_stand_in, "it raised SystemExit while others are still training")
            self._has_stood_in = True
            if first[0] == _SUM:
                replicas.stand_in(present)

    def _sum_statistics(self, layer: str, sums: Buffer) -> Buffer:
        """For SyncBatchNorm. The ranks that wait for anything else have no part in this batch."""
        posts = self.world.gather((_STATISTICS, -1, (layer, sums)))
        self._have_shared_statistics(posts)
        parts = {rank: post[2] for rank, post in enumerate(posts) if post[0] == _STATISTICS}
        for rank, (theirs, part) in parts.items():
            check(theirs == layer, f"rank {self.rank} is at {layer}, but rank {rank} at {theirs}")
            check(part.shape == sums.shape, f"{layer} has other channels on rank {rank}")
        return sum(part for _, part in parts.values())

    def _have_shared_statistics(self, posts: Sequence[Any]) -> bool:
        """Whether any ranks have. If others have not, their moving statistics are behind."""
        present = [rank for rank, post in enumerate(posts) if post[0] == _STATISTICS]
        if 0 < len(present) < self.size:
            for replicas in self.models:
                replicas.note_progress(present)
        return bool(present)

    def agree(self, purpose: str, specs: Mapping[Any, Spec]) -> None:
        """Meet, and check that all have arrays of the same specs."""
        first, *others = self.meet(purpose, list(specs.items())).values()
        for rank, theirs in enumerate(others, 1):
            for (name, spec), (_, other) in zip(first, theirs):
                if spec != other:
                    raise MXNetError(f"{name} is {spec} on rank 0, but {other} on rank {rank}")
            if len(first) != len(theirs):
                raise MXNetError(f"rank 0 has {len(first)} arrays, but rank {rank} {len(theirs)}")

    def broadcast(self, copies: Mapping[Any, Sequence[NDArray]]) -> None:
        """Give every copy of each array rank 0's values."""
        self.agree(_FIRST_VALUES, {name: arrays[0].spec for name, arrays in copies.items()})
        for arrays in copies.values():
            self.copy_from(0, arrays)

    def replicas(
        self, updater: Updater, weights: Callable[[], Mapping[int, Sequence[NDArray]]]
    ) -> Replicas:
        return Replicas(self, updater, weights)

    def copy_from(self, root: int, copies: Sequence[NDArray]) -> None:
        first, *others = (array._for_writing() for array in copies)
        self.world.broadcast(first.buffer, first.device, root)
        first.storage.version += 1
        for array in others:
            array.write(first.buffer)

    def _leave(self) -> None:
        if self.world.failure:
            self.world.abort(self.world.failure)
        elif self.world.is_own:
            self._may_stand_in = self.world.has_ended_well
            try:
                self.meet("the end of the program")
            except MXNetError as error:
                self.world.abort(str(error))


@functools.cache
def current_job() -> Job | None:
    ranks = world()
    return None if ranks is None else Job(ranks)


def entries_of(array: NDArray) -> Any:
    return sparse_module("updates").entries_of(array)


def set_to_sum(array: NDArray, entries: Sequence[Any]) -> None:
    sparse_module("updates").set_to_sum(array, entries)


class Buckets:
    """A few flat buffers, in which arrays of these specs are summed over the ranks."""

    def __init__(self, ranks: World, specs: Sequence[Spec], device: Device) -> None:
        self._device, self._sum = device, ranks.summing(device)
        sizes: list[Spec] = []
        open_buckets: dict[DType, int] = {}
        places = []
        for spec in specs:
            index = open_buckets.get(spec.dtype)
            if index is None or sizes[index].nbytes + spec.nbytes > _BUCKET_BYTES:
                index = open_buckets[spec.dtype] = len(sizes)
                sizes.append(spec.with_shape([0]))
            places.append((index, sizes[index].size, spec))
            sizes[index] = spec.with_shape([sizes[index].size + spec.size])
        self._flat = [device.empty(spec) for spec in sizes]
        self._parts = [
            self._flat[index][start : start + spec.size].reshape(spec.shape)
            for index, start, spec in places
        ]
        self._buffers: list[Buffer] = []

    def sum(self, arrays: Sequence[NDArray]) -> None:
        """In place. The copies in and out are replayed while the arrays stay the same."""
        buffers = [array.buffer for array in arrays]
        if list(map(id, buffers)) != list(map(id, self._buffers)):
            self._buffers = buffers
            self._pack = self._copier(self._parts, buffers)
            self._unpack = self._copier(buffers, self._parts)
        self._pack()
        self._sum_all()
        self._unpack()
        for array in arrays:
            array.storage.version += 1

    def sum_zeros(self) -> None:
        for flat in self._flat:
            self._device.run(flat.fill, 0)
        self._sum_all()

    def _sum_all(self) -> None:
        for flat in self._flat:
            self._sum(flat)

    def _copier(self, targets: Sequence[Buffer], sources: Sequence[Buffer]) -> Callable[[], None]:
        device = self._device

        def copy() -> None:
            for target, source in zip(targets, sources):
                device.write(target, source)

        return device.capture(copy)


class Replicas:
    """One model on every rank. `weights` gives the copies of each of its parameters, by index."""

    def __init__(
        self, job: Job, updater: Updater, weights: Callable[[], Mapping[int, Sequence[NDArray]]]
    ) -> None:
        self.job, self._updater, self._weights = job, updater, weights
        self._number = len(job.models)
        job.models.append(self)
        updater.rank = job.rank
        self._loads, self._versions = 0, self._weight_versions()
        self._buckets: dict[tuple[int, ...], Buckets] = {}
        self.ahead: int | None = None  # a rank that took steps which another has missed

    def note_progress(self, ranks: Collection[int]) -> None:
        """These have gone on without the others."""
        if self.ahead not in ranks:
            self.ahead = min(ranks)

    def _buckets_for(self, present: Mapping[int, Sequence[int]]) -> tuple[tuple[int, ...], Buckets]:
        indices = tuple(sorted(set().union(*present.values())))
        if indices not in self._buckets:
            if len(self._buckets) >= 4:
                del self._buckets[next(iter(self._buckets))]
            weights = self._weights()
            specs = [weights[index][0].spec for index in indices]
            device = weights[indices[0]][0].device
            is_together = all(weights[index][0].device is device for index in indices)
            check(is_together, "the first copies of a rank's parameters must be on one device")
            self._buckets[indices] = Buckets(self.job.world, specs, device)
        return indices, self._buckets[indices]

    def sum_gradients(self, fresh: Sequence[int], grad: Callable[[int], NDArray]) -> Sequence[int]:
        """Returns the parameters that some rank has a gradient for. Here the others' are zero.

        A sparse gradient's size differs from rank to rank, so its entries are part of the post.
        """
        dense = [index for index in fresh if not grad(index).is_sparse]
        sparse = {index: entries_of(grad(index)) for index in fresh if grad(index).is_sparse}
        post = dense, self._updater.loads != self._loads, self.was_set, sparse
        posts = self.job.meet(_SUM, post, self._number)
        self._follow_changes(posts)
        present = {rank: post[0] for rank, post in posts.items()}
        summed = sorted({index for post in posts.values() for index in post[3]})
        for index in summed:
            set_to_sum(grad(index), [post[3][index] for post in posts.values() if index in post[3]])
        if not any(present.values()):
            return summed
        indices, buckets = self._buckets_for(present)
        for index in set(indices).difference(fresh):
            grad(index)[...] = 0
        buckets.sum([grad(index) for index in indices])
        return [*indices, *summed]

    def _weight_versions(self) -> dict[int, int]:
        trained = (item for item in self._weights().items() if item[0] in self._updater.states)
        return {index: copies[0].storage.version for index, copies in trained}

    @property
    def was_set(self) -> bool:
        """Whether anything but a step has written the weights."""
        return self._weight_versions() != self._versions

    def _follow_changes(self, posts: Mapping[int, Any]) -> None:
        """If a rank has loaded states, or only some have set weights, all take the first one's."""
        loaders, setters = ([rank for rank, post in posts.items() if post[i]] for i in (1, 2))
        changed = loaders or (setters if len(setters) < len(posts) else [])
        if changed:
            is_whole = len(posts) == self.job.size
            check(
                is_whole, f"rank {changed[0]} has loaded a checkpoint; call store.barrier() before"
            )
            self.ahead = changed[0]
            self.catch_up()

    def stand_in(self, posts: Mapping[int, Any]) -> None:
        present = {rank: post[0] for rank, post in posts.items()}
        if any(present.values()):
            self._buckets_for(present)[1].sum_zeros()

    def update(self, indices: Sequence[int], *arrays: Any) -> None:
        """Call the updater with the first rank's rate and the mean batch size: all stay equal."""
        optimizer = self._updater.optimizer
        optimizer._confirm(wait=True)  # or ranks could differ in which skipped steps they count
        own = optimizer.lr, optimizer.lr_scheduler, optimizer.rescale_grad
        post = optimizer._next_rate(indices), optimizer.rescale_grad, optimizer._settings(indices)
        present = self.job.meet(_UPDATE, post, self._number)
        rates, rescales, settings = zip(*present.values())
        for rank, theirs in zip(present, settings):
            for name, _ in theirs.items() ^ settings[0].items():
                raise MXNetError(
                    f"the optimizer's {name} differs between rank {min(present)} and rank {rank}"
                )
        rescale = rescales[0] if len(set(rescales)) == 1 else statistics.harmonic_mean(rescales)
        optimizer.lr, optimizer.lr_scheduler, optimizer.rescale_grad = rates[0], None, rescale
        try:
            self._updater(indices, *arrays)
        finally:
            optimizer.lr, optimizer.lr_scheduler, optimizer.rescale_grad = own
        self._versions = self._weight_versions()

    def catch_up(self) -> None:
        """Give the ranks that missed steps the weights and the optimizer's states."""
        if self.ahead is not None:
            root, self.ahead = self.ahead, None
            for copies in self._weights().values():
                self.job.copy_from(root, copies)
            progress = self._updater.progress() if self.job.rank == root else None
            progress = self.job.world.share(progress, root)
            if self.job.rank != root:
                self._updater.resume(*progress)
            self._loads, self._versions = self._updater.loads, self._weight_versions()
