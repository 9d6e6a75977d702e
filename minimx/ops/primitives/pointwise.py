"""Functions applied to each element, with broadcasting: one primitive, and its table."""

import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.attributes import Shape
from ...base.dtypes import DType, bool_, float32, float64, is_float, promote, widened
from ...base.errors import MXNetError
from ...codegen import scalar as s
from ...codegen.scalar import Scalar, select
from ...ir import METHODS, NUMBER, Operand, Spec, Value
from ..core.by_name import check_rank
from ..core.primitive import Primitive
from .views import Alias, as_value, method


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """A function of single elements. Calling it on Values and numbers applies it to arrays.

    `cuda` is a C++ expression of the operands x, y, z, u, v and w, which have the type `T`.
    Built-in functions have a `formula` in the scalar core instead, which any printer can take.
    A `rough` one may replace it for operands of 16 bits.
    `gradient(dy, y, *operands)` gives a Value or None for each operand; without it, all are zero.
    Unless it `takes_integers`, it is computed in float64 for them.
    """

    name: str
    numpy: Callable[..., Any]
    cuda: str
    gradient: Callable[..., Any] | None = None
    takes_integers: bool = False
    is_predicate: bool = False
    formula: s.Formula | None = None
    rough: s.Formula | None = None

    def __call__(self, *operands: Operand, dtype: DType | None = None) -> Value:
        values = [as_value(operand) for operand in operands]
        if all(value.spec == NUMBER for value in values):
            return NumberMath(self)(*values)
        return Pointwise(self, dtype)(*values)

    def element(self, operands: Sequence[Scalar], is_rough: bool = False) -> Scalar:
        """The function in a loop, of operands that have one type."""
        if formula := (is_rough and self.rough) or self.formula:
            return formula(*operands)
        dtype = bool_ if self.is_predicate else operands[0].dtype
        return s.make("opaque", dtype, *operands, attribute=self.cuda)

    def __repr__(self) -> str:
        return self.name


def builtin(
    name: str,
    numpy: Callable[..., Any],
    formula: s.Formula | str,
    gradient: Callable[..., Any] | None = None,
    **traits: Any,
) -> Function:
    """A built-in Function. `formula` may be the name of an operation of the scalar core."""
    formula = s.library(formula) if isinstance(formula, str) else formula
    return Function(name, numpy, "", gradient, formula=formula, **traits)


class NumberMath(Alias):
    """A function of numbers alone, which the host computes."""

    function: Function

    def infer(self, *operands: Spec) -> Spec:
        return NUMBER

    def resolve(self, *operands: Buffer) -> float:
        return float(self.function.numpy(*map(np.float64, operands)))


def broadcast_shapes(*shapes: Shape) -> Shape:
    check_rank(max(map(len, shapes), default=0))
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise MXNetError(f"the shapes {listed} do not broadcast together") from None


def number_as(number: float, dtype: DType) -> Any:
    """A number as an operand of that type: an integer type truncates it, and wraps around."""
    if is_float(dtype):
        return dtype.type(number)
    try:
        return np.array(int(number)).astype(dtype)[()]
    except (ValueError, OverflowError):
        raise MXNetError(f"{number} has no value in {dtype}") from None


def holds(dtype: DType, number: Any) -> bool:
    """Whether an operand of this type can stand for the number. A float may round it."""
    if dtype.kind not in "iub":
        return True
    least, most = (0, 1) if dtype == bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(least <= number <= most and number == int(number))


class Pointwise(Primitive):
    """A Function applied to each element of its operands, which broadcast."""

    function: Function
    dtype: DType | None = None  # of the result, if it is not the operands'

    host_only = True

    @property
    def title(self) -> str:
        return self.function.name

    def operand_dtype(self, operands: Sequence[Spec]) -> DType:
        """The operands' common dtype. Numbers and bools count only if there is nothing else."""
        if dtypes := [spec.dtype for spec in operands if spec != NUMBER and spec.dtype != bool_]:
            return promote(dtypes)
        if NUMBER not in operands:
            return bool_
        return float32 if self.dtype is None or self.dtype == bool_ else self.dtype

    def working_dtype(self, operands: Sequence[Spec]) -> DType:
        """The dtype to compute in: float32 for 16-bit floats, float64 for `exp` of integers."""
        dtype = self.operand_dtype(operands)
        return widened(dtype) if is_float(dtype) or self.function.takes_integers else float64

    def infer(self, *operands: Spec) -> Spec:
        natural = bool_ if self.function.is_predicate else self.operand_dtype(operands)
        shape = broadcast_shapes(*(spec.shape for spec in operands))
        return Spec(shape, natural if self.dtype is None else self.dtype)

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        specs = [Spec(x.shape, x.dtype) if isinstance(x, np.ndarray) else NUMBER for x in inputs]
        dtype = self.working_dtype(specs)
        operands = [
            number_as(x, dtype) if spec == NUMBER else x.astype(dtype, copy=False)
            for x, spec in zip(inputs, specs)
        ]
        outputs[0][...] = self.function.numpy(*operands)

    def gradient(self, dy: Value, y: Value, *operands: Value) -> list[Value | None]:
        if self.function.gradient is None:
            return []
        result = self.function.gradient(dy, y, *operands)
        return [
            None if part is None or x.spec == NUMBER else unbroadcast(part, x.spec)
            for part, x in zip([result] if isinstance(result, Value) else result, operands)
        ]


