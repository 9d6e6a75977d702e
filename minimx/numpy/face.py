"""The one way in which `mx.np` calls an operator: on arrays, on symbols, or inside a trace.

    @function("_npi_roll")
    def roll(a: Value, *, shift: Shape, axis: Shape | None = None) -> Value: ...

registers a composite under MXNet's name for it, and leaves `roll` as the function that users call.
Its parameters may follow the inputs by position, as in NumPy.
"""

import contextvars
import functools
import importlib
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..base.errors import ArgumentTypeError, MXNetError
from ..base.modes import mode_scope
from ..imperative.dispatch import invoke
from ..ir import Value
from ..ndarray import NDArray
from ..ndarray.calling import in_order
from ..ops.core.by_name import apply, build, naming_errors
from ..ops.core.docs import docstring, signature
from ..ops.core.namespaces import split_arguments
from ..ops.core.registry import NamedOperator, composite, declared_inputs, lookup
from ..symbol import Symbol
from ..symbol.symbol import operator_function

# The classes of `mx.np`, by their base class. Their modules import this one, and then fill it in.
KINDS: dict[type, Any] = {}
OPERANDS: Any = NDArray | Symbol | Value
Array: TypeAlias = Any  # an ndarray, or under `F.np` a symbol

# Under `F.np` with F = mx.sym, a function without inputs gives a symbol too.
is_symbolic = contextvars.ContextVar("is_symbolic", default=False)


class UnsupportedArgumentError(MXNetError, NotImplementedError):
    """An argument of NumPy's, or a value for it, that `mx.np` lacks."""


def call(cls: type[NamedOperator] | str, *inputs: Any, out: Any = None, **attributes: Any) -> Any:
    """An operator's result, or a list of several, of the kind that the inputs are."""
    cls = lookup(cls) if isinstance(cls, str) else cls
    wrap = KINDS[NDArray]
    for operand in inputs:
        if type(operand) is not wrap:
            return _call_on_others(cls, inputs, out, attributes)
    if not inputs and is_symbolic.get():
        return _call_on_others(cls, inputs, out, attributes)
    node = attributes.pop("name", None) or ""
    results = invoke(cls, inputs, attributes, wrap, out if out is None else [out], node)
    return results[0] if len(results) == 1 else results


def _call_on_others(
    cls: type[NamedOperator], inputs: Sequence[Any], out: Any, attributes: dict[str, Any]
) -> Any:
    results: Sequence[Any]
    if inputs and all(isinstance(operand, Value) for operand in inputs):
        with naming_errors(cls), mode_scope(np_shape=True):
            results = apply(build(cls, attributes), inputs)
    elif all(isinstance(operand, KINDS[Symbol]) for operand in inputs):
        if any(out is symbol for symbol in inputs):  # as with +=, the result is a new symbol
            out = None
        legacy = [symbol.as_nd_ndarray() for symbol in inputs]
        with mode_scope(np_shape=True):
            found = operator_function(cls.name)(*legacy, out=out, **attributes)
        results = [symbol.as_np_ndarray() for symbol in found]
    else:
        raise mixed_kinds(cls.name, inputs)
    return results[0] if len(results) == 1 else list(results)


def listed(results: Any) -> list[Any]:
    """What `call` gave, as a list even if it is one array."""
    return results if isinstance(results, list) else [results]


def mixed_kinds(name: str, operands: Sequence[Any]) -> ArgumentTypeError:
    kinds = " and ".join(dict.fromkeys(type(operand).__name__ for operand in operands))
    for kind in (type(operand) for operand in operands if not isinstance(operand, OPERANDS)):
        given = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
        return ArgumentTypeError(f"{name} takes arrays, not {given}: make one with mx.np.array")
    return ArgumentTypeError(
        f"{name} takes arrays of mx.np, not {kinds}: convert those of mx.nd with as_np_ndarray(), "
        "or these with as_nd_ndarray() for a function of mx.nd"
    )


def function_of(cls: type[NamedOperator], name: str) -> Callable[..., Any]:
    """The function of `mx.np` or `mx.npx` that calls an operator."""
    declared = declared_inputs(cls)
    inputs, count = {item.name for item in declared}, len(declared)
    is_open = any(item.kind is item.VAR_POSITIONAL for item in declared)
    most = count if is_open else count + len(cls.defaults)
    not_attributes = inputs | {"name"}

    def wrapped(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        # The usual call skips `call`: each further Python frame adds a tenth to its time.
        arrays, wrap = args[:count], KINDS[NDArray]
        is_plain = out is None and len(args) <= most and not_attributes.isdisjoint(kwargs)
        for operand in arrays:
            if type(operand) is not wrap:
                is_plain = False
        if is_plain and arrays:
            if len(args) > count:
                kwargs = dict(**dict(zip(cls.defaults, args[count:])), **kwargs)
            results = invoke(cls, arrays, kwargs, wrap)
            return results[0] if len(results) == 1 else results
        given, named, attributes = split_arguments(cls, args, kwargs, OPERANDS)
        rest = in_order(cls, named, len(given), attributes) if named else []
        return call(cls, *given, *rest, out=out, **attributes)

    wrapped.__name__ = wrapped.__qualname__ = name
    wrapped.__doc__ = docstring(cls, "ndarray")
    vars(wrapped).update(operator=cls, __signature__=signature(cls, "NDArray"))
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


class _OnSymbols(types.ModuleType):
    """A module whose functions give symbols."""

    def __init__(self, module: types.ModuleType) -> None:
        super().__init__(module.__name__, module.__doc__)
        self._module = module

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._module, name)
        if isinstance(member, types.ModuleType):
            return _OnSymbols(member)
        return on_symbols(member) if isinstance(member, types.FunctionType) else member

    def __dir__(self) -> list[str]:
        return dir(self._module)


def namespace(name: str, gives_symbols: bool) -> types.ModuleType:
    """What `F.np` or `F.npx` is."""
    module = importlib.import_module(f"minimx.{name}")
    return _OnSymbols(module) if gives_symbols else module
