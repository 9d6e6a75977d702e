"""The intermediate representation: typed, immutable graphs of pure operators.

Calling an operator on Values adds a Node. `trace` runs a function that does so, and returns
the Graph. State is explicit: it is an input, and a graph lists the values to write back to it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, dataclass_transform

import numpy as np

from .base.attributes import Shape
from .base.dtypes import DType, int64
from .base.errors import check


def dense_strides(shape: Shape) -> Shape:
    """In elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Spec(NamedTuple):
    """All that is known of a dense array before it exists."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Iterable[int]) -> Spec:
        """The same dtype, with another shape."""
        return Spec(tuple(shape), self.dtype)

    def __str__(self) -> str:
        return "number" if self == NUMBER else f"{self.dtype.name}{list(self.shape)}"


NUMBER = Spec((), np.dtype(object))  # a Python number: it takes the dtype of the arrays it meets
GENERATOR = Spec((2,), int64)  # a device's random state: the seed, and the draws made so far

Operand: TypeAlias = "Value | float"
Axes: TypeAlias = int | Sequence[int] | None

# What the methods of Value do. So that the IR can lie below ops/primitives, that fills this in:
# pointwise.py the arithmetic and "cast", views.py "reshape", movement.py "transpose" and
# "subscript", reduction.py "reduce" and "mean", matmul.py "matmul", and random.py "advance".
METHODS: dict[str, Callable[..., Value]] = {}


def _binary(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return METHODS[name](other, self) if reflected else METHODS[name](self, other)

    return method


class Value:
    """A graph's input, or one output of a node. It follows NumPy's semantics.

    `==` is identity, since values are the keys of every pass; `equal` compares elements.
    """

    __slots__ = ("index", "node", "spec")
    __match_args__ = ("op", "inputs")
    __array_ufunc__ = None

    def __init__(self, spec: Spec, node: Node | None = None, index: int = 0) -> None:
        self.spec, self.node, self.index = spec, node, index

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.spec.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.spec.size

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("less", True), _binary("less_equal", True)
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")

    def __neg__(self) -> Value:
        return METHODS["negative"](self)

    def __abs__(self) -> Value:
        return METHODS["absolute"](self)

    def __invert__(self) -> Value:
        return METHODS["logical_not"](self)

    def __matmul__(self, other: Value) -> Value:
        return METHODS["matmul"](self, other)

    def __getitem__(self, key: Any) -> Value:
        return METHODS["subscript"](self, key)

    def __bool__(self) -> bool:
        raise TypeError("a traced Value has no elements yet, so it is neither true nor false")

    def astype(self, dtype: DType) -> Value:
        """The elements converted to a dtype."""
        return METHODS["cast"](self, dtype)

    def reshape(self, shape: Iterable[int]) -> Value:
        """The same elements in another shape."""
        return METHODS["reshape"](self, shape)

    def transpose(self, axes: Iterable[int]) -> Value:
        """Axis i of the result is axis `axes[i]` of this value."""
        return METHODS["transpose"](self, axes)

    def sum(self, axes: Axes = None, keepdims: bool = False) -> Value:
        """The sum along some axes, or all. With `keepdims` they stay, with size 1."""
        return METHODS["reduce"]("sum", self, axes, keepdims)

    def max(self, axes: Axes = None, keepdims: bool = False) -> Value:
        """The maximum along some axes, as in `sum`."""
        return METHODS["reduce"]("max", self, axes, keepdims)

    def min(self, axes: Axes = None, keepdims: bool = False) -> Value:
        """The minimum along some axes, as in `sum`."""
        return METHODS["reduce"]("min", self, axes, keepdims)

    def mean(self, axes: Axes = None, keepdims: bool = False) -> Value:
        """The mean along some axes, as in `sum`."""
        return METHODS["mean"](self, axes, keepdims)

    @property
    def op(self) -> Op | None:
        """The operator that computes it. A pass matches on `Value(op, inputs)`."""
        return self.node.op if self.node else None

    @property
    def inputs(self) -> tuple[Value, ...]:
        """What its operator reads; nothing for an input of the graph."""
        return self.node.inputs if self.node else ()

    @property
    def label(self) -> str:
        """The name of the symbol node that it came from; empty for an input of the graph."""
        return self.node.label if self.node else ""

    def __repr__(self) -> str:
        return f"<Value {self.spec}>"


REQUIRED: Any = inspect.Parameter.empty  # lets a required parameter follow optional ones


@dataclass_transform(frozen_default=True)
class Op:
    """An operator: an immutable record of parameters, which are declared as annotated fields."""

    name: ClassVar[str]
    defaults: ClassVar[dict[str, Any]] = {}  # every parameter, in order
    is_pure: ClassVar[bool] = True  # if not, each use has state of its own, so none is cached

    def __init_subclass__(cls) -> None:
        # `dataclasses` would do, but at a millisecond a class it would double the import time.
        own = inspect.get_annotations(cls)
        fields = [name for name, hint in own.items() if "ClassVar" not in str(hint)]
        cls.defaults = cls.defaults | {name: getattr(cls, name, REQUIRED) for name in fields}
        cls.name = cls.__name__

    def __init__(self, *values: Any, **named: Any) -> None:
        given = self.defaults | dict(zip(self.defaults, values)) | named
        unset = [name for name, value in given.items() if value is REQUIRED]
        if unset or len(given) > len(self.defaults) or len(values) > len(self.defaults):
            raise TypeError(f"{self.name} takes the parameters {', '.join(self.defaults)}")
        vars(self).update(given)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{self.name} is immutable")

    def parameters(self) -> dict[str, Any]:
        """Every parameter's value, by name."""
        return {name: vars(self)[name] for name in self.defaults}

    def replace(self, **changes: Any) -> Self:
        """The same operator with some parameters changed."""
        return type(self)(**self.parameters() | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.parameters() == self.parameters()

    def _hash(self) -> int:
        return hash((type(self), *self.parameters().values()))

    __hash__: ClassVar[Any] = _hash  # as a method, mypy would take the classes for unhashable

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.parameters().items())})"

    @property
    def title(self) -> str:
        """What `explain` calls a node of this operator."""
        return self.name

    def outputs(self, *inputs: Value) -> tuple[Value, ...]:
        """Apply the operator."""
        raise NotImplementedError

    def __call__(self, *inputs: Value) -> Value:
        """Apply an operator that has one output."""
        (output,) = self.outputs(*inputs)
        return output


