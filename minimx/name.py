"""How symbols get a name when they are given none."""

from __future__ import annotations

from typing import ClassVar

from .base.scopes import HasScopes, Scopes

__all__ = ["NameManager", "Prefix"]


class NameManager(metaclass=HasScopes):
    """Numbers the symbols of each operator: fullyconnected0, fullyconnected1, ...

    In a `with` block, counting starts again. `NameManager.current` is the thread's innermost.
    """

    current: ClassVar[Scopes[NameManager]]

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, and otherwise `hint` with its next number."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"

    def __enter__(self) -> NameManager:
        _scopes.entered.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _scopes.entered.pop()


class Prefix(NameManager):
    """A NameManager that puts `prefix` before every name, given ones too."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        """The prefix, and then `name`, or `hint` with its next number."""
        return self._prefix + super().get(name, hint)


NameManager.current = _scopes = Scopes(NameManager)


def current() -> NameManager:
    """This thread's innermost NameManager."""
    return _scopes.entered[-1]
