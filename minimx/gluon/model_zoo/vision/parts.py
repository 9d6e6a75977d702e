"""What the zoo's models share. Layers are made in the order that gives MXNet's parameter names."""

from typing import Any

from ... import nn
from ...contrib.nn import HybridConcurrent


class Classifier(nn.HybridBlock):
    """output(features(x)), from images of (batch, 3, height, width) to (batch, classes).

    It has two parts, so that `features` can be used with another `output`.
    """

    features: Any
    output: Any

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*layers: Any) -> nn.HybridSequential:
    block = nn.HybridSequential(prefix="")
    block.add(*layers)
    return block


def branches(*paths: Any, prefix: str = "") -> HybridConcurrent:
    """Paths side by side, with their channels joined."""
    block = HybridConcurrent(axis=1, prefix=prefix)
    block.add(*paths)
    return block


def conv(channels: int, kernel: Any, stride: int = 1, **options: Any) -> nn.Conv2D:
    """Without a bias, and padded so that only the stride shrinks the map, unless told otherwise."""
    sizes = kernel if isinstance(kernel, tuple) else (kernel, kernel)
    defaults: dict[str, Any] = {"padding": tuple(size // 2 for size in sizes), "use_bias": False}
    return nn.Conv2D(channels, kernel, stride, **defaults | options)


def relu() -> nn.Activation:
    return nn.Activation("relu")


def stem(channels: int) -> list[Any]:
    return [conv(channels, 7, 2), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)]
