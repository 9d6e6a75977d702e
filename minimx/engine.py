"""MXNet's hint to queue operators in groups. minimx has no such queue, so only the size is kept."""

import contextlib
import threading
from collections.abc import Iterator

__all__ = ["bulk", "set_bulk_size"]


class _Hint(threading.local):
    size = 0


_hint = _Hint()


def set_bulk_size(size: int) -> int:
    """Set this thread's size, and return what it was. It changes neither results nor speed."""
    before, _hint.size = _hint.size, int(size)
    return before


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """A scope with that size. To launch operators together, hybridize the block."""
    before = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(before)
