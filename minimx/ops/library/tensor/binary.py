"""MXNet's names for the pointwise functions of two operands.

Each comes in up to four forms: on arrays of one shape, on arrays that broadcast, and with a
number on the right or on the left. A comparison gives 0 or 1 in the dtype of its operands.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from ....base.dtypes import DType, bool_, float64, int64, is_float
from ....ir import Value
from ...core.registry import Scalar, composite
from ...primitives import pointwise as p
from ...primitives.pointwise import builtin
from ...primitives.views import with_gradient

hypot = builtin("hypot", np.hypot, "hypot", lambda dy, y, a, b: (dy * a / y, dy * b / y))

_BROADCASTING = (
    "Shapes align at their last axes, and an axis that has size one, or is missing, repeats.\n"
    "So (4, 1, 3) and (2, 3) give (4, 2, 3). Both operands and the result have one dtype."
)


def _swapped(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, b, dtype: function(b, a, dtype=dtype)


def meeting(data: Value, number: Scalar) -> tuple[Value, Scalar]:
    """Data and a number in a type that holds both, or uint8 > 300 would mean uint8 > 44."""
    if isinstance(number, Value) or p.holds(data.dtype, number):
        return data, number
    if p.holds(int64, number):
        return data.astype(int64), number
    if abs(number) >= 2**63:  # rounded, the largest int64 must still compare as less
        number = math.nextafter(number, number * 2)
    return data.astype(float64), number


def _register(
    function: Callable[..., Value], meaning: str, alike: str, broadcast: str, *scalar: str
) -> None:
    """Each form is given as its name and aliases. `meaning` speaks of the operands {0} and {1}."""

    wraps = function in (p.add, p.subtract)  # these give the same if the number overflows first

    def on_arrays(shapes: str) -> Callable[[Value, Value], Value]:
        def lower(lhs: Value, rhs: Value) -> Value:
            return function(lhs, rhs, dtype=lhs.dtype)

        lower.__doc__ = f"{meaning.format('lhs', 'rhs')}, for arrays {shapes}"
        return lower

    def on_scalar(order: int) -> Callable[..., Value]:
        def lower(data: Value, *, scalar: Scalar = 1.0, is_int: bool = True) -> Value:
            x, number = (data, scalar) if wraps else meeting(data, scalar)
            return function(*(x, number)[::order], dtype=data.dtype)

        lower.__doc__ = f"""{meaning.format(*("data", "scalar")[::order])}.

        is_int: Has no effect: the result has the dtype of the array.
        """
        return lower

    composite(*alike.split(), same_shape=True)(on_arrays("of one shape."))
    composite(*broadcast.split())(on_arrays(f"that broadcast.\n\n{_BROADCASTING}"))
    for names, order in zip(scalar, (1, -1)):
        composite(*names.split(), same_shape=True)(on_scalar(order))


_register(
    p.add, "{0} + {1}", "elemwise_add _add _plus _Plus _grad_add", "broadcast_add broadcast_plus",
    "_plus_scalar _PlusScalar",
)  # fmt: skip
_register(
    p.subtract, "{0} - {1}", "elemwise_sub _sub _minus _Minus", "broadcast_sub broadcast_minus",
    "_minus_scalar _MinusScalar", "_rminus_scalar _RMinusScalar",
)  # fmt: skip
_register(
    p.multiply, "{0} * {1}", "elemwise_mul _mul _Mul", "broadcast_mul", "_mul_scalar _MulScalar"
)
_register(
    p.divide, "{0} / {1}, toward zero for integers", "elemwise_div _div _Div", "broadcast_div",
    "_div_scalar _DivScalar", "_rdiv_scalar _RDivScalar",
)  # fmt: skip

# Regular names: the stem, the function, its meaning, and whether a number may stand on the left.
for _stem, _function, _meaning, _is_reflected in (
    ("mod", p.mod, "The remainder of {0} / {1}, with the divisor's sign", True),
    ("power", p.power, "{0} to the power of {1}", True),
    ("maximum", p.maximum, "The larger of {0} and {1}", False),
    ("minimum", p.minimum, "The smaller of {0} and {1}", False),
    ("hypot", hypot, "sqrt({0} ** 2 + {1} ** 2)", False),
    ("equal", p.equal, "1 where {0} == {1}, else 0", False),
    ("not_equal", p.not_equal, "1 where {0} != {1}, else 0", False),
    ("greater", _swapped(p.less), "1 where {0} > {1}, else 0", False),
    ("greater_equal", _swapped(p.less_equal), "1 where {0} >= {1}, else 0", False),
    ("lesser", p.less, "1 where {0} < {1}, else 0", False),
    ("lesser_equal", p.less_equal, "1 where {0} <= {1}, else 0", False),
    ("logical_and", p.logical_and, "1 where neither {0} nor {1} is zero, else 0", False),
    ("logical_or", p.logical_or, "1 where {0} or {1} is not zero, else 0", False),
    ("logical_xor", p.logical_xor, "1 where just one of {0} and {1} is zero, else 0", False),
):
    _old = _stem.title().replace("_", "")
    _scalar_forms = f"_{_stem}_scalar _{_old}Scalar", f"_r{_stem}_scalar _R{_old}Scalar"
    _names = f"_{_stem} _{_stem.title()}", f"broadcast_{_stem}", *_scalar_forms[: 1 + _is_reflected]
    _register(_function, _meaning, *_names)


@composite("add_n", "ElementWiseSum", same_shape=True, counts_inputs=True)
def add_n(*args: Value) -> Value:
    """The sum of arrays of one shape.

    args: The arrays.
    """
    return functools.reduce(p.add, args)


@composite("clip", same_shape=True)
def clip(data: Value, *, a_min: Scalar, a_max: Scalar) -> Value:
    """Limit the elements to a range: min(max(x, a_min), a_max). NaN stays NaN.

    a_min: The least value.
    a_max: The greatest value.
    """
    x, a_min = meeting(data, a_min)
    x, a_max = meeting(x, a_max)
    return p.clip(x, a_min, a_max, dtype=data.dtype)


@composite("Cast", "cast", same_shape=True)
def cast(data: Value, *, dtype: DType) -> Value:
    """Convert the elements to another type. An integer type truncates toward zero.

    The gradient is converted back, through integers too, as quantized training needs.
    """
    if is_float(dtype) or dtype == bool_:
        return data.astype(dtype)
    return with_gradient(data.astype(dtype), [data], lambda dy, y, x: dy.astype(x.dtype))
