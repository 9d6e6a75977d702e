"""Changes that Ctrl-C must not leave half made."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def change_all(items: Iterable[T], change: Callable[[T], object]) -> None:
    """Call `change` on each item. After a first Ctrl-C the rest are changed, and then it is raised.

    The interrupted call is made again, so it must be safe to repeat. Going on needs no copy of
    the old values, as undoing would.
    """
    pending = list(items)[::-1]

    def work() -> None:
        while pending:
            change(pending[-1])
            pending.pop()

    try:
        work()
    except KeyboardInterrupt:
        work()
        raise
