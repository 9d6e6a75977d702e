"""Operator attributes: from a Python value or MXNet's text to a typed value, and back.

The annotation of a parameter decides how it is read. Text is parsed, never evaluated.
"""

import math
import numbers
import types
import typing
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from .dtypes import CODES, as_dtype, from_code
from .errors import ArgumentError, MXNetError, suggestion

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Between:
    """Inclusive bounds, for use in `Annotated`."""

    least: float
    most: float = math.inf

    def __str__(self) -> str:
        if self.most == math.inf:
            return f"at least {self.least}"
        return f"from {self.least} to {self.most}"


Shape: TypeAlias = tuple[int, ...]
Positive: TypeAlias = Annotated[int, Between(1)]
Few: TypeAlias = Annotated[int, Between(1, 4096)]  # a count that a graph's size grows with
NonNegative: TypeAlias = Annotated[int, Between(0)]
Probability: TypeAlias = Annotated[float, Between(0, 1)]


def parse(annotation: Any, given: Any) -> Any:
    """`given` as a value of the annotated type."""
    try:
        return _parse(annotation, _unboxed(given))
    except (ValueError, TypeError, OverflowError):
        choices = [c for part in _parts(annotation) for c in typing.get_args(part)]
        hint = suggestion(given, [choice for choice in choices if isinstance(choice, str)])
        raise MXNetError(f"must be {describe(annotation)}, not {given!r:.80}{hint}") from None


def parse_argument(name: str, annotation: Any, given: Any) -> Any:
    """Like `parse`, with an error that names the argument."""
    try:
        return parse(annotation, given)
    except MXNetError as error:
        raise ArgumentError(f"{name} {error}") from None


def _unboxed(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def _parts(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def admits_none(annotation: Any) -> bool:
    return types.NoneType in _parts(annotation)


def _parse(annotation: Any, given: Any) -> Any:
    parts = _parts(annotation)
    if given is None or (isinstance(given, str) and given.strip() == "None"):
        if types.NoneType in parts:
            return None
        if given is None:
            raise TypeError
    kind, arguments = typing.get_origin(parts[0]) or parts[0], typing.get_args(parts[0])
    if kind is Annotated:
        value = _parse(arguments[0], given)
        if not arguments[1].least <= value <= arguments[1].most:
            raise ValueError
        return value
    if kind is Literal:
        return arguments[[str(choice) for choice in arguments].index(str(given))]
    if kind is tuple:
        return tuple(_parse(arguments[0], item) for item in _items(given))
    if kind is np.dtype:
        return _dtype(given)
    if kind is bool:
        return _boolean(given)
    if kind is int:
        return _integer(given)
    if kind is float:
        return _real(given)
    if kind is str:
        return str(given)
    if not isinstance(given, kind):
        raise TypeError
    return given


def _items(given: Any) -> Any:
    if not isinstance(given, str):
        return given if np.iterable(given) else [given]
    text = given.strip()
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1]
    items = text.split(",") if "," in text else text.split()
    return items[:-1] if items and not items[-1].strip() else items


def _boolean(given: Any) -> bool:
    text = str(given).strip().lower()
    if text not in _BOOLEANS:
        raise ValueError
    return _BOOLEANS[text]


def _real(given: Any) -> float:
    """A whole number that a float would round stays an int, for integer arrays."""
    real = float(given)
    is_whole = isinstance(given, numbers.Integral) or str(given).strip().lstrip("+-").isdigit()
    return int(given) if is_whole and 2**53 <= abs(real) <= 2**63 else real


def _integer(given: Any) -> int:
    if isinstance(given, str):
        text = given.strip().removesuffix("L")  # Python 2 wrote long integers so
        given = int(text) if text.lstrip("+-").isdigit() else float(text)
    if not isinstance(given, numbers.Real) or int(float(given)) != float(given):
        raise ValueError
    return int(typing.cast(int, given))


def _dtype(given: Any) -> Any:
    try:
        is_code = isinstance(given, str) and given.isdigit()
        return from_code(int(given)) if is_code else as_dtype(given)
    except MXNetError:
        raise ValueError from None


def describe(annotation: Any) -> str:
    """The values that an annotation admits, in words."""
    first, *others = _parts(annotation)
    kind, arguments = typing.get_origin(first) or first, typing.get_args(first)
    if kind is Annotated:
        text = f"{describe(arguments[0])} ({arguments[1]})"
    elif kind is Literal:
        text = "one of " + ", ".join(map(repr, arguments))
    elif kind is tuple:
        text = f"tuple of {describe(arguments[0])}"
    elif kind is np.dtype:
        text = f"a dtype ({', '.join(list(CODES)[:3])}, ...)"
    else:
        text = kind.__name__
    return f"{text} or None" if types.NoneType in others else text


def to_text(value: Any) -> str:
    """A value as symbol files spell it."""
    value = _unboxed(value)
    if isinstance(value, np.ndarray | range):
        value = tuple(value)
    if isinstance(value, tuple | list):
        items = ", ".join(map(to_text, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, np.dtype | type):
        return str(as_dtype(value).name)
    return str(value)
