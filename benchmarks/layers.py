"""The layers that networks.py is written in, which belong to no framework."""

from typing import NamedTuple

BATCH_NORM, INSTANCE_NORM, LAYER_NORM = "BatchNorm", "InstanceNorm", "LayerNorm"
RELU, RELU6, GELU, SILU, SIGMOID, TANH = "ReLU", "ReLU6", "GELU", "SiLU", "sigmoid", "tanh"
AVERAGE = "the mean of each channel's pixels"
TOKENS = "a token for each pixel"
TOKEN_AVERAGE = "the mean of the tokens"


class Conv(NamedTuple):
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    bias: bool = False
    padded: bool = True

    @property
    def pad(self):
        return self.kernel // 2 * self.dilation if self.padded else 0


class Deconv(NamedTuple):
    filters: int
    kernel: int
    stride: int
    pad: int


class MaxPool(NamedTuple):
    kernel: int
    stride: int
    pad: int = 0


class Dense(NamedTuple):
    """On all of an example, or without `flatten` along the last axis."""

    units: int
    flatten: bool = True


class Embedding(NamedTuple):
    words: int
    units: int


class Lstm(NamedTuple):
    units: int
    depth: int


class Attention(NamedTuple):
    """The last axis holds queries, keys and values, each of this width."""

    width: int
    heads: int


class Dropout(NamedTuple):
    rate: float


class Transpose(NamedTuple):
    axes: tuple


class Reflect(NamedTuple):
    pad: int


class Resize(NamedTuple):
    """Bilinear, to a square."""

    size: int


class Add(NamedTuple):
    """Two lists of layers on the same input."""

    first: list
    second: list


class Gate(NamedTuple):
    """The input times what these layers make of it."""

    layers: list


class Concat(NamedTuple):
    """Lists of layers on the same input, joined along the channels."""

    branches: list
