"""`mx.np.random`.

A distribution's parameters are numbers or arrays, which broadcast to `size`; without one, the
samples have their shape. Gradients reach them, except for the shape of a gamma distribution.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.attributes import NonNegative, Shape, parse_argument
from ..base.dtypes import DType, float32, float64, int64, widened
from ..base.errors import check
from ..ir import Spec, Value, next_draw
from ..ndarray import NDArray
from ..ops.core.namespaces import NUMBERS
from ..ops.core.registry import Composite, Scalar, operator
from ..ops.library import random as legacy
from ..ops.library.random import DISTRIBUTIONS, checked, samples_of
from ..ops.library.tensor.contraction import contract
from ..ops.library.tensor.unary import as_float
from ..ops.primitives import pointwise as p, random as source
from ..ops.primitives.guard import Guard
from ..ops.primitives.linalg import Cholesky
from ..ops.primitives.movement import concatenate, full, zeros
from ..ops.primitives.random import ANY, NON_NEGATIVE, POSITIVE, Domain
from ..ops.primitives.sort import argsort
from ..ops.primitives.special import expm1
from ..ops.primitives.views import as_value, stop_gradient
from .face import Array, call, function
from .operands import operand
from .promotion import fractional, mixed

__all__ = [
    "beta", "chisquare", "choice", "exponential", "gamma", "gumbel", "logistic", "lognormal",
    "multinomial", "multivariate_normal", "normal", "pareto", "power", "rand", "randint", "randn",
    "rayleigh", "shuffle", "uniform", "weibull",
]  # fmt: skip


def _guarded(x: Value, what: str, domain: Domain) -> Value:
    """An array of parameters. NaN passes, and shows in the samples."""
    if domain is ANY:
        return x
    return Guard(f"{what} must be {domain.words}")(x, ~(domain.admits(x) | p.isnan(x)))


def _shape(size: Shape | None, arrays: Sequence[Value], is_batch: bool) -> Shape:
    shape = p.broadcast_shapes(*(x.shape for x in arrays))
    if size is None or is_batch:
        return (size or ()) + shape
    fits = min(size, default=0) >= 0 and p.broadcast_shapes(shape, size) == size
    check(fits, f"parameters of shape {shape} do not broadcast to the size {size}")
    return size


def distribution(
    name: str, formula: Callable[..., Value], is_batch: bool = False, **domains: Domain
) -> None:
    """Register `formula(spec, *parameters)`. A parameter whose attribute is None is an input.

    With `is_batch`, the size comes before the parameters' shape.
    """

    class Parameters(Composite):
        __annotations__ = dict.fromkeys(domains, Scalar | None)
        vars().update(dict.fromkeys(domains))

    @operator(name)
    class Sampler(Parameters):
        """Samples from a distribution."""

        size: Shape | None = None
        ctx: str = ""
        dtype: DType | None = None

        keeps_scalars = True
        any_dtype = ("input1", "input2")

        def input_names(self) -> tuple[str, ...]:
            return self.any_dtype[: sum(vars(self)[key] is None for key in domains)]

        def output_dtypes(self, shared: DType) -> list[DType]:
            return [float32 if self.dtype is None else self.dtype]

        def lower(self, *inputs: Value) -> Value:
            (dtype,), arrays = self.output_dtypes(float32), iter(inputs)
            parameters = [
                _guarded(as_float(next(arrays)), key, domain).astype(widened(dtype))
                if vars(self)[key] is None
                else checked(vars(self)[key], key, domain)
                for key, domain in domains.items()
            ]
            return samples_of(formula, Spec(_shape(self.size, inputs, is_batch), dtype), parameters)


def sample(
    name: str, size: Any, ctx: Any, out: Array, dtype: Any = None, **parameters: Any
) -> Array:
    """Call a sampler, with the parameters that are not numbers as its inputs."""
    numbers = {key: x if isinstance(x, NUMBERS) else None for key, x in parameters.items()}
    arrays = [operand(x, ctx=ctx) for key, x in parameters.items() if numbers[key] is None]
    if ctx is not None:
        arrays = [x.as_in_context(ctx) if isinstance(x, NDArray) else x for x in arrays]
    if isinstance(out, NDArray):
        size, dtype = out.shape if size is None else size, out.dtype if dtype is None else dtype
    given = {key: it for key, it in (("ctx", ctx), ("dtype", dtype)) if it is not None}
    return call(name, *arrays, out=out, size=size, **numbers, **given)


def _open_uniform(spec: Spec) -> Value:
    """Never 0 or 1, whose logarithms would be infinite."""
    return p.maximum(source.uniform(*spec), float(np.finfo(spec.dtype).epsneg) / 2)


def _waiting_time(spec: Spec) -> Value:
    """Exponential samples with mean 1."""
    return -p.log(_open_uniform(spec))


def _logistic(spec: Spec, loc: Value, scale: Value) -> Value:
    chance = _open_uniform(spec)
    return p.log(chance / (1 - chance)) * scale + loc


def _beta(spec: Spec, a: Value, b: Value) -> Value:
    """x / (x + y) for gamma samples, in logarithms: samples of a small shape would underflow."""
    wide = Spec(spec.shape, float64)
    x, y = (p.log(_gamma(wide, it + 1, 1)) - _waiting_time(wide) / it for it in (a, b))
    return stop_gradient(p.sigmoid(x - y))


_normal, _gamma = DISTRIBUTIONS["normal"], DISTRIBUTIONS["gamma"]
_PROBABILITY = Domain("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
_LOCATED: dict[str, Any] = {"loc": ANY, "scale": NON_NEGATIVE}

distribution("_npi_uniform", DISTRIBUTIONS["uniform"], low=ANY, high=ANY)
distribution("_npi_uniform_n", DISTRIBUTIONS["uniform"], is_batch=True, low=ANY, high=ANY)
distribution("_npi_normal", _normal, **_LOCATED)
distribution("_npi_normal_n", _normal, is_batch=True, **_LOCATED)
distribution("_npi_logistic", _logistic, **_LOCATED)
distribution("_npi_gumbel", lambda spec, a, b: a - b * p.log(_waiting_time(spec)), **_LOCATED)
distribution("_npi_gamma", _gamma, shape=POSITIVE, scale=POSITIVE)
distribution("_npi_beta", _beta, a=POSITIVE, b=POSITIVE)
distribution("_npi_exponential", lambda spec, b: _waiting_time(spec) * b, scale=NON_NEGATIVE)
distribution(
    "_npi_rayleigh", lambda spec, b: p.sqrt(2 * _waiting_time(spec)) * b, scale=NON_NEGATIVE
)
distribution("_npi_weibull", lambda spec, a: _waiting_time(spec) ** (1 / a), a=POSITIVE)
distribution("_npi_pareto", lambda spec, a: expm1(_waiting_time(spec) / a), a=POSITIVE)
distribution("_npi_powerd", lambda spec, a: _open_uniform(spec) ** (1 / a), a=POSITIVE)


@function(
    "_npi_bernoulli",
    input_names=lambda op: ("input1",) if op.prob is None and op.logit is None else (),
    any_dtype=("input1",),
)
def _bernoulli(
    input1: Value | None = None,
    *,
    prob: Scalar | None = None,
    logit: Scalar | None = None,
    size: Shape | None = None,
    ctx: str = "",
    dtype: DType = float32,
    is_logit: bool = False,
) -> Value:
    """Ones with some probability, and otherwise zeros."""
    if input1 is None:
        chance = (
            p.sigmoid(logit)
            if logit is not None
            else checked(0 if prob is None else prob, "prob", _PROBABILITY)
        )
    else:
        chance = as_float(input1)
        chance = p.sigmoid(chance) if is_logit else _guarded(chance, "prob", _PROBABILITY)
    shape = _shape(size, [] if input1 is None else [input1], is_batch=False)
    return (source.uniform(shape) < chance).astype(dtype)


def uniform(
    low: Any = 0.0,
    high: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Uniform samples from [low, high).

    Args:
        low, high: Numbers, or arrays that broadcast to `size`. Gradients reach them.
        size: The shape of the result; by default that of the parameters.
        dtype: The type of the samples; by default, float32.
        ctx: The device; by default that of the parameters, or else the current context.
        out: An array to fill, which supplies the size and the dtype that are not given.
    """
    return sample("_npi_uniform", size, ctx, out, dtype, low=low, high=high)


