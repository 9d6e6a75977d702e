"""Activation functions and the softmax family."""

from collections.abc import Callable
from typing import Literal

from ..ir import Value
from . import pointwise as p
from .registry import composite


@composite("softsign", same_shape=True)
def softsign(data: Value) -> Value:
    """x / (1 + |x|), for each element x."""
    return data / (1 + abs(data))


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": p.relu,
    "sigmoid": p.sigmoid,
    "tanh": p.tanh,
    "softrelu": p.softplus,
    "softsign": softsign,
}


@composite("Activation", same_shape=True)
def activation(
    data: Value, *, act_type: Literal["relu", "sigmoid", "tanh", "softrelu", "softsign"]
) -> Value:
    """Apply an activation function to each element.

    act_type: The function; "softrelu" is log(1 + exp(x)).
    """
    return ACTIVATIONS[act_type](data)
