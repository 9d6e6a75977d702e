"""The JSON file of `Block.save`: the tree of a block's children, with the keys that they have.

Saved parameters are named by those keys. Where they are made from automatic names, a block that
is built again has others, so `load` gives it the saved ones.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..base.errors import MXNetError, check
from ..files.access import atomic_writer, read_text

if TYPE_CHECKING:
    from .base import Block


def _label(block: Block, numbers: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(numbers)}"


def _outline(block: Block, numbers: Iterator[int]) -> dict[str, Any]:
    label = _label(block, numbers)
    record = {
        "orig_name": block.name,
        "hybridized": False,  # to MXNet it promises a stored graph
        "active": getattr(block, "_active", False),
        "children": {child.name: key for key, child in block._children.items()},
    }
    for child in block._children.values():
        record |= _outline(child, numbers)
    return {label: record}


def write_outline(path: str, root: Block) -> None:
    """Save the tree of a block's children as JSON."""
    with atomic_writer(path) as file:
        file.write(json.dumps(_outline(root, itertools.count())).encode())


def _matched(block: Block, parent: Any, numbers: Iterator[int]) -> Iterator[tuple[Block, Any]]:
    label = _label(block, numbers)
    record = parent.get(label) if isinstance(parent, dict) else None
    fits = isinstance(record, dict) and isinstance(record.get("children"), dict)
    check(fits, f"the saved model has no {label} in the place of {block.name}")
    yield block, record
    for child in block._children.values():
        yield from _matched(child, record, numbers)


def follow_outline(path: str, root: Block) -> None:
    """Give the blocks their saved keys, and hybridize those that were. They are traced anew."""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise MXNetError(f"cannot load {path}: this is not JSON: {error}") from None
    for block, record in list(_matched(root, document, itertools.count())):
        keys = dict.fromkeys(map(str, record["children"].values()))
        if len(keys) == len(block._children):  # children of one name have only one entry
            block._children = type(block._children)(zip(keys, block._children.values()))
        if record.get("hybridized") or record.get("active"):
            block.hybridize()
