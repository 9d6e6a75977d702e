"""For the functions whose inputs may differ in dtype, or be lists and numbers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..base.dtypes import DType, float32, float64, is_float, promote
from ..context import Context
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.registry import numbered
from .creation import array
from .face import OPERANDS, function

Array: TypeAlias = Any  # an ndarray, or under `F.np` a symbol


def common(*dtypes: DType) -> DType:
    return promote(dtypes)


def fractional(*dtypes: DType) -> DType:
    """The type of a statistic: that of integers is the default float."""
    return dtype if is_float(dtype := promote(dtypes)) else float32


def precise(*dtypes: DType) -> DType:
    """The type of a factorization: that of integers is float64."""
    return dtype if is_float(dtype := promote(dtypes)) else float64


def converted(rule: Callable[..., DType], *values: Value) -> list[Value]:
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


def operand(given: Any, beside: Array = None, ctx: Context | None = None) -> Array:
    """An array as it is, or a list or a number as one on the other's device, with all digits."""
    if isinstance(given, OPERANDS):
        return given
    held = np.asarray(given)
    ctx = beside.context if isinstance(beside, NDArray) else ctx
    return array(held, ctx=ctx)
