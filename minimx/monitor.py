"""Watching the values inside a network while it trains."""

import logging
import re
from collections.abc import Callable
from typing import Any

from .base.lists import as_list
from .executor import Executor
from .ndarray import NDArray

__all__ = ["Monitor"]


def _root_mean_square(array: NDArray) -> NDArray:
    return (array * array).mean().sqrt()


class Monitor:
    """Every `interval` batches, applies `stat_func` to the arrays whose names match `pattern`.

    It sees each operator's outputs, and the arguments and states. The default statistic is the
    root mean square. With `sort`, the results are in the order of their names.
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
        exe.set_monitor_callback(self._observe, self.monitor_all)
        self.exes.append(exe)

    def tic(self) -> None:
        """Call this before a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after a batch, for its (step, name, text) results."""
        if self.activated:
            for executor in self.exes:
                for name, array in (executor.arg_dict | executor.aux_dict).items():
                    self._observe(name, array)
        results = sorted(self.queue, key=lambda row: row[1]) if self.sort else self.queue
        self.queue, self.activated = [], False
        return [(step, name, "".join(map(_text, as_list(stat)))) for step, name, stat in results]

    def toc_print(self) -> None:
        for step, name, text in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, text)


def _text(statistic: NDArray) -> str:
    return f"{statistic.asscalar() if statistic.shape == (1,) else statistic.asnumpy()!s}\t"
