"""The networks that are timed, each described once, and built from that in Gluon and in PyTorch.

A network is a list of layers. It imports nothing, so that MXNet's own environment can load it.
"""

from typing import NamedTuple


class Conv(NamedTuple):
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1
    bias: bool = False
    padded: bool = True

    @property
    def pad(self):
        return self.kernel // 2 * self.padded


class Deconv(NamedTuple):
    """It doubles the size, with a kernel of 2x2."""

    filters: int


class MaxPool(NamedTuple):
    kernel: int
    stride: int
    pad: int = 0


class Dense(NamedTuple):
    units: int


class Add(NamedTuple):
    """Two lists of layers on the same input."""

    first: list
    second: list


class Concat(Add):
    pass


NORM, RELU, RELU6, AVERAGE = "BatchNorm", "ReLU", "ReLU6", "global average"


def lenet():
    stages = [[Conv(n, 5, bias=True, padded=False), RELU, MaxPool(2, 2)] for n in (20, 50)]
    return [*stages[0], *stages[1], Dense(500), RELU, Dense(10)]


def _resnet(layers, depths, body, growth, classes):
    channels = 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            changes = stride > 1 or channels != width * growth
            channels = width * growth
            shortcut = [Conv(channels, 1, stride), NORM] if changes else []
            layers += [Add(body(width, stride), shortcut), RELU]
    return [*layers, AVERAGE, Dense(classes)]


def resnet18():
    """For images of 32x32."""

    def body(width, stride):
        return [Conv(width, 3, stride), NORM, RELU, Conv(width, 3), NORM]

    return _resnet([Conv(64, 3), NORM, RELU], (2, 2, 2, 2), body, 1, 10)


def resnet50():
    """Version 1.5, which has the stride in the 3x3 convolution."""

    def body(width, stride):
        narrow = [Conv(width, 1), NORM, RELU, Conv(width, 3, stride), NORM, RELU]
        return [*narrow, Conv(4 * width, 1), NORM]

    return _resnet([Conv(64, 7, 2), NORM, RELU, MaxPool(3, 2, 1)], (3, 4, 6, 3), body, 4, 1000)


def mobilenet_v2():
    layers, channels = [Conv(32, 3, 2), NORM, RELU6], 32
    stages = zip((16, 24, 32, 64, 96, 160, 320), (1, 2, 3, 4, 3, 3, 1), (1, 2, 2, 2, 1, 2, 1))
    for filters, depth, first_stride in stages:
        for stride in [first_stride] + [1] * (depth - 1):
            wide = channels * (1 if filters == 16 else 6)
            body = [Conv(wide, 1), NORM, RELU6] * (wide > channels)
            body += [Conv(wide, 3, stride, wide), NORM, RELU6, Conv(filters, 1), NORM]
            layers += [Add(body, [])] if stride == 1 and channels == filters else body
            channels = filters
    return [*layers, Conv(1280, 1), NORM, RELU6, AVERAGE, Dense(1000)]


def unet():
    """With concatenation, Deconvolution, and channel counts that suit no tensor core."""

    def level(width, *deeper):
        twice = [Conv(width, 3, bias=True), NORM, RELU] * 2
        if not deeper:
            return twice
        return [*twice, Concat([MaxPool(2, 2), *level(*deeper), Deconv(width)], []), *twice]

    return [*level(19, 38, 75, 150), Conv(21, 1, bias=True)]


def in_gluon(mx, layers):
    """`mx` is minimx or MXNet."""
    nn = mx.gluon.nn

    class Branches(nn.HybridBlock):
        def __init__(self, layer):
            super().__init__()
            self.first, self.second = (in_gluon(mx, branch) for branch in layer)
            self.joins = isinstance(layer, Concat)

        def hybrid_forward(self, F, x):
            first, second = self.first(x), self.second(x)
            return F.concat(first, second) if self.joins else first + second

    plain = {
        NORM: nn.BatchNorm,
        RELU: lambda: nn.Activation("relu"),
        RELU6: lambda: nn.HybridLambda(lambda F, x: F.clip(x, 0, 6)),
        AVERAGE: nn.GlobalAvgPool2D,
    }
    net = nn.HybridSequential()
    for layer in layers:
        match layer:
            case Conv(filters, kernel, stride, groups, bias):
                net.add(nn.Conv2D(filters, kernel, stride, layer.pad, groups=groups, use_bias=bias))
            case Deconv(filters):
                net.add(nn.Conv2DTranspose(filters, 2, 2))
            case MaxPool():
                net.add(nn.MaxPool2D(*layer))
            case Dense(units):
                net.add(nn.Dense(units))
            case Add():
                net.add(Branches(layer))
            case _:
                net.add(plain[layer]())
    return net


def in_pytorch(layers, x, folded=False):
    """The module, and its result for the sample `x`. `folded` puts BatchNorm into the weights."""
    import torch
    from torch import nn

    class Branches(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.first, self.second = (in_pytorch(branch, x, folded)[0] for branch in layer)
            self.joins = isinstance(layer, Concat)

        def forward(self, x):
            first, second = self.first(x), self.second(x)
            return torch.cat([first, second], 1) if self.joins else first + second

    plain = {
        NORM: lambda: nn.BatchNorm2d(x.shape[1]),
        RELU: lambda: nn.ReLU(inplace=True),
        RELU6: lambda: nn.ReLU6(inplace=True),
        AVERAGE: lambda: nn.AdaptiveAvgPool2d(1),
    }
    modules = []
    for layer in layers:
        match layer:
            case Conv(filters, kernel, stride, groups, bias):
                module = nn.Conv2d(x.shape[1], filters, kernel, stride, layer.pad, 1, groups, bias)
            case Deconv(filters):
                module = nn.ConvTranspose2d(x.shape[1], filters, 2, 2)
            case MaxPool():
                module = nn.MaxPool2d(*layer)
            case Dense(units):
                module = nn.Sequential(nn.Flatten(), nn.Linear(x[0].numel(), units))
            case Add():
                module = Branches(layer)
            case _:
                module = plain[layer]()
        with torch.no_grad():
            x = module.eval()(x)
        if folded and layer == NORM:
            module = nn.utils.fuse_conv_bn_eval(modules.pop(), module)
        modules.append(module)
    return nn.Sequential(*modules), x
