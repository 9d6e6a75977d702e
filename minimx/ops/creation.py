"""MXNet's operators that make an array from nothing."""

from ..base.attributes import Shape
from ..base.dtypes import DType, float32
from ..ir import Spec, Value
from .movement import full
from .registry import Scalar, composite


@composite("_full")
def _full(*, shape: Shape, ctx: str = "", dtype: DType = float32, value: Scalar) -> Value:
    """An array that holds one value everywhere.

    value: The value.
    """
    return full(Spec(shape, dtype), value)


@composite("_zeros")
def _zeros(*, shape: Shape = (), ctx: str = "", dtype: DType = float32) -> Value:
    """An array of zeros. In a symbol, a 0 in the shape is inferred from how it is used."""
    return full(Spec(shape, dtype), 0)


@composite("_ones")
def _ones(*, shape: Shape = (), ctx: str = "", dtype: DType = float32) -> Value:
    """An array of ones. In a symbol, a 0 in the shape is inferred from how it is used."""
    return full(Spec(shape, dtype), 1)
