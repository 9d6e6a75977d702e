"""Seeded random CNNs, with awkward channel counts and every kind of layer that a pass touches."""

import numpy as np

import minimx as mx

sym = mx.sym
CHANNELS = [1, 3, 5, 8, 12, 16]


class RandomNetwork:
    def __init__(self, seed, depth=14):
        self.rng = np.random.default_rng(seed)
        self.shape = (
            self.pick([2, 3, 40]),
            self.pick([1, 3, 6]),
            *self.rng.integers(7, 13, 2).tolist(),
        )
        self.made = [(sym.var("data"), self.shape)]
        layers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        with mx.name.NameManager():
            self.add_convolution(*self.made[0])
            for _ in range(depth):
                self.pick([self.add_convolution, self.add_norm] * 3 + layers)(*self.made[-1])
            last, _ = self.made[-1]
            pooled = sym.Pooling(last, global_pool=True, pool_type="avg")
            dense = sym.FullyConnected(self.pick([last, pooled]), num_hidden=5)
        self.symbol = sym.Group([dense, self.pick(self.made[1:])[0]])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def keep(self, symbol):
        self.made.append((symbol, symbol.infer_shape(data=self.shape)[1][0]))

    def add_convolution(self, x, shape):
        kernel, groups = self.pick([1, 3, 3, 5]), self.pick([1, 1, 1, shape[1]])
        stride = self.pick([1, 1, 2]) if min(shape[2:]) > 4 else 1
        window = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2, "stride": (stride, stride)}
        filters = groups if groups > 1 else self.pick([shape[1], self.pick(CHANNELS)])
        options = {"num_filter": filters, "num_group": groups, "no_bias": self.pick([True, False])}
        self.keep(sym.Convolution(x, **window, **options))

    def add_norm(self, x, shape):
        fixed = {"fix_gamma": self.pick([True, False]), "use_global_stats": self.rng.random() < 0.2}
        self.keep(sym.BatchNorm(x, **fixed))
        self.pick([self.add_activation, self.add_residual, lambda *_: None])(*self.made[-1])

    def add_activation(self, x, shape):
        forms = [
            sym.relu(x),
            sym.clip(x, 0, 1.5),
            x * sym.sigmoid(x),
            sym.LeakyReLU(x),
            sym.tanh(x),
        ]
        self.keep(self.pick([*forms, sym.log(x * x + 0.5), sym.LeakyReLU(x, act_type="prelu")]))

    def add_residual(self, x, shape):
        self.keep(sym.relu(x + self.pick([y for y, other in self.made if other == shape])))

    def add_concat(self, x, shape):
        others = [y for y, other in self.made if other[2:] == shape[2:]]
        self.keep(sym.concat(self.pick(others), x))

    def add_pooling(self, x, shape):
        window = {"kernel": (3, 3), "pad": (1, 1), "stride": (self.pick([1, 2]),) * 2}
        self.keep(sym.Pooling(x, **window, pool_type=self.pick(["max", "avg"])))

    def add_enlargement(self, x, shape):
        if max(shape[2:]) < 9:
            learnt = sym.Deconvolution(x, kernel=(2, 2), stride=(2, 2), num_filter=5, no_bias=False)
            self.keep(self.pick([learnt, sym.UpSampling(x, scale=2, sample_type="nearest")]))

    def add_gate(self, x, shape):
        squeezed = self.pick([sym.mean(x, (2, 3), keepdims=True), sym.mean(x, 1, keepdims=True)])
        self.keep(sym.broadcast_mul(x, sym.sigmoid(squeezed)))

    def add_movement(self, x, shape):
        part = sym.slice_axis(x, axis=1, begin=shape[1] // 3, end=None)
        padded = sym.pad(x, mode="constant", pad_width=(0, 0, 0, 0, 1, 0, 0, 2))
        self.keep(
            self.pick([part, padded, sym.softmax(x, axis=1), sym.Dropout(x), x.swapaxes(2, 3)])
        )

    def values(self, dtype="float32"):
        """An array for each argument and state."""
        rng = np.random.default_rng(0)
        shapes, _, state_shapes = self.symbol.infer_shape(data=self.shape)
        dtypes, _, state_dtypes = self.symbol.infer_type(data=dtype)
        names = self.symbol.list_arguments() + self.symbol.list_auxiliary_states()
        values = {}
        for name, shape, kind in zip(names, shapes + state_shapes, dtypes + state_dtypes):
            spread = np.prod(shape[1:]) ** -0.5 if name.endswith("weight") else 1
            is_positive = name.endswith(("gamma", "var"))
            drawn = rng.uniform(0.5, 1.5, shape) if is_positive else rng.normal(0, spread, shape)
            values[name] = drawn.astype(kind)
        return values

    def results(self, ctx, dtype="float32", runs=3):
        """Inference's outputs, then training's outputs, gradients and states, from a replay."""
        executor = self.symbol.simple_bind(ctx, type_dict={"data": dtype}, data=self.shape)
        values, rng = self.values(dtype), np.random.default_rng(1)
        seeds = [mx.nd.array(rng.normal(size=y.shape), ctx, y.dtype) for y in executor.outputs]
        for _ in range(runs):
            executor.copy_params_from(values)
            mx.random.seed(0)
            found = {f"inferred{at}": y.asnumpy() for at, y in enumerate(executor.forward())}
            executor.forward(is_train=True)
            executor.backward(seeds)
        arrays = dict(enumerate(executor.outputs)) | executor.grad_dict | executor.aux_dict
        return found | {str(name): array.asnumpy() for name, array in arrays.items()}

    def checker(self, ctx):
        """Checks results against those in float64 without any pass.

        BatchNorm of a nearly constant channel magnifies rounding, so the allowance grows with
        how far float32 is off without any pass.
        """
        with mx.without_passes("all"):
            exact, plain = (self.results(ctx, dtype, runs=1) for dtype in ("float64", "float32"))
        floor = max(np.abs(array).max() for array in exact.values()) / 30

        def check(got):
            for name, array in exact.items():
                scale, noise = max(np.abs(array).max(), floor), np.abs(plain[name] - array).max()
                assert noise < 0.01 * scale, name
                allowed = 2e-4 * scale + 10 * noise
                np.testing.assert_allclose(got[name], array, rtol=0, atol=allowed, err_msg=name)

        return check
