"""One step of training or inference in each framework, written as its users would write it.

Each function returns `step`, which launches a step and gives its loss (in inference, its output),
and `read`, which waits for such a result and gives its mean as a number.
"""

import functools
from typing import NamedTuple

import numpy as np

import networks

RATE, MOMENTUM = 0.002, 0.9


class Case(NamedTuple):
    network: str
    shape: tuple
    precision: str = "float32"  # or "mixed"; or "float16", for inference
    trains: bool = True

    @property
    def layers(self):
        return getattr(networks, self.network)()

    def batch(self):
        rng = np.random.default_rng(0)
        last = self.layers[-1]
        per_pixel = self.shape[2:] if isinstance(last, networks.Conv) else ()
        labels = rng.integers(0, last[0], (self.shape[0], *per_pixel))
        return rng.standard_normal(self.shape, "float32"), labels


def gluon(mx, case, ctx, store="device"):
    """`mx` is minimx or MXNet."""
    if case.precision == "mixed":
        amp = mx.contrib.amp
        amp.init()
    net = networks.in_gluon(mx, case.layers)
    cross_entropy = mx.gluon.loss.SoftmaxCrossEntropyLoss(axis=1)
    images, labels = case.batch()
    dtype = "float16" if case.precision == "float16" else "float32"
    x, y = mx.nd.array(images, ctx, dtype), mx.nd.array(labels, ctx, "float32")
    net.cast(dtype)
    net.initialize(mx.init.Xavier(), ctx)
    for block in (net, cross_entropy):
        block.hybridize(static_alloc=True, static_shape=True)
    options = {"learning_rate": RATE, "momentum": MOMENTUM}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options, store)
    if case.precision == "mixed":
        amp.init_trainer(trainer)

    def step():
        if not case.trains:
            return net(x)
        with mx.autograd.record():
            loss = cross_entropy(net(x), y)
            if case.precision == "mixed":
                with amp.scale_loss(loss, trainer) as scaled:
                    scaled.backward()
            else:
                loss.backward()
        trainer.step(len(images))
        return loss

    def read(result):
        mx.nd.waitall()
        return float(result.asnumpy().mean(dtype="float32"))

    step.net = net
    return step, read


def pytorch(case, device, compiled=False, default=False):
    """At its best settings, or with `default` as a script that sets nothing gets it."""
    import torch

    torch.backends.cudnn.benchmark = not default
    torch.backends.cuda.matmul.allow_tf32 = not default
    layout = torch.contiguous_format if default else torch.channels_last
    dtype = torch.float16 if case.precision == "float16" else torch.float32
    images, labels = map(torch.tensor, case.batch())
    net = networks.in_pytorch(case.layers, images[:1], folded=not case.trains)[0]
    net = net.to(device, dtype, memory_format=layout).train(case.trains)
    x, y = images.to(device, dtype, memory_format=layout), labels.to(device)
    optimizer = torch.optim.SGD(net.parameters(), RATE, MOMENTUM, fused=None if default else True)

    def forward(x, y):
        with torch.autocast(device, torch.bfloat16, case.precision == "mixed"):
            return torch.nn.functional.cross_entropy(net(x), y) if case.trains else net(x)

    if compiled:
        forward = torch.compile(forward, mode="reduce-overhead")

    def step():
        if compiled:
            torch.compiler.cudagraph_mark_step_begin()
        if not case.trains:
            with torch.no_grad():
                return forward(x, y)
        optimizer.zero_grad()
        loss = forward(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step, lambda result: result.detach().float().mean().item()


def jax_jit(case):
    """The whole step as one function, channel-last, with its buffers donated."""
    import jax
    import jax.numpy as jnp

    dtype = jnp.bfloat16 if case.precision == "mixed" else jnp.float32
    images, labels = case.batch()
    x, y = jnp.asarray(images.transpose(0, 2, 3, 1)), jnp.asarray(labels)
    rng, weights, moments = np.random.default_rng(0), [], []

    def create(*shape, fill=None):
        values = rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape) if fill is None else fill
        weights.append(np.broadcast_to(values, shape).astype("float32"))
        return jnp.zeros(shape)

    jax.eval_shape(lambda x: _jax_forward(case.layers, x, create, moments), x)

    def loss_of(weights, x, y):
        rest, seen = iter(weights), []
        scores = _jax_forward(case.layers, x.astype(dtype), lambda *_, **__: next(rest), seen)
        picked = jnp.take_along_axis(jax.nn.log_softmax(scores.astype("float32")), y[:, None], 1)
        return -picked.mean(), seen

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        weights, velocities, moving = state
        (loss, seen), grads = jax.value_and_grad(loss_of, has_aux=True)(weights, x, y)
        velocities = [MOMENTUM * v - RATE * g for v, g in zip(velocities, grads)]
        weights = [w + v for w, v in zip(weights, velocities)]
        return (weights, velocities, [0.9 * m + 0.1 * s for m, s in zip(moving, seen)]), loss

    zeros = [[np.zeros(a.shape, "float32") for a in arrays] for arrays in (weights, moments)]
    state = jax.device_put((weights, *zeros))

    def step():
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    return step, float


def _jax_forward(layers, x, weight, moments):
    """`weight(*shape)` gives each weight in turn. BatchNorm's moments are added to `moments`."""
    import jax
    import jax.numpy as jnp

    for layer in layers:
        channels = x.shape[-1]
        match layer:
            case networks.Conv(filters, kernel, stride, groups, bias):
                w = weight(kernel, kernel, channels // groups, filters).astype(x.dtype)
                geometry = (stride, stride), [(layer.pad, layer.pad)] * 2, None, None
                x = jax.lax.conv_general_dilated(x, w, *geometry, ("NHWC", "HWIO", "NHWC"), groups)
                x = x + weight(filters, fill=0).astype(x.dtype) if bias else x
            case networks.MaxPool(kernel, stride, pad):
                window = (1, kernel, kernel, 1), (1, stride, stride, 1)
                pads = [(0, 0), (pad, pad), (pad, pad), (0, 0)]
                x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *window, pads)
            case networks.Dense(units):
                x = x.reshape(len(x), -1)
                w, b = weight(x.shape[1], units), weight(units, fill=0)
                x = x @ w.astype(x.dtype) + b.astype(x.dtype)
            case networks.Add(first, second):
                x = _jax_forward(first, x, weight, moments) + _jax_forward(
                    second, x, weight, moments
                )
            case networks.NORM:
                wide = x.astype("float32")
                mean = wide.mean((0, 1, 2))
                variance = jnp.maximum(jnp.square(wide).mean((0, 1, 2)) - mean**2, 0)
                moments += [mean, variance]
                scale = weight(channels, fill=1) * jax.lax.rsqrt(variance + 1e-5)
                x = ((wide - mean) * scale + weight(channels, fill=0)).astype(x.dtype)
            case networks.RELU:
                x = jax.nn.relu(x)
            case networks.AVERAGE:
                x = x.mean((1, 2))
            case _:
                raise ValueError(f"{layer} has no form in JAX here")
    return x
