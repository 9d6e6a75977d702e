"""Where the time goes: each kernel's own time on its device, as a table and as a trace.

While it runs, kernels are launched and timed one by one, so a step takes longer than their sum.
Run a few steps first: a kernel's first launch includes compiling it.
"""

from __future__ import annotations

import atexit
import json
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from .backends import Device
from .base.errors import ArgumentError, check_argument, printable, suggestion
from .execution.program import Step, observers
from .files.access import atomic_writer

__all__ = [
    "Counter", "Domain", "Event", "Frame", "Marker", "Task", "dump", "dumps", "pause", "resume",
    "set_config", "set_state",
]  # fmt: skip

_DEFAULTS: dict[str, Any] = {
    "filename": "profile.json", "profile_all": False, "profile_symbolic": True,
    "profile_imperative": True, "profile_memory": False, "profile_api": False,
    "continuous_dump": False, "dump_period": 1.0, "aggregate_stats": False,
    "profile_process": "worker",
}  # fmt: skip
_COLUMNS = "Count", "Total", "Min", "Max", "Avg"
_MOST_PENDING = 512


class _Profile:
    def __init__(self) -> None:
        self.config, self.is_running = dict(_DEFAULTS), False
        self.events: list[dict[str, Any]] = []  # since the last dump, in the Trace Event Format
        self._encoded: list[bytes] = []  # the earlier ones, so that each is converted only once
        self.times: dict[tuple[str, str], list[float]] = {}  # milliseconds, by section and name
        self.levels: dict[tuple[str, str], list[float]] = {}  # of memory and of counters
        self.dumped_at = time.monotonic()
        self._pending: list[tuple[dict[str, Any], Callable[[], float]]] = []
        self._tracks: dict[str, int] = {}
        self._free_at: dict[tuple[int, int], float] = {}
        self._lock = threading.RLock()

    def event(self, phase: str, track: str, name: str, **fields: Any) -> dict[str, Any]:
        with self._lock:
            if track not in self._tracks:
                number = self._tracks[track] = len(self._tracks) + 1
                naming = {"name": "process_name", "args": {"name": track}}
                self.events.append({"ph": "M", "pid": number, **naming})
            place = {"pid": self._tracks[track], "tid": threading.get_native_id()}
            now = time.perf_counter() * 1e6
            return {"ph": phase, "name": name, "cat": track, "ts": now, **place, **fields}

    def observe(
        self, step: Step, device: Device, is_framed: bool, work: Callable[[], object]
    ) -> None:
        if not self._wants("profile_symbolic" if is_framed else "profile_imperative"):
            work()
            return
        details = {"node": step.node.label, "kernel": step.choice and step.choice.kernel}
        event = self.event("X", str(device), step.node.op.title, args=details)
        seconds = device.stopwatch(work)
        with self._lock:
            self._pending.append((event, seconds))
            if self._wants("profile_memory"):
                self.level(str(device), "memory", "bytes", device.memory_in_use())
            if len(self._pending) >= _MOST_PENDING:
                self.settle()
        if (
            self.config["continuous_dump"]
            and time.monotonic() > self.dumped_at + self.config["dump_period"]
        ):
            dump(finished=False)

    def level(self, track: str, name: str, unit: str, value: float) -> None:
        with self._lock:
            self.events.append(self.event("C", track, name, args={unit: value}))
            self.levels.setdefault((track, name), []).append(value)

    def _wants(self, what: str) -> bool:
        return bool(self.config[what] or self.config["profile_all"])

    def settle(self) -> None:
        """Wait for the devices' times."""
        with self._lock:
            for event, seconds in self._pending:
                # A device may lag behind the host, but its kernels never overlap on a track.
                track = event["pid"], event["tid"]
                event["ts"] = max(event["ts"], self._free_at.get(track, 0))
                self.finish(event, seconds(), f"{event['name']} ({event['args']['kernel']})")
                self._free_at[track] = event["ts"] + event["dur"]
            self._pending.clear()

    def trace(self) -> bytes:
        with self._lock:
            if self.events:
                self._encoded.append(json.dumps(self.events)[1:-1].encode())
                self.events = []
            return b'{"traceEvents": [%b], "displayTimeUnit": "ms"}' % b", ".join(self._encoded)

    def finish(self, event: dict[str, Any], seconds: float, name: str) -> None:
        with self._lock:
            event["dur"] = seconds * 1e6
            self.events.append(event)
            self.times.setdefault((event["cat"], name), []).append(seconds * 1e3)


_profile = _Profile()


def _check_process(name: str) -> None:
    check_argument(name == "worker", f"there are only workers to profile, no {name!r}")


def set_config(**kwargs: Any) -> None:
    """Choose what the profiler records. Options that are left out take their defaults.

    Args:
        filename: Where `dump` writes the trace, as it does at exit too. By default "profile.json".
        profile_symbolic: Record graphs: executors, modules, hybridized blocks. On by default.
        profile_imperative: Record single operators. On by default.
        profile_memory: Show each device's memory in use.
        profile_all: All three.
        continuous_dump: Write the trace every `dump_period` seconds, and on stopping.
        aggregate_stats, profile_api: Change nothing: there is always a table, and no C API.
    """
    for name in kwargs.keys() - _DEFAULTS.keys():
        raise ArgumentError(f"the profiler has no option {name!r}{suggestion(name, _DEFAULTS)}")
    _check_process(kwargs.get("profile_process", "worker"))
    _profile.config = _DEFAULTS | kwargs


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The older form of `set_config`."""
    set_config(filename=filename, profile_imperative=mode == "all")


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start the profiler with "run", or stop it with "stop"."""
    check_argument(state in ("run", "stop"), f"the state must be 'run' or 'stop', not {state!r}")
    _check_process(profile_process)
    _profile.is_running = state == "run"
    if _profile.is_running:
        resume()
    else:
        pause()
    if state == "stop" and _profile.config["continuous_dump"]:
        dump()


