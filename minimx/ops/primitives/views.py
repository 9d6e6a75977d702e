"""Operators that need neither a kernel nor memory: numbers, views and gradient overrides."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.errors import check
from ...ir import METHODS, NUMBER, Operand, Spec, Value
from ..core.primitive import Primitive

F = TypeVar("F", bound=Callable[..., Value])


def method(function: F) -> F:
    """Make a function the one behind the Value method of its name."""
    METHODS[function.__name__] = function
    return function


class Alias(Primitive):
    """A node that launches nothing: its result is a number, or a view of its first input."""

    def reads(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """The inputs that must have been computed."""
        return inputs

    def resolve(self, *operands: Buffer) -> Buffer:
        """The result, given the buffers of what it `reads`."""
        return operands[0]


class Number(Alias):
    """A Python number that is known while tracing."""

    value: float

    def infer(self) -> Spec:
        return NUMBER

    def resolve(self, *operands: Buffer) -> float:
        return self.value


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    return Number(operand if isinstance(operand, int) else float(operand))()


class Reshape(Alias):
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        fits = min(self.shape, default=0) >= 0 and math.prod(self.shape) == x.size
        check(fits, f"cannot reshape {x.shape} into {self.shape}")
        return x.with_shape(self.shape)

    def resolve(self, *operands: Buffer) -> Buffer:
        return operands[0].reshape(self.shape)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return dy.reshape(x.shape)


def complete_shape(shape: Iterable[int], size: int) -> Shape:
    """The shape with its -1, if it has one, replaced so that it holds `size` elements."""
    sizes = tuple(map(int, shape))
    check(sizes.count(-1) <= 1, f"only one size in {sizes} can be inferred")
    known = math.prod(n for n in sizes if n != -1)
    return tuple(size // max(known, 1) if n == -1 else n for n in sizes)


@method
def reshape(x: Value, shape: Iterable[int]) -> Value:
    target = complete_shape(shape, x.size)
    return x if target == x.shape else Reshape(target)(x)


def unreshaped(value: Value) -> Value:
    """The value of which this one is a reshaped view, or itself."""
    while isinstance(value.op, Reshape):
        (value,) = value.inputs
    return value


class WithGradient(Alias):
    """Its first input as it is, with a gradient rule of its own: see `with_gradient`."""

    rule: Callable[..., Any]

    def infer(self, value: Spec, *operands: Spec) -> Spec:
        return value

    def reads(self, inputs: Sequence[Value]) -> Sequence[Value]:
        return inputs[:1]

    def gradient(self, dy: Value, y: Value, value: Value, *operands: Value) -> list[Value | None]:
        result = self.rule(dy, y, *operands)
        return [None, *([result] if isinstance(result, Value) else result)]


def with_gradient(value: Value, operands: Sequence[Value], rule: Callable[..., Any]) -> Value:
    """`value`, whose gradient goes to `operands` as `rule(dy, y, *operands)` says.

    The rule must take every Value that it uses from its arguments. It may return fewer
    gradients than there are operands; the rest get none.
    """
    return WithGradient(rule)(value, *operands)


def stop_gradient(value: Value) -> Value:
    """The same value, through which no gradient passes."""
    return with_gradient(value, (), lambda dy, y: ())
