"""MXNet's random samplers.

Each distribution comes in three forms: `_random_NAME` takes numbers and a shape,
`_random_NAME_like` takes numbers and an array to match, and `_sample_NAME` takes arrays that
hold the parameters of many distributions. No gradient flows into a parameter.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ...base.attributes import Positive, Shape
from ...base.dtypes import DType, float32, float64, int32, int64, is_float, widened
from ...base.errors import check
from ...codegen.scalar import apply
from ...ir import NUMBER, Spec, Value, next_draw
from ..core.by_name import check_rank
from ..core.docs import with_entries
from ..core.registry import Composite, Scalar, composite, numbered, operator
from ..primitives import pointwise as p
from ..primitives.gather import take, take_along
from ..primitives.guard import Guard
from ..primitives.movement import full, zeros
from ..primitives.pointwise import builtin
from ..primitives.random import (
    ANY,
    CHANCE,
    NON_NEGATIVE,
    POSITIVE,
    Checked,
    Domain,
    HostSample,
    uniform,
)
from ..primitives.reduction import RunningSum
from ..primitives.sort import argsort
from ..primitives.special import log1p
from ..primitives.views import Alias, as_value, stop_gradient
from ..primitives.zipfian import UniqueZipfian
from .tensor.positions import count_up_to
from .tensor.sorting import as_positions


def checked(number: Scalar, what: str, domain: Domain) -> Value:
    guard = Checked(what, domain)
    return guard(number) if isinstance(number, Value) else as_value(guard.resolve(number))


def _on_host(kind: Literal["standard_gamma", "poisson"], spec: Spec, parameter: Value) -> Value:
    state, draw = next_draw()
    return HostSample(kind, draw)(state, zeros(spec) + parameter)


_box_muller = builtin(
    "box_muller",
    lambda x, y: np.sqrt(-2 * np.log1p(-x)) * np.cos(2 * math.pi * y),
    lambda x, y: apply("sqrt", -2 * apply("log1p", -x)) * apply("cospi", 2 * y),
)


# The distributions. The spec is in float32 or float64; a parameter broadcasts to it.
DISTRIBUTIONS: dict[str, Callable[..., Value]] = {}


def _uniform(spec: Spec, low: Value, high: Value) -> Value:
    """Uniform samples from [low, high).

    low: The lower bound.
    high: The upper bound.
    """
    return uniform(*spec) * (high - low) + low


def _normal(spec: Spec, loc: Value, scale: Value) -> Value:
    """Normal samples, with density exp(-((x - mean) / sd) ** 2 / 2) / (sd * sqrt(2 * pi)).

    loc: The mean.
    scale: The standard deviation.
    mu: The mean.
    sigma: The standard deviation.
    """
    return _box_muller(uniform(*spec), uniform(*spec)) * scale + loc


def _exponential(spec: Spec, lam: Value) -> Value:
    """Exponential samples, with density lam * exp(-lam * x).

    lam: The rate, which is 1 over the mean.
    """
    return log1p(-uniform(*spec)) / -lam


def _gamma(spec: Spec, alpha: Value, beta: Value) -> Value:
    """Gamma samples, with density in proportion to x ** (alpha - 1) * exp(-x / beta).

    alpha: The distribution's shape.
    beta: Its scale.
    """
    return _on_host("standard_gamma", spec, alpha) * beta


def _poisson(spec: Spec, lam: Value) -> Value:
    """Poisson samples: the count k has probability lam ** k * exp(-lam) / k!.

    lam: The mean.
    """
    return _on_host("poisson", spec, lam)


def _negative_binomial(spec: Spec, k: Value, chance: Value) -> Value:
    """Negative binomial samples: the number of failures before the k-th success.

    k: The number of successes.
    p: The probability of a success.
    """
    return _poisson(spec, _gamma(spec, k, (1 - chance) / chance))


def _generalized_negative_binomial(spec: Spec, mu: Value, alpha: Value) -> Value:
    """Negative binomial samples with mean mu and variance mu + alpha * mu * mu.

    mu: The mean.
    alpha: The dispersion; 0 gives the Poisson distribution.
    """
    return _poisson(spec, p.where(p.equal(alpha, 0), mu, _gamma(spec, 1 / alpha, alpha * mu)))


def samples_of(function: Callable[..., Value], spec: Spec, parameters: Sequence[Value]) -> Value:
    check_rank(spec.ndim)
    check(is_float(spec.dtype), f"the samples must be floats, not {spec.dtype}")
    check(min(spec.shape, default=0) >= 0, f"{spec.shape} has a negative size")
    samples = function(Spec(spec.shape, widened(spec.dtype)), *parameters).astype(spec.dtype)
    if function is _uniform and spec.dtype.itemsize == 2:
        # Rounding to 16 bits can give `high`, which is excluded. Map those samples to `low`.
        return p.where(p.equal(samples, parameters[1]), parameters[0], samples, dtype=spec.dtype)
    return samples


def _dtype_or(dtype: DType | None, default: DType = float32) -> DType:
    return default if dtype is None else dtype


def _register(
    function: Callable[..., Value],
    *aliases: str,
    inputs: tuple[str, ...] = (),
    **parameters: tuple[float, Domain],
) -> None:
    """Each parameter has a default and a domain. As arrays they go by the names in `inputs`."""
    name, arrays = function.__name__.lstrip("_"), inputs or tuple(parameters)
    DISTRIBUTIONS[name] = function

    class Numbers(Composite):
        __annotations__ = dict.fromkeys(parameters, Scalar)
        vars().update({key: default for key, (default, _) in parameters.items()})

        def draw(self, spec: Spec) -> Value:
            numbers = [
                checked(vars(self)[key], f"the {name} distribution's {key}", domain)
                for key, (_, domain) in parameters.items()
            ]
            return samples_of(function, spec, numbers)

    @operator(f"_random_{name}", f"random_{name}", *aliases)
    class Shaped(Numbers):
        __doc__ = function.__doc__
        shape: Shape | None = None
        ctx: str = ""
        dtype: DType | None = None

        def lower(self) -> Value:
            return self.draw(Spec(self.shape or (), _dtype_or(self.dtype)))

    @operator(f"_random_{name}_like")
    class Like(Numbers):
        __doc__ = with_entries(function, data="The array whose shape and dtype are used.")
        same_shape = True

        def lower(self, data: Value) -> Value:
            return self.draw(data.spec)

    def lower(
        *given: Value, shape: Shape = (), dtype: DType | None = None, **named: Value
    ) -> Value:
        values, result = [*given, *(named[key] for key in arrays[len(given) :])], _dtype_or(dtype)
        padded = values[0].shape + (1,) * len(shape)
        columns = [x.astype(widened(result)).reshape(padded) for x in values]
        return stop_gradient(samples_of(function, Spec(values[0].shape + shape, result), columns))

    # The inputs of an operator are those in its signature.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(lower)["__signature__"] = inspect.Signature([inspect.Parameter(x, kind) for x in arrays])
    lower.__doc__ = with_entries(
        function,
        shape="The shape of the samples from each distribution. The parameters hold one "
        "distribution in each element, and their shape comes before this one in the result.",
    )
    composite(
        f"_sample_{name}",
        f"sample_{name}",
        input_shapes=lambda op, first: dict.fromkeys(arrays, first),
        output_dtypes=lambda op, shared: [_dtype_or(op.dtype)],
    )(lower)


_register(_uniform, "uniform", low=(0.0, ANY), high=(1.0, ANY))
_register(_normal, "normal", inputs=("mu", "sigma"), loc=(0.0, ANY), scale=(1.0, NON_NEGATIVE))
_register(_exponential, lam=(1.0, POSITIVE))
_register(_gamma, alpha=(1.0, POSITIVE), beta=(1.0, POSITIVE))
_register(_poisson, lam=(1.0, NON_NEGATIVE))
_register(_negative_binomial, k=(1.0, NON_NEGATIVE), p=(1.0, CHANCE))
_register(_generalized_negative_binomial, mu=(1.0, NON_NEGATIVE), alpha=(1.0, NON_NEGATIVE))

_INTEGERS = {
    int32: Domain("a whole number within int32", lambda x: abs(x) <= 2**31 and x % 1 == 0),
    int64: Domain("a whole number within int64", lambda x: abs(x) <= 2**63 and x % 1 == 0),
}


class _Difference(Alias):
    """a - b of two numbers, exact until the end: large integers may be equal as floats."""

    def infer(self, *operands: Spec) -> Spec:
        return NUMBER

    def resolve(self, *operands: float) -> float:
        return float(operands[0] - operands[1])


@composite(
    "_random_randint",
    "random_randint",
    output_dtypes=lambda op, shared: [_dtype_or(op.dtype, int32)],
)
def randint(
    *,
    low: Scalar,
    high: Scalar,
    shape: Shape | None = None,
    ctx: str = "",
    dtype: DType | None = None,
) -> Value:
    """Uniform integers from [low, high).

    low: The least value.
    high: One more than the greatest value.
    dtype: int32, which is the default, or int64.
    """
    dtype = _dtype_or(dtype, int32)
    check(dtype in _INTEGERS, f"the samples must be int32 or int64, not {dtype}")
    low, high = checked(low, "low", _INTEGERS[dtype]), checked(high, "high", _INTEGERS[dtype])
    count = checked(_Difference()(high, low), "randint's high - low", POSITIVE)

    def below(limit: Value) -> Value:
        return p.floor(samples_of(_uniform, Spec(shape or (), float64), [as_value(0), limit]))

    offsets = below(count)
    if dtype == int32:
        return p.minimum(offsets + low, high - 1, dtype=dtype)
    # Sums wrap around in int64, so an offset of 2 ** 63 or more can be added as a negative one.
    signed = p.where(offsets < 2.0**63, offsets, offsets - 2.0**64).astype(int64)
    # A float64 has too few digits for a wide range. A second draw fills the gaps between them.
    fine = below(count * 2.0**-50).astype(int64)
    first, last = full(Spec((), int64), low), full(Spec((), int64), high) - 1
    return p.clip(first + signed + fine, first, last)


@composite(
    "_sample_multinomial",
    "sample_multinomial",
    output_names=lambda op: numbered(2) if op.get_prob else ("output",),
    output_dtypes=lambda op, shared: [op.dtype, shared][: 1 + op.get_prob],
)
def multinomial(
    data: Value, *, shape: Shape = (), get_prob: bool = False, dtype: DType = int32
) -> list[Value]:
    """Draw positions along the last axis, with the probabilities that it holds.

    Data of shape (..., classes) gives positions of shape (..., *shape).

    data: The probabilities. They are scaled so that each row sums to one.
    shape: The shape of the samples from each row.
    get_prob: Whether to give the logarithm of the data at each sample too, which has a gradient.
    """
    check(data.ndim and data.shape[-1], f"there is nothing to choose from in {data.shape}")
    check(min(shape, default=0) >= 0, f"{shape} has a negative size")
    *batch, choices = data.shape
    rows = data.reshape((math.prod(batch), choices))
    wide = rows.astype(float64)
    is_wrong = ~((wide >= 0) & (wide < math.inf))
    totals = RunningSum(1)(Guard("a probability is negative or not finite")(wide, is_wrong))
    limits = uniform((math.prod(batch), math.prod(shape)), float64) * totals[:, -1:]
    chosen = count_up_to(totals, limits)
    results = [as_positions(chosen, choices, dtype), p.log(take_along(rows, chosen, 1))]
    return [result.reshape((*batch, *shape)) for result in results[: 1 + get_prob]]


@composite("_shuffle", "shuffle", same_shape=True)
def shuffle(data: Value) -> Value:
    """The slices along the first axis, in a random order."""
    check(data.ndim, "a scalar has no axis to shuffle")
    return take(data, argsort(uniform(data.shape[:1], float64)))


@composite(
    "_sample_unique_zipfian",
    output_names=lambda op: numbered(2),
    output_dtypes=lambda op, shared: [int64, int64],
)
def unique_zipfian(*, range_max: Positive, shape: Shape) -> tuple[Value, ...]:
    """Rows of distinct classes, the lower ones likelier, and how many draws each row took.

    range_max: The number of classes.
    shape: The number of rows, and of classes in each.
    """
    check(len(shape) == 2 and min(shape) >= 0, f"shape must be two sizes, not {shape}")
    check(shape[1] <= range_max, f"{range_max} classes do not have {shape[1]} distinct ones")
    state, draw = next_draw()
    return UniqueZipfian(range_max, shape, draw).outputs(state)
