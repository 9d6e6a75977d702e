"""`mx.np.random` and `mx.npx.random`, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import minimx as mx


@pytest.fixture(autouse=True)
def seeded(ctx):
    mx.npx.random.seed(0)
    with ctx:
        yield


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("uniform", (1, 3), stats.uniform(1, 2)),
        ("normal", (1, 3), stats.norm(1, 3)),
        ("lognormal", (0, 0.5), stats.lognorm(0.5)),
        ("logistic", (1, 3), stats.logistic(1, 3)),
        ("gumbel", (1, 3), stats.gumbel_r(1, 3)),
        ("gamma", (0.5, 3), stats.gamma(0.5, scale=3)),
        ("beta", (0.5, 3), stats.beta(0.5, 3)),
        ("chisquare", (3,), stats.chi2(3)),
        ("exponential", (3,), stats.expon(scale=3)),
        ("rayleigh", (3,), stats.rayleigh(scale=3)),
        ("weibull", (3,), stats.weibull_min(3)),
        ("pareto", (3,), stats.lomax(3)),
        ("power", (3,), stats.powerlaw(3)),
    ],
)
def test_distributions(name, parameters, expected):
    for given in (parameters, (*parameters[:-1], mx.np.array(parameters[-1:]))):
        samples = getattr(mx.np.random, name)(*given, size=4000)
        assert (samples.shape, samples.dtype) == ((4000,), np.float32)
        assert stats.kstest(samples.asnumpy(), expected.cdf).pvalue > 1e-4


def test_shapes_and_gradients():
    loc, scale = mx.np.zeros((2, 1)), mx.np.ones(3)
    assert mx.np.random.normal().shape == mx.np.random.randint(3).shape == ()
    assert mx.npx.random.normal_n(loc, scale, 4).shape == (4, 2, 3)
    assert mx.sym.np.random.gamma(2, size=3).as_nd_ndarray().infer_shape()[1] == [(3,)]
    scale.attach_grad()
    with mx.autograd.record():
        samples = mx.np.random.normal(loc, scale)
    samples.backward()
    np.testing.assert_allclose(scale.grad.asnumpy(), samples.asnumpy().sum(0), 1e-5)


def test_discrete_samples():
    p = [0.1, 0, 0.6, 0.3]
    chosen = mx.np.random.choice(4, 4000, p=p).asnumpy()
    np.testing.assert_allclose(np.bincount(chosen) / 4000, p, atol=0.04)
    np.testing.assert_allclose(mx.np.random.multinomial(10**9, p).asnumpy() / 1e9, p, atol=1e-3)
    assert sorted(mx.np.random.choice(mx.np.arange(4), 3, False, p).tolist()) == [0, 2, 3]
    assert mx.npx.random.bernoulli(0.2, size=4000).mean().item() == pytest.approx(0.2, abs=0.03)
    assert mx.npx.random.bernoulli(logit=mx.np.array([-99, 99])).tolist() == [0, 1]
    x = mx.np.arange(20)
    mx.np.random.shuffle(x)
    assert x.tolist() != sorted(x.tolist()) == list(range(20))


def test_multivariate_normal():
    cov = [[2, -1], [-1, 1]]
    samples = mx.np.random.multivariate_normal([1, 5], cov, 4000).asnumpy()
    np.testing.assert_allclose(samples.mean(0), [1, 5], atol=0.1)
    np.testing.assert_allclose(np.cov(samples.T), cov, atol=0.2)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: r.normal(0, -1), "scale must be at least 0"),
        (lambda r: r.gamma(mx.np.zeros(2)), "shape must be positive"),
        (lambda r: r.uniform(mx.np.zeros(2), 1, ()), "do not broadcast"),
        (lambda r: r.choice(2, 3, False), "cannot choose 3 of 2"),
        (lambda r: r.choice(3, 2, False, [1, 0, 0]), "too few"),
        (lambda r: r.multinomial(3, [0.8, 0.8, 0]), "exceeds 1"),
    ],
)
def test_bad_parameters_are_named(draw, message):
    with pytest.raises(mx.MXNetError, match=message):
        draw(mx.np.random).asnumpy()
