"""The package's error, and ways to raise it clearly."""

import difflib
import importlib
import linecache
import sys
import traceback
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

_warned: set[str] = set()


class MXNetError(RuntimeError):
    """Raised for a call, a graph or a file that cannot be honoured."""


class ArgumentError(MXNetError, ValueError):
    """A bad value, where MXNet raises `ValueError`. Either name catches it."""


class ArgumentTypeError(MXNetError, TypeError):
    """A value of the wrong kind, where MXNet raises `TypeError`."""


class OutOfRangeError(MXNetError, IndexError):
    """An index that an axis does not have, where MXNet raises `IndexError`."""


class PreconditionError(ArgumentError, AssertionError):
    """A bad value, where MXNet has an `assert`."""


class UsageError(MXNetError, UserWarning):
    """A call out of turn, where MXNet raises `UserWarning`."""


class AnomalyError(MXNetError, FloatingPointError):
    """A NaN or an infinity, found under `autograd.detect_anomaly`."""


def check(condition: object, message: str) -> None:
    """Raise `MXNetError` with the message unless the condition holds."""
    if not condition:
        raise MXNetError(message)


def check_argument(condition: object, message: str) -> None:
    """Like `check`, for the places where MXNet scripts catch `ValueError`."""
    if not condition:
        raise ArgumentError(message)


def check_precondition(condition: object, message: str) -> None:
    """Like `check`, for the places where MXNet scripts catch `AssertionError`."""
    if not condition:
        raise PreconditionError(message)


def suggestion(name: object, known: Iterable[str]) -> str:
    """A hint to append to an error about a misspelt name; empty if nothing comes close."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""


def printable(text: object) -> str:
    """A name from a file, which cannot then move a terminal's cursor or start a new line."""
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in str(text)
    )


def users_line() -> str:
    """The innermost line on the stack that is neither ours nor NumPy's."""
    for frame, number in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("minimx", "numpy"):
            path = frame.f_code.co_filename
            return f"{path}, line {number}: {linecache.getline(path, number).strip()}"
    return ""


def import_extra(module: str, extra: str) -> Any:
    """A library that only one feature needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MXNetError(f'{error}: install minimx with the extra "{extra}"') from None


def warn_once(message: str) -> None:
    """Give a RuntimeWarning, unless this process has given the same one."""
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
