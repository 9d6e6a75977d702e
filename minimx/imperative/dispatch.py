"""Imperative calls. A call is looked up by its raw arguments, and parsed only if it is new."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..backends import Device
from ..backends.device import quiet_context
from ..base.cache import Cache
from ..base.errors import MXNetError
from ..base.modes import modes
from ..context import device_of
from ..execution.program import observers
from ..ir import NUMBER, Value, trace
from ..ops.core.by_name import apply, blaming, build, scalar_parameters
from ..ops.core.registry import NamedOperator
from .array import Array, Number, Storage
from .traced import Routine

A = TypeVar("A", bound=Array)

_routines: Cache[Routine] = Cache("imperative calls", 8192)


def invoke(
    cls: type[NamedOperator],
    inputs: Sequence[Array],
    attributes: Mapping[str, Any],
    wrap: type[A],
    out: Sequence[A] | None = None,
    node: str = "",
) -> list[A]:
    """Call a named operator. The results are new arrays of the class `wrap`, or are `out`."""
    if inputs:
        device = inputs[0].device
    else:
        attributes = _describing(cls, attributes, out)
        device = device_of(attributes.get("ctx"))
    flags = modes.__dict__  # one look-up of the thread, in the place of three
    key: tuple[Any, ...] = cls, device, flags["training"], flags["np_shape"]
    buffers: tuple[Any, ...] = ()
    for array in inputs:
        if array.device is not device:
            with blaming(cls, node):
                device = _meeting_place(device, array.device)
            key += (device,)
        key += array.spec
        buffers += (array.buffer,)
    if attributes:
        at_run_time = scalar_parameters(cls)
        for name, value in attributes.items():
            if name in at_run_time and isinstance(value, _NUMBERS):
                key += (name,)
                buffers += (value if type(value) is float else _plain(value),)
            else:
                key += ((name, value),)
    try:
        routine = _routines.get(key)
    except TypeError:
        routine = _routines.get(key := _hashable(key))
    if routine is None:
        with blaming(cls, node):
            routine = _trace_call(cls, inputs, attributes, device)
        if cls.is_pure and not _holds_array(tuple(attributes.values())):
            _routines.put(key, routine)
    if out is None and not (flags["recording"] or observers) and (shortcut := routine.shortcut):
        kernel, spec = shortcut
        result = device.empty(spec)
        quiet_context().run(kernel, *buffers, result)
        return [wrap(result, spec, device, Storage())]
    return routine([*inputs, *map(Number, buffers[len(inputs) :])], wrap, out)


_NUMBERS = (float, int, np.number)


def _plain(number: Any) -> float:
    return int(number) if isinstance(number, int | np.integer) else float(number)


def _describing(
    cls: type[NamedOperator], attributes: Mapping[str, Any], out: Sequence[Array] | None
) -> Mapping[str, Any]:
    """For an operator without inputs, `out` says what the attributes leave open."""
    if not (out and isinstance(out[0], Array)):
        return attributes
    facts = {"shape": out[0].spec.shape, "dtype": out[0].spec.dtype, "ctx": str(out[0].device)}
    open_facts = {n: v for n, v in facts.items() if n in cls.defaults and attributes.get(n) is None}
    return {**attributes, **open_facts}


def _meeting_place(first: Device, second: Device) -> Device:
    if first.home is not second.home:
        raise MXNetError(f"the inputs are on {first} and {second}; move one with as_in_context")
    return first.home


def _holds_array(value: Any) -> bool:
    """An array can change, so an attribute that was read from one must be read again."""
    if isinstance(value, list | tuple):
        return any(map(_holds_array, value))
    return isinstance(value, Array)


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value if isinstance(value, Hashable) else repr(value)


def _trace_call(
    cls: type[NamedOperator],
    inputs: Sequence[Array],
    attributes: Mapping[str, Any],
    device: Device,
) -> Routine:
    at_run_time = scalar_parameters(cls)
    scalars = [n for n, v in attributes.items() if n in at_run_time and isinstance(v, _NUMBERS)]

    def function(*values: Value) -> Sequence[Value]:
        op = build(cls, {**attributes, **dict(zip(scalars, values[len(inputs) :]))})
        return apply(op, values[: len(inputs)])

    specs = [array.spec for array in inputs] + [NUMBER] * len(scalars)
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
    device = first.device
    for operand in operands:
        if isinstance(operand, Array) and operand.device is not device:
            device = _meeting_place(device, operand.device)
    specs = tuple(array.spec for array in inputs)
    routine = _routines.get(key := (function, device, specs, static))
    if routine is None:
        graph = trace(lambda *values: function(*values, *static), specs)
        routine = _routines.put(key, Routine(graph, device, function.__name__))
    return routine(inputs, type(first), out)