def normal(
    loc: Any = 0.0,
    scale: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Normal samples with mean `loc` and standard deviation `scale`.

    The other arguments are those of `uniform`.
    """
    return sample("_npi_normal", size, ctx, out, dtype, loc=loc, scale=scale)


def rand(*size: int, dtype: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """Uniform samples from [0, 1), with the sizes as the arguments, as in `rand(2, 3)`."""
    return uniform(0.0, 1.0, size, dtype, ctx, out)


def randn(*size: int, dtype: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """Standard normal samples, with the sizes as the arguments, as in `randn(2, 3)`."""
    return normal(0.0, 1.0, size, dtype, ctx, out)


def lognormal(
    mean: Any = 0.0,
    sigma: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Samples whose logarithms are normal, with this mean and standard deviation.

    The other arguments are those of `uniform`.
    """
    return call("_npi_exp", normal(mean, sigma, size, dtype, ctx, out), out=out)


def logistic(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Array = None
) -> Array:
    """Samples that lie below x with the chance sigmoid((x - loc) / scale).

    The other arguments are those of `uniform`.
    """
    return sample("_npi_logistic", size, ctx, out, loc=loc, scale=scale)


def gumbel(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Array = None
) -> Array:
    """Samples that lie below x with the chance exp(-exp((loc - x) / scale)).

    The other arguments are those of `uniform`.
    """
    return sample("_npi_gumbel", size, ctx, out, loc=loc, scale=scale)


def gamma(
    shape: Any,
    scale: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Samples whose density is in proportion to x ** (shape - 1) * exp(-x / scale).

    The other arguments are those of `uniform`.
    """
    return sample("_npi_gamma", size, ctx, out, dtype, shape=shape, scale=scale)


def beta(a: Any, b: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Array:
    """Samples from [0, 1] whose density is in proportion to x ** (a - 1) * (1 - x) ** (b - 1).

    The other arguments are those of `uniform`.
    """
    return sample("_npi_beta", size, ctx, None, dtype, a=a, b=b)


def chisquare(df: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Array:
    """Samples of the sum of the squares of `df` standard normal variables.

    The other arguments are those of `uniform`.
    """
    half = float(df) / 2 if isinstance(df, NUMBERS) else operand(df, ctx=ctx) / 2
    return gamma(half, 2.0, size, dtype, ctx)


def exponential(scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """Exponential samples with mean `scale`.

    The other arguments are those of `uniform`.
    """
    return sample("_npi_exponential", size, ctx, out, scale=scale)


def rayleigh(scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """The lengths of normal vectors in the plane, with this standard deviation along each axis.

    The other arguments are those of `uniform`.
    """
    return sample("_npi_rayleigh", size, ctx, out, scale=scale)


def weibull(a: Any, size: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """Samples that lie above x with the chance exp(-x ** a).

    The other arguments are those of `uniform`.
    """
    return sample("_npi_weibull", size, ctx, out, a=a)


def pareto(a: Any, size: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """Samples that lie above x with the chance (1 + x) ** -a.

    The other arguments are those of `uniform`.
    """
    return sample("_npi_pareto", size, ctx, out, a=a)


def power(a: Any, size: Any = None, ctx: Any = None, out: Array = None) -> Array:
    """Samples from [0, 1] that lie below x with the chance x ** a.

    The other arguments are those of `uniform`.
    """
    return sample("_npi_powerd", size, ctx, out, a=a)


@function("_npi_random_randint")
def _randint(
    *, low: Scalar, high: Scalar, shape: Shape = (), ctx: str = "", dtype: DType = int64
) -> Value:
    """Uniform integers from [low, high)."""
    return legacy.randint(low=low, high=high, shape=shape, dtype=dtype)


def randint(
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Uniform integers from [low, high), or without `high` from [0, low), by default in int64.

    `size` is the shape of the result. `dtype` may also be int32.
    """
    low, high = (0, low) if high is None else (low, high)
    return _randint(low=low, high=high, shape=size, dtype=dtype, ctx=ctx, out=out)


def _choice_inputs(op: Any) -> tuple[str, ...]:
    return ("input1", "input2")[: (op.a is None) + op.weighted]


@mixed("_npi_choice", lambda *given: int64, input_names=_choice_inputs)
def _choice(
    input1: Value | None = None,
    input2: Value | None = None,
    *,
    a: NonNegative | None = None,
    size: Shape | None = None,
    ctx: str = "",
    replace: bool = True,
    weighted: bool = False,
) -> Value:
    """Random positions below `a`, or else in the first input. The last holds any weights."""
    size, weights = size or (), input2 if a is None else input1
    if a is None:
        assert input1 is not None
        check(input1.ndim == 1, f"it chooses from a vector, not from shape {input1.shape}")
        a = input1.size
    count = math.prod(size)
    check(a or not count, "there is nothing to choose from")
    check(count <= a or replace, f"cannot choose {count} of {a} without replacement")
    if not count:
        return zeros(Spec(size, int64))
    if weights is None:
        if replace:
            return legacy.randint(low=0, high=a, shape=size, dtype=int64)
        return argsort(source.uniform((a,), float64), most=count).reshape(size)
    check(weights.shape == (a,), f"p has shape {weights.shape}, but there are {a} choices")
    weights = _guarded(weights.astype(float64), "p", NON_NEGATIVE)
    possible = (weights > 0).astype(int64).sum()
    guard = Guard("p is positive for too few of the choices")
    weights = p.where(guard(possible, possible < (1 if replace else count)), weights, 0)
    if replace:
        return legacy.multinomial(weights, shape=size, dtype=int64)[0]
    # The k least of Exp(1) / weight are a weighted sample without replacement.
    return argsort(_waiting_time(weights.spec) / weights, most=count).reshape(size)


def choice(
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    ctx: Any = None,
    out: Array = None,
) -> Array:
    """Random elements of a vector.

    Args:
        a: The vector; or a number n, to draw int64 integers from 0 to n - 1.
        size: The shape of the result; by default, one element without axes.
        replace: Whether an element may be drawn more than once.
        p: The probability of each element; by default, all are equally likely.
    """
    options = {"size": size, "ctx": ctx, "replace": replace, "weighted": p is not None}
    if isinstance(a, NUMBERS):
        weights = [] if p is None else [operand(p, ctx=ctx)]
        return call("_npi_choice", *weights, a=a, out=out, **options)
    a = operand(a, ctx=ctx)
    places = call("_npi_choice", a, *([] if p is None else [operand(p, a)]), a=None, **options)
    return call("_npi_take", a, places, axis=0, out=out)


@mixed("_npi_multinomial", lambda pvals: int64)
def _multinomial(a: Value, *, n: Scalar, size: Shape | None = None) -> Value:
    """How often each outcome comes up in n trials."""
    size = size or ()
    check(a.ndim == 1, f"pvals must be a vector, not of shape {a.shape}")
    check(min(size, default=0) >= 0, f"{size} has a negative size")
    if not a.size:
        return zeros(Spec((*size, 0), int64))
    first = a.astype(float64)[:-1]
    first = Guard("pvals must not be negative or NaN")(first, ~(first >= 0))
    total = first.sum(keepdims=True)
    rounding = 1e-3 if a.dtype.itemsize == 2 else 1e-6
    total = Guard("the sum of pvals exceeds 1")(total, total > 1 + rounding)
    chances = concatenate([first / p.maximum(total, 1), p.maximum(1 - total, 0)], 0)
    state, draw = next_draw()
    trials = full(Spec((), int64), checked(n, "n", NON_NEGATIVE))
    return source.Multinomial(size, draw)(state, trials, chances)


def multinomial(n: int, pvals: Any, size: Any = None) -> Array:
    """How often each outcome comes up in `n` trials, along a last axis after `size`.

    The last outcome has the probability that the others leave. It runs on the host.
    """
    return _multinomial(operand(pvals), n=parse_argument("n", int, n), size=size)


@mixed("_npi_multivariate_normal", fractional)
def _multivariate_normal(mean: Value, cov: Value, *, size: Shape | None = None) -> Value:
    """Normal vectors."""
    fits = mean.ndim and cov.shape[-2:] == mean.shape[-1:] * 2
    check(fits, f"the mean {mean.shape} does not fit the covariance {cov.shape}")
    shape = (size or ()) + p.broadcast_shapes(mean.shape, cov.shape[:-1])
    dtype = fractional(mean.dtype, cov.dtype)
    noise = samples_of(_normal, Spec(shape, widened(dtype)), [as_value(0), as_value(1)])
    factor, batch = Cholesky()(cov.astype(noise.dtype)), range(1 - len(shape), 0)
    labels = [*range(2 - cov.ndim, 0), "row", "column"], [*batch, "column"]
    return (contract([factor, noise], labels, [*batch, "row"]) + mean).astype(dtype)


def multivariate_normal(mean: Array, cov: Array, size: Any = None) -> Array:
    """Normal vectors with the mean (..., N) and the positive definite covariance (..., N, N).

    The batches broadcast, and the result has shape (*size, ..., N).
    """
    mean = operand(mean, cov)
    return _multivariate_normal(mean, operand(cov, mean), size=size)


def shuffle(x: Array) -> None:
    """Reorder an array along its first axis, in place."""
    call("_shuffle", x, out=x)
