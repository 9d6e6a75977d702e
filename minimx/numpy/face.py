"""The one way in which `mx.np` calls an operator: on arrays, on symbols, or inside a trace.

    @function("_npi_roll")
    def roll(a: Value, *, shift: Shape, axis: Shape | None = None) -> Value: ...

registers a composite under MXNet's name for it, and leaves `roll` as the function that users call.
Its parameters may follow the inputs by position, as in NumPy.
"""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..base.errors import ArgumentTypeError
from ..base.modes import mode_scope
from ..imperative.dispatch import invoke
from ..ir import Value
from ..ndarray import NDArray
from ..ndarray.ndarray import in_order
from ..ops.core.by_name import apply, build, naming_errors
from ..ops.core.docs import docstring
from ..ops.core.namespaces import split_arguments
from ..ops.core.registry import NamedOperator, composite, lookup
from ..symbol import Symbol
from ..symbol.symbol import operator_function

# ndarray.py and symbol.py put their classes here, whose methods are the functions made below.
KINDS: dict[type, Any] = {}
OPERANDS: Any = NDArray | Symbol | Value

# Under `F.np` with F = mx.sym, a function without inputs gives a symbol too.
is_symbolic = contextvars.ContextVar("is_symbolic", default=False)


def call(cls: type[NamedOperator] | str, *inputs: Any, out: Any = None, **attributes: Any) -> Any:
    """An operator's result, or a list of several, of the kind that the inputs are."""
    cls = lookup(cls) if isinstance(cls, str) else cls
    wrap = KINDS[NDArray]
    for operand in inputs:
        if type(operand) is not wrap:
            return _call_on_others(cls, inputs, out, attributes)
    if not inputs and is_symbolic.get():
        return _call_on_others(cls, inputs, out, attributes)
    results = invoke(cls, inputs, attributes, wrap, out if out is None else [out])
    return results[0] if len(results) == 1 else results


def _call_on_others(
    cls: type[NamedOperator], inputs: Sequence[Any], out: Any, attributes: dict[str, Any]
) -> Any:
    results: Sequence[Any]
    if inputs and all(isinstance(operand, Value) for operand in inputs):
        with naming_errors(cls), mode_scope(np_shape=True):
            results = apply(build(cls, attributes), inputs)
    elif all(isinstance(operand, KINDS[Symbol]) for operand in inputs):
        legacy = [symbol.as_nd_ndarray() for symbol in inputs]
        with mode_scope(np_shape=True):
            found = operator_function(cls.name)(*legacy, out=out, **attributes)
        results = [symbol.as_np_ndarray() for symbol in found]
    else:
        raise mixed_kinds(cls.name, inputs)
    return results[0] if len(results) == 1 else list(results)


def mixed_kinds(name: str, operands: Sequence[Any]) -> ArgumentTypeError:
    kinds = " and ".join(dict.fromkeys(type(operand).__name__ for operand in operands))
    return ArgumentTypeError(
        f"{name} takes arrays of mx.np, not {kinds}: convert those of mx.nd with as_np_ndarray(), "
        "or these with as_nd_ndarray() for a function of mx.nd"
    )


def function_of(cls: type[NamedOperator], name: str) -> Callable[..., Any]:
    def wrapped(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if len(args) == 1 and type(args[0]) is KINDS[NDArray] and "name" not in kwargs:
            return call(cls, args[0], out=out, **kwargs)
        given, named, attributes = split_arguments(cls, args, kwargs, OPERANDS)
        rest = in_order(cls, named, len(given), attributes) if named else []
        return call(cls, *given, *rest, out=out, **attributes)

    wrapped.__name__ = wrapped.__qualname__ = name
    wrapped.__doc__ = docstring(cls, "ndarray")
    return wrapped


def function(name: str, *aliases: str, **traits: Any) -> Callable[[Any], Callable[..., Any]]:
    """Register a composite whose results may have no axes, and give the function for it."""

    def register(definition: Any) -> Callable[..., Any]:
        composite(name, *aliases, keeps_scalars=True, **traits)(definition)
        return function_of(lookup(name), definition.__name__)

    return register


def on_symbols(target: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, for `mx.sym.np` and `mx.sym.npx`."""

    @functools.wraps(target)
    def symbolic(*args: Any, **kwargs: Any) -> Any:
        token = is_symbolic.set(True)
        try:
            return target(*args, **kwargs)
        finally:
            is_symbolic.reset(token)

    return symbolic
