"""The tests that every entry in the table of operator cases goes through."""

import contextlib

import numpy as np
import pytest

import minimx as mx
from minimx.ops.core import docs, kernels as plan
from tools.generate import built_in

from cases import CASES
from cases.kit import Draw
from conftest import HAS_ONEDNN
from support.calling import (
    SAMPLES,
    TYPED_SAMPLES,
    assert_close,
    compiled,
    eager,
    forward,
    inputs_of,
    label,
    listed,
    seeds_for,
    watching_choices,
)
from support.loops import with_the_gpus_rewrites
from support.planning import MADE_BY_PASSES

OPERATORS = set(built_in().values())
ERRORS = [(case.name, error) for case in CASES for error in case.errors]
each_sample = pytest.mark.parametrize(("name", "sample"), SAMPLES, ids=label)
each_typed_sample = pytest.mark.parametrize(("name", "sample", "dtype"), TYPED_SAMPLES, ids=label)


@pytest.fixture(autouse=True, scope="module")
def without_tf32():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MXNET_CUDA_ALLOW_TENSOR_CORE", "0")
        mx.base.cache.clear_caches()
        yield
    mx.base.cache.clear_caches()


def test_every_operator_has_an_entry():
    covered = {mx.ops.lookup(case.name) for case in CASES if case.samples}
    assert sorted(cls.name for cls in OPERATORS - covered) == []


def test_every_operator_is_documented():
    assert [cls.name for cls in OPERATORS if not docs.summary(cls)] == []
    bare = [(c.name, n) for c in OPERATORS for n, text in docs.explanations(c).items() if not text]
    assert bare == []


@each_typed_sample
def test_results_are_right_and_repeat_on_the_cached_plan(name, sample, dtype, ctx):
    values = inputs_of(name, sample, dtype)
    first = eager(name, sample, values)
    assert_close(eager(name, sample, values), first, dtype)
    if sample.expect:
        expected = listed(sample.expect(*(x.astype(float) for x in values)))
        assert_close(first[: len(expected)], expected, dtype)
    if ctx.device_type == "gpu":
        with mx.cpu():
            assert_close(first, eager(name, sample, values), dtype)


@each_typed_sample
def test_compiled_agrees_with_eager(name, sample, dtype, ctx):
    values = inputs_of(name, sample, dtype)
    assert_close(compiled(name, sample, values), eager(name, sample, values), dtype)


@each_typed_sample
def test_the_gpus_rewrites_agree_with_eager(name, sample, dtype):
    values = inputs_of(name, sample, dtype)
    with with_the_gpus_rewrites():
        rewritten = compiled(name, sample, values, runs=1)
    assert_close(rewritten, eager(name, sample, values), dtype)


@each_typed_sample
def test_a_symbol_infers_what_is_computed(name, sample, dtype):
    named = {f"x{at}": x for at, x in enumerate(inputs_of(name, sample, dtype))}
    symbol = getattr(mx.sym._internal, name)(*map(mx.sym.var, named), **sample.attrs)
    with mx.np_shape(any(x.size == 0 for x in named.values())):
        outputs = forward(name, sample, [mx.nd.array(x, dtype=x.dtype) for x in named.values()])
        shapes = symbol.infer_shape(**{n: x.shape for n, x in named.items()})[1]
    assert shapes == [y.shape for y in outputs]
    assert symbol.infer_type(**{n: x.dtype for n, x in named.items()})[1] == [
        y.dtype for y in outputs
    ]


@pytest.mark.parametrize(
    ("name", "sample"), [(n, s) for n, s in SAMPLES if s.differentiated(n)], ids=label
)
def test_gradients_agree_with_finite_differences(name, sample):
    values, rng, step = inputs_of(name, sample, "float64"), np.random.default_rng(2), 1e-6

    def projection(at, shift):
        arrays = [mx.nd.array(x + shift * (i == at), dtype=x.dtype) if i == at
                  else mx.nd.array(x, dtype=x.dtype) for i, x in enumerate(values)]  # fmt: skip
        outputs = forward(name, sample, arrays)
        pairs = zip(outputs, seeds_for(outputs))
        return sum((y.asnumpy() * seed.asnumpy()).sum() for y, seed in pairs)

    grads = eager(name, sample, values)[-2 * len(values) :]
    for at in sample.differentiated(name):
        for _ in range(3):
            direction = rng.normal(size=values[at].shape)
            slope = (
                (projection(at, step * direction) - projection(at, -step * direction)) / 2 / step
            )
            assert (grads[at] * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-5)


