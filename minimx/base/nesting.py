"""Lists of lists, taken apart into their leaves and put together again."""

from collections.abc import Iterator
from typing import Any


def leaves(nested: Any) -> list[Any]:
    """All that is no list or tuple, in order. None counts as an empty list."""
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in leaves(item)]
    return [] if nested is None else [nested]


def nested_like(pattern: Any, items: Iterator[Any]) -> Any:
    """Lists nested as the pattern's are, with the next items in the place of its leaves."""
    if isinstance(pattern, list | tuple):
        return [nested_like(part, items) for part in pattern]
    return [] if pattern is None else next(items)
