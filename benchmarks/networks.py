"""The networks that are timed. Each is a list of layers, which builders.py builds."""

from typing import NamedTuple

from layers import (
    AVERAGE,
    BATCH_NORM,
    GELU,
    INSTANCE_NORM,
    LAYER_NORM,
    RELU,
    RELU6,
    SIGMOID,
    SILU,
    TANH,
    TOKEN_AVERAGE,
    TOKENS,
    Add,
    Attention,
    Concat,
    Conv,
    Deconv,
    Dense,
    Dropout,
    Embedding,
    Gate,
    Lstm,
    MaxPool,
    Reflect,
    Resize,
    Transpose,
)


class Network(NamedTuple):
    layers: list
    shape: tuple  # of one example
    target_shape: tuple = ()
    task: str = "classes"  # along axis 1; or "tokens", along the last; or "picture", by L1 loss

    @property
    def class_axis(self):
        return -1 if self.task == "tokens" else 1


def lenet():
    stages = [[Conv(n, 5, bias=True, padded=False), RELU, MaxPool(2, 2)] for n in (20, 50)]
    return [*stages[0], *stages[1], Dense(500), RELU, Dense(10)]


def _stages(depths, body, growth=1, strides=(1, 2, 2, 2), dilations=(1, 1, 1, 1)):
    layers, channels = [], 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 1 if block else strides[stage]
            changes = stride > 1 or channels != width * growth
            channels = width * growth
            shortcut = [Conv(channels, 1, stride), BATCH_NORM] if changes else []
            layers += [Add(body(width, stride, dilations[stage]), shortcut), RELU]
    return layers


def _basic(width, stride, dilation):
    first = [Conv(width, 3, stride, dilation=dilation), BATCH_NORM, RELU]
    return [*first, Conv(width, 3, dilation=dilation), BATCH_NORM]


def _bottleneck(width, stride, dilation):
    middle = [Conv(width, 3, stride, dilation=dilation), BATCH_NORM, RELU]
    return [Conv(width, 1), BATCH_NORM, RELU, *middle, Conv(4 * width, 1), BATCH_NORM]


_STEM = [Conv(64, 7, 2), BATCH_NORM, RELU, MaxPool(3, 2, 1)]


def resnet18():
    """For images of 32x32."""
    return [Conv(64, 3), BATCH_NORM, RELU, *_stages((2, 2, 2, 2), _basic), AVERAGE, Dense(10)]


def resnet50():
    """Version 1.5, which has the stride in the 3x3 convolution."""
    return [*_STEM, *_stages((3, 4, 6, 3), _bottleneck, 4), AVERAGE, Dense(1000)]


def _inverted_residuals(widths, depths, kernels, activation, excites):
    layers, channels = [Conv(32, 3, 2), BATCH_NORM, activation], 32
    strides = 1, 2, 2, 2, 1, 2, 1
    for stage, (width, depth, kernel, stride) in enumerate(zip(widths, depths, kernels, strides)):
        for block in range(depth):
            wide = 6 * channels if stage else channels
            body = [Conv(wide, 1), BATCH_NORM, activation] if stage else []
            body += [Conv(wide, kernel, 1 if block else stride, wide), BATCH_NORM, activation]
            if excites:
                squeeze = [AVERAGE, Conv(channels // 4, 1, bias=True), activation]
                body.append(Gate([*squeeze, Conv(wide, 1, bias=True), SIGMOID]))
            body += [Conv(width, 1), BATCH_NORM]
            layers += [Add(body, [])] if block else body
            channels = width
    return [*layers, Conv(1280, 1), BATCH_NORM, activation, AVERAGE, Dense(1000)]


def mobilenet_v2():
    widths, depths = (16, 24, 32, 64, 96, 160, 320), (1, 2, 3, 4, 3, 3, 1)
    return _inverted_residuals(widths, depths, (3,) * 7, RELU6, excites=False)


def efficientnet_b0():
    widths, depths = (16, 24, 40, 80, 112, 192, 320), (1, 2, 2, 3, 3, 4, 1)
    return _inverted_residuals(widths, depths, (3, 3, 5, 3, 5, 5, 3), SILU, excites=True)


def _mlp(width):
    return [LAYER_NORM, Dense(4 * width, flatten=False), GELU, Dense(width, flatten=False)]


def _patches(width, size):
    return Conv(width, size, size, bias=True, padded=False)


def convnext_tiny():
    last, first = Transpose((0, 2, 3, 1)), Transpose((0, 3, 1, 2))
    layers = [_patches(96, 4), last, LAYER_NORM, first]
    for width, depth in (96, 3), (192, 3), (384, 9), (768, 3):
        if width > 96:
            layers += [last, LAYER_NORM, first, _patches(width, 2)]
        body = [Conv(width, 7, groups=width, bias=True), last, *_mlp(width), first]
        layers += [Add(body, [])] * depth
    return [*layers, AVERAGE, last, LAYER_NORM, Dense(1000)]


def vit_small(width=384):
    """It averages its tokens, and has neither a class token nor positions."""
    attend = [LAYER_NORM, Dense(3 * width, flatten=False), Attention(width, heads=6)]
    block = [Add([*attend, Dense(width, flatten=False)], []), Add(_mlp(width), [])]
    return [_patches(width, 16), TOKENS, *block * 12, LAYER_NORM, TOKEN_AVERAGE, Dense(1000)]


def deeplab_v3():
    """On a dilated ResNet-18, for images of 512x512."""
    trunk = _stages((2, 2, 2, 2), _basic, strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4))
    narrow = [Conv(256, 1), BATCH_NORM, RELU]
    dilated = [[Conv(256, 3, dilation=rate), BATCH_NORM, RELU] for rate in (12, 24, 36)]
    pyramid = Concat([narrow, *dilated, [AVERAGE, *narrow, Resize(64)]])
    return [*_STEM, *trunk, pyramid, *narrow, Dropout(0.1), Conv(21, 1, bias=True), Resize(512)]


def generator():
    """For style transfer, with nine residual blocks."""

    def reflected(filters, kernel, stride=1):
        return [Reflect(kernel // 2), Conv(filters, kernel, stride, bias=True, padded=False)]

    layers = []
    for filters, kernel, stride in (64, 7, 1), (128, 3, 2), (256, 3, 2):
        layers += [*reflected(filters, kernel, stride), INSTANCE_NORM, RELU]
    half = [*reflected(256, 3), INSTANCE_NORM]
    layers += [Add([*half, RELU, *half], [])] * 9
    for filters in 128, 64:
        layers += [Deconv(filters, 4, 2, 1), INSTANCE_NORM, RELU]
    return [*layers, *reflected(3, 7), TANH]


def language_model():
    return [Embedding(10000, 650), Lstm(650, depth=2), Dense(10000, flatten=False)]


IMAGENET = (3, 224, 224)
NETWORKS = {
    "lenet": Network(lenet(), (1, 28, 28)),
    "resnet18": Network(resnet18(), (3, 32, 32)),
    "resnet50": Network(resnet50(), IMAGENET),
    "mobilenetv2": Network(mobilenet_v2(), IMAGENET),
    "efficientnet": Network(efficientnet_b0(), IMAGENET),
    "convnext": Network(convnext_tiny(), IMAGENET),
    "vit": Network(vit_small(), IMAGENET),
    "deeplab": Network(deeplab_v3(), (3, 512, 512), (512, 512)),
    "generator": Network(generator(), (3, 256, 256), (3, 256, 256), "picture"),
    "lstm": Network(language_model(), (35,), (35,), "tokens"),
}
