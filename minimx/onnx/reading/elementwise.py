"""Arithmetic, comparisons and activations."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ...base.dtypes import bool_, is_float
from ...symbol import Symbol
from .operands import READERS, Node, Operand, call, reads, require, single

_UNARY = {
    "Abs": "abs", "Neg": "negative", "Sign": "sign", "Floor": "floor", "Ceil": "ceil",
    "Round": "_npi_around", "Reciprocal": "reciprocal", "Sqrt": "sqrt", "Exp": "exp", "Log": "log",
    "Erf": "erf", "Sin": "sin", "Cos": "cos", "Tan": "tan", "Asin": "arcsin", "Acos": "arccos",
    "Atan": "arctan", "Sinh": "sinh", "Cosh": "cosh", "Tanh": "tanh", "Asinh": "arcsinh",
    "Acosh": "arccosh", "Atanh": "arctanh", "Relu": "relu", "Sigmoid": "sigmoid",
    "Softsign": "softsign", "Not": "logical_not", "IsNaN": "_npi_isnan",
}  # fmt: skip
# The operator for two arrays, for an array and a number, and for a number and an array.
_BINARY = {
    "Add": ("add", "plus", "plus"),
    "Sub": ("sub", "minus", "rminus"),
    "Mul": ("mul", "mul", "mul"),
    "Div": ("div", "div", "rdiv"),
    "Pow": ("power", "power", "rpower"),
    "Mod": ("mod", "mod", "rmod"),
    "Max": ("maximum", "maximum", "maximum"),
    "Min": ("minimum", "minimum", "minimum"),
    "Equal": ("equal", "equal", "equal"),
    "Less": ("lesser", "lesser", "greater"),
    "LessOrEqual": ("lesser_equal", "lesser_equal", "greater_equal"),
    "Greater": ("greater", "greater", "lesser"),
    "GreaterOrEqual": ("greater_equal", "greater_equal", "lesser_equal"),
    "And": ("logical_and", "logical_and", "logical_and"),
    "Or": ("logical_or", "logical_or", "logical_or"),
    "Xor": ("logical_xor", "logical_xor", "logical_xor"),
}


def binary(operator: str, x: Operand, y: Operand) -> Symbol:
    """In the dtype of the operands, even for a comparison."""
    arrays, *with_number = _BINARY[operator]
    for name, (array, other) in zip(with_number, ((x, y), (y, x))):
        if (number := single(other)) is not None and other.ndim <= len(array.shape or ()):
            return call(f"_{name}_scalar", array, scalar=number + 0)
    return call(f"broadcast_{arrays}", x, y)


def _unary_reader(name: str) -> Callable[[Node, Operand], Symbol]:
    return lambda node, x: call(name, x)


def _binary_reader(operator: str) -> Callable[[Node, Operand, Operand], Symbol]:
    def read(node: Node, x: Operand, y: Operand) -> Symbol:
        result = binary(operator, x, y)
        return result if node.dtype == x.dtype else call("Cast", result, dtype=bool_)

    return read


def _chain(operator: str, node: Node, *operands: Operand) -> Symbol:
    def step(x: Operand, y: Operand) -> Operand:
        return Operand(binary(operator, x, y), x.dtype, None)

    return functools.reduce(step, operands).symbol


READERS.update({operator: _unary_reader(name) for operator, name in _UNARY.items()})
READERS.update({operator: _binary_reader(operator) for operator in _BINARY})
READERS.update(
    Max=functools.partial(_chain, "Max"),
    Min=functools.partial(_chain, "Min"),
    Sum=functools.partial(_chain, "Add"),
    Mean=lambda node, *operands: _chain("Add", node, *operands) / len(operands),
)


@reads("Cast", "CastLike")
def cast(node: Node, x: Operand, like: Any = None, *, to: int = 0, saturate: int = 1) -> Any:
    """`saturate` is for 8-bit floats, which are not read."""
    return x if x.dtype == node.dtype else call("Cast", x, dtype=node.dtype)


@reads("Pow")
def power(node: Node, x: Operand, y: Operand) -> Symbol:
    if x.dtype == y.dtype:
        return binary("Pow", x, y)
    if is_float(x.dtype) and single(y) is not None and y.ndim <= x.ndim:
        return call("_power_scalar", x, scalar=single(y))
    return call("Cast", call("_npi_power", x, y), dtype=x.dtype)


@reads("Mod")
def remainder(node: Node, x: Operand, y: Operand, *, fmod: int = 0) -> Symbol:
    if is_float(x.dtype):
        require("fmod", fmod, 1)
    return call("_npi_fmod", x, y) if fmod else binary("Mod", x, y)


@reads("Where")
def where(node: Node, condition: Operand, x: Operand, y: Operand) -> Symbol:
    return call("_npi_where", condition, x, y)


@reads("IsInf")
def is_infinite(
    node: Node, x: Operand, *, detect_negative: int = 1, detect_positive: int = 1
) -> Symbol:
    below = call("_equal_scalar", x, scalar=-math.inf) * detect_negative
    return call(
        "Cast", below + call("_equal_scalar", x, scalar=math.inf) * detect_positive, dtype=bool_
    )


@reads("Clip")
def clip(node: Node, x: Operand, min: Any = None, max: Any = None) -> Symbol:
    low, high = (single(it) if isinstance(it, Operand) else it for it in (min, max))
    if low is not None and high is not None and is_float(x.dtype) and not _are_crossed(low, high):
        return call("clip", x, a_min=low, a_max=high)
    y = x.symbol
    for name, bound, number in ("maximum", min, low), ("minimum", max, high):
        if number is not None:
            y = call(f"_{name}_scalar", y, scalar=number)
        elif bound is not None:
            y = call(f"broadcast_{name}", y, bound)
    return y


def _are_crossed(low: Any, high: Any) -> bool:
    """Whether they may be. ONNX then gives the upper bound."""
    return not (isinstance(low, float) and isinstance(high, float) and low <= high)


@reads("LeakyRelu")
def leaky_relu(node: Node, x: Operand, *, alpha: float = 0.01) -> Symbol:
    return call("LeakyReLU", x, slope=alpha)


@reads("PRelu")
def prelu(node: Node, x: Operand, slope: Operand) -> Symbol:
    gamma = call("Reshape", slope, shape=[1] * (x.ndim - slope.ndim) + slope.sizes or [1])
    return call("LeakyReLU", x, gamma, act_type="prelu")


@reads("Elu")
def elu(node: Node, x: Operand, *, alpha: float = 1.0) -> Symbol:
    return call("LeakyReLU", x, act_type="elu", slope=alpha)


@reads("Selu")
def selu(node: Node, x: Operand, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Symbol:
    return elu(node, x, alpha=alpha) * gamma


@reads("Celu")
def celu(node: Node, x: Operand, *, alpha: float = 1.0) -> Symbol:
    return call("LeakyReLU", x.symbol / alpha, act_type="elu", slope=1) * alpha


@reads("Softplus")
def softplus(node: Node, x: Operand) -> Symbol:
    return call("Activation", x, act_type="softrelu")


@reads("Mish")
def mish(node: Node, x: Operand) -> Symbol:
    return x.symbol * call("tanh", softplus(node, x))


@reads("HardSigmoid")
def hard_sigmoid(node: Node, x: Operand, *, alpha: float = 0.2, beta: float = 0.5) -> Symbol:
    return call("hard_sigmoid", x, alpha=alpha, beta=beta)


@reads("HardSwish")
def hard_swish(node: Node, x: Operand) -> Symbol:
    return x.symbol * hard_sigmoid(node, x, alpha=1 / 6)


@reads("Swish")
def swish(node: Node, x: Operand, *, alpha: float = 1.0) -> Symbol:
    return x.symbol * call("sigmoid", x.symbol * alpha)


@reads("Gelu")
def gelu(node: Node, x: Operand, *, approximate: str = "none") -> Symbol:
    require("approximate", approximate, "none", "tanh")
    if approximate == "none":
        return call("LeakyReLU", x, act_type="gelu")
    y = x.symbol
    return y * (call("tanh", (y + y * y * y * 0.044715) * math.sqrt(2 / math.pi)) + 1) / 2
