"""ConvNeXt (Liu et al., 2022), and its second version (Woo et al., 2023)."""

from dataclasses import dataclass
from typing import Any

from ... import nn
from .family import Family
from .layers import Residual, gelu, sequence
from .weights import Weights, prefix_of


def channels_last(F: Any, x: Any) -> Any:
    return F.transpose(x, (0, 2, 3, 1))


def channels_first(F: Any, x: Any) -> Any:
    return F.transpose(x, (0, 3, 1, 2))


class GlobalResponseNorm(nn.HybridBlock):
    """x + gamma * x * (its channel's L2 norm / the channels' mean norm) + beta, channels last."""

    def __init__(self, channels: int, prefix: str) -> None:
        super().__init__(prefix)
        self.gamma = self.params.get("gamma", shape=(channels,), init="zeros")
        self.beta = self.params.get("beta", shape=(channels,), init="zeros")

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        norms = F.norm(x, axis=(1, 2), keepdims=True)
        shares = F.broadcast_div(norms, F.mean(norms, axis=3, keepdims=True) + 1e-6)
        return F.broadcast_add(F.broadcast_mul(x, F.broadcast_mul(shares, gamma) + 1), beta)


@dataclass(frozen=True)
class ConvNeXt(Family):
    epsilon: float = 1e-6

    head = "head.fc"

    def features(self, weights: Weights, size: int) -> nn.HybridSequential:
        layers = [self._stem(weights)]
        layers += [self._stage(weights, name) for name in weights.numbered("stages.")]
        if "norm_pre" in weights:
            layers += [self._norm(weights, "norm_pre"), nn.GlobalAvgPool2D(), nn.Flatten()]
        else:
            layers += [nn.GlobalAvgPool2D(), nn.Flatten()]
            layers += [weights.layer_norm("head.norm", self.epsilon)]
        if "head.pre_logits" in weights:
            layers += [weights.dense("head.pre_logits.fc"), gelu]
        return sequence(*layers)

    def _norm(self, weights: Weights, name: str) -> Any:
        return sequence(channels_last, weights.layer_norm(name, self.epsilon), channels_first)

    def _stem(self, weights: Weights) -> Any:
        if "stem.2" in weights:  # its windows overlap
            convs = weights.conv("stem.0", 2), weights.conv("stem.1", 2)
            return sequence(*convs, self._norm(weights, "stem.2"))
        return sequence(weights.patches("stem.0"), self._norm(weights, "stem.1"))

    def _stage(self, weights: Weights, name: str) -> Any:
        layers = []
        if (down := f"{name}.downsample") in weights:
            layers += [self._norm(weights, f"{down}.0"), weights.patches(f"{down}.1")]
        layers += [self._block(weights, each) for each in weights.numbered(f"{name}.blocks.")]
        return sequence(*layers)

    def _block(self, weights: Weights, name: str) -> Residual:
        depthwise = weights.conv(f"{name}.conv_dw", groups=weights.width(f"{name}.conv_dw"))
        layers = [weights.layer_norm(f"{name}.norm", self.epsilon)]
        layers += [weights.dense(f"{name}.mlp.fc1"), gelu]
        if (grn := f"{name}.mlp.grn") in weights:
            norm = GlobalResponseNorm(weights.width(grn), prefix_of(grn))
            layers += [weights.claim_layer(norm, grn)]
        layers += [weights.dense(f"{name}.mlp.fc2"), weights.layer_scale(name)]
        return Residual(sequence(depthwise, channels_last, *layers, channels_first))


ARCHITECTURES: dict[str, Family] = {
    r"convnext(v2)?_(atto|femto|pico|nano)(_ols)?": ConvNeXt(),
    r"convnext(v2)?_(tiny|tiny_hnf|small|base|large|large_mlp|xlarge|huge)": ConvNeXt(),
    r"convnext_xxlarge": ConvNeXt(epsilon=1e-5),
}
