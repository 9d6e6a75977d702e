"""Arguments that may be one item or several."""

from typing import Any


def as_list(items: Any) -> list[Any]:
    """A list or tuple as a list, None as an empty one, and anything else as a list of one."""
    if isinstance(items, (list, tuple)):
        return list(items)
    return [] if items is None else [items]
