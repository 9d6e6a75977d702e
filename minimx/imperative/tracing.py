"""Tracing NDArray code, for `mx.compile`: calls are noted and not run.

A traced array has a real spec, and an IR Value in the place of its buffer. The IR is pure, so a
write makes a new Value for all of the array's memory (functionalization). In

    row = z[0]; row += 1; return z * 2

`z` is then `_slice_assign(z, row + 1)`, and any other view of it is cut anew when it is next read.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeVar

from ..backends import Device
from ..base.attributes import Shape
from ..base.errors import MXNetError, check, users_line
from ..base.modes import mode_scope, modes
from ..ir import Graph, Value, as_values, in_mode, latest, trace, write_back
from ..ops.core.by_name import apply, build, naming_errors
from ..ops.core.registry import NamedOperator, lookup
from ..ops.primitives.views import Reshape, as_value, with_gradient
from .array import Array, Storage

A = TypeVar("A", bound=Array)


def refuse(problem: str, way_out: str) -> NoReturn:
    raise MXNetError(f"mx.compile cannot trace {problem}\n  at {users_line()}\n{way_out}")


def refuse_elements() -> NoReturn:
    refuse(
        "code that needs an array's elements",
        "Choose with mx.nd.where in the place of `if`, or return the array and read it outside.",
    )


def refuse_in_trace(what: str) -> None:
    if modes.tracer:
        refuse(what, "It traces the forward pass only: keep this outside the compiled function.")


@dataclass
class NamedCall:
    cls: type[NamedOperator]
    attributes: Mapping[str, Any]
    name: str = ""

    def __call__(self, *inputs: Value) -> Sequence[Value]:
        with naming_errors(self.cls, self.name):
            return apply(build(self.cls, self.attributes), inputs, self.name)


class Step(NamedTuple):
    """One traced call. Its last outputs are the new values of the inputs at `states`."""

    function: Callable[..., Any]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    states: Sequence[int]
    training: bool
    np_shape: bool


@dataclass
class _Memory:
    """The latest Value of the memory that a traced array shares with its views."""

    value: Value
    version: int = 0


@dataclass
class Placeholder:
    """Stands for a traced array's buffer, which begins `start` elements into its `memory`.

    Its `value` is current if its `version` is that of the memory.
    """

    tracer: Tracer
    memory: _Memory
    value: Value
    start: int = 0
    version: int = 0
    is_detached: bool = False

    def __getattr__(self, name: str) -> NoReturn:
        if modes.tracer is self.tracer:
            refuse_elements()
        raise MXNetError(
            "this array was made while mx.compile traced a function, and has no elements: "
            "return it from that function"
        )

    def __getitem__(self, key: object) -> NoReturn:
        self.__getattr__("elements")


def _straight_through(new: Value, old: Value) -> Value:
    return with_gradient(new, [old], lambda dy, y, old: dy)


class Tracer:
    """Notes the calls that a function makes, as `steps`.

    `arrays` are the real arrays that it read, by their Values, with the arguments first.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.arrays: dict[Value, Array] = {}
        self.host_sources: list[Any] = []  # the NumPy arrays that constants were made of
        self.records = modes.recording
        self.memories: dict[Value, _Memory] = {}  # of those that outlast the call
        self._captured: dict[int, Placeholder] = {}

    def _external(self, array: Array, is_kept: bool = True) -> Placeholder:
        value = Value(array.spec)
        self.arrays[value], memory = array, _Memory(value)
        if is_kept:
            self.memories[value] = memory
        return Placeholder(self, memory, value)

    def argument(self, array: A) -> A:
        return type(array)(self._external(array), array.spec, array.device, Storage())

    def constant(self, array: A, source: object = None) -> A:
        """An array that the function makes anew in each call, so that writes to it do not last."""
        self.host_sources.append(source)
        return type(array)(self._external(array, False), array.spec, array.device, Storage())

    def _placeholder(self, array: Array) -> Placeholder:
        if isinstance(array.buffer, Placeholder):
            return array.buffer if array.buffer.tracer is self else array.buffer.elements
        if id(array) not in self._captured:
            self._captured[id(array)] = self._external(array)
        return self._captured[id(array)]

    def _step(
        self, function: Callable[..., Any], inputs: Sequence[Value]
    ) -> tuple[list[Value], dict[int, Value]]:
        """The outputs, and the new value of each input that the function writes back."""
        graph = trace(function, [value.spec for value in inputs], modes.training)
        outputs = [Value(value.spec) for value in graph.outputs]
        states = {at: Value(inputs[at].spec) for at, _ in graph.updates if at < len(inputs)}
        flags = modes.training, modes.np_shape
        self.steps.append(Step(function, inputs, [*outputs, *states.values()], [*states], *flags))
        return outputs, states

    def _named(self, name: str, *inputs: Value, **attributes: Any) -> Value:
        with mode_scope(np_shape=True):
            return self._step(NamedCall(lookup(name), attributes), inputs)[0][0]

    def _reshaped(self, value: Value, shape: Shape) -> Value:
        if shape == value.shape:
            return value
        if all(shape) and shape:
            return self._named("Reshape", value, shape=shape)
        return self._step(Reshape(shape), [value])[0][0]  # MXNet's Reshape cannot say 0 or ()

    def read(self, array: Array) -> Value:
        """An array's current Value. A view is sliced anew if its memory was written since."""
        own = self._placeholder(array)
        if own.version != own.memory.version:
            value, size = own.memory.value, array.spec.size
            if size != value.size:
                flat, span = self._reshaped(value, (value.size,)), (own.start, own.start + size)
                value = self._named("slice", flat, begin=span[:1], end=span[1:])
            value = self._reshaped(value, array.spec.shape)
            own.value = self._named("BlockGrad", value) if own.is_detached else value
            own.version = own.memory.version
        return own.value

    def write(self, array: Array, value: Value) -> None:
        """Give an array a new Value, and with it the memory that it is a part of."""
        own = self._placeholder(array)
        if self.records and (own.is_detached or not modes.recording):  # the tape would not see it
            seen = Placeholder(self, own.memory, value, own.start, -1)
            old = self.read(Array(seen, array.spec, array.device, array.storage))
            value = self._step(_straight_through, [value, old])[0][0]
        memory, whole = own.memory, value
        if value.size != memory.value.size:
            flat = (self._reshaped(part, (part.size,)) for part in (memory.value, value))
            span = own.start, own.start + value.size
            whole = self._named("_slice_assign", *flat, begin=span[:1], end=span[1:])
        memory.value = self._reshaped(whole, memory.value.shape)
        memory.version += 1
        if not own.is_detached:
            own.value, own.version = value, memory.version

    def call(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Array],
        wrap: type[A],
        device: Device,
        out: Sequence[A] | None = None,
    ) -> list[A]:
        """Note a call of a function of Values, and return traced arrays for its results."""
        if modes.recording and not self.records:
            refuse_in_trace("autograd.record")
        outputs, states = self._step(function, list(map(self.read, inputs)))
        for index, value in states.items():
            self.write(inputs[index], self._named("BlockGrad", value))
        if self.records and not modes.recording:
            outputs = [self._named("BlockGrad", value) for value in outputs]
        if out is None:
            return [self.array(value, wrap, device) for value in outputs]
        specs = [[str(item.spec) for item in items] for items in (out, outputs)]
        check(
            specs[0] == specs[1], "out is {}, but the result is {}".format(*map(", ".join, specs))
        )
        for array, value in zip(out, outputs):
            self.write(array, value)
        return list(out)

    def evaluate(
        self, function: Callable[..., Any], operands: Sequence[Any], static: Any, *rest: Any
    ) -> list[Any]:
        """`call`, for a function that also takes numbers and static arguments."""
        given = [None if isinstance(x, Array) else x for x in operands]

        @functools.wraps(function)
        def bound(*values: Value) -> Any:
            arrays = iter(values)
            return function(*(next(arrays) if x is None else as_value(x) for x in given), *static)

        return self.call(bound, [x for x in operands if isinstance(x, Array)], *rest)

    def array(self, value: Value, wrap: type[A], device: Device) -> A:
        return wrap(Placeholder(self, _Memory(value), value), value.spec, device, Storage())

    def view(self, base: Array, result: A, start: int = 0, detaches: bool = False) -> A:
        """Let a result share the memory of the array that it was cut from, `start` elements in."""
        own, value = self._placeholder(base), self.read(result)
        is_detached = detaches or own.is_detached or (self.records and not modes.recording)
        place = own.start + start, own.memory.version, is_detached
        result.buffer = Placeholder(self, own.memory, value, *place)
        return result

    def reshape(self, array: A, shape: Shape) -> A:
        value = self._reshaped(self.read(array), shape)
        if self.records and not modes.recording:
            value = self._named("BlockGrad", value)
        return self.view(array, self.array(value, type(array), array.device))

    @property
    def written(self) -> dict[Value, Value]:
        """The last value of each real array that was written."""
        return {first: memory.value for first, memory in self.memories.items() if memory.version}

    def sources(self, values: Sequence[Value]) -> set[Value]:
        """What the gradients of these values would reach."""
        found, block = set(values), lookup("BlockGrad")
        for step in reversed(self.steps):
            is_open = getattr(step.function, "cls", None) is not block
            if is_open and not found.isdisjoint(step.outputs):
                found.update(step.inputs[step.function is _straight_through :])
        return found

    def live_steps(self, results: Sequence[Value]) -> list[Step]:
        needed, kept = set(results), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs):
                needed.update(step.inputs)
                kept.append(step)
        return kept[::-1]


def lower(
    steps: Sequence[Step],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    written: Mapping[Value, Value],
) -> Graph:
    """One graph of all the steps."""

    def function(*given: Value) -> list[Value]:
        values = dict(zip(inputs, given))
        for step in steps:
            operands = [values[value] for value in step.inputs]
            for index in step.states:  # an alias takes the write-back, which is then a result
                operands[index] = Reshape(operands[index].shape)(operands[index])
            with in_mode(step.training), mode_scope(np_shape=step.np_shape):
                results = as_values(step.function(*operands))
            states = (latest(operands[index]) for index in step.states)
            values.update(zip(step.outputs, (*results, *states), strict=True))
        for state, value in written.items():
            write_back(values[state], values[value])
        return [values[value] for value in outputs]

    return trace(function, [value.spec for value in inputs])
