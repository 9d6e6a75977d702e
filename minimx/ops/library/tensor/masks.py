"""The operators behind `&`, `|`, `^` and `~` on arrays of `mx.nd` and on symbols.

A comparison there gives 0 or 1 in the dtype of its operands, so a mask may have any dtype. Between
integers `&`, `|` and `^` work bit by bit, which is right for masks and for flags alike. `~` cannot
be right for both, so it takes only masks.
"""

import numpy as np

from ....base.dtypes import promote
from ....ir import Value
from ...core.registry import Scalar, composite
from ...primitives import pointwise as p
from ...primitives.guard import Guard
from ...primitives.pointwise import Function
from .binary import meeting

bits_and = Function("bitwise_and", np.bitwise_and, "x & y", takes_integers=True)
bits_or = Function("bitwise_or", np.bitwise_or, "x | y", takes_integers=True)
bits_xor = Function("bitwise_xor", np.bitwise_xor, "x ^ y", takes_integers=True)


def _are_integers(*operands: Value) -> bool:
    return all(x.dtype.kind in "iu" for x in operands)


def _register(name: str, sign: str, logical: Function, bitwise: Function) -> None:
    def on_arrays(lhs: Value, rhs: Value) -> Value:
        dtype = promote((lhs.dtype, rhs.dtype))
        if _are_integers(lhs, rhs):
            return bitwise(lhs, rhs)
        return logical(p.not_equal(lhs, 0), p.not_equal(rhs, 0), dtype=dtype)

    def on_number(data: Value, *, scalar: Scalar = 1.0) -> Value:
        x, number = meeting(data, scalar)  # a fraction makes `x` a float
        return (bitwise if _are_integers(x) else logical)(x, number, dtype=data.dtype)

    rule = f"bit by bit between integers, and otherwise the logical {name}, as 0 or 1"
    on_arrays.__doc__ = f"`lhs {sign} rhs`: {rule}."
    on_number.__doc__ = f"`data {sign} scalar`: {rule}."
    composite(
        f"_{name}",
        has_own_dtype=lambda op, name, dtype: True,
        dtypes_from=lambda op, lhs, rhs: [promote((lhs, rhs))],
    )(on_arrays)
    composite(f"_{name}_scalar", same_shape=True)(on_number)


_register("and", "&", p.logical_and, bits_and)
_register("or", "|", p.logical_or, bits_or)
_register("xor", "^", p.logical_xor, bits_xor)


@composite("_invert", same_shape=True)
def invert(data: Value) -> Value:
    """`~data`: 1 where it is zero, and 0 elsewhere. Integers other than 0 and 1 are refused."""
    result = p.logical_not(data, dtype=data.dtype)
    if not _are_integers(data):
        return result
    message = (
        "~ takes a mask, but these integers are not all 0 or 1: "
        "write `x == 0` to find the zeros, or `x ^ -1` to flip the bits"
    )
    return Guard(message)(result, p.not_equal(data, 0) & p.not_equal(data, 1))
