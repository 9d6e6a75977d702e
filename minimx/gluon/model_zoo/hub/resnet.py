"""timm's ResNets, with ResNeXt's groups, deep stems and squeeze-and-excitation."""

from typing import Any

from ... import nn
from .family import Family
from .layers import Residual, SqueezeExcite, relu, sequence, sigmoid
from .weights import Weights


class ResNet(Family):
    head = "fc"

    def features(self, weights: Weights, size: int) -> nn.HybridSequential:
        stages = [
            sequence(*_stage(weights, name, stride=2 if index else 1))
            for index, name in enumerate(weights.numbered("layer", first=1))
        ]
        return sequence(_stem(weights), *stages, nn.GlobalAvgPool2D(), nn.Flatten())


def _stem(weights: Weights) -> nn.HybridSequential:
    if "conv1.0" in weights:  # three 3x3 convolutions in the place of one of 7x7
        layers = [weights.conv("conv1.0", 2), weights.batch_norm("conv1.1"), relu]
        layers += [weights.conv("conv1.3"), weights.batch_norm("conv1.4"), relu]
        layers += [weights.conv("conv1.6")]
    else:
        layers = [weights.conv("conv1", 2)]
    return sequence(*layers, weights.batch_norm("bn1"), relu, nn.MaxPool2D(3, 2, 1))


def _stage(weights: Weights, name: str, stride: int) -> list[nn.HybridSequential]:
    first, *others = weights.numbered(f"{name}.")
    return [_block(weights, first, stride), *(_block(weights, each, 1) for each in others)]


def _block(weights: Weights, name: str, stride: int) -> nn.HybridSequential:
    def unit(number: int, stride: int = 1, groups: int = 1) -> list[Any]:
        conv = weights.conv(f"{name}.conv{number}", stride, groups)
        return [conv, weights.batch_norm(f"{name}.bn{number}")]

    if f"{name}.conv3" in weights:
        groups = weights.width(f"{name}.conv1") // weights.shape(f"{name}.conv2.weight", 4)[1]
        body = [*unit(1), relu, *unit(2, stride, groups), relu, *unit(3)]
    else:
        body = [*unit(1, stride), relu, *unit(2)]
    if f"{name}.se" in weights:
        squeeze, excite = weights.conv(f"{name}.se.fc1"), weights.conv(f"{name}.se.fc2")
        body.append(SqueezeExcite(squeeze, relu, excite, sigmoid))
    shortcut = _shortcut(weights, f"{name}.downsample", stride)
    return sequence(Residual(sequence(*body), shortcut), relu)


def _shortcut(weights: Weights, name: str, stride: int) -> nn.HybridSequential | None:
    if name not in weights:
        return None
    if f"{name}.0" in weights:
        return sequence(weights.conv(f"{name}.0", stride), weights.batch_norm(f"{name}.1"))
    # The layer without weights is a pooling, which takes the stride.
    pool = nn.AvgPool2D(2, ceil_mode=True, count_include_pad=False) if stride > 1 else None
    return sequence(pool, weights.conv(f"{name}.1"), weights.batch_norm(f"{name}.2"))


ARCHITECTURES: dict[str, Family] = {
    r"(se)?resnet\d+[cdst]?": ResNet(),
    r"wide_resnet\d+_2": ResNet(),
    r"(se)?resnext\d+[dt]?_\d+x\d+d": ResNet(),
}