def is_result_of(x: Value, function: Function) -> bool:
    """Whether this function computes x, as `relu` does `relu(a + b)`."""
    return isinstance(x.op, Pointwise) and x.op.function is function


def is_float_cast(x: Value) -> bool:
    """Whether x is another float array, converted."""
    return is_result_of(x, identity) and is_float(x.dtype) and is_float(x.inputs[0].dtype)


def unbroadcast(gradient: Value, operand: Spec) -> Value:
    """Sum a gradient over the axes along which its operand was repeated."""
    padded = (1,) * (gradient.ndim - operand.ndim) + operand.shape
    axes = [axis for axis, size in enumerate(padded) if size != gradient.shape[axis]]
    return gradient.sum(axes).reshape(operand.shape).astype(operand.dtype)


def scipy_special(name: str) -> Callable[[Buffer], Buffer]:
    """A function of scipy.special, which is slow to import."""
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


def _arithmetic(name: str, *definition: Any, **traits: Any) -> Function:
    METHODS[name] = function = builtin(name, *definition, takes_integers=True, **traits)
    return function


def _predicate(name: str, numpy: Callable[..., Any], formula: s.Formula | str) -> Function:
    return _arithmetic(name, numpy, formula, is_predicate=True)


def _is_set(x: Scalar) -> Scalar:
    is_condition = x.op == "cast" and x.operands[0].dtype == bool_
    return x.operands[0] if is_condition else ~s.equal(x, 0)


def _quotient(x: Scalar, y: Scalar) -> Scalar:
    return x / y if is_float(x.dtype) else select(_is_set(y), x / select(_is_set(y), y, 1), 0)


def _modulo(x: Scalar, y: Scalar) -> Scalar:
    """The remainder with the divisor's sign, as in Python."""
    rest = x % select(_is_set(y), y, 1)
    has_other_sign = _is_set(rest) & ~s.equal(rest < 0, y < 0)
    return select(_is_set(y), select(has_other_sign, rest + y, rest), 0)


def _divide(x: Buffer, y: Buffer) -> Buffer:
    """Integers divide as in C, toward zero; by zero they give zero."""
    return x / y if is_float(x.dtype) else (x - np.fmod(x, y)) // y


def _clip(x: Buffer, low: Buffer, high: Buffer) -> Buffer:
    """Where the bounds cross, the upper one is tested first."""
    raised = np.maximum(x, low)
    return np.where(x > high, high, raised) if np.any(low > high) else np.minimum(raised, high)


def _power(x: Buffer, y: Buffer) -> Buffer:
    """A negative power of an integer is a fraction, and so zero, unless the base is 1 or -1."""
    if is_float(x.dtype):
        return np.power(x, y)
    return np.where(y < 0, np.power(x, y % 2) * (abs(x) == 1), np.power(x, np.maximum(y, 0)))


