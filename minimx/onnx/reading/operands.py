"""The tensors of a graph that is being read, and the table of the operators that read them."""

from __future__ import annotations

import base64
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ... import symbol as symbols
from ...base.dtypes import DType, float32
from ...base.errors import MXNetError, check
from ...symbol import Symbol
from ...symbol.imported import Literal, Sized
from ...symbol.probing import Partial
from ...symbol.symbol import make_function, operator_function
from .formulas import Formula, Number, is_open, written

Array: TypeAlias = np.ndarray[Any, Any]
F = TypeVar("F", bound=Callable[..., Any])

sized: Callable[..., Symbol] = make_function(Sized, "sized")
_literal: Callable[..., Symbol] = make_function(Literal, "literal")


class Operand:
    """A tensor that a symbol computes. One with no axes is a symbol of shape (1,).

    None in its shape is an open size, and a shape of None has an unknown number of axes.
    """

    def __init__(self, symbol: Symbol, dtype: DType, shape: Partial | None) -> None:
        self.symbol, self.dtype, self.shape = symbol, dtype, shape

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def sizes(self) -> list[Number]:
        """With formulas for the open ones."""
        if self.shape is None:
            raise MXNetError("the file does not tell how many axes its input has")
        return [
            Formula("size", (self.symbol._port(), axis)) if size is None else size
            for axis, size in enumerate(self.shape)
        ]


class Known(Operand):
    """A tensor whose elements are known before the model runs. Some may be formulas."""

    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        self.dtype, self.shape = array.dtype if dtype is None else dtype, array.shape
        self.is_open = array.dtype == object and any(map(is_open, array.flat))
        self.array = array if self.is_open else array.astype(self.dtype, copy=False)

    @functools.cached_property
    def symbol(self) -> Symbol:  # type: ignore[override]
        array, shape = self.array, self.array.shape or (1,)
        if self.is_open:
            parts = [call("_full", shape=(1,), value=n, dtype=self.dtype) for n in array.flat]
            return call("Reshape", call("Concat", *parts, dim=0), shape=shape)
        if array.size and (array == array.flat[0]).all():
            return call("_full", shape=shape, value=array.item(0) + 0, dtype=self.dtype)
        content = base64.b64encode(array.tobytes()).decode()
        return _literal(sizes=shape, dtype=self.dtype, content=content)


class Parameter(Known):
    """An array that is trained, unless an operator takes it as a setting."""

    def __init__(self, name: str, array: Array) -> None:
        super().__init__(array)
        self.name = name

    @functools.cached_property
    def symbol(self) -> Symbol:  # type: ignore[override]
        dtype = None if self.dtype == float32 else self.dtype
        return symbols.var(self.name, shape=self.array.shape, dtype=dtype)


def is_constant(x: Operand | None) -> bool:
    return type(x) is Known


def single(x: Operand | None) -> Number | None:
    """The number in a constant of one element."""
    return x.array.item() if type(x) is Known and x.array.size == 1 else None


def numbers(given: Any, what: str) -> list[Number]:
    """A setting, which older opsets give as an attribute and newer ones as an input."""
    if isinstance(given, Known):
        return list(given.array.ravel().tolist())
    check(not isinstance(given, Operand), f"its {what} must not depend on the elements of inputs")
    return [] if given is None else list(given) if isinstance(given, list) else [given]


def fixed(given: Any, what: str) -> list[Any]:
    """A setting that must be the same at all sizes."""
    found = numbers(given, what)
    check(not any(map(is_open, found)), f"its {what} must not depend on open sizes")
    return found


def axes_of(given: Any, ndim: int) -> list[int]:
    axes = fixed(given, "axes")
    check(all(-ndim <= axis < ndim for axis in axes), f"{ndim} axes do not include all of {axes}")
    return [axis % ndim for axis in axes]


def require(name: str, given: Any, *read: Any) -> None:
    check(given in read, f"{name}={given!r} is not read, only {' or '.join(map(repr, read))}")


def call(operator: str, *inputs: Operand | Symbol, **attributes: Any) -> Symbol:
    """An operator of `mx.sym`, whose attributes may hold formulas."""
    given = [x.symbol if isinstance(x, Operand) else x for x in inputs]
    ports = [symbol._port() for symbol in given]
    formulas = {
        name: written(value, ports)
        for name, value in attributes.items()
        if any(map(is_open, value if isinstance(value, list | tuple) else [value]))
    }
    if not formulas:
        return operator_function(operator)(*given, **attributes)
    return sized(*(Symbol([port]) for port in ports), operator=operator, **attributes | formulas)


class Node(NamedTuple):
    """What a reader may need besides its operands and attributes."""

    opset: int
    dtype: DType  # of the first output
    shapes: Sequence[Partial | None]  # of the outputs, as far as ONNX infers them
    store: Callable[[Operand, DType], Parameter]  # gives a state of its own with these elements


# A reader takes the Node, the operands, and the attributes by name. It gives the outputs, each as
# a Symbol or an Operand. An attribute that it does not name is refused.
READERS: dict[str, Callable[..., Any]] = {}


def reads(*operators: str) -> Callable[[F], F]:
    def register(reader: F) -> F:
        READERS.update(dict.fromkeys(operators, reader))
        return reader

    return register
