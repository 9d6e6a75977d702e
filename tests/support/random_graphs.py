"""Seeded random networks, with every kind of layer that a pass touches.

Each layer maps an array of four axes to another, and takes any batch size. Even seeds have sizes
that are multiples of 8, which suit vector loads and tensor cores; odd seeds have awkward ones.
"""

import functools
import math

import numpy as np

import minimx as mx
from minimx.ops.core.options import current_options, using_options

sym = mx.sym
LAYERS = {}  # by kind: functions of (network, x, shape), which give None if the shape does not suit
MOST_TO_GROW = 2100  # the elements of one example, above which no layer enlarges it


def layer(*variants):
    """Register a kind of layer, or one for each variant, which is then the last argument."""

    def register(function):
        for variant in variants:
            LAYERS[f"{function.__name__} {variant}"] = functools.partial(function, variant=variant)
        if not variants:
            LAYERS[function.__name__] = function
        return function

    return register


def may_grow(shape):
    return math.prod(shape[1:]) <= MOST_TO_GROW


def divisors(number):
    return [n for n in range(1, number + 1) if number % n == 0]


def counting(x, axis):
    """0, 1, 2 and so on, as long as an axis of `x` and of its type."""
    return sym.contrib.arange_like(x, axis=axis)


def lengths_up_to(most, x, axis):
    """A length for each place along an axis. bfloat16 could count only to 256."""
    return counting(x.astype("float32"), axis) % most + 1


@layer()
def convolution(net, x, shape):
    kernel, groups = net.pick([1, 3, 3, 5]), net.pick([1, 1, 1, shape[1]])
    stride = net.pick([1, 1, 2]) if min(shape[2:]) > 4 else 1
    window = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2, "stride": (stride, stride)}
    filters = groups if groups > 1 else net.pick([shape[1], net.width()])
    return sym.Convolution(x, **window, num_filter=filters, num_group=groups, no_bias=net.toss())


@layer()
def depthwise_7x7(net, x, shape):
    options = {"num_filter": shape[1], "num_group": shape[1], "no_bias": net.toss()}
    return sym.Convolution(x, kernel=(7, 7), pad=(3, 3), **options)


@layer()
def dense(net, x, shape):
    """Along the last axis, or along the channels as in ConvNeXt."""
    is_moved = net.toss()
    x = x.transpose((0, 2, 3, 1)) if is_moved else x
    y = sym.FullyConnected(x, num_hidden=net.width(3), flatten=False, no_bias=net.toss(0.25))
    y = sym.LeakyReLU(y, act_type="gelu") if net.toss() else y
    return y.transpose((0, 3, 1, 2)) if is_moved else y


@layer()
def batch_norm(net, x, shape):
    return sym.BatchNorm(x, fix_gamma=net.toss(), use_global_stats=net.toss(0.2))


@layer("in place", "between transposes")
def layer_norm(net, x, shape, variant):
    axes = [axis for axis in (1, 2, 3) if shape[axis] > 2]  # fewer elements leave only their signs
    if not axes:
        return None
    if variant == "in place":
        return sym.LayerNorm(x, axis=net.pick(axes))
    order = net.pick([[0, 2, 3, 1], net.rng.permutation(4).tolist()])
    y = sym.LayerNorm(x.transpose(order), axis=order.index(net.pick(axes)))
    return y.transpose(np.argsort(order).tolist())


@layer()
def group_norm(net, x, shape):
    return sym.GroupNorm(x, num_groups=net.pick(divisors(shape[1])))


@layer()
def instance_norm(net, x, shape):
    return sym.InstanceNorm(x)


@layer()
def l2_norm(net, x, shape):
    modes = ["instance", "spatial", "channel"] if shape[1] > 2 else ["instance", "spatial"]
    return sym.L2Normalization(x, mode=net.pick(modes), eps=1e-3)


