"""The networks of inverted residual blocks: EfficientNet and MobileNet V2 and V3."""

from dataclasses import dataclass, replace
from typing import Any

from ....base.errors import check
from ... import nn
from .family import Family
from .layers import (
    Function,
    Residual,
    SqueezeExcite,
    hard_sigmoid,
    hard_swish,
    relu,
    relu6,
    sequence,
    sigmoid,
    silu,
)
from .weights import Weights


def _keeps_shape(block: nn.HybridSequential) -> bool:
    convs = [layer for layer in block if isinstance(layer, nn.Conv2D)]
    is_strided = any(conv._kwargs["stride"] != (1, 1) for conv in convs)
    return not is_strided and convs[0]._in_channels == convs[-1]._channels


@dataclass(frozen=True)
class EfficientNet(Family):
    activation: Function
    strides: tuple[int, ...] = (1, 2, 2, 2, 1, 2, 1)  # of each stage's first block
    relu_stages: int = 0  # how many stages at the start have ReLU for their activation
    plain_stage: int | None = None  # the index of one whose blocks have no shortcuts
    padding: str = "half"
    epsilon: float = 1e-5

    head = "classifier"

    def features(self, weights: Weights, size: int) -> nn.HybridSequential:
        stem = sequence(*self._unit(weights, "conv_stem", "bn1", stride=2), self.activation)
        names = weights.numbered("blocks.")
        check(len(names) <= len(self.strides), f"it has {len(names)} stages, which is too many")
        stages = []
        for index, (name, stride) in enumerate(zip(names, self.strides)):
            activation = relu if index < self.relu_stages else self.activation
            first, *others = weights.numbered(f"{name}.")
            blocks = [self._block(weights, first, stride, activation)]
            blocks += [self._block(weights, each, 1, activation) for each in others]
            if index != self.plain_stage:
                blocks = [Residual(block) if _keeps_shape(block) else block for block in blocks]
            stages.append(sequence(*blocks))
        return sequence(stem, *stages, *self._top(weights), nn.Flatten())

    def _unit(self, weights: Weights, conv: str, norm: str, stride: int = 1) -> list[Any]:
        groups = weights.width(conv) if conv.endswith("_dw") else 1
        layer = weights.conv(conv, stride, groups, self.padding)
        return [layer, weights.batch_norm(norm, self.epsilon)]

    def _block(self, weights: Weights, name: str, stride: int, activation: Function) -> Any:
        def unit(conv: str, number: int, stride: int = 1) -> list[Any]:
            return self._unit(weights, f"{name}.{conv}", f"{name}.bn{number}", stride)

        gate = self._gate(weights, f"{name}.se") if f"{name}.se" in weights else None
        if f"{name}.conv" in weights:
            layers = [*unit("conv", 1, stride), activation]
        elif f"{name}.conv_exp" in weights:  # one convolution both widens and filters
            layers = [*unit("conv_exp", 1, stride), activation, gate, *unit("conv_pwl", 2)]
        elif f"{name}.conv_pwl" in weights:
            layers = [*unit("conv_pw", 1), activation, *unit("conv_dw", 2, stride), activation]
            layers += [gate, *unit("conv_pwl", 3)]
        else:
            layers = [*unit("conv_dw", 1, stride), activation, gate, *unit("conv_pw", 2)]
        return sequence(*layers)

    def _gate(self, weights: Weights, name: str) -> SqueezeExcite:
        squeeze, excite = weights.conv(f"{name}.conv_reduce"), weights.conv(f"{name}.conv_expand")
        return SqueezeExcite(squeeze, self.activation, excite, sigmoid)

    def _top(self, weights: Weights) -> list[Any]:
        return [*self._unit(weights, "conv_head", "bn2"), self.activation, nn.GlobalAvgPool2D()]


class MobileNetV3(EfficientNet):
    """It has cheaper gates, and pools before its last convolution."""

    def _gate(self, weights: Weights, name: str) -> SqueezeExcite:
        squeeze, excite = weights.conv(f"{name}.conv_reduce"), weights.conv(f"{name}.conv_expand")
        return SqueezeExcite(squeeze, relu, excite, hard_sigmoid)

    def _top(self, weights: Weights) -> list[Any]:
        return [nn.GlobalAvgPool2D(), weights.conv("conv_head"), self.activation]


_LARGE = MobileNetV3(hard_swish, relu_stages=3, plain_stage=6)
_SMALL = MobileNetV3(hard_swish, strides=(2, 2, 2, 1, 2, 1), relu_stages=2, plain_stage=5)
_NATIVE = {
    r"efficientnet_(b\d|l2)": EfficientNet(silu),
    r"efficientnet_lite\d": EfficientNet(relu6),
    r"efficientnet_e[sml]": EfficientNet(relu, plain_stage=0),
    r"efficientnetv2_(b\d|s|m|l|xl|rw_[tsm])": EfficientNet(silu),
    r"mobilenetv2_\d+d?": EfficientNet(relu6),
    r"mobilenetv3_large_\d+d?": _LARGE,
    r"mobilenetv3_small_\d+": _SMALL,
    r"mobilenetv3_large_minimal_\d+": replace(_LARGE, activation=relu),
    r"mobilenetv3_small_minimal_\d+": replace(_SMALL, activation=relu),
}
_FROM_TENSORFLOW = {
    f"tf_{pattern}": replace(family, padding="same", epsilon=1e-3)
    for pattern, family in _NATIVE.items()
}
ARCHITECTURES: dict[str, Family] = {**_NATIVE, **_FROM_TENSORFLOW}
