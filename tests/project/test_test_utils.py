"""`mx.test_utils` accepts what is right and refuses what is wrong."""

import bz2
import gzip
import os
import struct
import sys
import zipfile

import numpy as np
import pytest

import minimx as mx
from minimx import test_utils as utils

A, B = np.array([[1.0, -2], [3, 4]]), np.array([[5.0, 6], [7, 8]])
PRODUCT = mx.sym.var("a") * mx.sym.var("b")


def test_forward():
    assert utils.same(utils.simple_forward(PRODUCT, a=A, b=B), A * B)
    utils.check_symbolic_forward(PRODUCT, [A, B], [A * B])
    with pytest.raises(AssertionError, match="output"):
        utils.check_symbolic_forward(PRODUCT, {"a": A, "b": B}, [A + B])


def test_backward():
    utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, A * A])
    utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, B], grad_req={"a": "add"})
    with pytest.raises(AssertionError, match="gradient of b"):
        utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, B])


def test_numeric_gradient():
    blocked = mx.sym.var("a") * mx.sym.BlockGrad(mx.sym.var("b"))
    utils.check_numeric_gradient(blocked, [A, B], grad_nodes=["a"])
    with pytest.raises(AssertionError, match="b and its finite differences"):
        utils.check_numeric_gradient(blocked, [A, B])


def test_samples():
    shape = utils.rand_shape_nd(4, 3)
    assert len(shape) == 4 and set(shape) <= {1, 2, 3}
    array = utils.rand_ndarray(shape, dtype="float64")
    assert (array.shape, array.dtype) == (shape, np.float64)
    utils.assert_exception(utils.rand_ndarray, mx.MXNetError, shape, "coo")


def test_expectations_may_stop_early_but_not_run_over():
    utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B])
    with pytest.raises(ValueError, match="3 values"):
        utils.check_symbolic_backward(PRODUCT, [A, B], [A], [A * B, A * A, A])


def test_an_ndarray_keeps_its_dtype():
    large = mx.nd.array([2**24 + 1], dtype="int32")
    utils.check_symbolic_forward(mx.sym.var("a") + 0, [large], [large])


def test_numeric_grad_of_an_executor():
    executor = PRODUCT.simple_bind(mx.cpu(), a=A.shape)
    slopes = utils.numeric_grad(executor, {"a": A, "b": B}, eps=0.25)
    utils.assert_almost_equal([slopes["a"], slopes["b"]], [B, A])


def test_the_less_precise_dtype_sets_the_tolerance():
    utils.assert_almost_equal(A + 1e-4, A.astype("float32"))
    utils.assert_almost_equal(A + 0.5, A, atol={np.dtype("float64"): 1})
    for a, b in [(A + 1e-4, A), (np.array([10**6]), np.array([10**6 + 1]))]:
        utils.assert_exception(utils.assert_almost_equal, AssertionError, a, b)
    with pytest.raises(AssertionError, match="shapes"):
        utils.assert_almost_equal(np.ones(2), np.ones((2, 2)), use_broadcast=False)


def test_almost_equal_is_as_strict_for_every_dtype():
    for dtype in (np.float16, np.float32, np.float64):
        assert not utils.almost_equal(dtype(1e-4), dtype(0))
        assert utils.almost_equal(dtype(1e-4), dtype(0), atol=1e-3)


def test_some_elements_may_be_excused():
    utils.assert_almost_equal_ignore_nan([np.nan, 1, 2], [0, 1, np.nan])
    utils.assert_almost_equal_with_err([1, 2, 3, 0], [1, 2, 3, 4], etol=0.25)
    with pytest.raises(AssertionError):
        utils.assert_almost_equal_ignore_nan([np.nan, 1], [0, 2])
    with pytest.raises(AssertionError):
        utils.assert_almost_equal_with_err([1, 2, 0, 0], [1, 2, 3, 4], etol=0.25)