@layer("plain", "log")
def softmax(net, x, shape, variant):
    axis = net.pick([axis for axis in range(4) if shape[axis] > 1])
    return (sym.softmax if variant == "plain" else sym.log_softmax)(x, axis=axis)


@layer("sum", "mean", "max")
def reduction(net, x, shape, variant):
    axes = sorted(net.rng.permutation(4)[: net.pick([1, 1, 2, 2, 3, 4])].tolist())
    reduced = getattr(sym, variant)(x, axis=axes, keepdims=True)
    if variant == "sum":
        reduced = reduced / math.prod(shape[axis] for axis in axes)
    if net.toss():
        return sym.broadcast_mul(x, sym.sigmoid(reduced))
    return sym.broadcast_sub(x, 0.5 * reduced)


@layer()
def squeeze_and_excitation(net, x, shape):
    squeezed = sym.Pooling(x, global_pool=True, pool_type="avg")
    narrow = sym.Convolution(squeezed, kernel=(1, 1), num_filter=net.width())
    wide = sym.Convolution(narrow * sym.sigmoid(narrow), kernel=(1, 1), num_filter=shape[1])
    return sym.broadcast_mul(x, sym.sigmoid(wide))


ACTIVATIONS = {
    "relu": sym.relu,
    "clip": lambda x: sym.clip(x, 0, 1.5),
    "leaky": sym.LeakyReLU,
    "prelu": lambda x: sym.LeakyReLU(x, act_type="prelu"),
    "gelu": lambda x: sym.LeakyReLU(x, act_type="gelu"),
    "silu": lambda x: x * sym.sigmoid(x),
    "tanh": sym.tanh,
    "log": lambda x: sym.log(x * x + 0.5),
}


@layer(*ACTIVATIONS)
def activation(net, x, shape, variant):
    return ACTIVATIONS[variant](x)


@layer()
def residual(net, x, shape):
    return sym.relu(x + net.pick([y for y, other in net.made if other == shape]))


@layer()
def dropout(net, x, shape):
    return sym.Dropout(x)


@layer("max", "avg")
def pooling(net, x, shape, variant):
    stride = net.pick([1, 2]) if min(shape[2:]) > 4 else 1
    return sym.Pooling(x, kernel=(3, 3), pad=(1, 1), stride=(stride, stride), pool_type=variant)


@layer("constant", "edge", "reflect")
def pad(net, x, shape, variant):
    widths = [int(net.rng.integers(min(size, 3))) for size in shape[2:] for _ in range(2)]
    value = net.pick([0, 0.5]) if variant == "constant" else 0
    return sym.pad(x, mode=variant, pad_width=(0, 0, 0, 0, *widths), constant_value=value)


