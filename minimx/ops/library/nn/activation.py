"""Activation functions."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ....base.attributes import Shape
from ....base.dtypes import check_float, widened
from ....base.errors import check
from ....codegen.scalar import apply, select
from ....ir import Value, is_training
from ...core.registry import Composite, composite, operator
from ...primitives import pointwise as p
from ...primitives.gelu import gelu
from ...primitives.movement import full
from ...primitives.pointwise import leak
from ...primitives.random import uniform
from ...primitives.views import with_gradient

# These keep the mean and the variance of a standard normal input.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@composite("softsign", same_shape=True)
def softsign(data: Value) -> Value:
    """x / (1 + |x|), for each element x."""
    x = data.astype(widened(data.dtype))
    size = abs(x)
    y = p.where(1 + size > size, x / (1 + size), p.sign(x))  # the quotient is NaN at infinity
    return with_gradient(y, [x], lambda dy, y, x: dy / p.square(1 + abs(x))).astype(data.dtype)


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

        relu      max(x, 0)
        sigmoid   1 / (1 + exp(-x))
        tanh      tanh(x)
        softrelu  log(1 + exp(x))
        softsign  x / (1 + |x|)

    act_type: The function.
    """
    return ACTIVATIONS[act_type](data)


_elu = p.builtin(
    "elu",
    lambda x, depth: np.where(x > 0, x, depth * np.expm1(x)),
    lambda x, depth: select(x > 0, x, depth * apply("expm1", x)),
    lambda dy, y, x, depth: leak(dy, x, y + depth),
)


@operator("LeakyReLU")
class LeakyReLU(Composite):
    """The relatives of ReLU that let something of a negative input through.

        leaky  x if x > 0, else slope * x
        prelu  x if x > 0, else gamma * x
        rrelu  x if x > 0, else x times a random slope; the slopes are a second output
        elu    x if x > 0, else slope * (exp(x) - 1)
        selu   1.0507 * (x if x > 0, else 1.6733 * (exp(x) - 1))
        gelu   x * (1 + erf(x / sqrt(2))) / 2

    gamma: The slopes of "prelu": one, one for each channel, or the shape of the data's first axes.
    act_type: The function.
    slope: The factor for "leaky" and "elu".
    lower_bound: The least slope that "rrelu" draws in training.
    upper_bound: The greatest. In inference the slope lies halfway between the two.
    """

    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky"
    slope: float = 0.25
    lower_bound: float = 0.125
    upper_bound: float = 0.334

    any_shape = ("gamma",)
    initializers = {"gamma": '["Constant", {"value": 0.25}]'}

    def input_names(self) -> tuple[str, ...]:
        return ("data", "gamma") if self.act_type == "prelu" else ("data",)

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mask") if self.act_type == "rrelu" else ("output",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"gamma": data[1:2] or data}

    def lower(self, data: Value, gamma: Value | None = None) -> Value | Sequence[Value]:
        check_float(data.dtype)
        if gamma is not None:
            return leak(data, data, _by_channel(gamma, data))
        match self.act_type:
            case "elu":
                return _elu(data, self.slope)
            case "selu":
                return _elu(data, SELU_ALPHA) * SELU_SCALE
            case "gelu":
                return gelu(data)
            case "rrelu":
                share = uniform(data.shape, data.dtype) if is_training() else full(data.spec, 0.5)
                spread = share * (self.upper_bound - self.lower_bound)
                slopes = p.add(spread, self.lower_bound, dtype=data.dtype)
                return leak(data, data, slopes), slopes
        return leak(data, data, self.slope)


def _by_channel(gamma: Value, data: Value) -> Value:
    leading = (1, gamma.size) if gamma.ndim == 1 < data.ndim else gamma.shape
    fits = len(leading) <= data.ndim and all(n in (1, size) for n, size in zip(leading, data.shape))
    check(fits, f"gamma has shape {gamma.shape}, which does not fit data of {data.shape}")
    return gamma.reshape((*leading, *[1] * (data.ndim - len(leading))))
