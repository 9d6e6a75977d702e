"""Tests of a `generator`, which takes a count and gives so many random numbers in NumPy."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.errors import check_argument

Generator = Callable[[int], Any]


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the mean of `generator(nsamples)` is within 3 * sigma / sqrt(nsamples) of `mu`."""
    return bool(abs(np.mean(generator(nsamples)) - mu) < 3 * sigma / np.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance of `generator(nsamples)` is within 3 standard errors of sigma ** 2.

    The error is that for a normal distribution: sigma ** 2 * sqrt(2 / (nsamples - 1)).
    """
    error = sigma**2 * np.sqrt(2 / (nsamples - 1))
    return bool(abs(np.var(generator(nsamples), ddof=1) - sigma**2) < 3 * error)


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Intervals that are equally likely under a quantile function, and their probabilities."""
    check_argument(nbuckets > 0, f"nbuckets is {nbuckets}, but must be at least 1")
    edges = (ppf(index / nbuckets) for index in range(nbuckets + 1))
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, Any, Any]:
    """Pearson's p-value for `generator(nsamples)`, and the counts found and expected by bucket.

    `buckets` are values, or intervals `(low, high)` that leave out their upper ends. `probs` has
    the probability of each.
    """
    from scipy.stats import chi2

    check_argument(len(buckets) == len(probs), "give one probability for each bucket")
    samples = np.asarray(generator(nsamples))

    def count(bucket: Any) -> int:
        is_in = (
            (samples >= bucket[0]) & (samples < bucket[1]) if np.ndim(bucket) else samples == bucket
        )
        return int(np.count_nonzero(is_in))

    found, expected = np.array(list(map(count, buckets))), nsamples * np.asarray(probs, float)
    statistic = ((found - expected) ** 2 / expected).sum()
    return float(chi2.sf(statistic, len(buckets) - 1)), found, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """The p-values of several `chi_square_check`s, of which `success_rate` must exceed `alpha`."""
    found = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(p > alpha for p in found) < nrepeat * success_rate:
        raise AssertionError(f"the samples do not fit the distribution: the p-values are {found}")
    return found
