"""Tables in text files, as people and spreadsheets save them: `.idx`, `.lst` and CSV."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..base.errors import MXNetError
from .access import Path, read_text

T = TypeVar("T")


def read_rows(path: Path, parse: Callable[[str], T]) -> Iterator[T]:
    """Each line that is not blank, parsed. A `ValueError` is reported with its line."""
    lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for line_number, line in enumerate(lines, 1):
        if line.strip(' \t,;"\x1a'):
            try:
                yield parse(line.strip())
            except ValueError as error:
                raise MXNetError(f"{os.fspath(path)}, line {line_number}: {error}") from None


def fields(line: str) -> list[str]:
    """Split at tabs, or else at semicolons, commas or spaces. Quotes are taken off."""
    separator = next((mark for mark in "\t;," if mark in line), None)
    cells = [cell.strip().strip('"') for cell in line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def number(text: str) -> float:
    try:
        return float(text.replace("_", " "))  # Python would read 1_000
    except ValueError:
        is_word = any(letter.isalpha() for letter in text)
        cause = "a header must be removed" if is_word else "write numbers as in 1234.5"
        raise ValueError(f"{text!r:.40} is not a number; {cause}") from None
