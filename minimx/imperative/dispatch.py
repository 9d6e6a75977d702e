"""Imperative calls. A call is looked up by its raw arguments, and parsed only if it is new."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..backends import Device
from ..backends.backlog import pending
from ..backends.device import quiet_context
from ..base.cache import Cache
from ..base.errors import MXNetError
from ..base.modes import modes
from ..context import device_of
from ..execution.program import observers
from ..graph import pipeline
from ..ir import NUMBER, Graph, Value, trace
from ..ops.core.by_name import apply, build, naming_errors, scalar_parameters
from ..ops.core.kernels import Target
from ..ops.core.options import process, using_options
from ..ops.core.registry import NamedOperator
from ..ops.primitives.pointwise import holds
from .array import Array, NumberArgument, Storage
from .traced import Passes, TracedFunction, operator_kind
from .tracing import NamedCall

A = TypeVar("A", bound=Array)

_traced_calls: Cache[TracedFunction] = Cache("imperative calls", 8192)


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
    flags = modes.__dict__  # one look-up of the thread, in the place of four
    if flags["tracer"]:
        with naming_errors(cls, node):
            device = functools.reduce(_common_device, [array.device for array in inputs], device)
        call = NamedCall(cls, dict(attributes), node)
        return modes.tracer.call(call, inputs, wrap, device, out)  # type: ignore[no-any-return]
    key: tuple[Any, ...] = cls, process.options, device, flags["training"], flags["np_shape"]
    buffers: tuple[Any, ...] = ()
    for array in inputs:
        if array.device is not device:
            with naming_errors(cls, node):
                device = _common_device(device, array.device)
            key += (device,)
        key += array.spec
        buffers += (array.buffer,)
    if attributes and (at_run_time := scalar_parameters(cls)):
        if inputs and inputs[0].spec.dtype.kind != "f":
            at_run_time = _run_time_numbers(cls, inputs, attributes)
        for name, value in attributes.items():
            if name in at_run_time and isinstance(value, _NUMBERS):
                key += (name,)
                buffers += (value if type(value) is float else _plain(value),)
            else:
                key += ((name, value),)
    elif attributes:
        key += tuple(attributes.items())
    try:
        traced = _traced_calls.get(key)
    except TypeError:
        traced = _traced_calls.get(key := _hashable(key))
    if traced is None:
        target = Target(device, process.update())
        with naming_errors(cls, node), using_options(target.options):
            traced = _trace_call(cls, inputs, attributes, target)
        if cls.is_pure and not _holds_array(tuple(attributes.values())):
            _traced_calls.put((cls, target.options, *key[2:]), traced)
    if out is None and not flags["recording"] and (spec := traced.only_result):
        if (lone := traced.lone_kernel) and not (observers or pending):
            run, allocate, shape = lone
            quiet_context().run(run, *buffers, result := allocate())
            result = result if shape is None else result.reshape(shape)
        else:
            (result,) = quiet_context().run(traced.on_buffers, *buffers)
        return [wrap(result, spec, device, Storage())]
    if len(buffers) > len(inputs):
        inputs = [*inputs, *map(NumberArgument, buffers[len(inputs) :])]
    return traced(inputs, wrap, out)


_NUMBERS = (float, int, np.number)


def _run_time_numbers(
    cls: type[NamedOperator], inputs: Sequence[Array], attributes: Mapping[str, Any]
) -> tuple[str, ...]:
    """The attributes to pass as operands, so that a new value of one needs no new plan.

    A number that the data's type cannot hold, such as 300 beside uint8, stays an attribute: the
    operator must see it while tracing, to compute in a wider type.
    """
    numbers = [
        n for n in attributes if n in scalar_parameters(cls) and isinstance(attributes[n], _NUMBERS)
    ]
    return tuple(
        n for n in numbers if not inputs or holds(inputs[0].spec.dtype, _plain(attributes[n]))
    )


def _plain(number: Any) -> float:
    return int(number) if isinstance(number, int | np.integer) else float(number)


def _describing(
    cls: type[NamedOperator], attributes: Mapping[str, Any], out: Sequence[Array] | None
) -> Mapping[str, Any]:
    """The attributes of an operator without inputs, with shape, dtype and ctx filled from `out`."""
    if not (out and isinstance(out[0], Array)):
        return attributes
    facts = {"shape": out[0].spec.shape, "dtype": out[0].spec.dtype, "ctx": str(out[0].device)}
    open_facts = {n: v for n, v in facts.items() if n in cls.defaults and attributes.get(n) is None}
    return {**attributes, **open_facts}


def _common_device(first: Device, second: Device) -> Device:
    if first is second:
        return first
    if first.home is not second.home:
        raise MXNetError(f"the inputs are on {first} and {second}; move one with as_in_context")
    return first.home


def _holds_array(value: Any) -> bool:
    """Whether an attribute has an NDArray in it. That may change, so the call is not cached."""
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
    target: Target,
) -> TracedFunction:
    scalars = _run_time_numbers(cls, inputs, attributes)

    def function(*values: Value) -> Sequence[Value]:
        op = build(cls, {**attributes, **dict(zip(scalars, values[len(inputs) :]))})
        return apply(op, values[: len(inputs)])

    specs = [array.spec for array in inputs] + [NUMBER] * len(scalars)
    graph = trace(function, specs, modes.training)
    return _single_call(graph, target, cls.name, is_forward=cls.states != ())


def _single_call(
    graph: Graph, target: Target, title: str, is_forward: bool = False
) -> TracedFunction:
    own = pipeline.for_single_call(graph, target)
    passes = Passes.ALL if own else Passes.NONE
    return operator_kind(target)(graph, own or target, title, passes, is_forward=is_forward)


def evaluate(
    function: Callable[..., Any],
    operands: Sequence[A | float],
    *static: Hashable,
    out: Sequence[A] | None = None,
) -> list[A]:
    """Call `function(*values, *static)` on arrays and numbers. It is traced once a signature."""
    first = next(operand for operand in operands if isinstance(operand, Array))
    inputs = [x if isinstance(x, Array) else NumberArgument(_plain(x)) for x in operands]
    device = first.device
    for operand in operands:
        if isinstance(operand, Array) and operand.device is not device:
            device = _common_device(device, operand.device)
    if modes.tracer:
        return modes.tracer.evaluate(function, operands, static, type(first), device, out)  # type: ignore[no-any-return]
    specs = tuple([array.spec for array in inputs])
    key = function, device, specs, static
    traced = _traced_calls.get((process.options, key))
    if traced is None:
        target = Target(device, process.update())
        with using_options(target.options):
            graph = trace(lambda *values: function(*values, *static), specs)
        traced = _traced_calls.put(
            (target.options, key), _single_call(graph, target, function.__name__)
        )
    return traced(inputs, type(first), out)
