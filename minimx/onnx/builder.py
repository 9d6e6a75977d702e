"""An ONNX graph in the making, in plain Python, so that two of them can be compared."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.attributes import Shape
from ..base.dtypes import DType, bool_, int64
from ..ir import Spec

REFUSED = ""  # the kind of a call that stands in for what ONNX cannot express
_REARRANGING = {"Expand", "Gather", "Identity", "Reshape", "Slice", "Transpose"}


class Inexpressible(Exception):
    """Raised by a rule where ONNX has no form for a node."""


class Origin(NamedTuple):
    """The node of the symbol that a call comes from."""

    operator: str
    name: str

    def __str__(self) -> str:
        return f"{self.operator} {self.name!r}"


class Call(NamedTuple):
    """One ONNX node. An attribute may be a dtype, or the Body of a loop."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    origin: Origin


class Body(NamedTuple):
    calls: list[Call]
    inputs: list[tuple[str, DType]]
    outputs: list[tuple[str, DType]]


def nested(calls: Sequence[Call]) -> Iterator[Call]:
    """The calls, and those in their bodies."""
    for call in calls:
        yield call
        if "body" in call.attributes:
            yield from nested(call.attributes["body"].calls)


def names_read(calls: Sequence[Call]) -> set[str]:
    return {name for call in nested(calls) for name in call.inputs}


def pruned(calls: Sequence[Call], results: Collection[str]) -> list[Call]:
    """The calls that the results depend on."""
    needed, kept = set(results), []
    for call in reversed(calls):
        if needed.intersection(call.outputs):
            needed |= names_read([call])
            kept.append(call)
    return kept[::-1]


class Builder:
    """`builder.Conv(x, w, group=2)` adds a node. An operand is a Tensor, or else a constant."""

    def __init__(self, taken: Collection[str] = ()) -> None:
        self.calls: list[Call] = []
        self.constants: dict[str, np.ndarray[Any, Any]] = {}
        self.shapes: dict[str, Shape] = {}  # of the tensors that stand for values of the graph
        self.masks: set[str] = set()  # tensors that hold only zeros and ones, whatever their dtype
        self.origin = Origin("", "")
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
        self.calls.append(Call(kind, inputs, outputs, attributes, self.origin))
        if kind in _REARRANGING and inputs[0] in self.masks:
            self.masks.update(outputs)
        dtype = attributes.get("to", tensors[0].dtype if tensors[0] else int64)
        return [Tensor(self, name, dtype) for name in outputs]

    def __getattr__(self, kind: str) -> Callable[..., Tensor]:
        return lambda *operands, **attributes: self.call(kind, *operands, **attributes)[0]

    def is_mask(self, x: Tensor) -> bool:
        return x.dtype == bool_ or x.name in self.masks

    def where(self, condition: Tensor, x: Any, y: Any) -> Tensor:
        """One of the two may be a number."""
        model: Tensor = x if isinstance(x, Tensor) else y
        return self.Where(condition, model.like(x), model.like(y)).known_as(model.dtype)

    def full(self, spec: Spec, number: float) -> Tensor:
        return self.Expand(self.constant(number, spec.dtype), spec.shape)

    def size(self, x: Tensor, axis: int) -> Tensor:
        """That of an axis when the model runs, as a vector of one int64."""
        return self.Gather(self.Shape(x), [axis]).known_as(int64)

    def positions(self, size: Tensor) -> Tensor:
        """0, 1, ... for a size that is a vector of one."""
        return self.Range(0, self.Squeeze(size, [0]), 1)

    def joined(self, *parts: Any) -> Tensor:
        """A shape, from vectors of sizes."""
        return self.Concat(*parts, axis=0)

    def variable(self, spec: Spec) -> Tensor:
        """A tensor that no call computes, such as an input of a body."""
        name = next(self.names)
        self.shapes[name] = spec.shape
        return Tensor(self, name, spec.dtype)

    @contextlib.contextmanager
    def body(self, inputs: Sequence[Tensor]) -> Iterator[Body]:
        """The scope whose calls make up the step of a Scan. `end` gives the step its outputs."""
        outer, origin, self.calls = self.calls, self.origin, []
        try:
            yield Body(self.calls, [(x.name, x.dtype) for x in inputs], [])
        finally:
            self.calls, self.origin = outer, origin

    def end(self, body: Body, outputs: Sequence[Tensor]) -> None:
        body.outputs.extend((self.Identity(y).name, y.dtype) for y in outputs)
        body.calls[:] = pruned(body.calls, [name for name, _ in body.outputs])


def _binary(kind: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        pair = self, self.like(other)
        return self.builder.call(kind, *pair[:: -1 if reflected else 1])[0]

    return method


class Tensor:
    """A named result. In arithmetic, a number takes its dtype."""

    def __init__(self, builder: Builder, name: str, dtype: DType) -> None:
        self.builder, self.name, self.dtype = builder, name, dtype

    @property
    def spec(self) -> Spec:
        """At the sizes that are being translated. Only what stands for a Value has one."""
        return Spec(self.builder.shapes[self.name], self.dtype)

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
