"""Where code that is written in `mx.nd` meets callers who use `mx.np`.

Layers, losses and initializers are written once, for NDArrays and Symbols. `in_nd` converts their
arguments and results, which costs no copy and no node, so both faces run the same graphs.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from .errors import ArgumentTypeError
from .modes import modes

F = TypeVar("F", bound=Callable[..., Any])


@functools.lru_cache(256)
def _face_of(kind: Any) -> bool | None:
    """Whether a class of arrays or symbols is one of `mx.np`; None for any other class."""
    return getattr(kind, "is_numpy", None)


def in_face(nested: Any, is_numpy: bool) -> Any:
    """The same lists, tuples and dicts, with each array or symbol as one of `mx.np`, or not."""
    kind: Any = type(nested)
    if kind is tuple or kind is list:
        return kind([in_face(item, is_numpy) for item in nested])
    if kind is dict:
        return {key: in_face(item, is_numpy) for key, item in nested.items()}
    if _face_of(kind) in (is_numpy, None):
        return nested
    return nested.as_np_ndarray() if is_numpy else nested.as_nd_ndarray()


def in_current_face(nested: Any) -> Any:
    """New arrays as those of `mx.np` under `set_np`, and otherwise as they are."""
    return in_face(nested, True) if modes.np_array else nested


def holds(items: Iterable[Any], is_numpy: bool) -> bool:
    """Whether there is an array or a symbol of this face among nested lists."""
    for item in items:
        kind: Any = type(item)
        if _face_of(kind) is is_numpy:
            return True
        if kind in (list, tuple) and holds(item, is_numpy):
            return True
    return False


def in_nd(function: F, may_mix: bool = True) -> F:
    """Let a function of NDArrays take arrays of `mx.np`.

    Its results are then arrays of `mx.np`, as they are under `set_np`. Without `may_mix`, it
    refuses a call with both kinds.
    """

    @functools.wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        if not (modes.np_array or holds(args, True) or (kwargs and holds(kwargs.values(), True))):
            return function(*args, **kwargs)
        if not may_mix and holds(args, False):
            raise ArgumentTypeError(
                "it got an array of mx.nd beside those of mx.np, or under set_np: "
                "convert that with as_np_ndarray(), or the others with as_nd_ndarray()"
            )
        return _call_in(False, function, args, kwargs)

    return cast(F, converting)


def in_np(function: Callable[..., Any], *args: Any) -> Any:
    """From inside `in_nd`, call what may be the user's own code again."""
    return _call_in(True, function, args, {})


def _call_in(is_numpy: bool, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a function of one face from the other."""
    flags = modes.__dict__  # `mode_scope` would take as long as a small layer
    before = flags["np_array"], flags["np_caller"]
    try:
        flags["np_array"], flags["np_caller"] = is_numpy, not is_numpy
        result = function(*[in_face(x, is_numpy) for x in args], **in_face(kwargs, is_numpy))
    finally:
        flags["np_array"], flags["np_caller"] = before
    return in_face(result, not is_numpy)


def is_built_in(definition: Any) -> bool:
    """Whether a class or a function is the package's own, and so is written in `mx.nd`."""
    return str(getattr(definition, "__module__", "")).startswith("minimx.")


def write_in_nd(cls: type, *methods: str, may_mix: bool = True) -> None:
    """Apply `in_nd` to those of the methods that a built-in class defines itself."""
    if is_built_in(cls):
        for name in vars(cls).keys() & methods:
            setattr(cls, name, in_nd(vars(cls)[name], may_mix))
