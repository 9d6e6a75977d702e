"""An ONNX graph in the making, in plain Python, so that two of them can be compared."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import DType, int64
from ..ir import Spec


class Inexpressible(Exception):
    """Raised by a rule where ONNX has no form for a node."""


class Call(NamedTuple):
    """One ONNX node. An attribute may be a dtype, or the Body of a loop."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    label: str


class Body(NamedTuple):
    calls: list[Call]
    inputs: list[tuple[str, DType]]
    outputs: list[tuple[str, DType]]


def names_read(calls: Sequence[Call]) -> set[str]:
    bodies = (call.attributes["body"] for call in calls if "body" in call.attributes)
    inner = (names_read(body.calls) for body in bodies)
    return {name for call in calls for name in call.inputs}.union(*inner)


class Builder:
    """`builder.Conv(x, w, group=2)` adds a node. An operand is a Tensor, or else a constant."""

    def __init__(self, taken: Collection[str] = ()) -> None:
        self.calls: list[Call] = []
        self.constants: dict[str, np.ndarray[Any, Any]] = {}
        self.shapes: dict[str, Shape] = {}  # of the tensors that stand for values of the graph
        self.rounding_up: Collection[str] = ()  # the labels of poolings with the "full" convention
        self.label = ""
        self.names: Iterator[str] = (
            n for index in itertools.count() if (n := f"t{index}") not in taken
        )

    def constant(self, value: Any, dtype: DType = int64) -> Tensor:
        name = next(self.names)
        with np.errstate(over="ignore"):
            self.constants[name] = np.asarray(value).astype(dtype)
        return Tensor(self, name, dtype)

    def call(self, kind: str, *operands: Any, count: int = 1, **attributes: Any) -> list[Tensor]:
        """Constants are int64, as shapes are. The results count as of the first operand's dtype."""
        tensors = [x if isinstance(x, Tensor | None) else self.constant(x) for x in operands]
        inputs = tuple(x.name if x else "" for x in tensors)
        outputs = tuple(itertools.islice(self.names, count))
        self.calls.append(Call(kind, inputs, outputs, attributes, self.label))
        dtype = attributes.get("to", tensors[0].dtype if tensors[0] else int64)
        return [Tensor(self, name, dtype) for name in outputs]

    def __getattr__(self, kind: str) -> Callable[..., Tensor]:
        return lambda *operands, **attributes: self.call(kind, *operands, **attributes)[0]

    def where(self, condition: Tensor, x: Any, y: Any) -> Tensor:
        """One of the two may be a number."""
        model: Tensor = x if isinstance(x, Tensor) else y
        return self.Where(condition, model.like(x), model.like(y)).known_as(model.dtype)

    def full(self, spec: Spec, number: float) -> Tensor:
        return self.Expand(self.constant(number, spec.dtype), spec.shape)


def _binary(kind: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        pair = self, self.like(other)
        return self.builder.call(kind, *pair[:: -1 if reflected else 1])[0]

    return method


class Tensor:
    """A named result. In arithmetic, a number takes its dtype."""

    def __init__(self, builder: Builder, name: str, dtype: DType) -> None:
        self.builder, self.name, self.dtype = builder, name, dtype

    def like(self, other: Any) -> Tensor:
        return other if isinstance(other, Tensor) else self.builder.constant(other, self.dtype)

    def astype(self, dtype: DType) -> Tensor:
        return self if dtype == self.dtype else self.builder.Cast(self, to=dtype)

    def known_as(self, dtype: DType) -> Tensor:
        return Tensor(self.builder, self.name, dtype)

    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __lt__, __gt__, __pow__ = _binary("Less"), _binary("Greater"), _binary("Pow")
