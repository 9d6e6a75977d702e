"""MXNet's probability densities.

The parameters hold many distributions, and their shape is how the samples' shape starts. As in
MXNet, nothing checks that a sample is one that its distribution can give.
"""

import inspect
import math
from collections.abc import Callable

from ...base.dtypes import check_float, float64
from ...base.errors import check
from ...ir import Value
from ..core.docs import with_entries
from ..core.registry import composite
from ..primitives.movement import broadcast_to
from ..primitives.pointwise import equal, exp, log, where
from ..primitives.special import gammaln
from ..primitives.views import stop_gradient


def _log_power(base: Value, exponent: Value) -> Value:
    """log(base ** exponent), where 0 ** 0 is 1."""
    return exponent * log(where(equal(base, 0) & equal(exponent, 0), 1, base))


def _log_density(function: Callable[..., Value]) -> Callable[..., Value]:
    """Register a function that gives the logarithm, with the parameters shaped to broadcast."""
    name, signature = function.__name__.lstrip("_"), inspect.signature(function)
    events = int(name == "dirichlet")  # how many axes one sample has

    def lower(*given: Value, is_log: bool = False, **named: Value) -> Value:
        sample, *parameters = signature.bind(*given, **named).args
        check_float(sample.dtype)
        batch = parameters[0].ndim - events
        wanted = sample.shape[:batch] + sample.shape[sample.ndim - events :]
        for x in parameters:
            fits = batch >= 0 and x.shape == wanted and x.ndim <= sample.ndim
            check(fits, f"a parameter of shape {x.shape} does not fit the samples {sample.shape}")
        padded = wanted[:batch] + (1,) * (sample.ndim - len(wanted)) + wanted[batch:]
        # The logarithms of gamma functions are large and nearly cancel, so they need the digits.
        columns = [x.astype(float64).reshape(padded) for x in parameters]
        result = function(sample.astype(float64), *columns)
        return (result if is_log else exp(result)).astype(sample.dtype)

    vars(lower)["__signature__"] = signature  # the inputs of an operator are those in it
    lower.__doc__ = with_entries(
        function,
        sample="The samples x. The parameters hold one distribution in each element, and this "
        "shape starts with theirs.",
        is_log="Whether to give the logarithm.",
    )
    composite(f"_random_pdf_{name}", f"random_pdf_{name}")(lower)
    return function


@_log_density
def _uniform(sample: Value, low: Value, high: Value) -> Value:
    """The uniform density, 1 / (high - low), wherever the sample lies.

    low: The lower bound.
    high: The upper bound.
    """
    return broadcast_to(-log(high - low), sample.shape)


@_log_density
def _normal(sample: Value, mu: Value, sigma: Value) -> Value:
    """The normal density, exp(-((x - mu) / sigma) ** 2 / 2) / (sigma * sqrt(2 * pi)).

    mu: The mean.
    sigma: The standard deviation.
    """
    score = (sample - mu) / sigma
    return -score * score / 2 - log(sigma * math.sqrt(2 * math.pi))


@_log_density
def _gamma(sample: Value, alpha: Value, beta: Value) -> Value:
    """The gamma density, beta ** alpha * x ** (alpha - 1) * exp(-beta * x) / gamma(alpha).

    alpha: The distribution's shape.
    beta: Its rate, which is 1 over the `beta` of the gamma sampler.
    """
    return alpha * log(beta) + _log_power(sample, alpha - 1) - beta * sample - gammaln(alpha)


@_log_density
def _exponential(sample: Value, lam: Value) -> Value:
    """The exponential density, lam * exp(-lam * x).

    lam: The rate, which is 1 over the mean.
    """
    return log(lam) - lam * sample


@_log_density
def _poisson(sample: Value, lam: Value) -> Value:
    """The Poisson probability of a count x, lam ** x * exp(-lam) / x!. The count gets no gradient.

    lam: The mean.
    """
    count = stop_gradient(sample)
    return _log_power(lam, count) - lam - gammaln(count + 1)


@_log_density
def _negative_binomial(sample: Value, k: Value, p: Value) -> Value:
    """The probability of a count of failures before the k-th success. It gets no gradient.

    k: The number of successes.
    p: The probability of a success.
    """
    count = stop_gradient(sample)
    orders = gammaln(count + k) - gammaln(count + 1) - gammaln(k)
    return orders + k * log(p) + _log_power(1 - p, count)


@_log_density
def _generalized_negative_binomial(sample: Value, mu: Value, alpha: Value) -> Value:
    """The negative binomial probability of a count, with variance mu + alpha * mu * mu.

    mu: The mean.
    alpha: The dispersion; 0 gives the Poisson distribution.
    """
    spread = where(equal(alpha, 0), 1, alpha)
    general = _negative_binomial(sample, 1 / spread, 1 / (1 + mu * spread))
    return where(equal(alpha, 0), _poisson(sample, mu), general)


@_log_density
def _dirichlet(sample: Value, alpha: Value) -> Value:
    """The Dirichlet density of the shares along the last axis.

        prod(x ** (alpha - 1) / gamma(alpha)) * gamma(sum(alpha))

    alpha: The concentration of each share, along its last axis.
    """
    return (_log_power(sample, alpha - 1) - gammaln(alpha)).sum(-1) + gammaln(alpha.sum(-1))
