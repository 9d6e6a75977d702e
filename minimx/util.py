"""The switches for NumPy's shapes and arrays, environment variables, and facts about the GPUs."""

import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from .backends import driver
from .base.errors import ArgumentTypeError, check_argument
from .base.modes import mode_scope, modes
from .context import (
    Context,
    device_of,
    gpu_memory_info,
    num_gpus as get_gpu_count,
)

__all__ = [
    "get_cuda_compute_capability",
    "get_gpu_count",
    "get_gpu_memory",
    "getenv",
    "is_np_array",
    "is_np_shape",
    "np_array",
    "np_shape",
    "reset_np",
    "set_np",
    "set_np_shape",
    "setenv",
    "use_np",
    "use_np_array",
    "use_np_shape",
]

T = TypeVar("T", bound=Callable[..., Any])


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
    """Whether this thread is under `np_shape`."""
    return modes.np_shape


def np_array(active: bool = True) -> AbstractContextManager[None]:
    """A scope in which Gluon's parameters, layers and data have the arrays of `mx.np`."""
    return mode_scope(np_array=bool(active))


def is_np_array() -> bool:
    """Whether this thread is under `np_array`."""
    return modes.np_array


def set_np(shape: bool = True, array: bool = True) -> None:
    """Set what `np_shape` and `np_array` set, for this thread."""
    check_argument(shape or not array, "the arrays of mx.np need NumPy's shapes: pass shape=True")
    modes.np_shape, modes.np_array = bool(shape), bool(array)


def reset_np() -> None:
    """Undo `set_np`."""
    set_np(shape=False, array=False)


def _scoped(target: T, **flags: bool) -> T:
    if isinstance(target, type):
        for name, method in inspect.getmembers_static(target, inspect.isfunction):
            setattr(target, name, _scoped(method, **flags))
        return target
    if not callable(target):
        raise ArgumentTypeError(f"only a function or a class can be decorated, not {target!r:.40}")
    return mode_scope(**flags)(target)


def use_np_shape(func: T) -> T:
    """Decorate a function, or each method of a class, to run under `np_shape`."""
    return _scoped(func, np_shape=True)


def use_np_array(func: T) -> T:
    """Decorate a function, or each method of a class, to run under `np_array`."""
    return _scoped(func, np_array=True)


def use_np(function: T) -> T:
    """Decorate a function, or each method of a class, to run as after `set_np`."""
    return _scoped(function, np_shape=True, np_array=True)


def get_gpu_memory(gpu_dev_id: int = 0) -> tuple[int, int]:
    """A GPU's free and total memory, in bytes."""
    return gpu_memory_info(gpu_dev_id)


def get_cuda_compute_capability(ctx: Context) -> int:
    """A GPU's architecture as a number, such as 90 for sm_90."""
    check_argument(ctx.device_type == "gpu", f"{ctx} is not a GPU")
    device_of(ctx).activate()
    return driver.capability()


def getenv(name: str) -> str | None:
    """An environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None unset it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
