"""Sparse arrays against NumPy. The conformance suite `sparse` holds them to MXNet."""

import itertools
import pickle
import struct
import warnings

import numpy as np
import pytest
import scipy.sparse

import minimx as mx
from minimx import nd
from minimx.base import errors
from minimx.ndarray.sparse import csr_matrix, kernels, row_sparse_array

STYPES = ("csr", "row_sparse")
HUGE = 10**6, 10**9
pytestmark = pytest.mark.filterwarnings("ignore:.*is made dense")


def draw(*shape, dtype="float32"):
    is_kept = (np.random.rand(*shape) < 0.6) & (
        np.random.rand(shape[0], *[1] * len(shape[1:])) < 0.8
    )
    return (np.random.randint(1, 5, shape) * is_kept).astype(dtype)


def stored(values, stype):
    return nd.array(values, dtype=values.dtype).tostype(stype)


def assert_is(array, expected, stype):
    assert (array.stype, array.shape) == (stype, np.shape(expected))
    np.testing.assert_allclose(array.asnumpy(), expected, rtol=1e-6)


@pytest.fixture
def unwarned(monkeypatch):
    monkeypatch.setattr(errors, "_warned", set())


@pytest.mark.parametrize("shape", [(6, 4), (0, 3), (3, 0), (1, 1)])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int64"])
def test_every_conversion_and_copy_keeps_the_elements(ctx, shape, dtype, tmp_path):
    values = draw(*shape, dtype=dtype)
    for first, second in itertools.product(("default", *STYPES), STYPES):
        array = stored(values, first).tostype(second)
        nd.save(tmp_path / "x", [array])
        for copy in array, pickle.loads(pickle.dumps(array)), nd.load(tmp_path / "x")[0]:
            assert_is(copy, values, second)
            assert copy.dtype == values.dtype
        assert_is(array + array, 2 * values, second)
        assert_is(array.tostype("default"), values, "default")


def test_columns_may_be_unsorted_and_an_element_given_twice_is_summed(ctx):
    x = csr_matrix(([1, 2, 3], [2, 0, 1], [0, 2, 3]))
    values = np.array([[2, 0, 1], [0, 3, 0]])
    assert x.indices.asnumpy().tolist() == [2, 0, 1]
    assert_is(x * x, values**2, "csr")
    assert_is(x[:, 1:], values[:, 1:], "csr")
    assert_is(csr_matrix(([1, 2], [1, 1], [0, 2])).square(), [[0, 9]], "csr")
    assert_is(csr_matrix(([1, 2, 4], ([1, 0, 1], [0, 1, 0]))), [[0, 2], [5, 0]], "csr")
    assert_is(row_sparse_array(([[1], [2]], [2, 0])), [[2], [0], [1]], "row_sparse")
    assert_is(nd.array(scipy.sparse.coo_matrix(values)), values, "csr")
    assert (x.asscipy().toarray() == values).all()


