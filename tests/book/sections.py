"""The MXNet code in the Markdown of Dive into Deep Learning, as the book's own build selects it."""

import re
from pathlib import Path
from typing import NamedTuple

FRAMEWORK = "mxnet"
_CELL = re.compile(r"^```\{\.python \.input[^}]*\}\n(.*?)^```", re.MULTILINE | re.DOTALL)
_TAB = re.compile(r"^(?:%%tab|#@tab) (.*)$", re.MULTILINE)
_FOR_NOTEBOOKS = re.compile(r"^([%!].*|tab\.interact_select\(.*)$", re.MULTILINE)


class Cell(NamedTuple):
    line: int
    code: str


class Tab:
    """What the cells call `tab`."""

    @staticmethod
    def selected(*frameworks):
        return any(FRAMEWORK in names for names in frameworks)


def cells_of(path: Path) -> list[Cell]:
    """A cell without a tab is PyTorch's. Lines that speak to Jupyter become empty."""
    text, cells = path.read_text(encoding="utf-8"), []
    for match in _CELL.finditer(text):
        tab = _TAB.search(match[1])
        if tab and {FRAMEWORK, "all"} & set(re.findall(r"\w+", tab[1])):
            cells.append(
                Cell(text.count("\n", 0, match.start(1)), _FOR_NOTEBOOKS.sub("", match[1]))
            )
    return cells


def sections_of(book: Path) -> list[str]:
    """The paths of those that import MXNet, or the book's package for it."""
    return [
        path.relative_to(book).as_posix()
        for path in sorted(book.glob("chapter_*/*.md"))
        if any(
            re.search(f"import.* {FRAMEWORK}|from {FRAMEWORK}", cell.code)
            for cell in cells_of(path)
        )
    ]