_clock = itertools.count()


class Node:
    """One use of an operator. `label` names the symbol node that it came from."""

    __slots__ = ("inputs", "label", "op", "outputs", "time")

    def __init__(self, op: Op, inputs: Iterable[Value], specs: Iterable[Spec]) -> None:
        self.op, self.inputs, self.label = op, tuple(inputs), _tracing.label
        self.time = next(_clock)
        self.outputs = tuple([Value(spec, self, index) for index, spec in enumerate(specs)])

    def reading(self, inputs: Iterable[Value]) -> Node:
        """A copy that reads other values of the same specs."""
        copy = Node(self.op, inputs, [value.spec for value in self.outputs])
        copy.label = self.label
        return copy


@dataclass(frozen=True, eq=False)
class Graph:
    """The computation from `inputs` to `outputs`.

    An input may be any Value, even one that a node computes: walks stop there. So a part of a
    graph is a graph, with no copying. `updates` pairs an input's position with its next value.
    If `draws` is set, the last input is the device's random state, which callers do not pass.
    """

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    updates: tuple[tuple[int, Value], ...] = ()
    draws: bool = False

    def __post_init__(self) -> None:
        for position, value in self.updates:
            state = self.inputs[position].spec
            check(value.spec == state, f"cannot write {value.spec} back to a state of {state}")

    @property
    def results(self) -> tuple[Value, ...]:
        return (*self.outputs, *(value for _, value in self.updates))

    @functools.cached_property
    def nodes(self) -> Sequence[Node]:
        return walk(self.results, set(self.inputs))

    def like(self, inputs: Iterable[Value], results: Sequence[Value]) -> Graph:
        """A graph with this one's signature, from other inputs to other results."""
        count = len(self.outputs)
        updates = tuple((index, value) for (index, _), value in zip(self.updates, results[count:]))
        return Graph(tuple(inputs), tuple(results[:count]), updates, self.draws)


def walk(
    results: Sequence[Value],
    inputs: Collection[Value],
    operands: Callable[[Node], Sequence[Value]] = lambda node: node.inputs,
) -> list[Node]:
    """The nodes between `inputs` and `results`, in the order in which they were made."""
    found: set[Node] = set()
    stack = list(results)
    while stack:
        value = stack.pop()
        if value not in inputs and value.node not in found:
            check(value.node, "a graph uses a Value that was traced for another graph")
            assert value.node is not None
            found.add(value.node)
            stack += operands(value.node)
    return sorted(found, key=lambda node: node.time)


@dataclass
class _Trace:
    training: bool
    updates: dict[Value, Value] = field(default_factory=dict)
    generator: Value = field(default_factory=lambda: Value(GENERATOR))
    draws: int = 0


class _Tracing(threading.local):
    trace: _Trace | None = None
    label = ""


_tracing = _Tracing()


def _current() -> _Trace:
    check(_tracing.trace, "only a function that is being traced has a mode, state or randomness")
    assert _tracing.trace is not None
    return _tracing.trace


def trace(
    function: Callable[..., Value | Sequence[Value]], specs: Iterable[Spec], training: bool = False
) -> Graph:
    """The graph of what `function` does with one Value for each spec."""
    inputs = tuple(map(Value, specs))
    outer, state = _tracing.trace, _Trace(training)
    _tracing.trace = state
    try:
        outputs = as_values(function(*inputs))
    finally:
        _tracing.trace = outer
    if state.draws:
        inputs += (state.generator,)
        state.updates[state.generator] = METHODS["advance"](state.generator, state.draws)
    # A state that is itself computed, such as a cast of one, has nowhere to be written to.
    updates = [(index, state.updates[v]) for index, v in enumerate(inputs) if v in state.updates]
    return Graph(inputs, outputs, tuple(updates), draws=state.draws > 0)


def as_values(result: Value | Sequence[Value]) -> tuple[Value, ...]:
    return (result,) if isinstance(result, Value) else tuple(result)


def is_training() -> bool:
    """Whether the function being traced runs in training mode."""
    return _current().training


@contextlib.contextmanager
def in_mode(training: bool) -> Iterator[None]:
    """A part of the function being traced that has a mode of its own."""
    state = _current()
    outer, state.training = state.training, training
    try:
        yield
    finally:
        state.training = outer


def latest(state: Value) -> Value:
    """A state after the write-backs traced so far."""
    return _current().updates.get(state, state)


def write_back(state: Value, value: Value) -> None:
    """Declare that the input `state` holds `value` after the graph has run."""
    _current().updates[state] = value


def next_draw() -> tuple[Value, int]:
    """The random state, and a number that no other draw in this graph gets."""
    state = _current()
    state.draws += 1
    return state.generator, state.draws - 1


def current_label() -> str:
    return _tracing.label


class labelled:
    """The scope in which new nodes get this label."""

    def __init__(self, label: str) -> None:
        self._label = label

    def __enter__(self) -> None:
        self._outer, _tracing.label = _tracing.label, self._label

    def __exit__(self, *error: object) -> None:
        _tracing.label = self._outer
