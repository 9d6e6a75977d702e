"""The flags that change what an operator call does. Each thread has its own."""

import contextlib
import threading
from typing import Any


class Modes(threading.local):
    def __init__(self) -> None:
        self.recording = False
        self.training = False
        self.np_shape = False  # whether a shape may have no axes, and its 0 always means empty
        self.np_array = False  # whether Gluon gives and takes the arrays of `mx.np`
        self.np_caller = False  # whether `in_nd` has switched `np_array` off during a call
        self.tracer: Any = None  # while `mx.compile` traces a function


modes = Modes()


def unknown_size() -> int:
    """What stands in a symbol's shape for a size that inference is to find."""
    return -1 if modes.np_shape else 0


class mode_scope(contextlib.ContextDecorator):
    """Sets these flags, and restores them afterwards."""

    def __init__(self, **flags: Any) -> None:
        self._flags = flags

    def _recreate_cm(self) -> "mode_scope":
        """Each call of a decorated function gets its own, since calls may nest or overlap."""
        return mode_scope(**self._flags)

    def __enter__(self) -> None:
        current = modes.__dict__
        self._before = [(name, current[name]) for name in self._flags]
        current.update(self._flags)

    def __exit__(self, *error: object) -> None:
        modes.__dict__.update(self._before)
