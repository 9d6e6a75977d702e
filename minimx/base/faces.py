"""Where code that is written in `mx.nd` meets callers who use `mx.np`.

Layers, losses and initializers are written once, for NDArrays and Symbols. `in_nd` converts their
arguments and results, which costs no copy and no node, so both faces run the same graphs.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from .errors import ArgumentTypeError
from .modes import mode_scope, modes

F = TypeVar("F", bound=Callable[..., Any])

_CONTAINERS = {list, tuple, dict}


def in_face(nested: Any, is_numpy: bool) -> Any:
    """The same lists, tuples and dicts, with each array or symbol as one of `mx.np`, or not."""
    if type(nested) is dict:
        return {key: in_face(item, is_numpy) for key, item in nested.items()}
    if type(nested) in _CONTAINERS:
        return type(nested)([in_face(item, is_numpy) for item in nested])
    if getattr(type(nested), "is_numpy", is_numpy) == is_numpy:
        return nested
    return nested.as_np_ndarray() if is_numpy else nested.as_nd_ndarray()


def in_current_face(nested: Any) -> Any:
    """For new arrays, whose kind no argument decides."""
    return in_face(nested, True) if modes.np_array else nested


def holds(items: Iterable[Any], is_numpy: bool) -> bool:
    """Whether there is an array or a symbol of this face among nested lists."""
    for item in items:
        if getattr(type(item), "is_numpy", None) is is_numpy:
            return True
        if type(item) in (list, tuple) and holds(item, is_numpy):
            return True
    return False


def in_nd(function: F, may_mix: bool = True) -> F:
    """Let a function of NDArrays take those of `mx.np`, and give them then or under `set_np`."""

    @functools.wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        if not (modes.np_array or holds(args, True) or (kwargs and holds(kwargs.values(), True))):
            return function(*args, **kwargs)
        if not may_mix and holds(args, False):
            raise ArgumentTypeError(
                "it got an array of mx.nd beside those of mx.np, or under set_np: "
                "convert that with as_np_ndarray(), or the others with as_nd_ndarray()"
            )
        with mode_scope(np_array=False, np_caller=True):
            result = function(*in_face(args, False), **in_face(kwargs, False))
        return in_face(result, True)

    return cast(F, converting)


def in_np(function: Callable[..., Any], *args: Any) -> Any:
    """From inside `in_nd`, call what may be the user's own code again."""
    with mode_scope(np_array=True, np_caller=False):
        result = function(*in_face(args, True))
    return in_face(result, False)


def is_built_in(definition: Any) -> bool:
    """Whether a class or a function is the package's own, and so is written in `mx.nd`."""
    return str(getattr(definition, "__module__", "")).startswith("minimx.")


def write_in_nd(cls: type, *methods: str, may_mix: bool = True) -> None:
    """Apply `in_nd` to those of the methods that a built-in class defines itself."""
    if is_built_in(cls):
        for name in vars(cls).keys() & methods:
            setattr(cls, name, in_nd(vars(cls)[name], may_mix))
