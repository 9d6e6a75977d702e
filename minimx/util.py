"""How shapes are read, and facts about the GPUs."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

from .base.modes import mode_scope, modes
from .context import gpu_memory_info as get_gpu_memory, num_gpus as get_gpu_count

__all__ = [
    "get_gpu_count",
    "get_gpu_memory",
    "is_np_array",
    "is_np_shape",
    "np_shape",
    "set_np_shape",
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
