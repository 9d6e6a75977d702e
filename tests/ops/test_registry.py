"""Adding operators and kernels from outside the package."""

from typing import Literal

import numpy as np
import pytest

import minimx as mx
from minimx import nd
from minimx.ops import Operator, Plan, Scalar, Value, composite, implement, operator, require
from minimx.ops.core import kernels as plan


@operator("TestScale", "test_scale")
class Scale(Operator):
    """Multiplies each channel by a weight, and all by a factor."""

    factor: float = 1.0

    def input_shapes(self, data):
        return {"weight": data[-1:]}

    def infer(self, data, weight):
        return data

    def reference(self, xp, data, weight):
        return data * weight * self.factor

    def gradient(self, dy, y, data, weight):
        return self(dy, weight), (dy * data).sum(0) * self.factor


@composite("_contrib_test_shift")
def shift(data: Value, *, by: Scalar = 1.0, way: Literal["up", "down"] = "up") -> Value:
    return data + by if way == "up" else data - by


@pytest.fixture(autouse=True)
def kernel_lists_restored():
    for device in ("cpu", "gpu"):
        mx.ops.kernels_of("relu", device)
    before = {key: list(kernels) for key, kernels in plan._lists.items()}
    yield
    plan._lists.clear()
    plan._lists.update(before)
    mx.base.cache.clear_caches()


def test_a_new_operator_works_imperatively_and_under_autograd(ctx):
    x, w = mx.nd.array([[1, 2], [3, 4]]), mx.nd.array([10, 100])
    w.attach_grad()
    with mx.autograd.record():
        y = mx.nd.test_scale(x, w, factor=2)
    y.backward()
    assert y.asnumpy().tolist() == [[20, 400], [60, 800]]
    assert w.grad.asnumpy().tolist() == [8, 12]


def test_a_new_operator_works_in_symbols_and_json(ctx):
    net = mx.sym.contrib.test_shift(
        mx.sym.TestScale(mx.sym.var("x"), factor=3, name="s"), 5, "down"
    )
    executor = mx.sym.load_json(net.tojson()).simple_bind(ctx, x=(1, 2))
    for _ in range(3):
        (y,) = executor.forward(True, x=np.array([[1, 2]]), s_weight=np.array([2, 4]))
        executor.backward()
    assert y.asnumpy().tolist() == [[1, 19]]
    assert executor.grad_dict["x"].asnumpy().tolist() == [[6, 12]]


def test_a_scalar_parameter_does_not_trace_again():
    x = mx.nd.ones(2)
    mx.nd.contrib.test_shift(x, by=0.5)
    known = len(mx.imperative.dispatch._traced_calls)
    assert mx.nd.contrib.test_shift(x, by=7).asnumpy().tolist() == [8, 8]
    assert len(mx.imperative.dispatch._traced_calls) == known


@pytest.mark.parametrize("name", ["TestScale", "FullyConnected"])
def test_one_more_kernel_is_asked_first_and_may_decline(name, ctx):
    """It gives a wrong result on purpose, so that its use shows."""

    def sevens(op, call):
        require(call.inputs[0].shape[0] == 1, "only for one sample")
        return Plan(lambda *buffers: buffers[-1].fill(7))

    options = {"num_hidden": 2, "no_bias": True} if name == "FullyConnected" else {}
    net = getattr(mx.sym, name)(mx.sym.var("x"), name="layer", **options)
    implement(name, ctx.device_type, sevens)
    for batch, value in ((1, 7), (3, 0)):
        executor = net.simple_bind(ctx, x=(batch, 2))
        assert (executor.forward(True, x=np.ones((batch, 2)))[0].asnumpy() == value).all()
        assert (getattr(mx.nd, name)(*executor.arg_arrays, **options).asnumpy() == value).all()
        executor.backward()
        assert (executor.grad_dict["layer_weight"].asnumpy() == batch).all()
    declined = [pair for row in mx.explain(executor).rows for pair in row.declined]
    assert ("sevens", "only for one sample") in declined


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(mx.MXNetError, match="already an operator relu"):
        composite("relu")(lambda data: data)


def test_a_missing_gradient_is_named():
    @operator("TestOpaque")
    class Opaque(Operator):
        def infer(self, data):
            return data

        def reference(self, xp, data):
            return data

    x = mx.nd.ones(2)
    x.attach_grad()
    with pytest.raises(mx.MXNetError, match="TestOpaque has no gradient"), mx.autograd.record():
        mx.nd.TestOpaque(x)


def test_misspellings_get_a_suggestion():
    with pytest.raises(mx.MXNetError, match="did you mean 'Convolution'"):
        mx.nd.Convolutoin  # noqa: B018
    with pytest.raises(mx.MXNetError, match="did you mean 'num_hidden'"):
        mx.sym.FullyConnected(mx.sym.var("x"), num_hiden=3)
    assert not hasattr(mx.sym, "Convolutoin")


def test_an_operator_without_parameters_passes_over_what_cannot_matter():
    x = mx.nd.array([1.25, 2.75])
    assert mx.nd.broadcast_mul(x, x * 0 + 4, axis=-1).asnumpy().tolist() == [5, 11]
    assert np.round(x).asnumpy().tolist() == [1, 3]
    with pytest.raises(mx.MXNetError, match="no parameter 'decimals'"):
        np.round(x, 1)


def test_the_method_broadcast_like_adds_axes_in_front():
    x, other = mx.nd.array([1, 2]), mx.nd.zeros((3, 2))
    assert x.broadcast_like(other).asnumpy().tolist() == [[1, 2]] * 3
    assert x[:1].broadcast_like(other, lhs_axes=(0,), rhs_axes=(0,)).shape == (3,)


def test_an_input_of_the_wrong_kind_is_refused():
    with pytest.raises(mx.MXNetError, match="relu: an input must be NDArray, not ndarray"):
        mx.nd.relu(np.ones(2))
    with pytest.raises(mx.MXNetError, match="rhs is float64, but must be float32"):
        mx.nd.ones(2) + mx.nd.ones(2, dtype="float64")
    with pytest.raises(mx.MXNetError, match=r"on cpu\(0\) and cpu\(1\)"):
        mx.nd.ones(2) + mx.nd.ones(2, mx.cpu(1))


def test_a_refused_call_writes_nothing():
    out = mx.nd.ones(3)
    with pytest.raises(mx.MXNetError, match=r"out is float32\[3\]"):
        mx.nd.relu(mx.nd.zeros(2), out=out)
    assert out.asnumpy().tolist() == [1, 1, 1]


def test_an_array_as_an_attribute_is_read_at_each_call():
    x, most = nd.arange(5), nd.array([2])
    assert nd.clip(x, a_min=0, a_max=most).max() == 2
    most[:] = 3
    assert nd.clip(x, a_min=0, a_max=most).max() == 3


def test_attributes_may_be_numpy_arrays_without_axes():
    assert nd.sum(nd.ones((2, 3)), axis=np.array(1)).shape == (2,)
    clipped = mx.sym.clip(mx.sym.var("x"), np.array(0.0), np.array(2.0))
    assert clipped.eval(x=nd.arange(5))[0].max() == 2


def test_split_v2_takes_its_array_by_name():
    assert len(nd.split_v2(ary=nd.ones(4), indices_or_sections=2)) == 2
    assert len(mx.sym.split_v2(ary=mx.sym.var("x"), indices_or_sections=2)) == 2
