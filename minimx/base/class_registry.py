"""Classes that scripts name by string: optimizers, initializers and metrics."""

import json
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .errors import ArgumentError, check_argument, suggestion

T = TypeVar("T")
C = TypeVar("C", bound=type)

_TABLES: dict[type, dict[str, Any]] = {}


class ClassRegistry(Generic[T]):
    """Names are matched whatever their case. A later class takes over an earlier one's name.

    The registries of one base class share their names.
    """

    def __init__(self, base: type[T], noun: str) -> None:
        self._base, self._noun = base, noun
        self.classes: dict[str, type[T]] = _TABLES.setdefault(base, {})

    def register(self, klass: C, name: str | None = None) -> C:
        """Make a class known by its own name, or by another."""
        check_argument(issubclass(klass, self._base), f"{klass} is no {self._base.__name__}")
        self.classes[(name or klass.__name__).lower()] = klass
        return klass

    def alias(self, *names: str) -> Callable[[C], C]:
        """A decorator that makes a class known by its own name and by these."""

        def register(klass: C) -> C:
            for name in (None, *names):
                self.register(klass, name)
            return klass

        return register

    def create(self, name: Any, /, *args: Any, **kwargs: Any) -> T:
        """An instance, from itself, a name, a configuration dict, or the JSON of `dumps`."""
        if isinstance(name, self._base):
            check_argument(not (args or kwargs), f"this {self._noun} has already been made")
            return name
        if isinstance(name, str) and name.startswith(("[", "{")):
            try:
                name = json.loads(name)
            except ValueError as error:
                raise ArgumentError(f"the {self._noun} {name!r} is not JSON: {error}") from None
        if isinstance(name, dict):
            kwargs = name | kwargs
            name = kwargs.pop(self._noun, None)
        elif isinstance(name, list):
            name, kwargs = name[0], name[1] | kwargs
        if not isinstance(name, str) or name.lower() not in self.classes:
            hint = suggestion(name, self.classes) or f"; there are {', '.join(self.classes)}"
            raise ArgumentError(f"there is no {self._noun} {name!r}{hint}")
        return self.classes[name.lower()](*args, **kwargs)
