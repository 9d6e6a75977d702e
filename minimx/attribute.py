"""Attributes for all the symbols made in a scope."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from .base.errors import check_argument

__all__ = ["AttrScope"]


class AttrScope:
    """In a `with` block, every new symbol gets these attributes, unless it has its own."""

    def __init__(self, **attributes: str) -> None:
        for name, value in attributes.items():
            check_argument(isinstance(value, str), f"the attribute {name} must be a string")
        self._attributes = attributes

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        return {**self._attributes, **(attr or {})}

    def __enter__(self) -> AttrScope:
        _scopes.entered.append(AttrScope(**current().get(self._attributes)))
        return self

    def __exit__(self, *error: object) -> None:
        _scopes.entered.pop()


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.entered = [AttrScope()]


_scopes = _Scopes()


def current() -> AttrScope:
    return _scopes.entered[-1]
