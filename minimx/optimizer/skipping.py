"""Skipping a step whose float16 gradients overflowed, without making the host wait to see it."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

from ..base.cache import Cache
from ..base.dtypes import float64
from ..imperative.array import Array, Storage
from ..imperative.bound import BoundGraph
from ..imperative.traced import Passes, TracedFunction
from ..imperative.undo import Backup, keeping_backups, touched
from ..ir import Value, trace, write_back
from ..ndarray import NDArray
from ..ops.core.kernels import Target
from ..ops.core.options import process
from ..ops.primitives.movement import broadcast_to
from ..ops.primitives.multi_tensor import for_each
from ..ops.primitives.pointwise import where

MOST_UNCONFIRMED = 64  # steps that the host may be ahead of the device


def _keep_or_undo(is_finite: Value, state: Value, backup: Value) -> tuple[()]:
    kept = where(is_finite, state, backup)
    write_back(state, kept)
    write_back(backup, kept)
    return ()


def _settle_all(is_finite: Value, *arrays: Value) -> tuple[()]:
    pairs = list(zip(arrays[::2], arrays[1::2]))
    for dtype in {state.dtype for state, _ in pairs}:
        alike = [pair for pair in pairs if pair[0].dtype == dtype]
        for_each(_keep_or_undo, broadcast_to(is_finite.astype(float64), (len(alike), 1)), alike)
    return ()


class StateKeeper:
    """Rolls back states such as BatchNorm's running statistics, if their step overflowed."""

    def __init__(self) -> None:
        self._graphs: Cache[BoundGraph] = Cache("the states of steps", 8)

    def settle(self, is_finite: NDArray) -> None:
        """On the device: back up the states written since the last step, or else restore them."""
        storages = list(touched.storages)
        touched.storages.clear()
        by_device: dict[Any, list[tuple[Storage, Backup]]] = {}
        for storage in storages:
            for backup in storage.backups.values():
                by_device.setdefault(backup.device, []).append((storage, backup))
        graphs = [self._graph(device, members, is_finite) for device, members in by_device.items()]

        def run() -> None:
            for graph in graphs:
                graph.inputs[0].write(is_finite.buffer)
                graph.run()

        keeping_backups(storages, run)

    def _graph(
        self, device: Any, members: Sequence[tuple[Storage, Backup]], flag: Array
    ) -> BoundGraph:
        key = tuple([id(backup.copy) for _, backup in members])
        if (graph := self._graphs.get(key)) is None:
            arrays = []
            for storage, backup in members:
                saved = NDArray.own(backup.copy, device)
                arrays += [NDArray(backup.state, saved.spec, device, storage), saved]
            traced = trace(_settle_all, [array.spec for array in (flag, *arrays)])
            function = TracedFunction(
                traced, Target(device, process.options), "undo", Passes.AFTER_GRADIENT
            )
            graph = self._graphs.put(key, BoundGraph(function, [None, *arrays], (), NDArray))
        return graph


class Unconfirmed:
    """The steps that the host has counted, before it knows whether the device took them.

    The device counts the steps that it takes, and reads the learning rate and Adam's corrections
    for that count, from a ring that the host fills. If the host has counted steps 5, 6 and 7, and 5
    overflows, then 6 runs with the numbers of 5, and 7 with those of 6. When the host learns of it,
    it goes back to what it had before counting 7.
    """

    def __init__(self) -> None:
        self.taken = 0  # confirmed, modulo the ring's size
        self._before: collections.deque[Any] = collections.deque()  # the counts before each
        self._reads: collections.deque[Callable[[bool], Any]] = collections.deque()

    @property
    def next_slot(self) -> int:
        """Where in the ring the numbers of the next step go."""
        return (self.taken + len(self._reads)) % MOST_UNCONFIRMED

    def note_step(self, counts_before: Any, read_taken: Callable[[bool], Any]) -> None:
        """Queue a step: the host's counts before it, and a way to read the device's after it."""
        self._before.append(counts_before)
        self._reads.append(read_taken)

    def confirm(self, go_back_to: Callable[[Any], None], wait: bool) -> None:
        """Check the finished steps, or with `wait` all, and uncount those that were skipped."""
        while self._reads:
            taken = self._reads[0](wait or len(self._reads) >= MOST_UNCONFIRMED - 1)
            if taken is None:
                return
            self._reads.popleft()
            if int(taken) == self.taken:
                go_back_to(self._before.pop())
            else:
                self._before.popleft()
            self.taken = int(taken)
