"""How a function of elements becomes one of `mx.np`: its operators, its types and its options.

Types are NumPy's, but that a float of any width wins over an integer, and that a function of
integers whose results have fractions gives float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.dtypes import DType, bool_, float32, float64, int64, is_float, promote, widened
from ..base.errors import ArgumentTypeError, check
from ..imperative.dispatch import invoke
from ..ir import NUMBER, Value
from ..ndarray import NDArray
from ..ops.core.registry import Scalar, lookup
from ..ops.library.tensor.binary import meeting
from .creation import array
from .face import KINDS, PROMOTES, UnsupportedArgumentError, call, function

NUMBERS = (float, int, np.number, np.bool_)
_ON_HOST = (np.ndarray, list, tuple)
Elementwise = Callable[..., Value]

_DEFAULT_OPTIONS = {
    "where": True,
    "subok": True,
    "dtype": None,
    "casting": "same_kind",
    "order": "K",
}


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


def _arrays(operands: tuple[Scalar, ...]) -> list[Value]:
    return [x for x in operands if isinstance(x, Value) and x.spec != NUMBER]


def _in_floats(function: Elementwise, operands: tuple[Any, ...], dtype: DType) -> Value:
    """Integers are converted first, so that the gradient is computed in floats too."""
    integers = [x for x in _arrays(operands) if not is_float(x.dtype)]
    wide = float64 if len(integers) == len(_arrays(operands)) else widened(dtype)
    return function(*(x.astype(wide) if x in integers else x for x in operands)).astype(dtype)


def _common_dtype(operands: tuple[Scalar, ...]) -> DType:
    return promote(x.dtype for x in _arrays(operands))


@dataclass
class real:
    """A function whose results have fractions."""

    function: Elementwise

    def __call__(self, *operands: Any) -> Value:
        dtype = _common_dtype(operands)
        return _in_floats(self.function, operands, dtype if is_float(dtype) else float32)


def closed(function: Elementwise, on_booleans: Elementwise | None = None) -> Elementwise:
    """A function that gives integers for integers. Without their own, booleans count as int8."""

    def typed(*operands: Any) -> Value:
        dtype = _common_dtype(operands)
        if is_float(dtype):
            return _in_floats(function, operands, dtype)
        if dtype == bool_ and on_booleans:
            return on_booleans(*operands)
        dtype, arrays = np.dtype("int8") if dtype == bool_ else dtype, _arrays(operands)
        return function(*(x.astype(dtype) if x in arrays else x for x in operands))

    return typed


def integral(function: Elementwise, on_booleans: Elementwise | None = None) -> Elementwise:
    """A function of integers and booleans only."""

    def typed(*operands: Any) -> Value:
        dtype = _common_dtype(operands)
        check(not is_float(dtype), f"it takes integers or booleans, not {dtype}")
        return closed(function, on_booleans)(*operands)

    return typed


def exact(predicate: Elementwise) -> Elementwise:
    """A comparison, for which integers are not rounded to the type of a narrow float."""

    def typed(*operands: Any) -> Value:
        dtypes = [x.dtype for x in _arrays(operands) if x.dtype != bool_]
        is_mixed = len(set(map(is_float, dtypes))) > 1
        return predicate(*(x.astype(float64) if is_mixed else x for x in operands))

    return typed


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

    return _named(ufunc, name, f"{meaning}, for each element x.")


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
        if isinstance(x2, bool | np.bool_) and getattr(x1, "spec", NUMBER).dtype == bool_:
            x2 = np.asarray(x2)  # so that the result is a boolean too
        for cls, data, number in ((on_number, x1, x2), (on_left, x2, x1)):
            if isinstance(number, NUMBERS):
                is_int = not isinstance(number, float | np.floating)
                scalar = int(number) if is_int else float(number)
                return call(cls, data, scalar=scalar, is_int=is_int, out=out)
        return call(on_arrays, beside(x1, x2), beside(x2, x1), out=out)

    return _named(ufunc, name, f"{meaning.format('x1', 'x2')}, for arrays or numbers.")


def beside(operand: Any, other: Any) -> Any:
    """An operand that is a list or an array of NumPy, on the device of the other one."""
    is_on_host = isinstance(operand, _ON_HOST) and isinstance(other, NDArray)
    return array(operand, ctx=other.context) if is_on_host else operand
