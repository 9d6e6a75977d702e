"""How shapes are read, environment variables, and facts about the GPUs."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar

from .base.modes import mode_scope, modes
from .base.unsupported import missing
from .context import gpu_memory_info as get_gpu_memory, num_gpus as get_gpu_count

__all__ = [
    "get_gpu_count",
    "get_gpu_memory",
    "getenv",
    "is_np_array",
    "is_np_shape",
    "np_shape",
    "set_np_shape",
    "setenv",
    "use_np",
    "use_np_shape",
]

P = ParamSpec("P")
R = TypeVar("R")


def np_shape(active: bool = True) -> AbstractContextManager[None]:
    """A scope in which a result may have no axes, 0 is always an empty size, and -1 is unknown.

    Outside it, a scalar result has shape (1,), and a 0 in a symbol's shape is unknown.
    """
    return mode_scope(np_shape=bool(active))


def set_np_shape(active: bool) -> bool:
    """Set what `np_shape` sets, and return what it was."""
    before, modes.np_shape = modes.np_shape, bool(active)
    return before


def is_np_shape() -> bool:
    return modes.np_shape


def is_np_array() -> bool:
    """Always false, since there is no `mx.np`."""
    return False


def use_np_shape(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function, or each method of a class, to run under `np_shape`."""
    if isinstance(function, type):
        for name, method in inspect.getmembers_static(function, inspect.isfunction):
            setattr(function, name, use_np_shape(method))
        return function

    @functools.wraps(function)
    def scoped(*args: P.args, **kwargs: P.kwargs) -> R:
        with np_shape():
            return function(*args, **kwargs)

    return scoped


def use_np(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function or class as needing `mx.np`: calling it raises, but its file imports."""

    @functools.wraps(function, updated=())
    def refuse(*args: Any, **kwargs: Any) -> R:
        raise missing(__package__, "np")

    if isinstance(function, type):
        return type(function)(function.__name__, (function,), {"__init__": refuse})
    return refuse


def getenv(name: str) -> str | None:
    """An environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None unset it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
