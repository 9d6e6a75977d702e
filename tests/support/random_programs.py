"""Seeded programs of NDArray code: arithmetic, reductions, views, indexing and assignment."""

import numpy as np

import minimx as mx
from minimx import nd


def basic_key(rng, shape):
    items = []
    for size in shape[: rng.integers(1, len(shape) + 1)]:
        start = int(rng.integers(size))
        choices = start, start - size, slice(None), slice(start, None), slice(None, None, -1)
        items.append((*choices, slice(start, None, 2))[rng.integers(6)])
    if rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def advanced_key(rng, shape):
    """Without repeats, so that an assignment has one meaning."""
    axis = rng.integers(len(shape))
    chosen = rng.permutation(shape[axis])[: rng.integers(1, 4)] - shape[axis] * rng.integers(2)
    index = [chosen.tolist(), chosen, nd.array(chosen)][rng.integers(3)]
    rest = [int(rng.integers(n)) if rng.random() < 0.4 else slice(None) for n in shape[axis + 1 :]]
    return (*[slice(None)] * axis, index, *rest)


def any_key(rng, shape):
    return (basic_key if rng.random() < 0.7 else advanced_key)(rng, shape)


def filled(rng, x, y):
    """Autograd allows one assignment to a new array."""
    z = nd.ones((3, *x.shape))
    earlier = z[1]
    key = any_key(rng, z.shape)
    z[key] = nd.broadcast_mul(nd.ones(z[key].shape), y.mean().reshape((1,) * z[key].ndim))
    return z.sum(axis=0) * x + earlier.detach()


def paused(rng, x, y):
    with mx.autograd.pause():
        scale = x.abs().mean()
    return y * scale


PURE = [
    lambda rng, x, y: nd.tanh(x) * float(rng.normal()) + y.mean(),
    lambda rng, x, y: x * x.detach() - nd.sigmoid(y).max(),
    lambda rng, x, y: x[any_key(rng, x.shape)],
    lambda rng, x, y: x[any_key(rng, x.shape)] + 1,
    lambda rng, x, y: x.reshape((-1, x.shape[0])),
    lambda rng, x, y: x.T.copy(),
    lambda rng, x, y: nd.stack(*[row * n for n, row in enumerate(x)][:3]),
    lambda rng, x, y: nd.softmax(x, axis=int(rng.integers(x.ndim))),
    lambda rng, x, y: nd.dot(x.reshape((-1, 1))[:6], y.reshape((1, -1))[:, :5]),
    lambda rng, x, y: nd.where(x > 0.1, x, nd.array(rng.normal(size=x.shape))),
    lambda rng, x, y: x.astype("float64").expand_dims(0).sum(axis=-1).astype("float32"),
    filled,
    paused,
]


def write(rng, x, y):
    key = any_key(rng, x.shape)
    kind = rng.integers(5)
    if kind == 0:
        x[key] = float(rng.normal())
    elif kind == 1:
        x[key] += y.mean()
    elif kind == 2:
        x *= 0.5
    elif kind == 3:
        nd.tanh(x, out=x)
    else:
        (x.copy()[::-1] + 1).copyto(x)
    return x.reshape(-1)


def program(seed, writes, captured):
    """A function of two arrays. With `writes` it changes arrays in place, its arguments too."""

    def function(a, b):
        rng, arrays = np.random.default_rng(seed), [a, b, captured]
        for _ in range(10):
            x, y = (arrays[-1 - rng.integers(min(len(arrays), 5))] for _ in range(2))
            step = write if writes and rng.random() < 0.4 else PURE[rng.integers(len(PURE))]
            arrays.append(step(rng, x, y))
        return [array * 1 for array in arrays]

    return function
