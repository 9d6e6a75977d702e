"""The dense layer."""

import math

from ....base.attributes import Positive, Shape
from ....ir import Value
from ...core.registry import Composite, operator
from ...primitives.matmul import matmul


@operator("FullyConnected")
class FullyConnected(Composite):
    """The dense layer: data @ weight.T + bias.

    Data of shape (batch, ...) gives (batch, num_hidden). Without `flatten`, data of shape
    (..., features) gives (..., num_hidden).

    weight: Has shape (num_hidden, features).
    bias: Has shape (num_hidden,). It is left out with `no_bias`.
    num_hidden: The number of output features.
    flatten: Whether all axes but the first count as features. If not, only the last does.
    """

    num_hidden: Positive
    no_bias: bool = False
    flatten: bool = True

    def input_names(self) -> tuple[str, ...]:
        return ("data", "weight") if self.no_bias else ("data", "weight", "bias")

    def _kept(self, data: Shape) -> Shape:
        return data[:1] if self.flatten else data[:-1]

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        features = math.prod(data[len(self._kept(data)) :])
        return {"weight": (self.num_hidden, features), "bias": (self.num_hidden,)}

    def lower(self, data: Value, weight: Value, bias: Value | None = None) -> Value:
        kept = self._kept(data.shape)
        y = matmul(data.reshape((math.prod(kept), weight.shape[1])), weight, transpose_b=True)
        return (y if bias is None else y + bias).reshape((*kept, self.num_hidden))
