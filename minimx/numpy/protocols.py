"""NumPy's own functions, given arrays of `mx.np`, call the functions of `mx.np`."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.dtypes import CODES
from ..base.errors import check_argument, warn_once
from ..base.modes import modes
from ..context import Context
from ..ndarray import NDArray
from .creation import array
from .operands import beside


def counterpart(path: str) -> Any:
    """The function of `mx.np` with a name such as "linalg.norm", or None."""
    found: Any = importlib.import_module("minimx.numpy")
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_mapped(convert, item) for item in value)
    return convert(value)


def _on_host(path: str, function: Any, like: NDArray, args: Any, kwargs: dict[str, Any]) -> Any:
    """Let NumPy compute a function that `mx.np` lacks, unless a gradient or a write is lost."""
    check_argument(not modes.recording, f"mx.np has no {path}, and NumPy's would lose the gradient")
    writes = path.endswith((".at", "copyto", "put", "place", "putmask", "fill_diagonal"))
    target = args[0] if writes and args else kwargs.get("out")
    check_argument(
        not isinstance(target, NDArray), f"mx.np has no {path}; NumPy's writes to a copy"
    )
    warn_once(f"mx.np has no {path}, so NumPy computes it on the host, without a gradient")
    return call_numpy(function, like.context, args, kwargs, target)


def call_numpy(
    function: Any, ctx: Context | None, args: Any, kwargs: dict[str, Any], target: Any = None
) -> Any:
    """Call a function of NumPy on copies of our arrays. Its results but `target` go to `ctx`."""

    def leave(x: Any) -> Any:
        return x.asnumpy() if isinstance(x, NDArray) else x

    def enter(x: Any) -> Any:
        is_known = isinstance(x, np.ndarray) and x.dtype.name in CODES and x is not target
        return array(x, ctx=ctx) if is_known else x

    named = {name: _mapped(leave, value) for name, value in kwargs.items()}
    return _mapped(enter, function(*_mapped(leave, args), **named))


def array_function(self: NDArray, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    path = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    if ours := counterpart(path):
        return ours(*args, **kwargs)
    return _on_host(path, function, self, args, kwargs)


def array_ufunc(self: NDArray, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if len(kwargs.get("out", ())) == 1:
        (kwargs["out"],) = kwargs["out"]
    path = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if not (ours := counterpart(path)):
        return _on_host(path, getattr(ufunc, method), self, inputs, kwargs)
    inputs = tuple(beside(x, self) for x in inputs)
    if isinstance(kwargs.get("out"), np.ndarray):  # as in `host += ours`
        out = kwargs.pop("out")
        np.copyto(out, ours(*inputs, **kwargs).asnumpy())
        return out
    return ours(*inputs, **kwargs)
