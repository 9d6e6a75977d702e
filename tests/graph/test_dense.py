"""Matrix products take in their epilogue and are padded, and give what they gave before."""

import itertools

import numpy as np
import pytest

import minimx as mx
from minimx import autograd
from minimx.backends import cublaslt, get_device
from minimx.base.dtypes import float16, float32, float64
from minimx.contrib import amp
from minimx.execution.program import Program
from minimx.graph.passes import dense
from minimx.graph.rewrite import rewrite
from minimx.ir import Spec, trace
from minimx.ops.core.kernels import Target
from minimx.ops.core.options import DEFAULT_OPTIONS, process
from minimx.ops.primitives.dense import Dense
from minimx.ops.primitives.matmul import MatMul

from support.calling import watching_choices
from support.planning import PLANNED_GPU, block
from support.standing_in import kernels_by_definition

nn = mx.gluon.nn


@pytest.fixture(params=[None, "float16"])
def precision(request, full_precision):
    if request.param:
        amp.init(request.param)
    yield request.param
    process.update(precision=None)


def results(x):
    net = block(nn.Dense(24, "relu", flatten=False), nn.Dense(7))
    net.initialize()
    net(x)
    rng = np.random.RandomState(0)
    for param in net.collect_params().values():
        param.set_data(mx.nd.array(rng.randn(*param.shape) / 4))
    net.hybridize()
    with autograd.record():
        y = net(x)
    y.backward()
    return [y.asnumpy(), *(param.grad().asnumpy() for param in net.collect_params().values())]


def check_against_the_plain_form(precision, has_nan=False):
    x = np.random.randn(5, 3, 13)
    if has_nan:
        x[1, 2, 3] = np.nan
    together = results(mx.nd.array(x))
    with mx.without_passes("operators"):
        apart = results(mx.nd.array(x))
    for ours, theirs in zip(together, apart, strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, *[1e-2 if precision else 1e-5] * 2)


def test_bias_relu_and_the_gradients_cast_are_taken_in(precision):
    with kernels_by_definition(Dense) as ran:
        check_against_the_plain_form(precision)
    dtype = float16 if precision else float32
    weight_gradients = [(float32, False)] * 2 if precision else []
    expected = [(dtype, True), (dtype, False), *weight_gradients]
    assert [(op.dtype, op.rectifies) for op in ran] == expected


def test_a_product_that_is_read_twice_stays():
    product = mx.sym.dot(mx.sym.var("a"), mx.sym.var("b"))
    both = mx.sym.Group([product, mx.sym.broadcast_add(product, mx.sym.var("bias"))])
    with kernels_by_definition(Dense) as ran:
        both.simple_bind(mx.cpu(), a=(2, 3), b=(3, 4), bias=(4,)).forward()
    assert not ran


@pytest.mark.gpu
@pytest.mark.parametrize("has_nan", [False, True])
def test_cublaslt_runs_them(precision, has_nan):
    with mx.gpu(), watching_choices() as seen:
        check_against_the_plain_form(precision, has_nan)
    assert "cublaslt_dense" in {kernel for *_, kernel in seen}


def test_cublaslt_accepts_our_descriptors():
    pytest.importorskip("cupy", reason="needs the cu12 or cu13 extra")
    operands = [cublaslt.Operand(shape, float16) for shape in ((3, 5), (5, 7), (3, 7))]
    assert cublaslt.Product(operands, bias=True, relu=True, tf32=False)._product.pointer


def padded(op, specs):
    graph = trace(op, specs)
    return rewrite(graph, lambda node, reads: dense.pad_product(node, reads, PLANNED_GPU))


@pytest.mark.parametrize(
    "transpose_a, transpose_b", list(itertools.product([False, True], repeat=2))
)
def test_padding_aligns_every_row(transpose_a, transpose_b, monkeypatch):
    monkeypatch.setattr(dense, "_LEAST_SIZE", 1)
    monkeypatch.setattr(dense, "_LEAST_PRODUCTS", 1)
    a, b = np.random.randn(2, 5, 7).astype(float32), np.random.randn(2, 7, 3).astype(float32)
    inputs = [x.swapaxes(1, 2).copy() if t else x for x, t in ((a, transpose_a), (b, transpose_b))]
    graph = padded(MatMul(transpose_a, transpose_b), [Spec(x.shape, float32) for x in inputs])
    (product,) = (node for node in graph.nodes if isinstance(node.op, MatMul))
    assert [x.shape[-1] % 4 for x in (*product.inputs, *product.outputs)] == [0, 0, 0]
    y = np.empty((2, 5, 3), float32)
    Program(graph, Target(get_device("cpu", 0), DEFAULT_OPTIONS)).run([*inputs, y])
    np.testing.assert_allclose(y, a @ b, 1e-5, 1e-5)


@pytest.mark.parametrize(
    "op, rows, dtype, is_padded",
    [
        (MatMul(), 4096, float32, True),
        (MatMul(), 8, float32, False),
        (MatMul(exact=True), 4096, float32, False),
        (MatMul(), 4096, float64, False),
    ],
)
def test_only_large_products_on_tensor_cores_are_padded(op, rows, dtype, is_padded):
    graph = padded(op, [Spec((rows, 1001), dtype), Spec((1001, 1024), dtype)])
    assert (len(graph.nodes) > 1) == is_padded
