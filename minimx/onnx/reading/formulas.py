"""Numbers that follow from sizes which a file leaves open."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...symbol.imported import FUNCTIONS
from ...symbol.node import Port

Number: TypeAlias = Any  # a Python number, or a Formula


def _method(function: str, order: int = 1) -> Callable[[Formula, Number], Number]:
    return lambda self, other: formula(function, *(self, other)[::order])


@dataclass(frozen=True)
class Formula:
    """One of the FUNCTIONS of other numbers, or the "size" of a port along an axis."""

    function: str
    operands: tuple[Any, ...]

    __add__, __radd__ = _method("add"), _method("add", -1)
    __sub__, __rsub__ = _method("sub"), _method("sub", -1)
    __mul__, __rmul__ = _method("mul"), _method("mul", -1)
    __truediv__, __rtruediv__ = _method("div"), _method("div", -1)
    __floordiv__, __rfloordiv__ = _method("floordiv"), _method("floordiv", -1)
    __mod__ = _method("mod")

    def __neg__(self) -> Number:
        return 0 - self


def is_open(number: Number) -> bool:
    return isinstance(number, Formula)


def formula(function: str, *operands: Number) -> Number:
    """A function of numbers, computed now as far as that can be done."""
    if not any(map(is_open, operands)):
        return FUNCTIONS[function](*operands)
    match function, *operands:
        case ("mul", _, 0) | ("mul", 0, _):
            return 0
        case ("mul" | "div" | "quotient", x, 1) | ("mul", 1, x):
            return x
        case ("add" | "sub", x, 0) | ("add", 0, x):
            return x
        case ("floor" | "ceil" | "trunc" | "round", Formula("size") as x):
            return x
        case ("equal", Formula("size"), int(number)) if number < 0:
            return False
        case ("where", condition, x, y) if not is_open(condition):
            return x if condition else y
    return Formula(function, operands)


def written(value: Any, inputs: list[Port]) -> str:
    """A number or a list of them, as `_sized` reads it. What it reads joins `inputs`."""
    match value:
        case Formula("size", (port, axis)):
            if port not in inputs:
                inputs.append(port)
            return f"size({inputs.index(port)}, {axis})"
        case Formula(function, operands):
            return f"{function}({', '.join(written(x, inputs) for x in operands)})"
        case list() | tuple():
            return f"[{', '.join(written(x, inputs) for x in value)}]"
    return str(value)
