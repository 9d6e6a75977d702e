"""A list of layers in each framework. None is imported ahead, since few environments have all."""

import layers as L


def in_gluon(mx, layers):
    """`mx` is minimx or MXNet."""
    nn = mx.gluon.nn

    class Branches(nn.HybridBlock):
        def __init__(self, combine, branches):
            super().__init__()
            self.combine = combine
            for branch in branches:
                self.register_child(in_gluon(mx, branch))

        def hybrid_forward(self, F, x):
            return self.combine(F, *(branch(x) for branch in self._children.values()))

    def block(layer):
        match layer:
            case L.Conv(filters, kernel, stride, groups, dilation, bias):
                window = kernel, stride, layer.pad, dilation
                return nn.Conv2D(filters, *window, groups, use_bias=bias)
            case L.Deconv():
                return nn.Conv2DTranspose(*layer)
            case L.MaxPool():
                return nn.MaxPool2D(*layer)
            case L.Dense(units, flatten):
                return nn.Dense(units, flatten=flatten)
            case L.Embedding():
                return nn.Embedding(*layer)
            case L.Lstm():
                return mx.gluon.rnn.LSTM(*layer, "NTC")
            case L.Attention():
                return nn.HybridLambda(lambda F, x: _gluon_attention(F, x, *layer))
            case L.Dropout(rate):
                return nn.Dropout(rate)
            case L.Transpose(axes):
                return nn.HybridLambda(lambda F, x: x.transpose(axes))
            case L.Reflect(pad):
                return nn.ReflectionPad2D(pad)
            case L.Resize(size):
                sides = {"height": size, "width": size}
                return nn.HybridLambda(lambda F, x: F.contrib.BilinearResize2D(x, **sides))
            case L.Add():
                return Branches(lambda F, y, z: y + z, layer)
            case L.Gate(gate):
                return Branches(lambda F, x, y: F.broadcast_mul(x, y), [[], gate])
            case L.Concat(branches):
                return Branches(lambda F, *ys: F.concat(*ys, dim=1), branches)
        return plain[layer]()

    plain = {
        L.BATCH_NORM: nn.BatchNorm,
        L.INSTANCE_NORM: lambda: nn.InstanceNorm(scale=True),
        L.LAYER_NORM: nn.LayerNorm,
        L.RELU: lambda: nn.Activation("relu"),
        L.RELU6: lambda: nn.HybridLambda(lambda F, x: F.clip(x, 0, 6)),
        L.GELU: nn.GELU,
        L.SILU: nn.Swish,
        L.SIGMOID: lambda: nn.Activation("sigmoid"),
        L.TANH: lambda: nn.Activation("tanh"),
        L.AVERAGE: nn.GlobalAvgPool2D,
        L.TOKENS: lambda: nn.HybridLambda(lambda F, x: x.reshape((0, 0, -1)).transpose((0, 2, 1))),
        L.TOKEN_AVERAGE: lambda: nn.HybridLambda(lambda F, x: x.mean(axis=1)),
    }
    net = nn.HybridSequential()
    net.add(*map(block, layers))
    return net


