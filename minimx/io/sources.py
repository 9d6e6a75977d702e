"""Where labelled images come from: record files, and lists of image files."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import recordio
from ..base.errors import check, check_argument
from ..files import tables
from ..files.access import Path, read_bytes

Listed = tuple[int, Any, str]  # an image's number, its labels and its path


def _listed(line: str) -> Listed:
    cells = tables.fields(line)
    if len(cells) < 3:
        raise ValueError(f"{line!r:.60} is not a number, labels and a path, with tabs between")
    key, *labels = map(tables.number, cells[:-1])
    return int(key), np.array(labels, "float32"), cells[-1]


def read_list(path: Path) -> list[Listed]:
    return list(tables.read_rows(path, _listed))


def share(items: Sequence[Any], num_parts: int, part_index: int) -> Sequence[Any]:
    """One of several nearly equal parts."""
    check_argument(0 <= part_index < num_parts, f"there is no part {part_index} of {num_parts}")
    return items[len(items) * part_index // num_parts : len(items) * (part_index + 1) // num_parts]


class ImageSource:
    """A sequence of (labels, encoded image, name). A list beside records replaces their labels."""

    def __init__(
        self,
        records: Path | None,
        index: Path | None,
        listed: Sequence[Listed] | None,
        root: Path | None,
        part: tuple[int, int],
    ) -> None:
        check_argument(records or listed is not None, "give a record file or a list of images")
        self._reader: recordio.MXRecordIO | None = None
        self._labels = {key: label for key, label, _ in listed or ()}
        self._root, items = os.fspath(root or ""), list[Any](listed or ())
        if records and index:
            self._reader = indexed = recordio.MXIndexedRecordIO(index, records, "r")
            items = [indexed.idx[key] for key in indexed.keys]
        elif records:
            self._reader = recordio.MXRecordIO(records, "r")
            items = list(self._reader.positions())
        self._items = share(items, *part)
        check(len(self._items), f"there are no images in {records or 'the list'}")

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> tuple[Any, bytes, str]:
        if self._reader is None:
            _, label, name = self._items[index]
            path = os.path.join(self._root, name)
            return label, read_bytes(path), path
        header, content = recordio.unpack(self._reader.read_at(self._items[index])[0] or b"")
        name = f"record {header.id} of {self._reader.uri}"
        check(not self._labels or header.id in self._labels, f"the list has no labels for {name}")
        return self._labels.get(header.id, header.label), content, name
