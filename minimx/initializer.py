"""Initializers: the first values of parameters, chosen by their names."""

from __future__ import annotations

import functools
import json
import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, cast

import numpy as np

from . import ndarray as nd
from .base.class_registry import ClassRegistry
from .base.errors import ArgumentError, check_argument
from .base.faces import write_in_nd
from .files.access import Path
from .ndarray import NDArray, load
from .symbol import Symbol
from .symbol.checkpoint import bare_name

__all__ = [
    "Bilinear", "Constant", "FusedRNN", "InitDesc", "Initializer", "LSTMBias", "Load", "MSRAPrelu",
    "Mixed", "Normal", "One", "Orthogonal", "Uniform", "Xavier", "Zero", "create", "load",
    "register",
]  # fmt: skip


class InitDesc(str):
    """A parameter's name, as the string that an initializer is called with.

    Args:
        name: The name.
        attrs: Its variable's attributes, where "__init__" is its own initializer.
        global_init: The network's initializer.
    """

    attrs: Mapping[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Any = None
    ) -> InitDesc:
        desc = super().__new__(cls, name)
        desc.attrs, desc.global_init = attrs or {}, global_init
        return desc


def weight_layouts(symbol: Symbol) -> dict[str, str]:
    """The layout of each convolution's weight that has one, for its InitDesc's `__layout__`."""
    return {
        weight.node.name: node.attributes["layout"]
        for node in symbol._interface.nodes
        if "layout" in node.attributes and (weight := node.named_inputs().get("weight"))
    }


def _is_channels_last(name: str) -> bool:
    return isinstance(name, InitDesc) and str(name.attrs.get("__layout__")).endswith("C")


def _channels_first(name: str, arr: NDArray) -> tuple[int, ...]:
    """A weight's shape as (filters, channels, *kernel), whatever its layer's layout."""
    shape = arr.shape
    return (shape[0], shape[-1], *shape[1:-1]) if _is_channels_last(name) else shape


# The method that fills a parameter, by the end of its name.
_BY_SUFFIX = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class Initializer:
    """The base of initializers. `init(InitDesc(name), array)` fills an array in place.

    A subclass defines `_init_weight(name, array)`, which fills names that end in "weight". Those
    that end in "bias", "beta" or "moving_mean" get zeros, and "gamma" or "moving_var" ones. A
    variable's own `init` comes before all of that, and so does a Gluon layer's.

    Args:
        **kwargs: The subclass's arguments, which are kept for `dumps`.
    """

    _kwargs: Mapping[str, Any] = {}
    _verbose = False

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        write_in_nd(cls, "_init_weight")

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None
    ) -> Initializer:
        """If `verbose`, log `print_func` of each array: by default its root mean square."""
        self._verbose = verbose
        self._print_func = print_func or (
            lambda x: str(x.as_nd_ndarray().square().mean().sqrt().asscalar())
        )
        return self

    def dumps(self) -> str:
        """JSON from which `create` makes this initializer again."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_as_json)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Initializer):
            return NotImplemented
        return type(self) is type(other) and _plain(self._kwargs) == _plain(other._kwargs)

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, desc: str, arr: NDArray) -> None:
        if isinstance(desc, InitDesc) and desc.global_init is None:
            desc.global_init = self
        own = desc.attrs.get("__init__") if isinstance(desc, InitDesc) else None
        if own:
            initializer = own if callable(own) else create(own)
            getattr(initializer, "_init_weight", initializer)(desc, arr)
        elif not isinstance(desc, InitDesc) and desc.startswith("upsampling"):
            self._init_bilinear(desc, arr)
        elif not isinstance(desc, InitDesc) and re.match("stn_loc.*(weight|bias)$", desc):
            # A spatial transformer starts as the identity.
            arr[...] = 0 if desc.endswith("weight") else np.eye(2, 3).ravel()
        else:
            methods = (method for suffix, method in _BY_SUFFIX.items() if desc.endswith(suffix))
            getattr(self, next(methods, "_init_default"))(desc, arr)
        if self._verbose:
            logging.info("Initialized %s: %s", desc, self._print_func(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        kernel = _channels_first(name, arr)[2:]
        check_argument(kernel, f"Bilinear needs a convolution's weight, but {name} is {arr.shape}")
        factor = math.ceil(kernel[-1] / 2)
        centre = (2 * factor - 1 - factor % 2) / (2 * factor)
        tents = [1 - abs(np.arange(size) / factor - centre) for size in kernel]
        taps = functools.reduce(np.multiply.outer, tents)
        arr[...] = taps[..., None] if _is_channels_last(name) else taps

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise ArgumentError(
            f"nothing says how to initialize {name}: end its name in weight, bias, gamma or beta, "
            "or give its variable an `init`. If it is an input, list it among the data or labels"
        )


def _as_json(value: Any) -> Any:
    return np.asarray(value).tolist()


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With lists for arrays, which `==` would compare element by element."""
    return {
        name: _as_json(value) if isinstance(value, NDArray | np.ndarray) else value
        for name, value in settings.items()
    }


