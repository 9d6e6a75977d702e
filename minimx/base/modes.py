"""The flags that change what an operator call does. Each thread has its own."""

import contextlib
import threading
from collections.abc import Iterator


class Modes(threading.local):
    def __init__(self) -> None:
        self.recording = False
        self.training = False
        self.np_shape = False  # whether a shape may have no axes, and its 0 always means empty


modes = Modes()


@contextlib.contextmanager
def mode_scope(**flags: bool) -> Iterator[None]:
    before = {name: getattr(modes, name) for name in flags}
    vars(modes).update(flags)
    try:
        yield
    finally:
        vars(modes).update(before)