profiler_set_state = set_state


def pause(profile_process: str = "worker") -> None:
    """Record nothing until `resume`."""
    _check_process(profile_process)
    observers.clear()


def resume(profile_process: str = "worker") -> None:
    """Record again, if the state is "run"."""
    _check_process(profile_process)
    observers[:] = [_profile.observe] * _profile.is_running


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the trace, which Perfetto opens. With `finished`, the profiler stops."""
    _check_process(profile_process)
    if finished:
        _profile.is_running = False
        pause()
    _profile.settle()
    with atomic_writer(_profile.config["filename"]) as file:
        file.write(_profile.trace())
    _profile.dumped_at = time.monotonic()


def dump_profile() -> None:
    """The older name of `dump`."""
    dump()


@atexit.register
def _dump_what_is_left() -> None:
    _profile.settle()
    if _profile.config != _DEFAULTS and _profile.events:
        dump()


def _statistics(
    samples: dict[tuple[str, str], list[float]], column: str, ascending: bool
) -> dict[str, dict[str, dict[str, float]]]:
    """By section, name and column."""
    rows = [
        (key, dict(zip(_COLUMNS, (len(xs), sum(xs), min(xs), max(xs), sum(xs) / len(xs)))))
        for key, xs in list(samples.items())
    ]
    sections: dict[str, dict[str, dict[str, float]]] = {}
    for (section, name), row in sorted(rows, key=lambda it: it[1][column], reverse=not ascending):
        sections.setdefault(section, {})[name] = row
    return sections


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """Milliseconds by operator and kernel, as a "table" or as "json". `reset` starts them anew.

    The JSON also has the levels of counters, and of memory in bytes.

    `sort_by` is "total", "avg", "min", "max" or "count".
    """
    check_argument(format in ("table", "json"), f"format is 'table' or 'json', not {format!r}")
    check_argument(sort_by.title() in _COLUMNS, f"there is no column {sort_by!r} to sort by")
    _profile.settle()
    sections, levels = (
        _statistics(samples, sort_by.title(), ascending)
        for samples in (_profile.times, _profile.levels)
    )
    if reset:
        _profile.times.clear()
        _profile.levels.clear()
    if format == "json":
        units = {"Time": "ms", "Memory": "B"}
        return json.dumps({"Time": sections, "Memory": levels, "Unit": units}, indent=1)
    lines = []
    for section, table in sections.items():
        lines += [
            f"{printable(section)}, in milliseconds",
            "".join(f"{c:>11}" for c in _COLUMNS) + "  Name",
        ]
        for name, row in table.items():
            count, *times = row.values()
            lines.append(f"{count:11}{''.join(f'{ms:11.4f}' for ms in times)}  {printable(name)}")
    return "\n".join(lines)


class Domain:
    """A track of the trace, for a script's own spans, counters and markers."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name

    def new_task(self, name: str) -> Task:
        """A `Task` on this track."""
        return Task(self, name)

    def new_frame(self, name: str) -> Task:
        """A `Task` on this track, for a span that comes again and again."""
        return Task(self, name)

    def new_counter(self, name: str, value: float | None = None) -> Counter:
        """A `Counter` on this track, which starts at `value` or 0."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A `Marker` on this track."""
        return Marker(self, name)


class _Named:
    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, name

    def __str__(self) -> str:
        return self.name


class Task(_Named):
    """A span of the host's time, from `start` to `stop`."""

    _event: dict[str, Any] | None = None

    def start(self) -> None:
        """Begin the span, if the profiler is recording."""
        self._event = _profile.event("X", str(self.domain), self.name) if observers else None

    def stop(self) -> None:
        """End the span, and add it to the trace and the table."""
        event, self._event = self._event, None
        if event:
            _profile.finish(event, time.perf_counter() - event["ts"] / 1e6, self.name)


Frame = Task


class Event(Task):
    """A `Task` that needs no domain: it is on the track "events"."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("events"), name)


class Counter(_Named):
    """A number on a domain's track, which starts at `value` or 0. It takes `+=` and `-=`."""

    def __init__(self, domain: Domain, name: str, value: float | None = None) -> None:
        super().__init__(domain, name)
        self.set_value(value or 0)

    def set_value(self, value: float) -> None:
        """Record a new value."""
        self._value = value
        if observers:
            _profile.level(str(self.domain), self.name, "value", float(value))

    def increment(self, delta: float = 1) -> Self:
        """Add `delta`, and return the counter."""
        self.set_value(self._value + delta)
        return self

    def decrement(self, delta: float = 1) -> Self:
        """Subtract `delta`, and return the counter."""
        return self.increment(-delta)

    __iadd__, __isub__ = increment, decrement


class Marker(_Named):
    """A moment on a domain's track."""

    def mark(self, scope: str = "process") -> None:
        """Mark this moment. Its line spans the `scope`: "global", "process" or "thread"."""
        if observers:
            reach = {"global": "g", "process": "p"}.get(scope, "t")
            _profile.events.append(_profile.event("i", str(self.domain), self.name, s=reach))
