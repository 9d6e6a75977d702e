"""One step of training or inference in each framework, written as its users would write it.

Each function returns `step`, which launches a step and gives its loss (in inference, its output),
and `read`, which waits for such a result and gives its mean as a number.
"""

import functools
from typing import NamedTuple

import numpy as np

import builders
from networks import NETWORKS

RATE, MOMENTUM = 0.002, 0.9
# Those that occur in a batch. With few classes the loss falls within a few steps.
WORDS, CLASSES = 1000, 7


class Case(NamedTuple):
    name: str
    batch_size: int
    precision: str = "float32"  # or "mixed"; or "float16", for inference
    trains: bool = True
    is_hybridized: bool = True

    @property
    def network(self):
        return NETWORKS[self.name]

    def batch(self):
        """Inputs and targets, in float32 or, for tokens and classes, in int64."""
        rng, network = np.random.default_rng(0), self.network
        shape, target_shape = ((self.batch_size, *s) for s in (network.shape, network.target_shape))
        if network.task == "tokens":
            x = rng.integers(WORDS, size=shape)
        else:
            x = rng.standard_normal(shape, "float32")
        if network.task == "picture":
            return x, rng.random(target_shape, "float32")
        return x, rng.integers(CLASSES, size=target_shape)


def gluon(mx, case, ctx, store="device"):
    """`mx` is minimx or MXNet."""
    if case.precision == "mixed":
        amp = mx.contrib.amp
        amp.init()
    network, losses = case.network, mx.gluon.loss
    net = builders.in_gluon(mx, network.layers)
    if network.task == "picture":
        loss_of = losses.L1Loss()
    else:
        loss_of = losses.SoftmaxCrossEntropyLoss(axis=network.class_axis)
    inputs, targets = case.batch()
    dtype = "float16" if case.precision == "float16" else "float32"
    x, y = mx.nd.array(inputs, ctx, dtype), mx.nd.array(targets, ctx, "float32")
    net.cast(dtype)
    net.initialize(mx.init.Xavier(), ctx)
    for block in (net, loss_of):
        block.hybridize(case.is_hybridized, static_alloc=True, static_shape=True)
    options = {"learning_rate": RATE, "momentum": MOMENTUM}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options, store)
    if case.precision == "mixed":
        amp.init_trainer(trainer)

    def step():
        if not case.trains:
            return net(x)
        with mx.autograd.record():
            loss = loss_of(net(x), y)
            if case.precision == "mixed":
                with amp.scale_loss(loss, trainer) as scaled:
                    scaled.backward()
            else:
                loss.backward()
        trainer.step(case.batch_size)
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
    dtype = torch.float16 if case.precision == "float16" else torch.float32
    network, (x, y) = case.network, (torch.tensor(array) for array in case.batch())
    net = builders.in_pytorch(network.layers, x[:1], folded=not case.trains)
    net, x, y = net.to(device, dtype).train(case.trains), x.to(device), y.to(device)
    if network.task != "tokens":
        layout = torch.contiguous_format if default else torch.channels_last
        net, x = net.to(memory_format=layout), x.to(dtype, memory_format=layout)
    optimizer = torch.optim.SGD(net.parameters(), RATE, MOMENTUM, fused=None if default else True)

    def loss_of(output, y):
        if network.task == "picture":
            return torch.nn.functional.l1_loss(output.float(), y)
        if network.task == "tokens":
            output, y = output.flatten(0, 1), y.flatten()
        return torch.nn.functional.cross_entropy(output, y)

    def forward(x, y):
        with torch.autocast(device, torch.bfloat16, case.precision == "mixed"):
            return loss_of(net(x), y) if case.trains else net(x)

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
    layers, (images, labels) = case.network.layers, case.batch()
    x, y = jnp.asarray(images.transpose(0, 2, 3, 1)), jnp.asarray(labels)
    rng, weights, moments = np.random.default_rng(0), [], []

    def create(*shape, fill=None):
        values = rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape) if fill is None else fill
        weights.append(np.broadcast_to(values, shape).astype("float32"))
        return jnp.zeros(shape)

    jax.eval_shape(lambda x: builders.in_jax(layers, x, create, moments), x)

    def loss_of(weights, x, y):
        rest, seen = iter(weights), []
        scores = builders.in_jax(layers, x.astype(dtype), lambda *_, **__: next(rest), seen)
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
