"""The conformance cases have the logarithms."""

import numpy as np
from scipy import stats

from .kit import Draw, Error, OpCase, Sample, indices, positive

SAMPLES, COUNTS, EACH = positive(2, 3), indices((2, 3), 5), positive(2)


def case(name, density, *inputs):
    def expect(sample, *parameters):
        return density(sample, *(x[:, None] for x in parameters))

    return OpCase(
        f"_random_pdf_{name}",
        [Sample("plain", *inputs, expect=expect)],
        [Error("does not fit the samples", (3, 2), *inputs[1:])],
    )


def dirichlet(samples, alpha):
    return np.array([stats.dirichlet.pdf(rows.T, a) for rows, a in zip(samples, alpha[:, 0])])


SHARES = np.random.default_rng(0).permuted(np.tile([0.5, 0.125, 0.375], (2, 4, 1)), axis=2)

CASES = [
    case(
        "uniform",
        lambda x, low, high: stats.uniform.pdf(x, low, high - low),
        *(SAMPLES, Draw((2,), -1, 0), Draw((2,), 3, 4)),
    ),
    case("normal", stats.norm.pdf, SAMPLES, EACH, EACH),
    case("gamma", lambda x, a, b: stats.gamma.pdf(x, a, scale=1 / b), SAMPLES, EACH, EACH),
    case("exponential", lambda x, lam: stats.expon.pdf(x, scale=1 / lam), SAMPLES, EACH),
    case("poisson", stats.poisson.pmf, COUNTS, EACH),
    case("negative_binomial", stats.nbinom.pmf, COUNTS, EACH, Draw((2,), 0.2, 0.8)),
    case(
        "generalized_negative_binomial",
        lambda x, mu, alpha: stats.nbinom.pmf(x, 1 / alpha, 1 / (1 + mu * alpha)),
        *(COUNTS, EACH, EACH),
    ),
    case("dirichlet", dirichlet, SHARES, positive(2, 3)),
    OpCase("_sample_unique_zipfian", [Sample("rows", range_max=20, shape=(2, 5))]),
]
