"""`.idx` files: a key and the position of its record on each line."""

from collections.abc import Callable
from typing import Any

from ..base.dtypes import int64
from .access import Path
from .tables import Row, Table


def read_index(path: Path, key_type: Callable[[str], Any]) -> list[tuple[Any, int]]:
    table, keys, positions = Table(path), [], []
    for row, cells in table.entries():
        try:
            key, position = cells
            # A spreadsheet may save the key 7 as 7.0.
            keys.append(key_type(key.removesuffix(".0") if key_type is int else key))
        except ValueError:
            raise table.error(row, f"{row.text!r:.60} is not a key and a position") from None
        positions.append(Row(row.line, position))
    return list(zip(keys, table.numbers(positions, int64).ravel().tolist()))
