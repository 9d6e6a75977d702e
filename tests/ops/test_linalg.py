"""What the table of operator cases cannot show of the factorizations."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd

_rng = np.random.default_rng(0)
MATRIX = _rng.normal(size=(2, 4, 4)) + 4 * np.eye(4)


def positive_definite(x):
    return nd.linalg.syrk(x)


FUNCTIONS = {
    "potrf": lambda x: nd.linalg.potrf(positive_definite(x)),
    "eigenvectors": lambda x: nd.linalg.syevd(positive_definite(x))[0],
    "eigenvalues": lambda x: nd.linalg.syevd(positive_definite(x))[1],
    "gelqf": lambda x: nd.elemwise_add(*nd.linalg.gelqf(x)),
    "potri": nd.linalg.potri,
    "inverse": nd.linalg.inverse,
    "det": nd.linalg.det,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_agree_with_finite_differences(name, ctx):
    direction, step = np.random.default_rng(1).normal(size=MATRIX.shape), 1e-5

    def derivatives(shift):
        x = nd.array(MATRIX + shift * direction, dtype="float64")
        x.attach_grad()
        with autograd.record():
            y = FUNCTIONS[name](x)
            value = (y * nd.arange(y.size, dtype="float64").sin().reshape(y.shape)).sum()
            (grad,) = autograd.grad(value, [x], create_graph=True)
            slope = (grad * nd.array(direction, dtype="float64")).sum()
        slope.backward()
        return np.array([value.asscalar(), slope.asscalar(), (x.grad.asnumpy() * direction).sum()])

    differences = (derivatives(step) - derivatives(-step)) / (2 * step)
    np.testing.assert_allclose(derivatives(0)[1:], differences[:2], rtol=1e-5)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_matrix_without_the_factor_is_an_error(batch, ctx):
    with pytest.raises(mx.MXNetError, match="not positive definite"):
        nd.linalg.potrf(-nd.ones((*batch, 2, 2))).asnumpy()
    with pytest.raises(mx.MXNetError, match="singular"):
        nd.linalg.inverse(nd.ones((*batch, 2, 2))).asnumpy()


@pytest.mark.parametrize("name", ["potrf", "syevd", "gelqf", "inverse", "det", "slogdet"])
def test_nan_stays_in_its_own_matrix(name, ctx):
    matrices = np.stack([np.diag([1.0, 4]), np.diag([1, np.nan])])
    results = getattr(nd.linalg, name)(nd.array(matrices))
    for result in results if isinstance(results, list) else [results]:
        sound, broken = result.asnumpy()
        assert np.isfinite(sound).all()
        assert np.isnan(broken).all()


def test_the_other_triangle_is_not_read(ctx):
    a = nd.array([[4, np.nan], [2, 2]])
    assert nd.linalg.potrf(a).asnumpy().tolist() == [[2, 0], [1, 1]]
    assert nd.linalg.trsm(a, nd.array([[4], [6]])).asnumpy().tolist() == [[1], [2]]
    assert nd.linalg.trmm(a, nd.array([[1], [2]])).asnumpy().tolist() == [[4], [6]]


def test_equal_eigenvalues_have_a_gradient(ctx):
    a = nd.eye(3)
    a.attach_grad()
    with autograd.record():
        trace = nd.linalg.syevd(a)[1].sum()
    trace.backward()
    np.testing.assert_allclose(a.grad.asnumpy(), np.eye(3), atol=1e-6)


def test_a_singular_matrix_leaves_the_gradients_of_the_others(ctx):
    a = nd.array([[[1, 1], [1, 1]], [[1, 2], [3, 4]]])
    a.attach_grad()
    with autograd.record():
        determinants = nd.linalg.det(a)
    determinants.backward()
    np.testing.assert_allclose(determinants.asnumpy(), [0, -2])
    np.testing.assert_allclose(a.grad.asnumpy(), [[[0, 0], [0, 0]], [[4, -3], [-2, 1]]], 1e-6)