_registry = ClassRegistry(Initializer, "initializer")
register, alias, create = _registry.register, _registry.alias, _registry.create


@alias("zeros")
class Zero(Initializer):
    """Fills weights with 0. Its name is "zeros"."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@alias("ones")
class One(Initializer):
    """Fills weights with 1. Its name is "ones"."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """Fills weights with `value`: a number, or an array that broadcasts to them."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def dumps(self) -> str:
        self._kwargs = _plain(self._kwargs)  # a large array is converted only once
        return super().dumps()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = self.value


@register
class Uniform(Initializer):
    """Draws weights uniformly from [-scale, scale). It is the default initializer."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw("uniform", self.scale, arr)


@register
class Normal(Initializer):
    """Draws weights from a normal distribution with mean 0 and the standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw("gaussian", self.sigma, arr)


def _draw(kind: str, scale: float, arr: NDArray) -> None:
    check_argument(kind in ("uniform", "gaussian"), f"rnd_type {kind!r} is not uniform or gaussian")
    sampler, first = (nd.random.uniform, -scale) if kind == "uniform" else (nd.random.normal, 0)
    sampler(first, scale, arr.shape, arr.dtype, arr.context, out=arr)


@register
class Xavier(Initializer):
    """Draws weights at the scale s = sqrt(magnitude / fan) (Glorot and Bengio, 2010).

    For a weight (A, B, *kernel), the fan-out is A * prod(kernel), and the fan-in B * prod(kernel).
    As in MXNet that holds for a transposed convolution too, where A counts the input's channels.

    Args:
        rnd_type: "uniform" in [-s, s), or "gaussian" with the standard deviation s.
        factor_type: Which fan: "in", "out" or their "avg".
        magnitude: The numerator.
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        check_argument(arr.ndim >= 2, f"Xavier needs two axes or more, but {name} is {arr.shape}")
        shape = _channels_first(name, arr)
        fan_out, fan_in = (size * math.prod(shape[2:]) for size in shape[:2])
        fans = {"in": fan_in, "out": fan_out, "avg": (fan_in + fan_out) / 2}
        check_argument(self.factor_type in fans, f"factor_type must be one of {', '.join(fans)}")
        _draw(self.rnd_type, math.sqrt(self.magnitude / fans[self.factor_type]), arr)


@register
class MSRAPrelu(Xavier):
    """Draws normal weights with the variance 2 / ((1 + slope ** 2) * fan) (He et al., 2015).

    Args:
        factor_type: Which fan, as in `Xavier`.
        slope: That of the rectifier below zero: 0 for ReLU.
    """

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Orthogonal(Initializer):
    """`scale` times a random matrix with orthonormal rows or columns (Saxe et al., 2014).

    A weight (A, ...) counts as a matrix with A rows.

    Args:
        scale: The factor.
        rand_type: "uniform" or "normal": the draws of NumPy's generator that are orthogonalized.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        check_argument(rand_type in ("uniform", "normal"), "rand_type must be uniform or normal")
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        shape = arr.shape[0], math.prod(arr.shape[1:])
        is_uniform = self.rand_type == "uniform"
        draws = np.random.uniform(-1, 1, shape) if is_uniform else np.random.normal(0, 1, shape)
        left, _, right = np.linalg.svd(draws, full_matrices=False)
        arr[...] = self.scale * (left if left.shape == shape else right).reshape(arr.shape)


