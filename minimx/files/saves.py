"""Saves that a rank may have to make again.

A rank whose data has run out cannot tell that others will go on, until it waits for them. What it
has saved by then lacks their last steps, so it saves it again when it has caught up.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..base.errors import check

F = TypeVar("F", bound=Callable[..., Any])

_since_last_step: dict[Any, Callable[[], Any]] | None = None  # None outside a job


def keep_saves() -> None:
    """From now on, note each repeatable save. A distributed job calls this when it starts."""
    global _since_last_step
    _since_last_step = {}


def forget_saves() -> None:
    """Drop the noted saves: the rank goes on by itself, so they lack nothing."""
    if _since_last_step:
        _since_last_step.clear()


def repeat_saves() -> None:
    """Make the saves since the last step again, now that the rank has caught up."""
    for save in list((_since_last_step or {}).values()):
        save()
    forget_saves()


def repeatable(method: F) -> F:
    """Decorate a method that saves its object, so that `repeat_saves` can call it again."""

    @functools.wraps(method)
    def save(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        if _since_last_step is not None:
            # A file that has been moved since, or a changed folder, is out of reach.
            def place() -> tuple[str, list[bool]]:
                paths = (x for x in (*args, *kwargs.values()) if isinstance(x, str | os.PathLike))
                return os.getcwd(), list(map(os.path.exists, paths))

            before = place()

            def again() -> None:
                check(place() == before, "a save lacks steps: call store.barrier() before it")
                method(self, *args, **kwargs)

            _since_last_step[method, id(self), repr(args), repr(kwargs)] = again
        return result

    return cast(F, save)