@layer("plain", "strided", "reversed")
def part(net, x, shape, variant):
    axes = [axis for axis in (1, 2, 3) if shape[axis] > 4]
    if not axes:
        return None
    axis = net.pick(axes)
    if variant == "plain":
        return sym.slice_axis(x, axis=axis, begin=shape[axis] // 3, end=None)
    if variant == "reversed" and net.toss():
        return sym.flip(x, axis=net.pick(range(4)))
    start, step = (net.pick([0, 1]), 2) if variant == "strided" else (None, net.pick([-1, -2]))
    whole = (None,) * axis
    return sym.slice(x, begin=(*whole, start), end=(*whole, None), step=(*whole, step))


@layer(0, 1, 2, 3)
def join(net, x, shape, variant):
    def across(shape):
        return shape[:variant] + shape[variant + 1 :]

    others = [y for y, other in net.made if across(other) == across(shape)]
    if variant == 0:  # only these still fit at another batch size
        others = [y for y, other in net.made if other == shape]
    return sym.concat(net.pick(others), x, dim=variant) if may_grow(shape) else None


@layer("learnt", "nearest", "bilinear")
def upsampling(net, x, shape, variant):
    if not may_grow(shape):
        return None
    if variant == "learnt":
        window = {"kernel": (2, 2), "stride": (2, 2)}
        return sym.Deconvolution(x, **window, num_filter=net.width(), no_bias=False)
    if variant == "nearest":
        return sym.UpSampling(x, scale=2, sample_type="nearest")
    height, width = (size + net.pick([size, net.width()]) for size in shape[2:])
    return sym.contrib.BilinearResize2D(x, height=height, width=width)


@layer()
def pixel_shuffle(net, x, shape):
    if not may_grow((1, 4, *shape[2:])):
        return None
    if shape[1] % 4:
        x = sym.Convolution(x, kernel=(1, 1), num_filter=4 * net.pick([1, 3]))
    if net.toss():
        return sym.depth_to_space(x, 2)
    blocks = x.reshape((0, -4, -1, 4, -2)).reshape((0, 0, -4, 2, 2, -2))
    return blocks.transpose((0, 1, 4, 2, 5, 3)).reshape((0, 0, -3, -3))


@layer()
def channel_shuffle(net, x, shape):
    groups = divisors(shape[1])[1:-1]
    if not groups:
        x, groups = sym.Convolution(x, kernel=(1, 1), num_filter=15), [3, 5]
    return x.reshape((0, -4, net.pick(groups), -1, -2)).swapaxes(1, 2).reshape((0, -3, -2))


@layer()
def transpose(net, x, shape):
    orders = [(0, 1, 3, 2), (0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1, 3), (0, 3, 2, 1)]
    return x.transpose(net.pick(orders if shape[1] > 2 else orders[:1]))


@layer()
def reshape(net, x, shape):
    """Two neighbouring axes are merged, and split at another place."""
    axis = net.pick([1, 2])
    both = shape[axis] * shape[axis + 1]
    sizes = [n for n in divisors(both) if n != shape[axis] and min(n, both // n) > 2]
    if not sizes:
        return None
    first = net.pick(sorted(sizes, key=lambda n: n + both // n)[:3])
    return x.reshape((0, *shape[1:axis], first, both // first, *shape[axis + 2 :]))


@layer("unmasked", "added mask", "where", "lengths")
def attention(net, x, shape, variant):
    """Among all pixels of a small picture, or else within each row."""
    _, channels, height, width = shape
    steps = height * width if height * width <= 64 else width
    heads, size = net.pick([1, 2]), net.pick([8, 16] if net.is_round else [3, 5, 8])
    tokens = x.transpose((0, 2, 3, 1)).reshape((-1, steps, channels))
    packed = sym.FullyConnected(tokens, num_hidden=3 * heads * size, flatten=False)
    parts = packed.reshape((0, 0, 3, heads, size)).transpose((2, 0, 3, 1, 4)).reshape((0, -3, -2))
    q, k, v = sym.split(parts, 3, axis=0, squeeze_axis=True)
    if net.toss():
        scores = sym.batch_dot(q * size**-0.5, k, transpose_b=True)
    else:
        scores = sym.batch_dot(q, k, transpose_b=True) / size**0.5

    places = counting(q, 1)
    is_future = sym.broadcast_greater(places.reshape((1, 1, -1)), places.reshape((1, -1, 1)))
    lengths = {}
    if variant == "added mask":
        scores = sym.broadcast_add(scores, is_future * -1e4)
    elif variant == "where":
        hidden = sym.ones_like(scores) * -1e4
        scores = sym.where(sym.broadcast_like(is_future, scores), hidden, scores)
    elif variant == "lengths":
        each = lengths_up_to(steps, q, 0).reshape((-1, 1))
        rows = sym.broadcast_axis(each, axis=1, size=steps)
        lengths = {"length": rows.astype("int32"), "use_length": True}
    mixed = sym.batch_dot(sym.softmax(scores, **lengths), v)
    tokens = mixed.reshape((-4, -1, heads, -2)).transpose((0, 2, 1, 3))
    return tokens.reshape((-1, height, width, heads * size)).transpose((0, 3, 1, 2))


CELLS = "lstm", "gru", "rnn_tanh", "rnn_relu"


@layer(*(f"{cell} {ways}" for cell in CELLS for ways in ("one way", "both ways")), "with lengths")
def recurrent(net, x, shape, variant):
    """Each row is a sequence."""
    _, _, height, width = shape
    if width > 16:
        return None
    if variant == "with lengths":
        cell, is_two_way, has_lengths = net.pick(CELLS), net.toss(), True
    else:
        cell, is_two_way, has_lengths = variant.split()[0], "both" in variant, net.toss(0.3)
    size, depth = net.pick([8, 16] if net.is_round else [3, 5]), net.pick([1, 1, 2])
    steps = x.transpose((3, 0, 2, 1)).reshape((0, -3, 0))
    first = sym.tanh(steps.mean(axis=(0, 2), keepdims=True))
    state = sym.broadcast_axis(first, axis=(0, 2), size=(depth * (2 if is_two_way else 1), size))
    options = {"mode": cell, "state_size": size, "num_layers": depth, "bidirectional": is_two_way}
    if cell == "lstm":
        options["state_cell"] = -state
    if has_lengths:
        options |= {"sequence_length": lengths_up_to(width, steps, 1), "use_sequence_length": True}
    y = sym.RNN(steps, state=state, **options)
    return y.reshape((0, -4, -1, height, 0)).transpose((1, 3, 2, 0))


def cross_entropy(net, x, shape):
    axis = net.pick([1, 3])
    places = x.mean(axis=axis)
    labels = (counting(places, 1) % shape[axis]).reshape((1, -1, 1))
    picked = sym.pick(sym.log_softmax(x, axis=axis), sym.broadcast_like(labels, places), axis=axis)
    return -picked.mean(axis=0, exclude=True)


def l1_loss(net, x, shape):
    target = sym.sin(counting(x, 3) + 0.5).reshape((1, 1, 1, -1))
    return sym.abs(sym.broadcast_sub(x, target)).mean(axis=0, exclude=True)


LOSSES = {"cross entropy": cross_entropy, "L1 loss": l1_loss}
KINDS = [*LAYERS, *LOSSES]


def draw_kinds(seed, depth, rng):
    """A convolution, and `depth` more layers.

    A third are those of a plain CNN, whose runs the passes fuse. The others are dealt from one
    shuffled deck, each seed going on where the one two before it stopped, so that a few seeds
    have every kind at both sorts of size.
    """
    deck = np.random.default_rng(0).permutation(list(LAYERS)).tolist()
    count = depth - depth // 3
    runs = [[deck[(seed // 2 * count + at) % len(deck)]] for at in range(count)]
    for _ in range(depth // 3):
        after = rng.choice([f"activation {rng.choice(list(ACTIVATIONS))}", "residual"]).item()
        run = ["convolution", "batch_norm", after]
        runs.append(run[rng.choice([0, 0, 1]) : rng.choice([2, 3, 3])])
    return ["convolution", *(kind for at in rng.permutation(len(runs)) for kind in runs[at])]


class RandomNetwork:
    """Its outputs are a dense layer, a loss, and one of the layers. `kinds` lists what it holds.

    Given `kinds` take the place of `depth` drawn ones, and the last of them is the output.
    """

    def __init__(self, seed, depth=12, kinds=None):
        self.rng, self.is_round = np.random.default_rng(seed), seed % 2 == 0
        if self.is_round:
            self.shape = (self.pick([2, 8, 8]), self.pick([3, 8]), 8, self.pick([8, 16]))
        else:
            sizes = self.rng.integers(7, 13, 2).tolist()
            self.shape = (self.pick([2, 3, 3, 37]), self.pick([1, 3, 6]), *sizes)
        self.made, self.kinds = [(sym.var("data"), self.shape)], []
        with mx.name.NameManager():
            for kind in kinds or draw_kinds(seed, depth, self.rng):
                self.add(kind)
            last, shape = self.made[-1]
            pooled = sym.Pooling(last, global_pool=True, pool_type="avg")
            scores = sym.FullyConnected(self.pick([last, pooled]), num_hidden=5)
            self.kinds.append(self.pick(list(LOSSES)))
            loss = LOSSES[self.kinds[-1]](self, last, shape)
        self.symbol = sym.Group([scores, loss, last if kinds else self.pick(self.made[1:])[0]])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def toss(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def width(self, least=1):
        widths = [8, 8, 16] if self.is_round else [1, 3, 5, 7, 12]
        return self.pick([width for width in widths if width >= least])

    def add(self, kind):
        y = LAYERS[kind](self, *self.made[-1])
        if y is not None:
            self.made.append((y, y.infer_shape(data=self.shape)[1][0]))
            self.kinds.append(kind)

    def values(self, dtype="float32"):
        """An array for each argument and state."""
        rng = np.random.default_rng(0)
        shapes, _, state_shapes = self.symbol.infer_shape(data=self.shape)
        dtypes, _, state_dtypes = self.symbol.infer_type(data=dtype)
        names = self.symbol.list_arguments() + self.symbol.list_auxiliary_states()
        values = {}
        for name, shape, kind in zip(names, shapes + state_shapes, dtypes + state_dtypes):
            spread = np.prod(shape[1:]) ** -0.5 if name.endswith("weight") else 1
            spread = 0.2 if name.endswith("parameters") else spread
            is_positive = name.endswith(("gamma", "var"))
            drawn = rng.uniform(0.5, 1.5, shape) if is_positive else rng.normal(0, spread, shape)
            values[name] = drawn.astype(kind)
        return values

    def results(self, ctx, dtype="float32", runs=3, values=None):
        """Inference's outputs, then training's outputs, gradients and states, from a replay."""
        executor = self.symbol.simple_bind(ctx, type_dict={"data": dtype}, data=self.shape)
        values, rng = values or self.values(dtype), np.random.default_rng(1)
        seeds = [mx.nd.array(rng.normal(size=y.shape), ctx, y.dtype) for y in executor.outputs]
        for _ in range(runs):
            executor.copy_params_from(values)
            mx.random.seed(0)
            found = {f"inferred{at}": y.asnumpy() for at, y in enumerate(executor.forward())}
            executor.forward(is_train=True)
            executor.backward(seeds)
        arrays = dict(enumerate(executor.outputs)) | executor.grad_dict | executor.aux_dict
        return found | {str(name): array.asnumpy() for name, array in arrays.items()}

    def checker(self, ctx, values=None):
        """Checks results against those in float64 without any pass.

        BatchNorm of a nearly constant channel magnifies rounding, so the allowance grows with
        how far float32 is off without any pass. NaN must be where float32 has it without any pass,
        since the types' kernels differ in whether they multiply a NaN by the zeros of padding.
        """
        # Without LLVM too, so that the generated loops are not checked against themselves.
        with mx.without_passes("all"), using_options(current_options().replace(llvm=False)):
            exact, plain = (self.results(ctx, dtype, 1, values) for dtype in ("float64", "float32"))
        states = self.symbol.list_auxiliary_states()
        floor = max(largest(array) for name, array in exact.items() if name not in states) / 30

        def check(got):
            for name, array in exact.items():
                assert values or (np.isfinite(array).all() and np.isfinite(plain[name]).all()), name
                scale, noise = max(largest(array), floor), largest(plain[name] - array)
                assert noise < 0.01 * scale or noise == 0, name
                allowed = 2e-4 * scale + 10 * noise
                wanted = np.where(np.isnan(array + plain[name]), plain[name], array)
                np.testing.assert_allclose(got[name], wanted, rtol=0, atol=allowed, err_msg=name)

        return check


def largest(array):
    """The greatest magnitude, leaving out NaN."""
    return np.abs(array).max(initial=0, where=~np.isnan(array))
