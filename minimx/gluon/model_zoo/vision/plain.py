"""The networks that are one chain of layers: AlexNet, VGG and the MobileNets."""

import itertools
from collections.abc import Sequence
from typing import Any

from ....initializer import Xavier
from ... import nn
from .parts import Classifier, chain, conv, relu


class AlexNet(Classifier):
    """Krizhevsky (2014): five convolutions and three dense layers, with `classes` outputs."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(nn.Conv2D(64, 11, 4, 2, activation="relu"), nn.MaxPool2D(3, 2))
            for kernel, widths in ((5, [192]), (3, [384, 256, 256])):
                self.features.add(
                    *(conv(n, kernel, use_bias=True, activation="relu") for n in widths)
                )
                self.features.add(nn.MaxPool2D(3, 2))
            self.features.add(nn.Flatten())
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


class VGG(Classifier):
    """Simonyan and Zisserman (2015): stages of 3x3 convolutions, and three dense layers.

    Args:
        layers, filters: For each stage, the number of convolutions and their channels.
        classes: How many scores it gives for each image.
        batch_norm: Whether a BatchNorm follows each convolution.
    """

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, init = chain(), Xavier("gaussian", "out", 2)
            for count, width in zip(layers, filters, strict=True):
                for _ in range(count):
                    self.features.add(conv(width, 3, use_bias=True, weight_initializer=init))
                    self.features.add(*[nn.BatchNorm()] if batch_norm else [], relu())
                self.features.add(nn.MaxPool2D())
            for _ in range(2):
                self.features.add(
                    nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5)
                )
            self.output = nn.Dense(classes, weight_initializer="normal")


VGG_DEPTHS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def _unit(
    activation: Any, channels: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[Any]:
    layers = [conv(channels, kernel, stride, groups=groups), nn.BatchNorm()]
    return [*layers, activation()] if activation else layers


class MobileNet(Classifier):
    """Howard et al. (2017): depthwise 3x3 convolutions in turn with 1x1 ones.

    Args:
        multiplier: A factor for the channels of every layer.
        classes: How many scores it gives for each image.
    """

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = [int(n * multiplier) for n in (32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024)]
        with self.name_scope():
            self.features = chain(*_unit(relu, widths[0], 3, 2))
            for before, after, stride in zip(
                widths, widths[1:], (1, 2, 1, 2, 1, 2, *[1] * 5, 2, 1)
            ):
                self.features.add(*_unit(relu, before, 3, stride, before), *_unit(relu, after, 1))
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class RELU6(nn.HybridBlock):
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


class LinearBottleneck(nn.HybridBlock):
    """Widens by `t`, filters each channel, and narrows again without an activation."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut, wide = stride == 1 and in_channels == channels, in_channels * t
        with self.name_scope():
            self.out = chain(*_unit(RELU6, wide, 1), *_unit(RELU6, wide, 3, stride, wide))
            self.out.add(*_unit(None, channels, 1))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNetV2(Classifier):
    """Sandler et al. (2018): residual blocks that widen, filter each channel and narrow again.

    Args:
        multiplier: A factor for the layers' channels. The last 1280 only grow with it.
        classes: How many scores it gives for each image.
    """

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        sizes = 32, 16, 24, 24, 32, 32, 32, *[64] * 4, *[96] * 3, *[160] * 3, 320
        widths = [int(size * multiplier) for size in sizes]
        with self.name_scope():
            self.features = nn.HybridSequential(prefix="features_")
            with self.features.name_scope():
                self.features.add(*_unit(RELU6, widths[0], 3, 2))
                for index, (before, after) in enumerate(itertools.pairwise(widths)):
                    stride = 2 if index in (1, 3, 6, 13) else 1
                    self.features.add(LinearBottleneck(before, after, 6 if index else 1, stride))
                self.features.add(
                    *_unit(RELU6, int(1280 * max(multiplier, 1)), 1), nn.GlobalAvgPool2D()
                )
            self.output = nn.HybridSequential(prefix="output_")
            with self.output.name_scope():
                self.output.add(conv(classes, 1, prefix="pred_"), nn.Flatten())
