"""Lets a library's own family of classes be registered, and made from names or from JSON."""

import warnings
from collections.abc import Callable
from typing import Any

from .base.class_registry import ClassRegistry
from .base.errors import check_argument

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the registered subclasses, by their names in lower case."""
    return dict(ClassRegistry[Any](base_class, "class").classes)


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """`register(klass, name=None)`. `nickname` is what messages call such a class."""
    registry = ClassRegistry[Any](base_class, nickname)

    def register(klass: type, name: str | None = None) -> type:
        key = (name or klass.__name__).lower()
        if (earlier := registry.classes.get(key, klass)) is not klass:
            warnings.warn(f"the {nickname} {key!r} was {earlier}, and is now {klass}", stacklevel=2)
        return registry.register(klass, name)

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """`alias(*names)`, which gives a decorator that registers a class under these names."""
    register = get_register_func(base_class, nickname)

    def alias(*names: str) -> Callable[[type], type]:
        def decorate(klass: type) -> type:
            for name in names:
                register(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """`create(name, *args, **kwargs)`. The name may also be given under the keyword `nickname`."""
    registry = ClassRegistry[Any](base_class, nickname)

    def create(*args: Any, **kwargs: Any) -> Any:
        check_argument(args or nickname in kwargs, f"say which {nickname} to create")
        name, *rest = args or [kwargs.pop(nickname)]
        return registry.create(name, *rest, **kwargs)

    return create
