"""LibSVM's text: a line for each sample, with its label and then `column:value` pairs."""

import array
import math
import os
import re
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import MXNetError
from .access import Path, read_text

_LARGEST = float(np.finfo(np.float32).max)
_PAIR = re.compile(r"[0-9]+:[^\s:]+")
_PAIRS = re.compile(rf"(?:{_PAIR.pattern}(?:\s+|$))*")
_QUERY = re.compile(r"^qid:\S+\s*")  # which groups samples for ranking, and is no feature


class Samples(NamedTuple):
    """The labels, and the features in compressed rows."""

    labels: Any
    values: Any
    columns: Any
    indptr: Any


def _number(text: str, what: str) -> float:
    try:
        number = float(text)
    except ValueError:
        hint = "; write decimals with a point" if "," in text else ""
        raise MXNetError(f"{what} {text!r:.40} is not a number{hint}") from None
    if _LARGEST < abs(number) < math.inf:
        raise MXNetError(f"{what} {text} is too large for float32")
    return number


def _parse(text: str, width: int) -> tuple[float, list[int], list[float]]:
    label, *rest = text.split(None, 1)
    if ":" in label:
        raise MXNetError(f"it starts with {label!r:.40}, where it needs a label without a weight")
    pairs = _QUERY.sub("", "".join(rest))
    if not _PAIRS.fullmatch(pairs):
        wrong = next(pair for pair in pairs.split() if not _PAIR.fullmatch(pair))
        raise MXNetError(f"{wrong!r:.40} is not column:value")
    cells = pairs.replace(":", " ").split()
    columns = list(map(int, cells[::2]))
    if (last := max(columns, default=0)) >= width:
        hint = "; columns count from 0" if last == width else ""
        raise MXNetError(f"it has column {last}, but the shape has only {width}{hint}")
    if len(set(columns)) < len(columns):
        raise MXNetError("it has a column twice")
    return _number(label, "the label"), columns, [_number(x, "the value") for x in cells[1::2]]


def read_libsvm(paths: list[Path], width: int) -> Samples:
    """Blank lines and what follows a `#` are passed over."""
    labels, values = array.array("f"), array.array("f")
    columns, indptr = array.array("q"), array.array("q", [0])
    for path in paths:
        lines = re.split("\r\n|\r|\n", read_text(path).rstrip("\x1a"))
        for number, line in enumerate(lines, 1):
            if text := line.partition("#")[0].strip():
                try:
                    label, own_columns, own_values = _parse(text, width)
                except (MXNetError, ValueError) as error:
                    raise MXNetError(f"{os.fspath(path)}, line {number}: {error}") from None
                labels.append(label)
                columns.extend(own_columns)
                values.extend(own_values)
                indptr.append(len(columns))
    return Samples(*map(np.asarray, (labels, values, columns, indptr)))
