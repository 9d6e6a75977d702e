"""Residual networks (He et al., 2016). Version 2 normalizes before each convolution."""

from collections.abc import Sequence
from typing import Any

from ... import nn
from .parts import Classifier, chain, conv, relu, stem


class BasicBlockV1(nn.HybridBlock):
    """relu(body(x) + x), where the body is two 3x3 convolutions, each with a BatchNorm.

    From (batch, in_channels, height, width) to (batch, channels, height / stride, width / stride).

    Args:
        channels, stride: Those of the block as a whole.
        downsample: Whether x goes through a 1x1 convolution, as it must if its shape changes.
        in_channels: If 0, the first batch settles it.
    """

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._build(channels, stride, in_channels)
        self.downsample: Any = self._shortcut(channels, stride, in_channels) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [
            conv(channels, 3, stride, in_channels=in_channels),
            conv(channels, 3, in_channels=channels),
        ]

    def _build(self, *sizes: int) -> None:
        *inner, last = self._convolutions(*sizes)
        layers = [layer for each in inner for layer in (each, nn.BatchNorm(), relu())]
        self.body = chain(*layers, last, nn.BatchNorm())

    def _shortcut(self, channels: int, stride: int, in_channels: int) -> Any:
        return chain(conv(channels, 1, stride, in_channels=in_channels), nn.BatchNorm())

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        y = self.body(x)
        return F.Activation(
            y + (x if self.downsample is None else self.downsample(x)), act_type="relu"
        )


class BottleneckV1(BasicBlockV1):
    """Like `BasicBlockV1`, with a 3x3 convolution on channels / 4 between two 1x1 ones."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        first, second = conv(narrow, 1, stride, use_bias=True), conv(narrow, 3, in_channels=narrow)
        return [first, second, conv(channels, 1, use_bias=True)]


class BasicBlockV2(BasicBlockV1):
    """body(x) + x: like `BasicBlockV1`, with BatchNorm and ReLU before each convolution."""

    def _build(self, *sizes: int) -> None:
        convolutions = self._convolutions(*sizes)
        self._depth = len(convolutions)
        for number, layer in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", layer)

    def _shortcut(self, channels: int, stride: int, in_channels: int) -> Any:
        return conv(channels, 1, stride, in_channels=in_channels)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for number in range(1, self._depth + 1):
            x = F.Activation(self._children[f"bn{number}"](x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = self._children[f"conv{number}"](x)
        return x + shortcut


class BottleneckV2(BasicBlockV2):
    """Like `BasicBlockV2`, with a 3x3 convolution on channels / 4 between two 1x1 ones."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [conv(narrow, 1), conv(narrow, 3, stride, in_channels=narrow), conv(channels, 1)]


class ResNetV1(Classifier):
    """He et al. (2016): a stem, stages of residual blocks, a global average and a dense layer.

    Args:
        block: The class of the blocks, such as `BasicBlockV1` or `BottleneckV1`.
        layers: The number of blocks in each stage. Each stage but the first halves the map.
        channels: Those of the stem, and then those of each stage.
        classes: How many scores it gives for each image.
        thumbnail: Whether the stem is one 3x3 convolution, which suits small images.
    """

    _normalizes_first = False

    def __init__(
        self,
        block: type[BasicBlockV1],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                *[nn.BatchNorm(scale=False, center=False)] if self._normalizes_first else []
            )
            self.features.add(*[conv(channels[0], 3)] if thumbnail else stem(channels[0]))
            stages = zip(layers, channels[:-1], channels[1:], strict=True)
            for number, (count, before, after) in enumerate(stages, 1):
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    stage.add(block(after, min(number, 2), after != before, before, prefix=""))
                    stage.add(*(block(after, 1, False, after, prefix="") for _ in range(count - 1)))
                self.features.add(stage)
            if self._normalizes_first:
                self.features.add(nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            else:
                self.features.add(nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV2(ResNetV1):
    """Like `ResNetV1`, for the V2 blocks. It also normalizes its input and its last map."""

    _normalizes_first = True


DEPTHS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def make_resnet(version: int, depth: int, **options: Any) -> ResNetV1:
    is_deep = depth >= 50
    block = ((BasicBlockV1, BottleneckV1), (BasicBlockV2, BottleneckV2))[version - 1][is_deep]
    channels = [64] + [width * (4 if is_deep else 1) for width in (64, 128, 256, 512)]
    return (ResNetV1, ResNetV2)[version - 1](block, DEPTHS[depth], channels, **options)
