"""The flags that change what an operator call does. Each thread has its own."""

import contextlib
import threading
from collections.abc import Iterator


class Modes(threading.local):
    recording = False
    training = False
    np_shape = False  # whether shapes may have no axes, and a 0 in them always means empty


modes = Modes()


@contextlib.contextmanager
def mode_scope(**flags: bool) -> Iterator[None]:
    before = {name: getattr(modes, name) for name in flags}
    vars(modes).update(flags)
    try:
        yield
    finally:
        vars(modes).update(before)
