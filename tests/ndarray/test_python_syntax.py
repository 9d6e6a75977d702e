"""What people type on an array: `item`, format specs, `@`, and the operators of masks."""

import operator

import numpy as np
import pytest

import minimx as mx
from minimx.base import MXNetError

each_face = pytest.mark.parametrize("face", [mx.nd, mx.np], ids=["nd", "np"])
each_logical = pytest.mark.parametrize("combine", [operator.and_, operator.or_, operator.xor])


def draw(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("float32")


def assert_is(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-4, atol=1e-5)


def all_ways(function, *arrays):
    """Its result when it is called as it is, hybridized, and compiled."""
    block = mx.gluon.nn.HybridLambda(lambda F, *inputs: function(*inputs))
    block.hybridize()
    return function(*arrays), block(*arrays), mx.compile(function)(*arrays)


@each_face
def test_one_element_becomes_a_python_number(face):
    loss, count = face.array([[0.375]]), face.array([7], dtype="int64")
    assert (loss.item(), type(loss.item()), type(count.item())) == (0.375, float, int)
    assert f"{loss:.2f} {loss:6.1%} {count:03d}" == "0.38  37.5% 007"
    assert (round(loss, 1), round(loss), float(loss), int(count)) == (0.4, 0, 0.375, 7)
    assert f"{loss}" == str(loss)
    assert sum([loss, +loss]).item() == 0.75


@each_face
def test_several_elements_are_no_number(face):
    x = face.array([[1, 2], [3, 4]])
    assert (x.tolist(), x.item(1, 0), x.item(3), f"{x}") == ([[1, 2], [3, 4]], 3, 4, str(x))
    with pytest.raises(ValueError, match=r"shape \(2, 2\) is not a scalar"):
        x.item()
    with pytest.raises(TypeError, match=r"takes one element, not \(2, 2\)"):
        f"{x:.3f}"


def test_a_symbol_has_no_element_to_show():
    for x in mx.sym.var("x"), mx.sym.var("x").as_np_ndarray():
        assert f"{x}" == str(x)
        with pytest.raises(MXNetError, match=r"a Symbol has no elements for item\(\)"):
            x.item()
        with pytest.raises(MXNetError, match=r"a Symbol has no elements for the format '\.3f'"):
            f"{x:.3f}"


@pytest.mark.parametrize(
    ("left", "right"),
    [((3, 4), (4, 2)), ((4,), (4, 2)), ((3, 4), (4,)), ((4,), (4,)), ((2, 1, 3, 4), (5, 4, 2))],
)
def test_the_matrix_product_follows_numpy(left, right):
    a, b = draw(*left), draw(*right)
    for found in all_ways(operator.matmul, mx.nd.array(a), mx.nd.array(b)):
        assert_is(found, a @ b)


@each_face
def test_an_array_of_numpy_may_be_either_factor(face):
    a, b = draw(3, 4), draw(4, 2)
    x = face.array(a)
    x.attach_grad()
    with mx.autograd.record():
        y = b.T @ (a.T @ (x @ b))
    y.backward()
    assert type(y) is type(x)
    assert_is(y, b.T @ a.T @ a @ b)
    assert_is(x.grad, a @ b @ np.ones((2, 2)) @ b.T)


def test_an_array_of_numpy_takes_the_float_type_but_keeps_its_fractions():
    assert (mx.nd.ones((1, 2)) @ np.ones((2, 1))).dtype == np.float32
    assert (mx.nd.ones((1, 2), dtype="int32") @ np.full((2, 1), 0.25)).item() == 0.5


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize("shape", [(4,), (4, 4), (2, 4, 4)])
def test_a_sparse_array_may_be_either_factor(stype, shape, recwarn):
    a, b = np.triu(draw(4, 4), 1), draw(*shape)
    sparse, dense = mx.nd.array(a).tostype(stype), mx.nd.array(b)
    dense.attach_grad()
    with mx.autograd.record():
        left, right = sparse @ dense, dense @ sparse
    assert_is(left, a @ b)
    assert_is(right, b @ a)
    assert left.stype == right.stype == "default"
    right.backward()
    assert_is(dense.grad, np.ones(shape) @ a.T)


def test_a_csr_factor_is_never_made_dense():
    size = 10**6
    matrix = mx.nd.sparse.csr_matrix(([2.0], ([5], [7])), shape=(size, size))
    assert (matrix @ mx.nd.ones(size))[5].item() == 2
    assert (np.ones(size) @ matrix)[7].item() == 2


def test_factors_that_do_not_fit_are_named():
    with pytest.raises(MXNetError, match=r"cannot multiply \(2, 3\) by \(2, 3\)"):
        mx.nd.ones((2, 3)) @ mx.nd.ones((2, 3))


@pytest.mark.parametrize(
    ("combine", "other", "message"),
    [
        (operator.matmul, [1, 2], "'@' does not take an NDArray and a list"),
        (operator.and_, np.ones(2, bool), "'and' does not take an NDArray and a numpy.ndarray"),
    ],
)
def test_an_operand_of_another_kind_is_named(combine, other, message):
    with pytest.raises(TypeError, match=message):
        combine(mx.nd.ones(2), other)


@each_logical
@pytest.mark.parametrize("dtypes", [("float32",) * 2, ("int32",) * 2, ("int64", "float16")])
def test_masks_combine(combine, dtypes):
    a, b = np.arange(6).reshape(2, 3), np.array([3, 1, 0])
    x, y = (mx.nd.array(values, dtype=dtype) for values, dtype in zip((a, b), dtypes))
    for found in all_ways(lambda x, y: combine(x > 1, ~(y == 1)), x, y):
        assert_is(found, combine(a > 1, b != 1))
        assert found.dtype == y.dtype


@each_logical
def test_integers_combine_bit_by_bit_and_all_else_logically(combine):
    a, b = np.array([0, 6, 255]), np.array([5, 3, 0])
    x, y = mx.nd.array(a, dtype="uint8"), mx.nd.array(b, dtype="int32")
    assert_is(combine(x, y), combine(a, b))
    assert_is(combine(12, x), combine(12, a))
    for dtype in ("float32", "bool"):
        assert_is(combine(x.astype(dtype), y.astype(dtype)), combine(a != 0, b != 0))
        assert_is(combine(True, x.astype(dtype)), combine(True, a != 0))
    sparse = x.astype("float32").tostype("row_sparse")
    assert_is(combine(sparse, y), combine(a != 0, b != 0))


def test_masks_combine_in_place():
    masks = mx.nd.ones((2, 2))
    row = masks[0]
    row &= mx.nd.array([0, 1])
    assert masks.tolist() == [[0, 1], [1, 1]]


def test_only_masks_are_inverted_among_integers():
    flags = mx.nd.array([0, 1, 6], dtype="uint8")
    with pytest.raises(MXNetError, match="not all 0 or 1"):
        (~flags).asnumpy()
    assert (flags ^ -1).tolist() == [255, 254, 249]
    assert (~flags.astype("float32")).tolist() == [1, 0, 0]
