"""Attributes for all the symbols made in a scope."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .base.attributes import to_text
from .base.errors import check_argument
from .base.scopes import HasScopes, Scopes

__all__ = ["AttrScope"]


def _as_text(value: Any) -> str:
    """An initializer has a form from which it can be made again."""
    is_initializer = hasattr(value, "dumps") and not isinstance(value, np.ndarray | np.generic)
    return str(value.dumps()) if is_initializer else to_text(value)


class AttrScope(metaclass=HasScopes):
    """In a `with` block, every new symbol gets these attributes, unless it has its own.

    The keywords are the attributes, as strings: `AttrScope(lr_mult="0")`. Scopes nest, and the
    inner one wins. `AttrScope.current` is the thread's innermost.
    """

    current: ClassVar[Scopes[AttrScope]]
    _subgraph_names: ClassVar[Counter[str]] = Counter()  # how many loop bodies have had each name

    def __init__(self, **attributes: str) -> None:
        for name, value in attributes.items():
            check_argument(isinstance(value, str), f"the attribute {name} must be a string")
        self._attributes = attributes

    def get(self, attr: Mapping[str, Any] | None) -> dict[str, str]:
        """The scope's attributes and those in the dict `attr`, as the text that a file holds."""
        return self._attributes | {name: _as_text(value) for name, value in (attr or {}).items()}

    def __enter__(self) -> AttrScope:
        _scopes.entered.append(AttrScope(**current().get(self._attributes)))
        return self

    def __exit__(self, *error: object) -> None:
        _scopes.entered.pop()


AttrScope.current = _scopes = Scopes(AttrScope)


def current() -> AttrScope:
    """This thread's innermost scope, with the attributes of those around it."""
    return _scopes.entered[-1]