def test_same_array():
    x = mx.nd.zeros((2, 3))
    assert utils.same_array(x, x.detach()) and utils.same_array(x[1], x[1])
    assert not utils.same_array(x, x.copy()) and not utils.same_array(x[0], x[1])


@pytest.mark.parametrize("axis", [None, -1, (0, 2)])
def test_np_reduce(axis):
    values = np.arange(24).reshape(2, 3, 4)
    assert utils.same(utils.np_reduce(values, axis, True, np.sum), values.sum(axis, keepdims=True))


def test_consistency():
    a = mx.sym.var("a")
    bindings = [{"ctx": mx.cpu(), "a": (2, 3), "type_dict": {"a": t}} for t in ("float16", "f8")]
    square = mx.sym.square(a, name="y")
    truth = utils.check_consistency(square, bindings, arg_params={"a": 2})
    assert (truth["y_output"].dtype, truth["a"].asnumpy().max()) == (np.float64, 16)
    half_blocked = mx.sym.elemwise_mul(a, mx.sym.BlockGrad(a), name="y")
    utils.check_consistency([square, half_blocked], bindings, grad_req="null")
    with pytest.raises(AssertionError, match="a of binding 0"):
        utils.check_consistency([square, half_blocked], bindings, arg_params={"a": 2})


def test_compare_optimizer():
    def sgd(momentum):
        return mx.optimizer.SGD(learning_rate=0.5, momentum=momentum)

    utils.compare_optimizer(sgd(0.9), sgd(0.9), [(2, 3), (4,)], "float32", ntensors=2)
    with pytest.raises(AssertionError):
        utils.compare_optimizer(sgd(0.9), mx.optimizer.NAG(momentum=0.9), (2, 3), "float32")


def test_environment_is_restored_after_an_error(monkeypatch):
    monkeypatch.setenv("MINIMX_OLD", "1")
    with pytest.raises(KeyError), utils.environment({"MINIMX_OLD": None, "MINIMX_NEW": "2"}):
        assert mx.util.getenv("MINIMX_NEW") == "2"
        os.environ["MINIMX_OLD"]
    assert (mx.util.getenv("MINIMX_OLD"), mx.util.getenv("MINIMX_NEW")) == ("1", None)


def test_retry_and_discard_stderr(capsys):
    def third_time_lucky(calls):
        calls.append(print("trying", file=sys.stderr))
        assert len(calls) == 3

    with utils.discard_stderr():
        utils.retry(3)(third_time_lucky)([])
        utils.assert_exception(utils.retry(2)(third_time_lucky), AssertionError, [])
    assert capsys.readouterr().err == ""


def test_a_default_context_lasts_until_its_scope_ends():
    with mx.cpu(1):
        utils.set_default_context(mx.cpu(2))
        assert mx.nd.ones(1).context == utils.default_context() == mx.cpu(2)
    assert mx.current_context() == mx.cpu()


def test_dummy_iter_repeats_one_batch():
    batches = utils.DummyIter(mx.io.NDArrayIter(A, batch_size=2))
    assert next(batches) is next(batches) and batches.provide_data[0].shape == A.shape