@each_typed_sample
def test_every_kernel_in_every_list_agrees(name, sample, dtype, ctx):
    values = inputs_of(name, sample, dtype)
    with watching_choices() as seen:
        usual = eager(name, sample, values)
    others = {
        kernel.__name__
        for op, call, chosen in seen
        for kernel in mx.ops.kernels_of(type(op), call.device)
        if kernel.__name__ != chosen
    }
    for other in sorted(others):
        with mx.ops.prefer_kernels(other):
            assert_close(eager(name, sample, values), usual, dtype)
            assert_close(compiled(name, sample, values, runs=2), usual, dtype)


def test_the_table_reaches_every_kernel(ctx):
    """So that the test above leaves none out."""
    with watching_choices() as seen:
        for name, sample, dtype in TYPED_SAMPLES:
            eager(name, sample, inputs_of(name, sample, dtype))
    taken = set()
    for op, call, _ in seen:
        for kernel in mx.ops.kernels_of(type(op), call.device):
            if kernel not in taken and all(spec.size for spec in call.inputs + call.outputs):
                with contextlib.suppress(mx.ops.Decline):
                    kernel(op, call)
                    taken.add(kernel)
    listed_kernels = {
        kernel
        for (_, device), kernels in plan._lists.items()
        for kernel in kernels
        if device == ctx.device_type and kernel.__module__.startswith("minimx.")
    }
    tested_elsewhere = {
        "llvm_for_each": "no named operator uses it: see test_optimizers.py",
        "llvm_concat": "it takes large arrays: see test_cpu_loops.py",
        "llvm_depthwise_weight_gradient": "likewise",
        "stepped_recurrence": "likewise",
        "stepped_recurrence_gradient": "likewise",
        "cuda_for_each": "see test_optimizers.py",
        "cuda_all_finite": "see test_amp.py",
        "broadcast_add_bias": "fusion takes its place: see test_convolution.py",
        "cudnn_add_bias": "likewise",
        "cublaslt_dense": "see test_dense.py",
        "cudnn_attention": "see test_attention.py",
        "cudnn_attention_gradient": "see test_attention.py",
        "onednn_matmul": "it takes large matrices: see test_cpu.py",
    }
    for cls in MADE_BY_PASSES:  # test_passes.py checks that it runs each of these
        listed_kernels -= set(mx.ops.kernels_of(cls, ctx.device_type))
    missed = {kernel.__name__ for kernel in listed_kernels - taken} - tested_elsewhere.keys()
    assert {name for name in missed if HAS_ONEDNN or "onednn" not in name} == set()


@pytest.mark.parametrize(("name", "error"), ERRORS, ids=label)
def test_bad_calls_name_the_operator_the_node_and_the_cause(name, error):
    rng = np.random.default_rng(0)
    draws = [Draw(item) if isinstance(item, tuple) else item for item in error.inputs]
    named = {
        f"x{at}": mx.nd.array(draw.make(rng) if isinstance(draw, Draw) else draw)
        for at, draw in enumerate(draws)
    }
    title = mx.ops.lookup(name).name
    with pytest.raises(mx.MXNetError, match=f"^{title}: .*{error.title}"):
        getattr(mx.nd._internal, name)(*named.values(), **error.attrs)
    with pytest.raises(mx.MXNetError, match=f"^{title} 'layer': .*{error.title}"):
        make = getattr(mx.sym._internal, name)
        symbol = make(*map(mx.sym.var, named), name="layer", **error.attrs)
        symbol.bind(mx.cpu(), named, aux_states=named)
