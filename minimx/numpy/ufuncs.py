"""How a function of elements becomes one of `mx.np`: its operators and its options."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.dtypes import bool_, float32, float64, int64, is_float
from ..base.errors import ArgumentTypeError
from ..imperative.dispatch import invoke
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.namespaces import NUMBERS
from ..ops.core.registry import Scalar, lookup
from ..ops.library.tensor.binary import meeting
from .creation import BOOLEANS
from .face import KINDS, UnsupportedArgumentError, call, function
from .operands import beside
from .promotion import PROMOTES, Elementwise, real

_DEFAULT_OPTIONS = {
    "where": True,
    "subok": True,
    "dtype": None,
    "casting": "same_kind",
    "order": "K",
}


_UNARY_ARGUMENTS = """Args:
    x: An array, whose shape the result has, or a number.
    out: An array to write the result to."""
_BINARY_ARGUMENTS = """Args:
    x1, x2: Numbers, or arrays that broadcast. They are combined element by element.
    out: An array to write the result to."""


def _refuse_options(name: str, options: dict[str, Any]) -> None:
    """NumPy's ufuncs have options, of which only the defaults are known here."""
    for option, value in options.items():
        if option not in _DEFAULT_OPTIONS:
            raise ArgumentTypeError(f"{name} has no argument {option!r}")
        if option == "dtype":
            np.dtype(value)  # a TypeError if it is none
        if option == "casting" and value not in ("no", "equiv", "safe", "same_kind", "unsafe"):
            raise ArgumentTypeError(f"{name}: {value!r} is not a rule of casting")
        if not (isinstance(value, str | bool | None) and value == _DEFAULT_OPTIONS[option]):
            raise UnsupportedArgumentError(f"mx.np.{name} does not support the argument {option!r}")


def _named(function: Callable[..., Any], name: str, text: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = text
    return function


def unary(names: str, definition: Elementwise, meaning: str) -> Callable[..., Any]:
    """Register `_npi_NAME`, and give the function for it. The first name is NumPy's."""

    def lower(x: Value) -> Value:
        return definition(x)

    name, lower.__doc__ = names.split()[0], f"{meaning}, for each element x.\n\nx: The input."
    operators = [f"_npi_{alias}" for alias in names.split()]
    function(*operators, same_shape=True, **PROMOTES)(lower)
    cls = lookup(operators[0])

    def ufunc(x: Any, out: Any = None, **options: Any) -> Any:
        if options:
            _refuse_options(name, options)
        elif out is None and type(x) is KINDS[NDArray]:
            return invoke(cls, (x,), options, type(x))[0]
        return getattr(np, name)(x) if isinstance(x, NUMBERS) else call(cls, x, out=out)

    return _named(ufunc, name, f"{meaning}, for each element x.\n\n{_UNARY_ARGUMENTS}")


def _with_number(definition: Elementwise, order: int, meaning: str) -> Callable[..., Value]:
    def lower(data: Value, *, scalar: Scalar = 1.0, is_int: bool = True) -> Value:
        if isinstance(definition, real):
            return definition(*(data, scalar)[::order])
        if is_int or is_float(data.dtype):
            typed = data.astype(int64) if data.dtype == bool_ else data
            return definition(*meeting(typed, scalar)[::order])
        result = definition(*(data.astype(float64), scalar)[::order])
        return result if result.dtype == bool_ else result.astype(float32)

    lower.__doc__ = f"""{meaning.format(*("data", "scalar")[::order])}.

    is_int: Whether the number is an integer. If not, integer data gives float32. An integer
        that the data's type cannot hold gives int64.
    """
    return lower


def binary(
    name: str, definition: Elementwise, meaning: str, mirror: str = ""
) -> Callable[..., Any]:
    """Register `_npi_NAME` and its forms with a number, and give the function for them all.

    `meaning` speaks of the operands {0} and {1}. `mirror` is the function that gives the same for
    exchanged operands, if there is one.
    """

    def lower(lhs: Value, rhs: Value) -> Value:
        return definition(lhs, rhs)

    lower.__doc__ = f"{meaning.format('lhs', 'rhs')}, for arrays that broadcast."
    on_right, on_left = f"_npi_{name}_scalar", f"_npi_{mirror or 'r' + name}_scalar"
    function(f"_npi_{name}", **PROMOTES)(lower)
    function(on_right, same_shape=True, **PROMOTES)(_with_number(definition, 1, meaning))
    if not mirror:
        function(on_left, same_shape=True, **PROMOTES)(_with_number(definition, -1, meaning))
    on_arrays, on_number = lookup(f"_npi_{name}"), lookup(on_right)

    def ufunc(x1: Any, x2: Any, out: Any = None, **options: Any) -> Any:
        if options:
            _refuse_options(name, options)
        kind, targets = KINDS[NDArray], out if out is None else [out]
        if type(x1) is kind:
            if type(x2) is kind:
                return invoke(on_arrays, (x1, x2), {}, kind, targets)[0]
            if isinstance(x2, NUMBERS) and x1.spec.dtype.kind == "f":
                return invoke(on_number, (x1,), {"scalar": x2}, kind, targets)[0]
        elif type(x2) is kind and isinstance(x1, NUMBERS) and x2.spec.dtype.kind == "f":
            return invoke(lookup(on_left), (x2,), {"scalar": x1}, kind, targets)[0]
        if isinstance(x1, NUMBERS) and isinstance(x2, NUMBERS):
            return getattr(np, name)(x1, x2)
        if isinstance(x1, BOOLEANS) or isinstance(x2, BOOLEANS):
            x1, x2 = beside(x1, x2), beside(x2, x1)
        for cls, data, number in ((on_number, x1, x2), (on_left, x2, x1)):
            if isinstance(number, NUMBERS):
                is_int = not isinstance(number, float | np.floating)
                scalar = int(number) if is_int else float(number)
                return call(cls, data, scalar=scalar, is_int=is_int, out=out)
        return call(on_arrays, beside(x1, x2), beside(x2, x1), out=out)

    return _named(ufunc, name, f"{meaning.format('x1', 'x2')}.\n\n{_BINARY_ARGUMENTS}")
