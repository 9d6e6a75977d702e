"""Tables in text files, as people and spreadsheets save them: `.idx`, `.lst` and CSV."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.dtypes import DType
from ..base.errors import MXNetError
from .access import Path, read_text

_NUMBER = re.compile(r"\W*\d(?!\d* [a-z]{4})", re.I)  # its start, but not that of "2024 results"
# What programs write in the place of a number. #REF! is one of a spreadsheet's errors.
_STAND_IN = re.compile(r"\W*((nan|inf|infinity|n/?a|null|none|true|false)\b|#\S+[!?])", re.I)
_LETTER = re.compile(r"[^\W\d_]")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)|\b(0|\d{4,}),")  # one that cannot group thousands


class Row(NamedTuple):
    line: int
    text: str

    @property
    def is_empty(self) -> bool:
        return not self.text.strip(' \t,;"')

    @property
    def is_heading(self) -> bool:
        """Whether it has a word, and no cell that could be meant as a number."""
        cells = re.split("[\t;,]", self.text)
        if any(map(_NUMBER.match, cells)):
            return False
        return any(_LETTER.search(cell) and not _STAND_IN.match(cell) for cell in cells)


class Table:
    """The rows of a file below its title and header, without blank lines.

    The separator is the first of tab, semicolon, comma and space that the first such row has.
    """

    def __init__(self, path: Path) -> None:
        self.path = os.fspath(path)
        lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a").split("\n")
        self.rows = [Row(line, text) for line, text in enumerate(lines, 1) if text.strip(" ")]
        start, first = 0, ""
        for index, row in enumerate(self.rows):
            if row.is_heading:
                start = index + 1
            elif not row.is_empty:
                first = row.text.strip()
                break
        if start and not first:
            raise self.error(self.rows[0], f"{self.rows[0].text!r:.60} is words, as is every row")
        del self.rows[:start]
        unquoted = re.sub('"[^"]*"', "", first)
        self.separator = next((mark for mark in "\t;, " if mark in unquoted), "")

    def error(self, row: Row, cause: str) -> MXNetError:
        return MXNetError(f"{self.path}, line {row.line}: {cause}")

    def cells(self, row: Row) -> list[str]:
        """Up to the last one that is not empty."""
        separator, text = self.separator or "\t", row.text.strip(" ")
        # MXNet writes tabs and quotes nothing, so there a stray quotation mark is part of a name.
        is_literal = separator == "\t" and any(
            cell.startswith('"') != cell.endswith('"') for cell in text.split("\t")
        )
        try:
            (cells,) = csv.reader(
                [text],
                delimiter=separator,
                quoting=csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL,
                skipinitialspace=separator != "\t",
            )
        except csv.Error as error:
            raise self.error(row, str(error)) from None
        while cells and not cells[-1].strip():
            cells.pop()
        return cells

    def entries(self) -> Iterator[tuple[Row, list[str]]]:
        """The cells of a table whose rows carry their own keys, so an empty row shifts nothing."""
        return ((row, self.cells(row)) for row in self.rows if not row.is_empty)

    def matrix(self, width: int, dtype: DType) -> Any:
        """Rows of `width` numbers. Only their order pairs them with labels, so none may be lost."""
        while self.rows and not self.rows[-1].text.strip(" \t,;"):  # a spreadsheet's unused rows
            self.rows.pop()
        if self.separator != "\t":
            self.rows = [row for row in self.rows if row.text.strip()]
        return self.numbers([self._with_tabs(row, width) for row in self.rows], dtype, width)

    def _with_tabs(self, row: Row, width: int) -> Row:
        if '"' in row.text or "\t" in row.text or self.separator in ("", " "):
            text = "\t".join(self.cells(row))
        else:
            text = row.text.replace(self.separator, "\t").rstrip()
        if not text:
            raise self.error(row, "its values are missing; write nan, or remove the whole sample")
        if (count := text.count("\t") + 1) != width:
            cause = f"{row.text!r:.40} has {count} values, but the shape needs {width}"
            if count < width and row.text.rstrip(" ").endswith((",", ";", "\t", '""')):
                cause = f"value {count + 1} is missing"
            elif count > width and self.separator == ",":
                cause += "; if its commas are decimal marks, write points"
            raise self.error(row, cause)
        return Row(row.line, text)

    def numbers(self, rows: Sequence[Row], dtype: DType, width: int = 1) -> Any:
        """Parse rows with tabs between their cells. A value that `dtype` cannot hold is refused."""
        rows = self._with_points(rows)
        is_integer = dtype.kind in "iu"
        values = self._parsed(rows, np.float64).reshape(-1, width)
        if is_integer and (abs(values) >= 2**53).any():  # hashed ids need all 64 bits
            values = self._parsed(rows, np.longdouble).reshape(-1, width)
        with np.errstate(all="ignore"):
            result = values.astype(dtype)
        if is_integer:
            is_exact = abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)
            is_held = is_exact & (result == values)
        else:
            is_held = np.isfinite(result) == np.isfinite(values)
        if not is_held.all():
            index, column = np.argwhere(~is_held)[0]
            cell = rows[index].text.split("\t")[column]
            raise self.error(rows[index], f"{cell.strip()} has no value in {dtype}")
        return result

    def _with_points(self, rows: Sequence[Row]) -> Sequence[Row]:
        """A comma inside a cell is a decimal mark, unless it may be grouping thousands."""
        commas = [row for row in rows if "," in row.text]
        if not commas:
            return rows
        if point := next((row for row in rows if "." in row.text), None):
            cause = f"a number has a comma, and one in line {point.line} a point"
            raise self.error(commas[0], f"{cause}; use one decimal mark, and none for thousands")
        if self.separator != ";" and not any(_DECIMAL_COMMA.search(row.text) for row in commas):
            cause = "its commas may mark decimals or thousands; write numbers as in 1234.5"
            raise self.error(commas[0], cause)
        return [Row(line, text.replace(",", ".")) for line, text in rows]

    def _parsed(self, rows: Sequence[Row], dtype: Any) -> Any:
        if not rows:
            return np.empty(0, dtype)
        reached = rows[0]

        def texts() -> Iterator[str]:
            nonlocal reached
            for reached in rows:
                yield reached.text or " "  # NumPy would skip an empty line

        try:
            return np.loadtxt(texts(), dtype, delimiter="\t", comments=None)
        except ValueError as error:
            cause = re.sub(r" at row \d+, (column \d+)\.$", r" in \1", str(error))
            if not all(map(str.strip, reached.text.split("\t"))):
                cause = "a value is missing"
            raise self.error(reached, cause) from None
