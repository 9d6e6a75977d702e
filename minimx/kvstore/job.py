"""Keeping the ranks of a job in step.

Before they exchange arrays, ranks meet and say what for. So a mismatch is an error, never a hang,
and a rank whose data has run out can stand in with zeros for as long as the others go on.
"""

from __future__ import annotations

import atexit
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..backends import Buffer, Device
from ..backends.mpi import World, world
from ..base.dtypes import DType
from ..base.errors import MXNetError, check
from ..ir import Spec
from ..ndarray import NDArray
from ..optimizer import Updater

_BUCKET_BYTES = 32 << 20
_SUM, _UPDATE = "a sum of gradients", "an update"


class Job:
    def __init__(self, ranks: World) -> None:
        self.world, self.rank, self.size = ranks, ranks.rank, ranks.size
        self.models: list[Replicas] = []
        atexit.register(self._leave)

    def meet(self, purpose: str, detail: Any = None, model: int = -1) -> dict[int, Any]:
        """The detail from each rank that came for the same. For a step, that may be only some."""
        while True:
            posts = self.world.gather((purpose, model, detail))
            first = next((post for post in posts if post[0] in (_SUM, _UPDATE)), posts[0])
            present = {rank: post[2] for rank, post in enumerate(posts) if post[:2] == first[:2]}
            if len(present) == self.size:
                if purpose != _UPDATE:
                    for replicas in self.models:
                        replicas.catch_up()
                return present
            if first[0] not in (_SUM, _UPDATE):
                other = next(rank for rank in range(self.size) if rank not in present)
                raise MXNetError(
                    f"rank 0 is waiting for {first[0]}, but rank {other} for {posts[other][0]}"
                )
            replicas = self.models[first[1]]
            replicas.ahead = replicas.ahead if replicas.ahead in present else min(present)
            if self.rank in present:
                return present
            if first[0] == _SUM:
                replicas.stand_in(present)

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
        self.agree("the first values", {name: arrays[0].spec for name, arrays in copies.items()})
        for arrays in copies.values():
            self.copy_from(0, arrays)

    def copy_from(self, root: int, copies: Sequence[NDArray]) -> None:
        first, *others = copies
        self.world.broadcast(first.buffer, first.device, root)
        first.storage.version += 1
        for array in others:
            array.write(first.buffer)

    def _leave(self) -> None:
        if self.world.failure:
            self.world.abort(self.world.failure)
        elif self.world.is_own:
            try:
                self.meet("the end of the program")
            except MXNetError as error:
                self.world.abort(str(error))


@functools.cache
def current_job() -> Job | None:
    ranks = world()
    return None if ranks is None else Job(ranks)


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
        self._buckets: dict[tuple[int, ...], Buckets] = {}
        self.ahead: int | None = None  # a rank that took steps which another has missed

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
        """Returns the parameters that some rank has a gradient for. Here the others' are zero."""
        present = self.job.meet(_SUM, list(fresh), self._number)
        if not any(present.values()):
            return []
        indices, buckets = self._buckets_for(present)
        for index in set(indices).difference(fresh):
            grad(index)[...] = 0
        buckets.sum([grad(index) for index in indices])
        return indices

    def stand_in(self, present: Mapping[int, Sequence[int]]) -> None:
        if any(present.values()):
            self._buckets_for(present)[1].sum_zeros()

    def update(self, *arguments: Any) -> None:
        """Call the updater with the first rank's rate and scale, so that all stay equal."""
        optimizer = self._updater.optimizer
        own = optimizer.lr, optimizer.rescale_grad
        present = self.job.meet(_UPDATE, own, self._number)
        optimizer.lr, optimizer.rescale_grad = present[min(present)]
        try:
            self._updater(*arguments)
        finally:
            optimizer.lr, optimizer.rescale_grad = own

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
