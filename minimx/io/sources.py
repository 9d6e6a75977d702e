"""Where labelled images come from: record files, and lists of image files."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import recordio
from ..base.dtypes import DType, float32, int64
from ..base.errors import check, check_argument
from ..files.access import Path, read_bytes
from ..files.tables import Row, Table

Listed = tuple[int, Any, str]  # an image's number, its labels and its path
Record = tuple[Any, bytes, str]  # an image's labels, its encoded file, and a name for errors


def read_list(path: Path, dtype: DType = float32) -> list[Listed]:
    """A `.lst` file, with labels of this type."""
    table, keys, labels, spans, names = Table(path), [], list[Row](), [], []
    for row, cells in table.entries():
        if len(cells) < 3:
            cause = f"{row.text!r:.60} is not a number, labels and a path, with tabs between"
            raise table.error(row, cause)
        keys.append(Row(row.line, cells[0]))
        spans.append(slice(len(labels), len(labels) + len(cells) - 2))
        labels += [Row(row.line, cell) for cell in cells[1:-1]]
        names.append(cells[-1])
    numbers, values = table.numbers(keys, int64).ravel(), table.numbers(labels, dtype).ravel()
    return list(zip(numbers.tolist(), (values[span] for span in spans), names))


def share(items: Sequence[Any], num_parts: int, part_index: int) -> Sequence[Any]:
    """One of several nearly equal parts."""
    check_argument(0 <= part_index < num_parts, f"there is no part {part_index} of {num_parts}")
    return items[len(items) * part_index // num_parts : len(items) * (part_index + 1) // num_parts]


def _labels_for(numbers: Sequence[int], listed: Sequence[Listed], records: str) -> list[Any]:
    """The list's labels for records with these numbers; None for those that it lacks."""
    labels: dict[int, Any] = {}
    for number, label, _ in listed:
        known = labels.setdefault(number, label)
        is_same = known is label or np.array_equal(known, label, equal_nan=True)
        check(is_same, f"the list gives the number {number} to images with different labels")
    distinct = set(numbers)
    check(
        len(distinct) == len(numbers) or distinct >= labels.keys(),
        f"records of {records} share a number, so the list cannot tell them apart",
    )
    return [labels.get(number) for number in numbers]


class ImageSource:
    """A sequence of Records. A list beside records replaces their labels.

    Args:
        records, index: The `.rec` and the `.idx` file, or None.
        listed, root: The entries of a list, and the folder that its paths start from.
        part: The number of parts, and the one to read.
        by_key: Whether the list names records by their keys in the index, as for ImageIter.
            Otherwise it names the ids in their headers, where those differ.
    """

    def __init__(
        self,
        records: Path | None,
        index: Path | None,
        listed: Sequence[Listed] | None,
        root: Path | None,
        part: tuple[int, int],
        by_key: bool = False,
    ) -> None:
        check_argument(records or listed is not None, "give a record file or a list of images")
        self._reader: recordio.MXRecordIO | None = None
        self._root, self._is_listed = os.fspath(root or ""), listed is not None
        if records:
            items = self._open(records, index, listed, by_key)
        else:
            items = [(label, name) for _, label, name in listed or ()]
        self._items = share(items, *part)
        check(len(self._items), f"there are no images in {records or 'the list'}")

    def _open(
        self, records: Path, index: Path | None, listed: Sequence[Listed] | None, by_key: bool
    ) -> list[tuple[Any, Any]]:
        """The listed labels and the position of each record."""
        if index:
            self._reader = indexed = recordio.MXIndexedRecordIO(index, records, "r")
            entries = indexed.entries()
            keys, positions = [key for key, _ in entries], [position for _, position in entries]
        else:
            self._reader = recordio.MXRecordIO(records, "r")
            keys, positions = [], list(self._reader.positions())
        if listed is None:
            return [(None, position) for position in positions]
        ids = keys if keys and by_key else [self._reader.id_at(at) for at in positions]
        numbers = keys if len(set(ids)) < len(set(keys)) else ids
        return list(zip(_labels_for(numbers, listed, self._reader.uri), positions))

    def __len__(self) -> int:
        return len(self._items)

    def read_file(self, name: str) -> bytes:
        return read_bytes(os.path.join(self._root, name))

    def __getitem__(self, index: int) -> Record:
        return self.sample(index, self.read_file)

    def sample(self, index: int, read_file: Callable[[str], bytes]) -> Record:
        label, place = self._items[index]
        if self._reader is None:
            return label, read_file(place), os.path.join(self._root, place)
        header, content = recordio.unpack(self._reader.read_at(place)[0] or b"")
        name = f"record {header.id} of {self._reader.uri}"
        check(label is not None or not self._is_listed, f"the list has no labels for {name}")
        return header.label if label is None else label, content, name
