"""MXNet's names for the pointwise functions of one operand."""

from collections.abc import Callable

from ..ir import Value
from . import pointwise as p
from .alias import stop_gradient
from .registry import composite


def _register(names: str, function: Callable[[Value], Value], meaning: str) -> None:
    def lower(data: Value) -> Value:
        return function(data).astype(data.dtype)

    lower.__doc__ = f"{meaning}, for each element x."
    composite(*names.split(), same_shape=True)(lower)


_register("_copy identity", lambda x: x, "x")
_register("BlockGrad stop_gradient", stop_gradient, "x, with a gradient of zero")
_register("negative", p.negative, "-x")
_register("abs", p.absolute, "|x|")
_register("square", p.square, "x * x")
_register("sqrt", p.sqrt, "The square root of x")
_register("exp", p.exp, "e to the power of x")
_register("log", p.log, "The natural logarithm of x")
_register("tanh", p.tanh, "The hyperbolic tangent of x")
_register("sigmoid", p.sigmoid, "1 / (1 + exp(-x))")
_register("relu", p.relu, "max(x, 0)")
