"""Making layers to fit timm's weights, whose names and shapes tell most of an architecture."""

import itertools
from typing import Any, NamedTuple

from ....base.attributes import Shape
from ....base.errors import check
from ... import nn
from ...parameter import Parameter
from .layers import LayerScale, SameConv2D


class Place(NamedTuple):
    """Where a parameter is in timm's file."""

    name: str
    shape: Shape


def prefix_of(name: str) -> str:
    return name.replace(".", "_") + "_"


class Weights:
    """NumPy arrays by timm's names. Each layer that it makes claims those under one name."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self.arrays = arrays
        self.places: dict[Parameter, Place] = {}
        self._paths = {
            path
            for name in arrays
            for path in itertools.accumulate(name.split("."), "{}.{}".format)
        }

    def __contains__(self, name: str) -> bool:
        """Whether there is an array or a layer of this name."""
        return name in self._paths

    def numbered(self, start: str, first: int = 0) -> list[str]:
        """The layers whose names are `start` and a number: "blocks.0", "blocks.1" and so on."""
        names = (f"{start}{number}" for number in itertools.count(first))
        found = list(itertools.takewhile(self.__contains__, names))
        check(found, f"its weights lack {start}{first}")
        return found

    def shape(self, name: str, *ndims: int) -> Shape:
        """That of an array which must be there, with one of these numbers of axes."""
        check(name in self.arrays, f"its weights lack {name}")
        shape: Shape = self.arrays[name].shape
        check(len(shape) in ndims and all(shape), f"its {name} has the shape {shape}")
        return shape

    def width(self, layer: str) -> int:
        """How many channels a layer gives."""
        return self.shape(f"{layer}.weight", 1, 2, 4)[0]

    def claim(self, param: Parameter, name: str) -> None:
        """Axes of size 1 may follow those of the parameter, as in a 1x1 convolution."""
        shape = self.shape(name, len(param.shape), 4)
        fits = shape == (*param.shape, 1, 1, 1)[: len(shape)]
        check(fits, f"its {name} has the shape {shape}, not {param.shape}")
        self.places[param] = Place(name, shape)

    def claim_layer(self, layer: Any, name: str) -> Any:
        for role, param in layer._reg_params.items():
            theirs = {"gamma": "weight", "beta": "bias"}.get(role, role)
            self.claim(param, f"{name}.{theirs}")
        return layer

    def conv(self, name: str, stride: int = 1, groups: int = 1, padding: str = "half") -> Any:
        """`padding` is "half" of the kernel on each side, TensorFlow's "same", or "none"."""
        channels, inputs, kernel, _ = self.shape(f"{name}.weight", 4)
        kind = SameConv2D if padding == "same" and stride > 1 else nn.Conv2D
        layer = kind(
            channels,
            kernel,
            stride,
            padding=0 if padding == "none" else kernel // 2,
            groups=groups,
            use_bias=f"{name}.bias" in self,
            in_channels=inputs * groups,
            prefix=prefix_of(name),
        )
        return self.claim_layer(layer, name)

    def patches(self, name: str) -> Any:
        """A convolution whose windows lie side by side."""
        return self.conv(name, stride=self.shape(f"{name}.weight", 4)[2], padding="none")

    def dense(self, name: str) -> Any:
        """Along the last axis. timm may have it as a 1x1 convolution."""
        units, inputs = self.shape(f"{name}.weight", 2, 4)[:2]
        has_bias = f"{name}.bias" in self
        layer = nn.Dense(units, None, has_bias, False, in_units=inputs, prefix=prefix_of(name))
        return self.claim_layer(layer, name)

    def batch_norm(self, name: str, epsilon: float = 1e-5) -> Any:
        layer = nn.BatchNorm(epsilon=epsilon, in_channels=self.width(name), prefix=prefix_of(name))
        return self.claim_layer(layer, name)

    def layer_norm(self, name: str, epsilon: float) -> Any:
        layer = nn.LayerNorm(epsilon=epsilon, in_channels=self.width(name), prefix=prefix_of(name))
        return self.claim_layer(layer, name)

    def layer_scale(self, name: str) -> LayerScale | None:
        """None if there is no such array."""
        if f"{name}.gamma" not in self:
            return None
        layer = LayerScale(self.shape(f"{name}.gamma", 1)[0], prefix_of(name))
        self.claim(layer.gamma, f"{name}.gamma")
        return layer
