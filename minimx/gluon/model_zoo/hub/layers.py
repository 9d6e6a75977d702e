"""The layers that several families share, and that `gluon.nn` lacks."""

from collections.abc import Callable
from typing import Any

from ... import nn


def relu(F: Any, x: Any) -> Any:
    return F.Activation(x, act_type="relu")


def relu6(F: Any, x: Any) -> Any:
    return F.clip(x, 0, 6)


def sigmoid(F: Any, x: Any) -> Any:
    return F.sigmoid(x)


def silu(F: Any, x: Any) -> Any:
    return x * F.sigmoid(x)


def hard_sigmoid(F: Any, x: Any) -> Any:
    return relu6(F, x + 3) / 6


def hard_swish(F: Any, x: Any) -> Any:
    return x * hard_sigmoid(F, x)


def gelu(F: Any, x: Any) -> Any:
    return F.LeakyReLU(x, act_type="gelu")


def quick_gelu(F: Any, x: Any) -> Any:
    return x * F.sigmoid(1.702 * x)


Function = Callable[[Any, Any], Any]


class Apply(nn.HybridLambda):
    """A HybridLambda whose function is written in `mx.nd`, whichever face its caller uses."""

    def hybrid_forward(self, F: Any, *args: Any) -> Any:
        return super().hybrid_forward(F, *args)


def sequence(*layers: Any) -> nn.HybridSequential:
    """A chain of blocks and of functions of F and x. It leaves out each None."""
    block = nn.HybridSequential(prefix="")
    for layer in layers:
        if layer is not None:
            block.add(layer if isinstance(layer, nn.HybridBlock) else Apply(layer))
    return block


class Residual(nn.HybridBlock):
    """body(x) + shortcut(x), or body(x) + x."""

    def __init__(self, body: nn.HybridBlock, shortcut: nn.HybridBlock | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.body(x) + (x if self.shortcut is None else self.shortcut(x))


class SqueezeExcite(nn.HybridBlock):
    """Scales each channel by what the layers make of all channels' means (Hu et al., 2018)."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        self.gate = sequence(nn.GlobalAvgPool2D(), *layers)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.broadcast_mul(x, self.gate(x))


class LayerScale(nn.HybridBlock):
    """A learnt factor for each element of the last axis."""

    def __init__(self, width: int, prefix: str) -> None:
        super().__init__(prefix)
        self.gamma = self.params.get("gamma", shape=(width,), init="ones")

    def hybrid_forward(self, F: Any, x: Any, gamma: Any) -> Any:
        return F.broadcast_mul(x, gamma)


class SameConv2D(nn.Conv2D):
    """Padded as TensorFlow's "same" is, where the last window always reaches as far as it can.

    How much padding that leaves before the first window depends on the input's size, which a
    symbol does not know. But it is the ordinary convolution, seen from the opposite corner.
    """

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        x, weight = F.reverse(x, axis=(2, 3)), F.reverse(weight, axis=(2, 3))
        return F.reverse(super().hybrid_forward(F, x, weight, bias), axis=(2, 3))
