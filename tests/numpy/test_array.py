"""`mx.np.ndarray`, and the symbols that act like it."""

import copy
import pickle

import numpy as np
import pytest

import minimx as mx

VALUES = np.arange(24, dtype="float32").reshape(2, 3, 4)
BASIC_KEYS = [1, (1, -1, 2), np.s_[:, ::-2], np.s_[..., 1], np.s_[0, ..., None, 1:], (), None]


@pytest.mark.parametrize("key", [*BASIC_KEYS, VALUES > 9, np.s_[:, [2, 0], [1, 3]], False], ids=str)
def test_indexing_and_assignment(ctx, key):
    x, wanted = mx.np.array(VALUES), VALUES.copy()
    ours = mx.np.array(key) if isinstance(key, np.ndarray) else key
    assert type(x[ours]) is mx.np.ndarray
    np.testing.assert_array_equal(x[ours].asnumpy(), wanted[key], strict=True)
    x[ours] *= -2
    wanted[key] *= -2
    np.testing.assert_array_equal(x.asnumpy(), wanted)


@pytest.mark.parametrize("key", BASIC_KEYS, ids=str)
def test_indexing_of_symbols_and_compiled_functions(ctx, key):
    x = mx.np.array(VALUES)
    with mx.np_shape():
        (found,) = mx.sym.var("x").as_np_ndarray()[key].eval(x=x.as_nd_ndarray())
    np.testing.assert_array_equal(found.asnumpy(), VALUES[key], strict=True)
    found = mx.compile(lambda x: (x.copy().detach().reshape(2, 3, -1) + 1)[key])(x)
    assert type(found) is mx.np.ndarray
    np.testing.assert_array_equal(found.asnumpy(), VALUES[key] + 1, strict=True)


def test_assignment_through_a_mask_as_an_operator(ctx):
    assign = mx.np._internal.boolean_mask_assign_tensor
    x, mask = mx.np.zeros((2, 3)), mx.np.array([1, 0, 1], bool)
    found = assign(x, mask, mx.np.array([4, 5]), start_axis=1)
    assert found.tolist() == [[4, 0, 5]] * 2
    with pytest.raises(mx.MXNetError, match="does not select 3"):
        assign(x, mask, mx.np.ones(3), start_axis=1).asnumpy()


def test_printing():
    assert repr(mx.np.array([[1.5], [2]])) == "array([[1.5],\n       [2. ]])"
    assert repr(mx.np.array(3, "int64")) == "array(3, dtype=int64)"
    assert repr(mx.np.zeros((0, 3), "int32")) == "array([], shape=(0, 3), dtype=int32)"
    assert repr(mx.np.ones(1) > 0) == "array([ True])"
    assert f"{mx.np.array(0.25):.1%} {mx.np.arange(2)}" == "25.0% [0. 1.]"


def test_what_comes_of_an_array_is_of_its_kind(ctx):
    x = mx.np.arange(4)
    x.attach_grad()
    with mx.autograd.record():
        y = x.copy().as_in_ctx(mx.cpu()).as_nd_ndarray().square().as_np_ndarray().reshape(2, 2).T
    y.backward()
    assert x.grad.tolist() == [0, 2, 4, 6]
    others = x.grad, x.detach(), x.astype(int), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), *x
    assert {type(other) for other in others} == {mx.np.ndarray}
    assert mx.np.shares_memory(x, x[1:]) and not mx.np.shares_memory(x, x.reshape(2, 2))
    assert not mx.np.shares_memory(x[:2], x[2:])
    assert "abc"[x.argmin()] == "a"


@pytest.mark.parametrize(
    "mix",
    [
        lambda a, b: a + b,
        lambda a, b: b * a,
        lambda a, b: mx.np.sum(b),
        lambda a, b: mx.np.concatenate([a, b]),
        lambda a, b: mx.nd.relu(a),
        lambda a, b: mx.nd.maximum(b, a),
        lambda a, b: b.__iadd__(a),
        lambda a, b: mx.sym.relu(mx.sym.np.ones(2)),
    ],
)
def test_the_two_kinds_do_not_mix(mix):
    with pytest.raises(TypeError, match=r"as_n._ndarray.*as_n._ndarray"):
        mix(mx.np.ones(2), mx.nd.ones(2))


def test_numpy_calls_our_functions(ctx):
    x, host = mx.np.arange(3), np.ones(3, "float32")
    x.attach_grad()
    with mx.autograd.record():
        y = np.sum(np.concatenate([np.square(x), host * x, np.float32(2) * x]))
    y.backward()
    assert x.grad.tolist() == [3, 5, 7]
    host += x
    assert (type(host), host.tolist()) == (np.ndarray, [1, 2, 3])


def test_numpy_does_not_compute_in_silence(ctx):
    x = mx.np.arange(3)
    with pytest.warns(RuntimeWarning, match="on the host"):
        assert np.add.accumulate(x).tolist() == [0, 1, 3]
    with mx.autograd.record(), pytest.raises(ValueError, match="lose the gradient"):
        np.add.accumulate(x)
    with pytest.raises(ValueError, match="writes to a copy"):
        np.putmask(x, x > 0, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: True & (x > 0),
        lambda xp, x: (x > 0) | False,
        lambda xp, x: xp.where(x > 0, False, True),
    ],
)
@pytest.mark.parametrize("hybridize", [False, True])
def test_true_and_false_keep_a_mask_boolean(ctx, function, hybridize):
    block = mx.gluon.nn.HybridLambda(lambda F, x: function(F.np, x))
    block.hybridize(hybridize)
    values = np.array([1, -2, 3], "float32")
    np.testing.assert_array_equal(
        block(mx.np.array(values)).asnumpy(), function(np, values), strict=True
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: x + [1, 2],  # noqa: RUF005
        lambda xp, x: (x > 2) & [True, True],
        lambda xp, x: xp.isin(x, [2**24 + 1]),
        lambda xp, x: xp.digitize(x, [0, 2**24 + 2, 2**24 + 3]),
        lambda xp, x: xp.where([True, False], x, [5, 6]),
        lambda xp, x: xp.dot(x, [1, 2]),
        lambda xp, x: xp.outer([1, 2], x),
        lambda xp, x: x.astype("float64") * [0.1, 0.2],
    ],
)
def test_a_list_beside_an_array_loses_no_digits(ctx, function):
    values = np.array([2**24 + 1, 2], "int64")
    found = function(mx.np, mx.np.array(values))
    np.testing.assert_array_equal(found.asnumpy(), function(np, values), strict=True)


def test_a_list_of_fractions_does_not_widen_an_array(ctx):
    assert (mx.np.ones(1, "float16") * [0.5]).dtype == np.float16
    assert (mx.np.ones(1, "int32") * [0.5]).dtype == np.float32
