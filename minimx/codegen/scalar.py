"""The scalar core: the few operations in which every pointwise function is written.

    def relu(x):
        return select(x < 0, 0, x)

A printer needs to know these operations, and nothing of the functions.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from ..base.dtypes import DType, bool_, is_float, widened

Operand: TypeAlias = "Scalar | float"
Formula: TypeAlias = Callable[..., "Scalar"]


def _binary(op: str, reflected: bool = False) -> Callable[[Scalar, Operand], Scalar]:
    return lambda self, other: apply(op, other, self) if reflected else apply(op, self, other)


class Scalar:
    """A node of an expression. Equal expressions are one object, so each is computed once."""

    __slots__ = ("__weakref__", "attribute", "dtype", "op", "operands")

    def __init__(self, op: str, dtype: DType, operands: tuple[Scalar, ...], attribute: Any) -> None:
        self.op, self.dtype, self.operands, self.attribute = op, dtype, operands, attribute

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    # As in C, these two truncate. An integer must not be divided by zero.
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __mod__ = _binary("remainder")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("less", True), _binary("less_equal", True)
    __and__, __or__ = _binary("and"), _binary("or")

    def __neg__(self) -> Scalar:
        return apply("negate", self)

    def __invert__(self) -> Scalar:
        return apply("not", self)

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no value yet; use `select`")


_interned: weakref.WeakValueDictionary[Hashable, Scalar] = weakref.WeakValueDictionary()
_PREDICATES = {"less", "less_equal", "equal", "and", "or", "not"}


def make(op: str, dtype: DType, *operands: Scalar, attribute: Hashable = None) -> Scalar:
    """The one Scalar with these fields (hash-consing)."""
    key = op, dtype, operands, attribute
    return _interned.setdefault(key, Scalar(*key))


def constant(value: float, dtype: DType) -> Scalar:
    """A literal. A float is kept as hex text, in which 0 and -0 differ and NaN equals itself."""
    return make("constant", dtype, attribute=float(value).hex() if is_float(dtype) else int(value))


def _alike(operands: Iterable[Operand], default: DType | None = None) -> list[Scalar]:
    """The operands as Scalars. A Python number takes the type of the Scalars beside it."""
    operands = list(operands)
    dtype = next((x.dtype for x in operands if isinstance(x, Scalar)), default)
    assert dtype is not None
    return [x if isinstance(x, Scalar) else constant(x, dtype) for x in operands]


def apply(op: str, *operands: Operand) -> Scalar:
    """One of the operators above, or a function of C's math library by its name."""
    scalars = _alike(operands)
    return make(op, bool_ if op in _PREDICATES else scalars[0].dtype, *scalars)


def library(name: str) -> Formula:
    return lambda *operands: apply(name, *operands)


equal, fma, fabs, floor, ceil = map(library, ("equal", "fma", "fabs", "floor", "ceil"))
exp, log, log1p = map(library, ("exp", "log", "log1p"))
# Good to about 20 bits, and without subnormal numbers: enough for operands of 16 bits.
rough_exp2, rough_reciprocal = map(library, ("rough_exp2", "rough_reciprocal"))


def polynomial(coefficients: Sequence[float], x: Scalar) -> Scalar:
    """By Horner's rule. The highest power's coefficient comes first."""
    total = constant(coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def isnan(x: Scalar) -> Scalar:
    return ~equal(x, x)


def select(condition: Scalar, a: Operand, b: Operand) -> Scalar:
    first, second = _alike((a, b))
    return make("select", first.dtype, condition, first, second)


def cast(x: Scalar, dtype: DType) -> Scalar:
    if x.op == "cast" and x.operands[0].dtype == dtype and widened(dtype) == x.dtype:
        return x.operands[0]
    return x if x.dtype == dtype else make("cast", dtype, x)


def rounded(x: Scalar, dtype: DType) -> Scalar:
    """What storing x in `dtype` and loading it again would give. 16-bit floats load as float32."""
    wide = cast(x, widened(dtype))
    return (
        wide if wide.dtype == dtype or _fits(wide, dtype) else cast(cast(wide, dtype), wide.dtype)
    )


def _fits(x: Scalar, dtype: DType) -> bool:
    """Whether x is known to be exact in `dtype`, so that it needs no rounding."""
    match x.op, x.operands:
        case "cast", [source]:
            return source.dtype in (dtype, bool_)
        case ("select", [_, *parts]) | ("negate" | "fabs", [*parts]):
            return all(_fits(part, dtype) for part in parts)
    return x.op == "constant" and any(x is constant(n, x.dtype) for n in (0, 1, math.nan))


def in_order(
    results: Iterable[Scalar], is_leaf: Callable[[Scalar], bool] = lambda x: False
) -> list[Scalar]:
    """The results and all that they are computed from, each after its operands."""
    done: dict[Scalar, None] = {}
    stack = [(x, False) for x in reversed(list(results))]
    while stack:
        x, is_ready = stack.pop()
        if is_ready or is_leaf(x):
            done.setdefault(x)
        elif x not in done:
            stack += [(x, True), *((operand, False) for operand in reversed(x.operands))]
    return list(done)