identity = _arithmetic("cast", lambda x: x, lambda x: x, lambda dy, y, x: dy)
negative = _arithmetic("negative", np.negative, "negate", lambda dy, y, x: -dy)
sign = _arithmetic("sign", np.sign, lambda x: select(x > 0, 1, select(x < 0, -1, x)))
absolute = _arithmetic(
    "absolute", np.abs, lambda x: select(x <= 0, 0 - x, x), lambda dy, y, x: dy * sign(x)
)
square = _arithmetic("square", np.square, lambda x: x * x, lambda dy, y, x: 2 * x * dy)
add = _arithmetic("add", np.add, "add", lambda dy, y, a, b: (dy, dy))
subtract = _arithmetic("subtract", np.subtract, "subtract", lambda dy, y, a, b: (dy, -dy))
multiply = _arithmetic("multiply", np.multiply, "multiply", lambda dy, y, a, b: (dy * b, dy * a))
divide = _arithmetic("divide", _divide, _quotient, lambda dy, y, a, b: (dy / b, -dy * (a / b) / b))
mod = _arithmetic(
    "mod",
    lambda x, y: np.where(y == 0, y, np.mod(x, y)),
    _modulo,
    lambda dy, y, a, b: (dy, -dy * floor(a / b)),
)
power = _arithmetic(
    "power", _power, "power", lambda dy, y, a, b: (dy * b * a ** (b - 1), dy * y * log(a))
)
maximum = _arithmetic(
    "maximum",
    np.maximum,
    lambda x, y: select((x >= y) | s.isnan(x), x, y),
    lambda dy, y, a, b: (where(a >= b, dy, 0), where(a >= b, 0, dy)),
)
minimum = _arithmetic(
    "minimum",
    np.minimum,
    lambda x, y: select((x <= y) | s.isnan(x), x, y),
    lambda dy, y, a, b: (where(a <= b, dy, 0), where(a <= b, 0, dy)),
)
where: Function = _arithmetic(
    "where",
    np.where,
    lambda condition, a, b: select(_is_set(condition), a, b),
    lambda dy, y, condition, a, b: (None, where(condition, dy, 0), where(condition, 0, dy)),
)
clip = _arithmetic(
    "clip",
    _clip,
    lambda x, low, high: select(x > high, high, select(x < low, low, x)),
    lambda dy, y, x, low, high: where((x >= low) & (x <= high), dy, 0),
)
relu = _arithmetic(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda x: select(x < 0, 0, x),
    lambda dy, y, x: relu_gradient(dy, y),
)
relu_gradient: Function = _arithmetic(
    "relu_gradient",
    lambda dy, y: dy * np.sign(y),  # NaN in `y` must show
    lambda dy, y: dy * select(y > 0, 1, y),
    lambda d, result, dy, y: relu_gradient(d, y),
)

equal = _predicate("equal", np.equal, "equal")
not_equal = _predicate("not_equal", np.not_equal, lambda x, y: ~s.equal(x, y))
less = _predicate("less", np.less, "less")
less_equal = _predicate("less_equal", np.less_equal, "less_equal")
logical_and = _predicate("logical_and", np.logical_and, lambda x, y: _is_set(x) & _is_set(y))
logical_or = _predicate("logical_or", np.logical_or, lambda x, y: _is_set(x) | _is_set(y))
logical_xor = _predicate(
    "logical_xor", np.logical_xor, lambda x, y: ~s.equal(_is_set(x), _is_set(y))
)
logical_not = _predicate("logical_not", np.logical_not, lambda x: s.equal(x, 0))
isnan = _predicate("isnan", np.isnan, s.isnan)

floor: Function = builtin("floor", np.floor, "floor")
ceil = builtin("ceil", np.ceil, "ceil")
exp = builtin("exp", np.exp, "exp", lambda dy, y, x: dy * y)
log: Function = builtin("log", np.log, "log", lambda dy, y, x: dy / x)
sqrt = builtin("sqrt", np.sqrt, "sqrt", lambda dy, y, x: dy / (2 * y))
rsqrt = builtin("rsqrt", lambda x: 1 / np.sqrt(x), "rsqrt", lambda dy, y, x: -0.5 * dy * y / x)
sin: Function = builtin("sin", np.sin, "sin", lambda dy, y, x: dy * cos(x))
cos: Function = builtin("cos", np.cos, "cos", lambda dy, y, x: -dy * sin(x))
tanh = builtin("tanh", np.tanh, "tanh", lambda dy, y, x: dy * (1 - y * y))
sigmoid = builtin(
    "sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    lambda x: (
        select(x < 0, s.exp(-s.fabs(x)), 1) / (1 + s.exp(-s.fabs(x)))
    ),  # which cannot overflow
    lambda dy, y, x: dy * y * (1 - y),
    rough=lambda x: s.rough_reciprocal(1 + s.rough_exp2(x * -math.log2(math.e))),
)
softplus = builtin(
    "softplus",
    lambda x: np.logaddexp(x, 0),
    lambda x: select(x > 0, x, 0) + s.log1p(s.exp(-s.fabs(x))),
    lambda dy, y, x: dy * sigmoid(x),
)


@method
def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else identity(x, dtype=dtype)


# Clips to [-limit, limit], unless the limit is negative.
limit = builtin(
    "limit",
    lambda x, limit: np.clip(x, -limit, limit) if limit >= 0 else x,
    lambda x, limit: select(limit < 0, x, clip.element([x, -limit, limit])),
)


# A value, times the slope unless the gate is positive: both the leaky unit and its gradient.
leak: Function = builtin(
    "leak",
    lambda value, gate, slope: np.where(gate > 0, value, value * slope),
    lambda value, gate, slope: select(gate > 0, value, value * slope),
    lambda dy, y, value, gate, slope: (
        (leak(dy, gate, slope), None, where(gate > 0, 0, dy * value))
    ),
)