def _gluon_attention(F, x, width, heads):
    parts = x.reshape((0, 0, 3, heads, -1)).transpose((2, 0, 3, 1, 4)).reshape((0, -3, -2))
    q, k, v = F.split(parts, 3, axis=0, squeeze_axis=True)
    weights = F.softmax(F.batch_dot(q * (width // heads) ** -0.5, k, transpose_b=True))
    mixed = F.batch_dot(weights, v).reshape((-4, -1, heads, -2))
    return mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1))


def in_pytorch(layers, sample, folded=False):
    """The module for inputs like `sample`. `folded` puts BatchNorm into the weights."""
    import torch
    from torch import nn

    class Apply(nn.Module):
        """A function of the input, or else of what each branch makes of it."""

        def __init__(self, function, *branches):
            super().__init__()
            self.function, self.branches = function, nn.ModuleList(branches or [nn.Identity()])

        def forward(self, x):
            return self.function(*(branch(x) for branch in self.branches))

    def attention(x, heads):
        q, k, v = x.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        return nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    def module(layer, x):
        match layer:
            case L.Conv(filters, kernel, stride, groups, dilation, bias):
                window = kernel, stride, layer.pad, dilation
                return nn.Conv2d(x.shape[1], filters, *window, groups, bias)
            case L.Deconv():
                return nn.ConvTranspose2d(x.shape[1], *layer)
            case L.MaxPool():
                return nn.MaxPool2d(*layer)
            case L.Dense(units, flatten=True):
                return nn.Sequential(nn.Flatten(), nn.Linear(x[0].numel(), units))
            case L.Dense(units):
                return nn.Linear(x.shape[-1], units)
            case L.Embedding():
                return nn.Embedding(*layer)
            case L.Lstm():
                return Apply(lambda y: y[0], nn.LSTM(x.shape[-1], *layer, batch_first=True))
            case L.Attention(_, heads):
                return Apply(lambda x: attention(x, heads))
            case L.Dropout(rate):
                return nn.Dropout(rate)
            case L.Transpose(axes):
                return Apply(lambda x: x.permute(axes))
            case L.Reflect(pad):
                return nn.ReflectionPad2d(pad)
            case L.Resize(size):
                return nn.Upsample(size, mode="bilinear", align_corners=True)
            case L.Add(first, second):
                return Apply(lambda y, z: y + z, sequence(first, x), sequence(second, x))
            case L.Gate(gate):
                return Apply(lambda x, y: x * y, nn.Identity(), sequence(gate, x))
            case L.Concat(branches):
                return Apply(lambda *ys: torch.cat(ys, 1), *(sequence(b, x) for b in branches))
        return {
            L.BATCH_NORM: lambda: nn.BatchNorm2d(x.shape[1]),
            L.INSTANCE_NORM: lambda: nn.InstanceNorm2d(x.shape[1], affine=True),
            L.LAYER_NORM: lambda: nn.LayerNorm(x.shape[-1]),
            L.RELU: lambda: nn.ReLU(inplace=True),
            L.RELU6: lambda: nn.ReLU6(inplace=True),
            L.GELU: nn.GELU,
            L.SILU: nn.SiLU,
            L.SIGMOID: nn.Sigmoid,
            L.TANH: nn.Tanh,
            L.AVERAGE: lambda: nn.AdaptiveAvgPool2d(1),
            L.TOKENS: lambda: Apply(lambda x: x.flatten(2).transpose(1, 2)),
            L.TOKEN_AVERAGE: lambda: Apply(lambda x: x.mean(1)),
        }[layer]()

    def sequence(layers, x):
        modules = []
        for layer in layers:
            made = module(layer, x).eval()
            with torch.no_grad():
                x = made(x)
            if folded and layer == L.BATCH_NORM:
                made = nn.utils.fuse_conv_bn_eval(modules.pop(), made)
            modules.append(made)
        return nn.Sequential(*modules)

    return sequence(layers, sample)


def in_jax(layers, x, weight, moments):
    """`weight(*shape)` gives each weight in turn. BatchNorm's moments are added to `moments`."""
    import jax
    import jax.numpy as jnp

    for layer in layers:
        channels = x.shape[-1]
        match layer:
            case L.Conv(filters, kernel, stride, groups, dilation=1, bias=bias):
                w = weight(kernel, kernel, channels // groups, filters).astype(x.dtype)
                geometry = (stride, stride), [(layer.pad, layer.pad)] * 2, None, None
                x = jax.lax.conv_general_dilated(x, w, *geometry, ("NHWC", "HWIO", "NHWC"), groups)
                x = x + weight(filters, fill=0).astype(x.dtype) if bias else x
            case L.MaxPool(kernel, stride, pad):
                window = (1, kernel, kernel, 1), (1, stride, stride, 1)
                pads = [(0, 0), (pad, pad), (pad, pad), (0, 0)]
                x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *window, pads)
            case L.Dense(units, flatten=True):
                x = x.reshape(len(x), -1)
                w, b = weight(x.shape[1], units), weight(units, fill=0)
                x = x @ w.astype(x.dtype) + b.astype(x.dtype)
            case L.Add(first, second):
                x = in_jax(first, x, weight, moments) + in_jax(second, x, weight, moments)
            case L.BATCH_NORM:
                wide = x.astype("float32")
                mean = wide.mean((0, 1, 2))
                variance = jnp.maximum(jnp.square(wide).mean((0, 1, 2)) - mean**2, 0)
                moments += [mean, variance]
                scale = weight(channels, fill=1) * jax.lax.rsqrt(variance + 1e-5)
                x = ((wide - mean) * scale + weight(channels, fill=0)).astype(x.dtype)
            case L.RELU:
                x = jax.nn.relu(x)
            case L.AVERAGE:
                x = x.mean((1, 2))
            case _:
                raise ValueError(f"{layer} has no form in JAX here")
    return x
