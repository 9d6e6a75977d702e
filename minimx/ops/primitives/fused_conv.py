"""A convolution together with what stands next to it, as one node. Only passes make these."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...ir import Spec, Value
from ..core.primitive import Compound
from .batch_norm import column_sums, normalize
from .conv import BiasAdd, BiasGrad, Conv, ConvDataGrad, ConvWeightGrad, Geometry
from .movement import broadcast_to, zeros
from .pointwise import add, clip, relu, relu_gradient, sigmoid


class FusedConv(Compound):
    """conv(x, w) + bias, perhaps plus a residual, and then a ReLU if there is a `ceiling`.

    The ceiling is infinite for a plain ReLU, and 6 for ReLU6. With `scales`, the bias is float32
    and has two rows, each channel's scale and shift: that is BatchNorm for inference in 16 bits.
    """

    geometry: Geometry
    ceiling: float | None = None
    scales: bool = False

    @property
    def title(self) -> str:
        activation = "" if self.ceiling is None else ", clip" if self.is_capped else ", relu"
        return f"FusedConv({'scale, ' if self.scales else ''}bias{activation})"

    @property
    def is_capped(self) -> bool:
        return self.ceiling is not None and self.ceiling < math.inf

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [inputs[0].with_shape(self.geometry.y)]

    def definition(self, x: Value, w: Value, bias: Value, *residual: Value) -> Value:
        axis, is_off = self.geometry.window.channel_axis, self.geometry.cudnn_off
        y = Conv(self.geometry)(x, w)
        y = (
            add(y * bias[0], bias[1], dtype=y.dtype)
            if self.scales
            else BiasAdd(axis, is_off)(y, bias)
        )
        y = sum(residual, y)
        return (
            y if self.ceiling is None else clip(y, 0, self.ceiling) if self.is_capped else relu(y)
        )

    def gradient(
        self, dy: Value, y: Value, x: Value, w: Value, bias: Value, *residual: Value
    ) -> Sequence[Value]:
        assert not (self.is_capped or self.scales), "these are for inference only"
        if self.ceiling is not None:
            dy = relu_gradient(dy, y)
        d_bias = BiasGrad(self.geometry.window.channel_axis, self.geometry.cudnn_off)(dy)
        return *Conv(self.geometry).gradient(dy, y, x, w), d_bias, *(dy for _ in residual)


class ConvWithSums(Compound):
    """A channel-last convolution, and the `column_sums` of its result."""

    geometry: Geometry

    def definition(self, x: Value, w: Value) -> Sequence[Value]:
        y = Conv(self.geometry)(x, w)
        return y, *column_sums(y, range(y.ndim - 1))

    def gradient(
        self, d: Sequence[Value | None], outputs: Sequence[Value], x: Value, w: Value
    ) -> Sequence[Value]:
        y = outputs[0]
        dy = zeros(y.spec) if d[0] is None else d[0]
        if d[1] is not None:
            dy = add(dy, broadcast_to(d[1], y.shape), dtype=y.dtype)
        if d[2] is not None:
            dy = add(dy, 2 * d[2] * y, dtype=y.dtype)
        return Conv(self.geometry).gradient(dy, y, x, w)


class Activation(NamedTuple):
    """SiLU, or else a clip, of which ReLU and the identity are cases."""

    low: float = -math.inf
    high: float = math.inf
    is_silu: bool = False

    def __call__(self, x: Value) -> Value:
        if self.is_silu:
            return x * sigmoid(x)
        return relu(x) if self == Activation(low=0) else clip(x, self.low, self.high)


class _Normalizing(Compound):
    """Its first input goes through `normalize` and an activation as it is loaded.

    The last three inputs are each channel's centre, scale and shift.
    """

    geometry: Geometry
    activation: Activation

    def activated(self, x: Value, *vectors: Value) -> Value:
        return self.activation(normalize(x, *vectors, dtype=x.dtype))


class NormalizedConv(_Normalizing):
    """BatchNorm, an activation and a channel-last convolution, and perhaps its `column_sums`."""

    has_sums: bool

    def definition(self, x: Value, w: Value, *vectors: Value) -> Sequence[Value]:
        convolve = ConvWithSums if self.has_sums else Conv
        return convolve(self.geometry).outputs(self.activated(x, *vectors), w)

    def gradient_by_activation(
        self, dy: Value, y: Value, activated: Value, w: Value, x: Value, *vectors: Value
    ) -> tuple[Value, Value]:
        """A rule for `with_gradient`, leading to that of BatchNorm. It never reads `activated`."""
        dw = NormalizedConvWeightGrad(self.geometry, self.activation)(x, dy, *vectors)
        return ConvDataGrad(self.geometry)(dy, w), dw


class NormalizedConvWeightGrad(_Normalizing):
    def definition(self, x: Value, dy: Value, *vectors: Value) -> Value:
        return ConvWeightGrad(self.geometry)(self.activated(x, *vectors), dy)
