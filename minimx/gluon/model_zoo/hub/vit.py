"""Vision transformers (Dosovitskiy et al., 2021), with those of DeiT, CLIP and DINOv2."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ....base.errors import check
from ... import nn
from .family import Family
from .layers import Function, Residual, gelu, quick_gelu, sequence
from .resampling import resample
from .weights import Weights


class Tokens(nn.HybridBlock):
    """From a map of patches to (batch, tokens, width): learnt tokens, and then the patches.

    `pos_embed` is added to all of them, or else to the patches alone.
    """

    def __init__(self, shapes: Mapping[str, Any], embeds_all: bool) -> None:
        super().__init__(prefix="")
        self._embeds_all = embeds_all
        for name, shape in shapes.items():
            setattr(self, name, self.params.get(name, shape=shape))

    def hybrid_forward(self, F: Any, x: Any, pos_embed: Any, **learnt: Any) -> Any:
        x = x.reshape((0, 0, -1)).transpose((0, 2, 1))
        if not self._embeds_all:
            x = F.broadcast_add(x, pos_embed)
        if learnt:
            batch = [F.broadcast_like(token, x, (0,), (0,)) for token in learnt.values()]
            x = F.concat(*batch, x, dim=1)
        return F.broadcast_add(x, pos_embed) if self._embeds_all else x


class Attention(nn.HybridBlock):
    """softmax(q @ k.T / sqrt(head width)) @ v for each head, where q, k and v lie side by side."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        check(width % heads == 0, f"a width of {width} does not split into {heads} heads")
        self._heads, self._scale = heads, (width // heads) ** -0.5

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        parts = x.reshape((0, 0, 3, self._heads, -1)).transpose((2, 0, 3, 1, 4))
        q, k, v = F.split(parts.reshape((0, -3, -2)), 3, axis=0, squeeze_axis=True)
        shares = F.softmax(F.batch_dot(q * self._scale, k, transpose_b=True))
        mixed = F.batch_dot(shares, v).reshape((-4, -1, self._heads, -2))
        return mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1))


class TokenMean(nn.HybridBlock):
    """The mean of the tokens from `begin` to `end`."""

    def __init__(self, begin: int, end: int | None) -> None:
        super().__init__()
        self._begin, self._end = begin, end

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.mean(F.slice_axis(x, axis=1, begin=self._begin, end=self._end), axis=1)


@dataclass(frozen=True)
class VisionTransformer(Family):
    num_heads: int
    global_pool: str = "token"  # the class token, or "avg" for the patches' mean
    epsilon: float = 1e-6
    activation: Function = gelu

    head = "head"

    def configured(self, arguments: Mapping[str, Any]) -> Self:
        others = dict(arguments)
        heads = others.pop("num_heads", self.num_heads)
        check(isinstance(heads, int) and heads > 0, f"it has {heads!r} heads")
        pool = others.pop("global_pool", self.global_pool)
        check(pool in ("token", "avg"), f"its pooling {pool!r} is not supported")
        return replace(super().configured(others), num_heads=heads, global_pool=pool)

    def features(self, weights: Weights, size: int) -> nn.HybridSequential:
        def norm(name: str) -> Any:
            return weights.layer_norm(name, self.epsilon) if name in weights else None

        patch = weights.shape("patch_embed.proj.weight", 4)[2]
        check(size >= patch, f"a size of {size} is less than one patch of {patch}")
        tokens, learnt = _tokens(weights, size // patch)
        stem = sequence(weights.patches("patch_embed.proj"), tokens, norm("norm_pre"))
        blocks = sequence(*(self._block(weights, name) for name in weights.numbered("blocks.")))
        pool = TokenMean(0, 1) if self.global_pool == "token" else TokenMean(learnt, None)
        if "fc_norm" in weights:
            return sequence(stem, blocks, pool, norm("fc_norm"))
        return sequence(stem, blocks, weights.layer_norm("norm", self.epsilon), pool)

    def _block(self, weights: Weights, name: str) -> nn.HybridSequential:
        attend = sequence(
            weights.layer_norm(f"{name}.norm1", self.epsilon),
            weights.dense(f"{name}.attn.qkv"),
            Attention(weights.width(f"{name}.attn.proj"), self.num_heads),
            weights.dense(f"{name}.attn.proj"),
            weights.layer_scale(f"{name}.ls1"),
        )
        mlp = sequence(
            weights.layer_norm(f"{name}.norm2", self.epsilon),
            weights.dense(f"{name}.mlp.fc1"),
            self.activation,
            weights.dense(f"{name}.mlp.fc2"),
            weights.layer_scale(f"{name}.ls2"),
        )
        return sequence(Residual(attend), Residual(mlp))


def _tokens(weights: Weights, side: int) -> tuple[Tokens, int]:
    """The layer for a grid of side x side patches, and how many learnt tokens it puts first."""
    names = [name for name in ("cls_token", "reg_token") if name in weights]
    learnt = sum(weights.shape(name, 3)[1] for name in names)
    positions = weights.shape("pos_embed", 3)[1]
    leading = positions - math.isqrt(positions) ** 2
    check(leading in (0, learnt), f"its {positions} positions do not make a square")
    weights.arrays["pos_embed"] = _regridded(weights.arrays["pos_embed"], leading, side)
    shapes = {name: weights.shape(name, 3) for name in (*names, "pos_embed")}
    layer = Tokens(shapes, embeds_all=leading > 0)
    for name in shapes:
        weights.claim(getattr(layer, name), name)
    return layer, learnt


def _regridded(embedding: Any, leading: int, side: int) -> Any:
    """Resize the patches' part of a position embedding, as if it were a picture."""
    others, grid = np.split(embedding, [leading], axis=1)
    old_side = math.isqrt(grid.shape[1])
    grid = grid.reshape(old_side, old_side, -1)
    for axis in 0, 1:
        grid = resample(grid, axis, side, "bicubic")
    return np.concatenate([others, grid.reshape(1, side * side, -1)], axis=1, dtype=np.float32)


_HEADS = {
    "tiny": 3, "xsmall": 4, "wee": 4, "little": 5, "small": 6, "medium": 8, "mediumd": 8,
    "betwixt": 10, "base": 12, "large": 16, "huge": 16, "giant": 16, "gigantic": 16,
}  # fmt: skip
_VARIANTS: dict[str, dict[str, Any]] = {
    r"(vit|deit|deit3)_{}_patch\d+_\d+(_miil)?": {},
    r"flexivit_{}": {},
    r"vit_(?!giant){}_patch14(_reg4)?_dinov2": {},  # the giant one has a gated MLP
    r"vit_{}_patch\d+_clip_\d+": {"epsilon": 1e-5},
    r"vit_{}_patch\d+_clip_quickgelu_\d+": {"epsilon": 1e-5, "activation": quick_gelu},
    r"vit_{}_patch16_reg\d_gap_\d+": {"global_pool": "avg"},
}
ARCHITECTURES: dict[str, Family] = {
    pattern.format(size): VisionTransformer(heads, **options)
    for pattern, options in _VARIANTS.items()
    for size, heads in _HEADS.items()
}
