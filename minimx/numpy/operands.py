"""Lists, numbers and NumPy's arrays, where a function of `mx.np` takes an array."""

from typing import Any

import numpy as np

from ..base.dtypes import float32, is_float
from ..context import Context
from ..ndarray import NDArray
from ..symbol import Symbol
from .creation import BOOLEANS, array, full
from .face import OPERANDS, Array, on_symbols

_CONVERTED = (np.ndarray, list, tuple, *BOOLEANS)


def operand(given: Any, other: Array = None, ctx: Context | None = None) -> Array:
    """An array as it is. All else becomes one on the other's device, in NumPy's dtype for it."""
    if isinstance(given, OPERANDS):
        return given
    return array(np.asarray(given), ctx=other.context if isinstance(other, NDArray) else ctx)


def beside(given: Any, other: Any) -> Any:
    """Like `operand`, for arithmetic with `other`, whose float type it must not widen.

    A number stays one, and a list of fractions takes that type. True and False become arrays, so
    that a mask combined with them stays a mask.
    """
    if not isinstance(given, _CONVERTED):
        return given
    if isinstance(other, Symbol) and isinstance(given, BOOLEANS):
        return on_symbols(full)((), given)
    if not isinstance(other, NDArray):
        return given
    values = np.asarray(given)
    if values.dtype.kind == "f" and not isinstance(given, np.ndarray):
        return array(values, other.dtype if is_float(other.spec.dtype) else float32, other.context)
    return array(values, ctx=other.context)
