"""Watching the values inside a network while it trains."""

import logging
import re
from collections.abc import Callable
from typing import Any

from .base.dtypes import float32, is_float, widened
from .base.lists import as_list
from .executor import Executor
from .ndarray import NDArray

__all__ = ["Monitor"]


def _root_mean_square(array: NDArray) -> NDArray:
    dtype = array.spec.dtype
    values = array.astype(widened(dtype) if is_float(dtype) else float32, copy=False)
    return (values * values).mean().sqrt()


class Monitor:
    """Takes statistics of each operator's outputs, and of the arguments and auxiliary states.

    Give it to `Module.fit` as `monitor`, or call `install`, `tic` and `toc` yourself.

    Args:
        interval: Every so many batches are watched.
        stat_func: From an array to a small array or a list of them; by default sqrt(mean(x ** 2)).
        pattern: A regular expression. Only arrays whose names start with a match are watched.
        sort: Put the results in the order of their names.
        monitor_all: Also see each variable as the forward pass reads it.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.stat_func = interval, stat_func or _root_mean_square
        self.re_prog, self.sort, self.monitor_all = re.compile(pattern), sort, monitor_all
        self.activated, self.step = False, 0
        self.queue: list[tuple[int, str, Any]] = []
        self.exes: list[Executor] = []

    def _observe(self, name: str, array: NDArray) -> None:
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def install(self, exe: Executor) -> None:
        """Watch an executor's forward passes."""
        exe.set_monitor_callback(self._observe, self.monitor_all)
        self.exes.append(exe)

    def tic(self) -> None:
        """Start a batch, which is watched if its number is a multiple of `interval`."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """End a batch. Returns its (step, name, text) results, or none if it was not watched."""
        if self.activated:
            for executor in self.exes:
                for name, array in (executor.arg_dict | executor.aux_dict).items():
                    self._observe(name, array)
        results = sorted(self.queue, key=lambda row: row[1]) if self.sort else self.queue
        self.queue, self.activated = [], False
        return [(step, name, "".join(map(_text, as_list(stat)))) for step, name, stat in results]

    def toc_print(self) -> None:
        """End a batch, and log its results."""
        for step, name, text in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, text)


def _text(statistic: NDArray) -> str:
    return f"{statistic.asscalar() if statistic.shape == (1,) else statistic.asnumpy()!s}\t"