@pytest.mark.parametrize(
    ("make", "parts", "cause"),
    [
        (csr_matrix, ([1], [3], [0, 1, 1]), "indices has 3, .* from 0 to 2"),
        (csr_matrix, ([1], [-1], [0, 1, 1]), "indices has -1"),
        (csr_matrix, ([1], [0.5], [0, 1, 1]), "indices has 0.5"),
        (csr_matrix, ([1], [0], [0, 1]), "indptr has 2 items"),
        (csr_matrix, ([1], [0], [0, 2, 1]), "indptr must rise"),
        (csr_matrix, ([1], [0], [1, 1, 1]), "indptr must rise"),
        (csr_matrix, ([1, 2], [0], [0, 1, 1]), "there are 1 indices"),
        (csr_matrix, ([1], ([2], [0])), "row has 2"),
        (row_sparse_array, ([[1, 2, 3]], [2]), "indices has 2"),
        (row_sparse_array, ([[1, 2]], [0]), r"must have \(1, 3\)"),
        (row_sparse_array, ([[1, 2, 3]] * 2, [1, 1]), "a row twice"),
    ],
)
def test_parts_that_do_not_fit_are_refused(make, parts, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        make(parts, shape=(2, 3))


@pytest.mark.parametrize("stype", STYPES)
def test_a_damaged_file_is_refused(stype, tmp_path):
    nd.save(tmp_path / "x", nd.eye(3).tostype(stype))
    whole = (tmp_path / "x").read_bytes()
    with pytest.raises(mx.MXNetError, match="array 0 is damaged: indices has 7"):
        nd.load_frombuffer(whole[:-16] + struct.pack("<q", 7) + whole[-8:])
    for length in range(0, len(whole), 5):
        with pytest.raises(mx.MXNetError, match="cannot load"):
            nd.load_frombuffer(whole[:length])


@pytest.mark.parametrize("stypes", [("csr", "default"), ("default", "csr"), ("csr", "row_sparse")])
@pytest.mark.parametrize("flips", list(itertools.product((False, True), repeat=2)))
@pytest.mark.parametrize("uses_scipy", [False, True])
def test_dot_and_both_its_gradients(ctx, stypes, flips, uses_scipy, monkeypatch):
    if not uses_scipy:  # as on a GPU
        monkeypatch.setattr(kernels, "_suits_scipy", lambda *_: False)
        monkeypatch.setattr(kernels, "_MOST_GATHERED", 16)
    a, b, dy = draw(5, 7), draw(7, 3), draw(5, 3)

    def flipped(pair):
        return [x.T if flip else x for x, flip in zip(pair, flips)]

    inputs = list(map(stored, flipped([a, b]), stypes))
    for array in inputs:
        array.attach_grad()
    with mx.autograd.record():
        y = nd.dot(*inputs, *flips)
    y.backward(nd.array(dy))
    np.testing.assert_equal(y.asnumpy(), a @ b)
    for array, expected in zip(inputs, flipped([dy @ b.T, a.T @ dy])):
        assert_is(array.grad, expected, array.stype)


def test_dot_with_a_vector_and_in_integers(ctx):
    a, v = draw(4, 6), draw(6)
    x, vector = stored(a, "csr"), nd.array(v)
    for array in x, vector:
        array.attach_grad(stype="default")
    with mx.autograd.record():
        y = nd.dot(x, vector)
    y.backward()
    assert_is(y, a @ v, "default")
    assert_is(x.grad, np.tile(v, (4, 1)), "default")
    assert_is(vector.grad, a.sum(0), "default")
    large = np.array([[2**60 + 1, 0, 1]])
    assert nd.dot(stored(large, "csr"), nd.ones((3, 1), dtype="int64")).asscalar() == 2**60 + 2


@pytest.mark.parametrize("stype", STYPES)
def test_a_result_is_sparse_only_if_zeros_stay(ctx, stype):
    values = draw(5, 4)
    x = stored(values, stype)
    assert_is(x.clip(1, 2), values.clip(1, 2), "default")
    assert_is(x * np.nan, values * np.nan, "default")
    assert_is(nd.multiply(2, x), 2 * values, stype)
    assert_is(nd.ones(4) * x, values, stype)
    assert_is(x.sum(axis=1, exclude=True), values.sum(0), "default")
    assert_is(x.norm(1), [values.sum()], "default")
    alias = x.detach()
    x *= 2
    x += 1
    assert_is(alias, 2 * values + 1, stype)
    nd.random.uniform(1, 1, out=x)
    assert_is(alias, np.ones((5, 4)), stype)


def test_gradients_pass_through_sparse_results(ctx):
    values = draw(5, 4)
    x = nd.array(values)
    x.attach_grad()
    with mx.autograd.record():
        y = (x.tostype("csr")[1:4].square() * 2).astype("float64").sum()
    y.backward()
    assert_is(x.grad, 4 * values * np.array([[0], [1], [1], [1], [0]]), "default")


def test_rows_of_a_matrix(ctx):
    values = draw(6, 5)
    x = stored(values, "csr")
    for key in np.s_[4:1:-1, 2:2, [5, -6, 5], (slice(1, 9), slice(None, None, -2))]:
        assert_is(x[key], values[key], "csr")
    assert_is(nd.concat(x, x, dim=1), np.hstack([values] * 2), "csr")
    with pytest.raises(IndexError, match="index 6 is out of range"):
        x[6]
    with pytest.raises(mx.MXNetError, match="assigned as a whole"):
        x[0] = 1


def test_a_dense_operator_warns_once(ctx, unwarned):
    x = nd.eye(3).tostype("csr")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_is(nd.max(x, axis=0), [1, 1, 1], "default")
            nd.dot(x * 2, nd.ones((3, 1)))
    assert [str(w.message) for w in caught] == [
        "max has no sparse form here, so a csr array is made dense"
    ]


def test_what_cannot_be_dense_works_sparsely_and_says_so_otherwise(ctx):
    x = csr_matrix(([3, 4], ([0, HUGE[0] - 1], [HUGE[1] - 1, 5])), HUGE)
    assert (x + x).norm().asscalar() == 10
    assert nd.dot(x, nd.ones((HUGE[0], 1)), True).indices.asnumpy().tolist() == [5, HUGE[1] - 1]
    for use in x.asnumpy, x.exp, lambda: x + 1:
        with pytest.raises(mx.MXNetError, match="GiB when dense"):
            use()


def test_iterators_give_sparse_batches(tmp_path):
    path, values = tmp_path / "x.libsvm", draw(5, 4)
    rows = (" ".join(f"{at}:{x}" for at, x in enumerate(row) if x) for row in values)
    text = "".join(f"{label} qid:1\t{row} # a note\r\n\r\n" for label, row in enumerate(rows))
    path.write_text(text, "utf-8-sig")
    from_file = mx.io.LibSVMIter(data_libsvm=path, data_shape=(4,), batch_size=2)
    for batches in from_file, mx.io.NDArrayIter(scipy.sparse.csr_matrix(values), np.arange(5), 2):
        for batch, samples in zip(batches, ([0, 1], [2, 3], [4, 0]), strict=True):
            assert_is(batch.data[0], values[samples], "csr")
            assert_is(batch.label[0], samples, "default")
    options = {"data_shape": 4, "label_shape": 4, "num_parts": 2, "part_index": 1, "batch_size": 1}
    batch = mx.io.LibSVMIter(data_libsvm=path, label_libsvm=path, **options).next()
    assert_is(batch.label[0], batch.data[0].asnumpy(), "csr")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 4:1", "it has column 4, .* count from 0"),
        ("1 -1:1", "'-1:1' is not column:value"),
        ("1 2:", "'2:' is not column:value"),
        ("1 2:0,5", "the value '0,5' is not a number"),
        ("1 2:1e99", "the value 1e99 is too large"),
        ("1 2:1 2:3", "it has a column twice"),
        ("cat 2:1", "the label 'cat' is not a number"),
        ("0:1 2:1", "it starts with '0:1'"),
    ],
)
def test_a_fault_in_a_libsvm_file_names_its_line(line, cause, tmp_path):
    (tmp_path / "x").write_text(f"1 0:1\n\n{line}\n")
    with pytest.raises(mx.MXNetError, match=f"x, line 3: {cause}"):
        mx.io.LibSVMIter(data_libsvm=tmp_path / "x", data_shape=(4,), batch_size=1)


@pytest.mark.parametrize("count", [1, 16, 41])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_rows_that_repeat_are_summed(ctx, count, dtype):
    rows, table = np.random.randint(3, 12, count), nd.ones((12, 2), dtype=dtype)
    table.attach_grad(stype="row_sparse")
    with mx.autograd.record():
        y = nd.Embedding(nd.array(rows), table, 12, 2, sparse_grad=True)
    y.backward()
    assert table.grad.indices.asnumpy().tolist() == np.unique(rows).tolist()
    assert_is(table.grad, np.bincount(rows, minlength=12)[:, None] * [1, 1], "row_sparse")
