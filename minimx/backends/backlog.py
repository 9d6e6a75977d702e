"""Work that must wait for another device of this process.

A script runs a network on one device, and then on the next. With SyncBatchNorm the first cannot go
on until the last has sent its statistics, which Python has yet to ask for. So a device's part in an
all-reduce is left here, with all later work that touches its result, and the call returns. When the
last device arrives, that work runs. This is MXNet's dependency engine, without threads.

Nearly always nothing is `pending`, and then work is done at once.
"""

import collections
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..base.errors import MXNetError, check
from ..base.forking import at_fork

_PATIENCE = 60  # seconds, for which a worker thread waits for the devices of other threads


class _Task:
    def __init__(self, work: Callable[..., object]) -> None:
        self.work = work
        self.blockers: set[_Task] = set()
        self.followers: list[_Task] = []


class Arrival(_Task):
    """One device at an all-reduce. `work` takes the arrivals that meet, and fills their targets."""

    def __init__(
        self,
        work: Callable[[Sequence["Arrival"]], None],
        name: str,
        expected: int,
        device: Any,
        buffers: Sequence[Any],
    ) -> None:
        super().__init__(work)
        self.name, self.expected, self.device = name, expected, device
        self.source, self.target = buffers
        self.least = 1  # how many devices must meet with it


class _Thread(threading.local):
    is_in_task = False  # whose own launches and copies must not wait behind its followers


pending: set[_Task] = set()
_arrivals: list[Arrival] = []  # the pending ones, in order
_ready: collections.deque[_Task] = collections.deque()
_writer: dict[Hashable, _Task] = {}  # of each allocation, the last
_readers: dict[Hashable, list[_Task]] = {}  # since that write
_met_early: dict[str, list[Any]] = {}  # the devices of each all-reduce that did not wait for all
_went_ahead: dict[str, set[Any]] = {}  # the first such devices since the last step
_progress, _thread = threading.Condition(), _Thread()
at_fork(after_in_child=pending.clear)


def _allocations(buffers: Iterable[Any]) -> list[Hashable]:
    """Views of one allocation count as one. A Python number has none."""
    found: list[Hashable] = []
    for buffer in buffers:
        if isinstance(buffer, np.ndarray):
            while isinstance(buffer.base, np.ndarray):
                buffer = buffer.base
            found.append(id(buffer))
        elif hasattr(buffer, "get"):
            found.append(("gpu", buffer.data.mem.ptr))
    return found


def _blockers(reads: Iterable[Any], writes: Iterable[Any] = ()) -> set[_Task]:
    written = _allocations(writes)
    earlier = [_writer.get(allocation) for allocation in _allocations(reads) + written]
    earlier += [task for allocation in written for task in _readers.get(allocation, ())]
    return pending.intersection(earlier)


def _add(task: _Task, reads: Sequence[Any], writes: Sequence[Any]) -> None:
    task.blockers = _blockers(reads, writes)
    for blocker in task.blockers:
        blocker.followers.append(task)
    for allocation in _allocations(reads):
        _readers.setdefault(allocation, []).append(task)
    for allocation in _allocations(writes):
        _writer[allocation], _readers[allocation] = task, []
    pending.add(task)


def must_wait(reads: Sequence[Any], writes: Sequence[Any] = ()) -> bool:
    """Whether pending work has yet to write these buffers, or to read those to be written."""
    with _progress:
        return not _thread.is_in_task and bool(_blockers(reads, writes))


def submit(work: Callable[[], object], reads: Sequence[Any], writes: Sequence[Any]) -> None:
    """Do work on these buffers now, or as soon as it may be done."""
    if pending:
        with _progress:
            if must_wait(reads, writes):
                _add(_Task(work), reads, writes)
                return
    work()


def arrive(arrival: Arrival) -> None:
    with _progress:
        if earlier := _met_early.get(arrival.name):
            finish()  # a device that comes again starts a new pass, so the last one is over
            _met_early.clear()
            check(
                arrival.device in earlier,
                f"{arrival.name} on {arrival.device} comes too late: another device's result was "
                "needed before. Run a pass on all contexts before you read the results of any",
            )
        _add(arrival, [arrival.source], [arrival.target])
        _arrivals.append(arrival)
        _advance()


def _meetings() -> Iterable[list[Arrival]]:
    """For each name, those of the devices' first arrivals that have their data."""
    firsts: dict[str, dict[Any, Arrival]] = {}
    for arrival in _arrivals:
        firsts.setdefault(arrival.name, {}).setdefault(arrival.device, arrival)
    groups = ([it for it in group.values() if not it.blockers] for group in firsts.values())
    return filter(None, groups)


def _advance() -> None:
    """Do all that can be done."""
    while True:
        while _ready:
            _run([_ready.popleft()])
        whole = next((group for group in _meetings() if len(group) >= group[0].expected), None)
        if whole is None:
            return
        _meet(whole[: whole[0].expected])


def _meet(group: Sequence[Arrival]) -> None:
    for arrival in group:
        _arrivals.remove(arrival)
    # A device that has already come again must be followed by the same others. If it is not, it
    # was a call ahead of them, and these sums are of different batches.
    for arrival in _arrivals:
        if arrival.name == group[0].name:
            arrival.least = len(group)
    _run(group, group)


def _run(tasks: Sequence[_Task], *arguments: Any) -> None:
    _thread.is_in_task = True
    try:
        tasks[0].work(*arguments)
    finally:
        _thread.is_in_task = False
        pending.difference_update(tasks)
        for task in tasks:
            for follower in task.followers:
                follower.blockers.remove(task)
                if not (follower.blockers or isinstance(follower, Arrival)):
                    _ready.append(follower)
        if not pending:
            _writer.clear()
            _readers.clear()
        _progress.notify_all()


def _insist(is_done: Callable[[], bool]) -> None:
    """Go on with the devices that have come: a last batch may be too small to reach them all."""
    _advance()
    uneven = ""
    while pending if uneven else not is_done():  # an error leaves nothing behind
        group = next(iter(_meetings()))
        name, devices = group[0].name, [arrival.device for arrival in group]
        has_fallen_behind = _went_ahead.setdefault(name, set(devices)).isdisjoint(devices)
        if has_fallen_behind or any(len(group) < arrival.least for arrival in group):
            uneven = uneven or f"{name} on {devices[0]} is out of step with the other contexts"
        _met_early[name] = devices
        _meet(group)
        _advance()
    if uneven:
        _forget_early_meetings()
        raise MXNetError(
            f"{uneven}, so batches were mixed. Call mx.nd.waitall() after a pass that fails, "
            "or that does not reach all contexts, and read no result in the middle of a pass"
        )


def _forget_early_meetings() -> None:
    _met_early.clear()
    _went_ahead.clear()


def settle(buffer: Any, to_write: bool = False) -> None:
    """Have pending work done, as far as the buffer needs before it is read or written at once."""
    if not pending:
        return

    def is_done() -> bool:
        return not must_wait([buffer], [buffer] if to_write else [])

    with _progress:
        if threading.current_thread() is not threading.main_thread():
            _progress.wait_for(is_done, _PATIENCE)
        if not is_done():
            _insist(is_done)


def finish(ends_step: bool = False) -> None:
    """Have all pending work done. After a step, no device is late for what came before it."""
    if (pending or _went_ahead) and not _thread.is_in_task:
        with _progress:
            _insist(lambda: not pending)
            if ends_step:
                _forget_early_meetings()