def test_mnist_is_unpacked(tmp_path):
    images, labels = struct.pack(">4i", 0x803, 1, 1, 1) + b"7", struct.pack(">2ib", 0x801, 1, 3)
    for stem in ("train", "t10k"):
        (tmp_path / f"{stem}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{stem}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    utils.get_mnist_ubyte(tmp_path)
    assert (tmp_path / "t10k-images-idx3-ubyte").read_bytes() == images


def test_bulk_size_and_features():
    with mx.engine.bulk(8):
        assert mx.engine.set_bulk_size(4) == 8
    assert mx.engine.set_bulk_size(0) == 0
    features = mx.runtime.Features()
    assert features.is_enabled("cuda") == bool(mx.context.num_gpus())
    assert features["TENSORRT"] in mx.runtime.feature_list() and not features["TENSORRT"].enabled
    with pytest.raises(RuntimeError, match="did you mean 'CUDNN'"):
        features.is_enabled("cudn")


def test_random_sparse_arrays():
    matrix, (indptr, *_) = utils.rand_sparse_ndarray((4, 10), "csr", 0.3, distribution="powerlaw")
    assert np.diff(indptr.asnumpy()).tolist() == [1, 2, 4, 5]
    assert np.count_nonzero(matrix.asnumpy()) == 12
    rows = utils.create_sparse_array_zd((3, 1), "row_sparse", 1, 2, [1], modifier_func=np.negative)
    assert rows.asnumpy().ravel().tolist() == [0, -2, 0]


def test_checks_of_a_generator():
    buckets, probs = utils.gen_buckets_probs_with_ppf(lambda share: share, 4)
    assert len(utils.verify_generator(np.random.rand, buckets, probs, 1000)) == 5
    with pytest.raises(AssertionError, match="do not fit"):
        utils.verify_generator(lambda count: np.random.rand(count) ** 2, buckets, probs, 1000)
    assert utils.chi_square_check(lambda count: np.arange(count) % 2, [0, 1], [0.5] * 2, 10)[0] == 1
    assert [utils.mean_check(np.random.randn, mean, 1, 1000) for mean in (0, 1)] == [True, False]
    assert [utils.var_check(np.random.randn, sigma, 1000) for sigma in (1, 2)] == [True, False]


def test_structure_and_speed():
    assert utils.same_symbol_structure(PRODUCT, mx.sym.var("c") * mx.sym.var("d"))
    assert not utils.same_symbol_structure(PRODUCT, mx.sym.var("a") + mx.sym.var("b"))
    assert isinstance(utils.check_speed(PRODUCT, {"a": A, "b": B}, N=1), float)


def test_packed_data_sets_are_unpacked(tmp_path, monkeypatch):
    def download(url, name, folder):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("a.txt", "zipped")
        if name.endswith("bz2"):
            (folder / name).write_bytes(bz2.compress(b"packed"))
        return folder / name

    monkeypatch.setattr(utils.data, "download", download)
    utils.get_zip_data(tmp_path, "", "a.zip")
    utils.get_bz2_data(tmp_path, "b.txt", "", "b.bz2")
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["zipped", "packed"]


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 1), (1, 1, 4), ()])
def test_a_collapsed_sum_is_the_gradient_of_broadcasting(shape):
    head, x = np.random.rand(2, 3, 4), mx.np.ones(shape)
    x.attach_grad()
    with mx.autograd.record():
        y = x * mx.np.array(head, "float32")
    y.backward()
    np.testing.assert_allclose(mx.test_utils.collapse_sum_like(head, shape), x.grad.asnumpy(), 1e-5)


def test_matrices_have_the_structure_that_their_names_promise():
    utils = mx.test_utils
    assert utils.create_2d_tensor(2, 3).asnumpy().tolist() == [[0, 0, 0], [1, 1, 1]]
    assert utils.get_identity_mat_batch(2).asnumpy().tolist() == [[[1, 0], [0, 1]]] * 2
    q = utils.new_orthonormal_matrix_2d(4)
    np.testing.assert_allclose(q @ q.T, utils.get_identity_mat(4).asnumpy(), atol=1e-12)
    symmetric = utils.new_sym_matrix_with_real_eigvals_nd((2, 4, 4))
    np.testing.assert_allclose(symmetric, symmetric.swapaxes(1, 2), atol=1e-12)
    general = utils.new_matrix_with_real_eigvals_nd((3, 2, 4, 4))
    assert not np.linalg.eigvals(general).imag.any()
    assert not np.allclose(general, general.swapaxes(2, 3))
    assert utils.rand_coord_2d(2**40, 2**40 + 1, 5, 6) == (2**40, 5)
