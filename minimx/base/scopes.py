"""What `with` blocks make current: a context, a name manager, or attributes for symbols."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Scopes(threading.local, Generic[T]):
    """Each thread's stack of what it has entered. As a class's attribute, it reads as the top."""

    def __init__(self, make_outermost: Callable[[], T]) -> None:
        self.entered = [make_outermost()]

    def __get__(self, instance: object, owner: type) -> T:
        return self.entered[-1]


class HasScopes(type):
    """Lets a script assign to such an attribute, as in `Context.default_ctx = mx.gpu()`."""

    def __setattr__(cls, name: str, value: Any) -> None:
        if isinstance(scopes := vars(cls).get(name), Scopes):
            scopes.entered[-1] = value
        else:
            super().__setattr__(name, value)
