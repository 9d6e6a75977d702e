"""Word vectors as text: on each line a token and its numbers."""

import codecs
import io
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..base.errors import PreconditionError, check_precondition
from .access import Path, open_to_read, read_text


def read_vectors(path: Path, separator: str, encoding: str) -> dict[str, Any]:
    """Each token's vector in float32. Such files run to gigabytes, so UTF-8 is read by line."""
    is_default = codecs.lookup(encoding).name == "utf-8"
    try:
        with io.TextIOWrapper(open_to_read(path), "utf-8-sig" if is_default else encoding) as lines:
            return _parse(lines, separator, os.fspath(path))
    except UnicodeDecodeError as error:
        check_precondition(is_default, f"{os.fspath(path)} is not in {encoding}: {error}")
        return _parse(io.StringIO(read_text(path), newline=None), separator, os.fspath(path))


def _parse(lines: Iterable[str], separator: str, path: str) -> dict[str, Any]:
    vectors: dict[str, Any] = {}
    width = 0
    for number, line in enumerate(lines, 1):
        if not line.strip(f" \t\n\x1a{separator}"):
            continue
        token, *cells = line.rstrip().split(separator)
        place = f"{path}, line {number}"
        check_precondition(cells, f"{place}: there is no {separator!r} after the token")
        if len(cells) == 1 and not vectors:
            continue  # fastText's header: the number of tokens, and their width
        width = width or len(cells)
        check_precondition(len(cells) == width, f"{place}: {len(cells)} numbers, not {width}")
        if token in vectors:
            warnings.warn(f"{place}: {token!r} has a vector already, which is kept", stacklevel=2)
            continue
        try:
            with np.errstate(over="raise"):
                vectors[token] = np.array(cells, np.float32)
        except (ValueError, FloatingPointError) as error:
            raise PreconditionError(f"{place}: {error}") from None
    check_precondition(vectors, f"{path} has no vectors of two numbers or more")
    return vectors
