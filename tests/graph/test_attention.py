"""Attention as users write it becomes one node each way, and gives what it gave apart."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd
from minimx.backends import cudnn
from minimx.backends.cudnn import attention
from minimx.base.dtypes import as_dtype, float16
from minimx.contrib import amp
from minimx.ops import Call, Spec
from minimx.ops.core.options import process
from minimx.ops.cuda.attention import attention_problem
from minimx.ops.primitives.attention import Attention, AttentionGrad

from support.calling import watching_choices
from support.standing_in import kernels_by_definition

BATCH, HEADS, QUERIES, KEYS, DEPTH = 2, 3, 21, 77, 16
SCORES = BATCH * HEADS, QUERIES, KEYS


def products(F, q, k):
    return F.batch_dot(q, k, transpose_b=True)


def hidden_by(fill):
    def weights(F, q, k, mask):
        scores = products(F, q, k) / 4
        return F.softmax(
            F.where(F.broadcast_like(mask, scores), scores, F.ones_like(scores) * fill)
        )

    return weights


def hidden_where_set(F, q, k, mask):
    scores = products(F, q / 4, k)
    return F.softmax(
        F.where(F.broadcast_like(1 - mask, scores), F.zeros_like(scores) - 1e9, scores)
    )


def added_by_head(F, q, k, mask):
    scores = products(F, q, k).reshape((BATCH, HEADS, QUERIES, KEYS))
    return F.softmax(F.broadcast_add(scores, mask), temperature=4).reshape(SCORES)


def added(F, q, k, mask):
    return F.softmax(F.broadcast_add(mask, products(F, q, k) * 0.25))


def shown(*shape):
    """Some keys are shown to each query, but none to the first."""
    mask = np.random.RandomState(0).rand(*shape) < 0.7
    mask.reshape(-1, KEYS)[0] = False
    return mask.astype("float32")


def bias(*shape):
    return np.random.RandomState(0).randn(*shape).astype("float32")


# The weights, and the array that they take as a mask.
FORMS = {
    "scaled queries": (lambda F, q, k, _: F.softmax(products(F, q * 0.25, k)), bias(1)),
    "scaled scores": (lambda F, q, k, _: F.softmax(products(F, q, k) / 4), bias(1)),
    "transposed keys": (
        lambda F, q, k, _: F.softmax(F.batch_dot(q, F.swapaxes(k, 1, 2)), temperature=4),
        bias(1),
    ),
    "a bias": (added, bias(1, QUERIES, KEYS)),
    "a bias for each example": (added_by_head, bias(BATCH, 1, 1, KEYS)),
    "a bias for each head": (added_by_head, bias(1, HEADS, QUERIES, KEYS)),
    "an added mask": (added, (shown(1, QUERIES, KEYS) - 1) * 1e9),
    "an added infinity": (added, np.where(shown(1, QUERIES, KEYS), 0, -np.inf).astype("float32")),
    "where": (hidden_by(-1e4), shown(1, QUERIES, KEYS)),
    "where, by key": (hidden_by(-1e4), shown(BATCH * HEADS, 1, KEYS)),
    "where, with infinity": (hidden_by(-np.inf), shown(1, QUERIES, KEYS)),
    "where, inverted": (hidden_where_set, shown(1, QUERIES, KEYS)),
    "lengths": (
        lambda F, q, k, ends: F.softmax(products(F, q, k) / 4, ends, use_length=True),
        np.arange(BATCH * HEADS * QUERIES, dtype="float32").reshape(SCORES[:2]) % (KEYS + 2),
    ),
}


class Attend(mx.gluon.HybridBlock):
    """The cast stands for the dense layer that makes q, k and v."""

    def __init__(self, weights, dtype):
        super().__init__()
        self.weights, self.dtype = weights, dtype
        self.hybridize()

    def hybrid_forward(self, F, q, k, v, mask):
        q, k, v = (F.cast(x, self.dtype) for x in (q, k, v))
        return F.batch_dot(self.weights(F, q, k, mask), v)


def operands(mask):
    rng = np.random.RandomState(1)
    shapes = [(BATCH * HEADS, n, DEPTH) for n in (QUERIES, KEYS, KEYS)]
    return [*(mx.nd.array(rng.randn(*shape)) for shape in shapes), mx.nd.array(mask)]


def results(name, dtype="float32", order=1):
    """The output and the gradients. A mask has one only if it is a learned bias."""
    weights, mask = FORMS[name]
    inputs = operands(mask)
    varied = inputs if "bias" in name else inputs[:3]
    for x in varied:
        x.attach_grad()
    with autograd.record():
        y = Attend(weights, dtype)(*inputs)
        factors = np.random.RandomState(2).randn(*y.shape)
        factors[:, 0] *= name != "an added mask"  # whose scores are lost in that row
        loss = y * mx.nd.array(factors, dtype=y.dtype)
        if order == 2:
            loss = sum(g.square().sum() for g in autograd.grad(loss, varied, create_graph=True))
    loss.backward()
    return [y.asnumpy(), *(x.grad.asnumpy() for x in varied)]


def check_against_the_plain_form(tolerance, *arguments):
    together = results(*arguments)
    with mx.without_passes("operators"):
        apart = results(*arguments)
    for ours, theirs in zip(together, apart, strict=True):
        assert ours.dtype == theirs.dtype
        limit = tolerance * np.abs(np.nan_to_num(theirs)).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=limit)


@pytest.fixture
def ran():
    with kernels_by_definition(Attention, AttentionGrad) as operators:
        yield operators


@pytest.fixture
def mixed():
    yield amp.init
    process.update(precision=None)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_fused_and_keeps_its_results(name, ran):
    check_against_the_plain_form(1e-5, name)
    assert [type(op) for op in ran] == [Attention, AttentionGrad]


@pytest.mark.parametrize("name", FORMS)
def test_mixed_precision_is_fused_too(name, ran, mixed):
    mixed()
    check_against_the_plain_form(1e-2, name, "float16")
    assert [type(op) for op in ran] == [Attention, AttentionGrad]


@pytest.mark.parametrize("name", ["scaled scores", "a bias", "lengths"])
def test_second_derivatives_pass_through(name, ran):
    check_against_the_plain_form(1e-4, name, "float32", 2)
    assert Attention(0.25) in ran


def test_nan_in_a_key_that_no_query_is_shown_stays_hidden(ran):
    q, k, v, ends = operands(np.full(SCORES[:2], 5))
    k[:, 5:] = np.nan
    assert np.isfinite(Attend(FORMS["lengths"][0], "float32")(q, k, v, ends).asnumpy()).all()
    assert ran


def test_nan_in_a_key_reaches_only_the_queries_that_are_shown_it(ran):
    weights, mask = FORMS["where"]
    inputs = operands(mask)
    inputs[1][2, 9, 4] = np.nan
    together = Attend(weights, "float32")(*inputs).asnumpy()
    with mx.without_passes("operators"):
        apart = Attend(weights, "float32")(*inputs).asnumpy()
    assert ran and 0 < np.isnan(apart[2]).mean() < 1
    np.testing.assert_allclose(together, apart, atol=1e-5)


def read_twice(F, q, k, mask):
    scores = products(F, q, k)
    return F.softmax(F.broadcast_add(scores, scores.max(axis=1, keepdims=True)))


@pytest.mark.parametrize(
    "weights",
    [
        hidden_by(-2),
        read_twice,
        lambda F, q, k, _: F.softmax(products(F, q, k), axis=1),
        lambda F, q, k, _: F.log_softmax(products(F, q, k)),
        lambda F, q, k, _: F.softmax(products(F, q, k) * -1),
    ],
)
def test_other_forms_are_left_alone(weights, ran):
    Attend(weights, "float32")(*operands(shown(1, QUERIES, KEYS))).wait_to_read()
    assert not ran


def test_training_needs_a_kernel_for_the_gradient_too():
    with kernels_by_definition(Attention) as ran:
        results("scaled scores")
        assert not ran
        Attend(FORMS["scaled scores"][0], "float32")(*operands(bias(1)))
        assert ran == [Attention(0.25)]


@pytest.mark.parametrize(
    "added_shape, folded",
    [((2, 1, 1, 1, 9), (2, 1, 1, 9)), ((1, 1, 5, 7, 9), (1, 5, 7, 9)), ((2, 1, 5, 7, 9), None)],
)
def test_the_batch_folds_where_the_bias_allows(added_shape, folded):
    shapes = (2, 3, 5, 7, 8), (2, 3, 5, 9, 8), (2, 3, 5, 9, 8), added_shape
    call = Call(tuple(Spec(shape, float16) for shape in shapes), ())
    if folded:
        assert attention_problem(call.inputs, call).bias == folded
    else:
        with pytest.raises(mx.ops.Decline, match="does not fold"):
            attention_problem(call.inputs, call)


@pytest.mark.parametrize("describe", [attention.forward_graph, attention.backward_graph])
@pytest.mark.parametrize("added_shape", [None, (2, 1, 1, 77), (1, 3, 21, 77)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_cudnn_accepts_the_graphs(describe, added_shape, deterministic):
    pytest.importorskip("cupy", reason="needs the cu12 or cu13 extra")
    shapes = (2, 3, 21, 16), (2, 3, 77, 16), (2, 3, 77, 24), added_shape
    handle = cudnn.current_handle().pointer if mx.context.num_gpus() else None
    assert describe(attention.Problem(*shapes, as_dtype("bfloat16"), deterministic), handle).pointer


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["scaled queries", "a bias", "an added mask", "where, with infinity"]
)
def test_cudnn_runs_it(name, mixed):
    mixed()
    with mx.gpu(), watching_choices() as seen:
        check_against_the_plain_form(1e-2, name, "float16")
    assert {"cudnn_attention", "cudnn_attention_gradient"} <= {kernel for *_, kernel in seen}
