"""The dtypes of results, when inputs differ in dtype or a function needs floats.

The rules are NumPy's, except that a float of any width wins over an integer, and that a function
of integers whose results have fractions gives float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.dtypes import DType, bool_, float32, float64, is_float, promote, widened
from ..base.errors import MXNetError, check
from ..ir import NUMBER, Spec, Value, trace
from ..ops.core.by_name import MOST_AXES
from ..ops.core.registry import NamedOperator, Scalar, numbered
from .face import function

Elementwise = Callable[..., Value]


def common(*dtypes: DType) -> DType:
    """The type that holds all of these."""
    return promote(dtypes)


def fractional(*dtypes: DType) -> DType:
    """The type of a statistic: that of integers is the default float."""
    return dtype if is_float(dtype := promote(dtypes)) else float32


def precise(*dtypes: DType) -> DType:
    """The type of a factorization: that of integers is float64."""
    return dtype if is_float(dtype := promote(dtypes)) else float64


def converted(rule: Callable[..., DType], *values: Value) -> list[Value]:
    """The values, all in the type that a rule gives for theirs."""
    dtype = rule(*(value.dtype for value in values))
    return [value.astype(dtype) for value in values]


def mixed(
    name: str, rule: Callable[..., DType] = common, outputs: int = 1, **traits: Any
) -> Callable[[Any], Callable[..., Any]]:
    """Like `function`, for inputs of any dtypes, from which `rule` gives that of the results."""
    if outputs > 1:
        traits["output_names"] = lambda op: numbered(outputs)
    traits.setdefault("dtypes_from", lambda op, *given: [rule(*given)] * len(op.output_names()))
    return function(name, has_own_dtype=lambda op, name, dtype: True, **traits)


def _probed_dtypes(op: NamedOperator, *dtypes: DType) -> list[DType]:
    """The results' dtypes, by tracing on arrays of one element. Ranks are tried until one fits."""
    errors = []
    for ndim in range(MOST_AXES):
        try:
            graph = trace(op.outputs, [Spec((1,) * ndim, dtype) for dtype in dtypes])
            return [output.dtype for output in graph.outputs]
        except MXNetError as error:
            errors.append(error)
    raise errors[-1]


# Traits for an operator whose inputs may have any dtypes. Unlike `mixed`, they need no rule.
PROMOTES: dict[str, Any] = {"has_own_dtype": lambda *_: True, "dtypes_from": _probed_dtypes}


# Each of these wraps an elementwise function in one rule for its types.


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
    """A function that gives integers for integers. Booleans use `on_booleans`, or else int8."""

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
