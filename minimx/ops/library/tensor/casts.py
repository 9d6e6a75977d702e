"""Operators that MXNet's own passes write into graphs, which change at most a dtype."""

from typing import Literal

from ....base.attributes import Positive
from ....base.dtypes import DType, float32, is_float, promote
from ....base.errors import check
from ....ir import Value
from ...core.registry import Composite, composite, numbered, operator


@composite("_identity_with_attr_like_rhs", same_shape=True)
def identity_like(lhs: Value, rhs: Value) -> Value:
    """The first input. In a symbol, it takes its shape and dtype from the second.

    lhs: The elements.
    rhs: The array whose shape and dtype are used.
    """
    return lhs


@composite(
    "amp_cast",
    same_shape=True,
    output_dtypes=lambda op, shared: [op.dtype if is_float(shared) else shared],
)
def amp_cast(data: Value, *, dtype: DType) -> Value:
    """Convert floats to another type, for mixed precision. Integers stay as they are."""
    return data.astype(dtype) if is_float(data.dtype) else data


@operator("amp_multicast")
class AmpMulticast(Composite):
    """Convert floats to the widest of their types, for mixed precision. Integers stay as they are.

    data: The arrays.
    num_outputs: Their number.
    cast_narrow: Whether to convert to the narrowest type instead.
    """

    num_outputs: Positive
    cast_narrow: bool = False

    @property
    def any_dtype(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"arg{index}" for index in range(self.num_outputs))

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs) if self.num_outputs > 1 else ("output",)

    def dtypes_from(self, *given: DType) -> list[DType]:
        fits = len(given) == self.num_outputs
        check(fits, f"num_outputs is {self.num_outputs}, but there are {len(given)} inputs")
        floats = [dtype for dtype in given if is_float(dtype)] or [float32]
        common = min(floats, key=lambda d: d.itemsize) if self.cast_narrow else promote(floats)
        return [common if is_float(dtype) else dtype for dtype in given]

    def lower(self, *data: Value) -> list[Value]:
        return list(map(Value.astype, data, self.dtypes_from(*(x.dtype for x in data))))


@composite("cast_storage", same_shape=True)
def cast_storage(data: Value, *, stype: Literal["default", "row_sparse", "csr"]) -> Value:
    """The same elements, stored in another way.

    stype: How the result is stored.
    """
    check(stype != "csr" or data.ndim == 2, f"a csr array has two axes, not {data.ndim}")
    return data
