"""Imperative calls. A call is looked up by its raw arguments, and parsed only if it is new."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..backends import Device
from ..base.cache import Cache
from ..base.errors import MXNetError
from ..base.modes import modes
from ..context import device_of
from ..ir import Value, trace
from ..ops.named import apply, blaming, build, scalar_parameters
from ..ops.registry import Operator
from .array import Array, Number, Storage
from .routine import Routine

A = TypeVar("A", bound=Array)

_routines: Cache[Routine] = Cache("imperative calls", 8192)


def invoke(
    cls: type[Operator],
    inputs: Sequence[Array],
    attributes: Mapping[str, Any],
    wrap: type[A],
    out: Sequence[A] | None = None,
    node: str = "",
) -> list[A]:
    """Call a named operator. The results are new arrays of the class `wrap`, or are `out`."""
    device = inputs[0].device if inputs else _placement(attributes, out)
    key: list[Any] = [cls, device, modes.training, modes.np_shape]
    buffers = []
    for array in inputs:
        if array.device is not device:
            with blaming(cls, node):
                raise _elsewhere(array.device, device)
        key.append(array.spec)
        buffers.append(array.buffer)
    scalars: list[str] = []
    if attributes:
        at_run_time = scalar_parameters(cls)
        for item in attributes.items():
            if item[0] in at_run_time and isinstance(item[1], _NUMBERS):
                scalars.append(item[0])
                buffers.append(item[1] if type(item[1]) is float else _plain(item[1]))
            else:
                key.append(item)
        key += scalars
    try:
        routine = _routines.get(signature := tuple(key))
    except TypeError:
        routine = _routines.get(signature := _hashable(key))
    if routine is None:
        with blaming(cls, node):
            routine = _trace_call(cls, inputs, attributes, scalars, device)
        _routines.put(signature, routine)
    if out is None and not modes.recording and device.alignment == 1 and (kernel := routine.kernel):
        # The same as below, for the calls in which Python's share of the time is largest.
        spec = routine.graph.outputs[0].spec
        result = device.empty(spec)
        device.run(kernel, *buffers, result)
        return [wrap(result, spec, device, Storage())]
    return routine([*inputs, *map(Number, buffers[len(inputs) :])], wrap, out)


_NUMBERS = (float, int, np.number)


def _plain(number: Any) -> float:
    return int(number) if isinstance(number, int | np.integer) else float(number)


def _placement(attributes: Mapping[str, Any], out: Sequence[Array] | None) -> Device:
    if out and isinstance(out[0], Array) and not attributes.get("ctx"):
        return out[0].device
    return device_of(attributes.get("ctx"))


def _elsewhere(device: Device, first: Device) -> MXNetError:
    return MXNetError(f"the inputs are on {first} and {device}; move one with as_in_context")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_hashable, value.tolist() if isinstance(value, np.ndarray) else value))
    return value if isinstance(value, Hashable) else repr(value)


def _trace_call(
    cls: type[Operator],
    inputs: Sequence[Array],
    attributes: Mapping[str, Any],
    scalars: Sequence[str],
    device: Device,
) -> Routine:
    def function(*values: Value) -> Sequence[Value]:
        op = build(cls, {**attributes, **dict(zip(scalars, values[len(inputs) :]))})
        return apply(op, values[: len(inputs)])

    specs = [array.spec for array in inputs] + [Number.spec] * len(scalars)
    return Routine(trace(function, specs, modes.training), device, cls.name)


def evaluate(
    function: Callable[..., Any],
    operands: Sequence[A | float],
    *static: Hashable,
    out: Sequence[A] | None = None,
) -> list[A]:
    """Call `function(*values, *static)` on arrays and numbers. It is traced once a signature."""
    first = next(operand for operand in operands if isinstance(operand, Array))
    inputs = [x if isinstance(x, Array) else Number(_plain(x)) for x in operands]
    for operand in operands:
        if isinstance(operand, Array) and operand.device is not first.device:
            raise _elsewhere(operand.device, first.device)
    specs = tuple(array.spec for array in inputs)
    routine = _routines.get(key := (function, first.device, specs, static))
    if routine is None:
        graph = trace(lambda *values: function(*values, *static), specs)
        routine = _routines.put(key, Routine(graph, first.device, function.__name__))
    return routine(inputs, type(first), out)