@register
class Bilinear(Initializer):
    """Fills each kernel of a weight (A, B, *kernel) with the tent of bilinear interpolation.

    A depthwise transposed convolution with the stride ceil(kernel / 2) then upsamples.
    """

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """Fills an LSTM's bias (4 * hidden,) with zeros, and its forget gate with `forget_bias`."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = np.repeat([0, self.forget_bias, 0, 0], len(arr) // 4)


# What each gate adds to the names of its own weights, in the order of the RNN operator.
GATE_NAMES = {
    "rnn_relu": ("",),
    "rnn_tanh": ("",),
    "lstm": ("_i", "_f", "_c", "_o"),
    "gru": ("_r", "_z", "_o"),
}


@register
class FusedRNN(Initializer):
    """Fills the RNN operator's parameter vector, with each gate's part as a parameter of its own.

    Args:
        init: The initializer for the parts, or None for the network's.
        num_hidden, num_layers, mode, bidirectional: As in `mx.rnn.FusedRNNCell`.
        forget_bias: The value of both biases of an LSTM's forget gate.
    """

    def __init__(
        self,
        init: Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        check_argument(mode in GATE_NAMES, f"mode {mode!r} is none of {', '.join(GATE_NAMES)}")
        self._init = None if init is None else create(init)
        super().__init__(
            init=self._init and self._init.dumps(), num_hidden=num_hidden, num_layers=num_layers,
            mode=mode, bidirectional=bidirectional, forget_bias=forget_bias,
        )  # fmt: skip

    def shapes(self, features: int) -> dict[str, tuple[int, ...]]:
        """The shapes of the vector's parts in order, by names such as "l0_i2h_f_weight".

        `features` is the size of the first layer's input.
        """
        hidden, directions = self._kwargs["num_hidden"], "lr"[: 1 + self._kwargs["bidirectional"]]
        layers, gates = range(self._kwargs["num_layers"]), GATE_NAMES[self._kwargs["mode"]]
        weights, biases = {}, {}
        for layer, direction, side, gate in product(layers, directions, ("i2h", "h2h"), gates):
            fan_in = hidden * len(directions) if layer else features
            name = f"{direction}{layer}_{side}{gate}"
            weights[f"{name}_weight"] = hidden, fan_in if side == "i2h" else hidden
            biases[f"{name}_bias"] = (hidden,)
        return {**weights, **biases}

    def views(self, vector: NDArray) -> dict[str, NDArray]:
        """Its parts, which share its memory. Its length tells how many features the input has."""
        fixed, with_one = (sum(map(math.prod, self.shapes(n).values())) for n in (0, 1))
        features, rest = divmod(vector.size - fixed, with_one - fixed)
        check_argument(features > 0 and not rest, f"{vector.size} parameters do not fit this RNN")
        views, start = {}, 0
        for name, shape in self.shapes(features).items():
            views[name] = vector[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return views

    def _init_weight(self, name: str, arr: NDArray) -> None:
        init = self._init or getattr(name, "global_init", None)
        check_argument(init and init is not self, f"FusedRNN needs an `init` to fill {name}")
        for part, view in self.views(arr).items():
            if part.endswith("_f_bias"):
                view[...] = self._kwargs["forget_bias"]
            else:
                cast(Initializer, init)(InitDesc(part, global_init=init), view)


class Load:
    """Initializes from saved values, by name.

    Args:
        param: A dict of arrays, or a `.params` file. "arg:" and "aux:" are taken off the names.
        default_init: The initializer for other names. Without one they are an error.
        verbose: Whether to log where each value came from.
    """

    def __init__(
        self, param: Path | Mapping[str, NDArray], default_init: Any = None, verbose: bool = False
    ) -> None:
        arrays = param if isinstance(param, Mapping) else load(param)
        self.param = {bare_name(name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if name in self.param:
            shape = self.param[name].shape
            check_argument(shape == arr.shape, f"{name} is {arr.shape}, but was saved as {shape}")
            arr[...] = self.param[name]
        else:
            check_argument(self.default_init, f"{name} was not saved, and there is no default_init")
            self.default_init(name, arr)
        if self.verbose:
            logging.info("Initialized %s %s", name, "from file" if name in self.param else "anew")


class Mixed:
    """Chooses an initializer by a parameter's name.

    Args:
        patterns: Regular expressions, of which the first that matches the name's start wins.
        initializers: One for each pattern.
    """

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Any]) -> None:
        check_argument(len(patterns) == len(initializers), "give one initializer for each pattern")
        self.map = list(zip(map(re.compile, patterns), initializers))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, initializer in self.map:
            if pattern.match(name):
                initializer(name, arr)
                return
        raise ArgumentError(f"no pattern matches {name}; end the patterns with '.*'")
