"""The passes change how fast a graph runs, and nothing else."""

import numpy as np
import pytest

import minimx as mx
from minimx.graph.pipeline import is_on
from minimx.ops.core.kernels import Target
from minimx.ops.core.options import current_options
from minimx.ops.cpu import onednn

from conftest import HAS_ONEDNN
from support.planning import MADE_BY_PASSES, block, planned

nn = mx.gluon.nn


@pytest.mark.parametrize("name", ["resnet18_v1", "mobilenetv2_0.75", "squeezenet1.1"])
def test_no_transpose_and_no_reference_kernel_is_left_between_layers(name):
    steps = planned(mx.gluon.model_zoo.vision.get_model(name), (7, 3, 224, 224))
    assert not [step for step in steps if step.choice.kernel.startswith("reference")]
    on_maps = [s for s in steps if s.operands and s.operands[0].shape[:1] == (7,)]
    moves = [s for s in on_maps if s.node.op.title in ("Transpose", "Repack")]
    assert all(step.operands[0].dtype == bool for step in moves)  # Dropout's mask stays the same


def test_batch_norm_and_relu_take_two_passes_forward_and_two_back():
    net = block(nn.Conv2D(16, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Conv2D(8, 3))
    steps = planned(net, (4, 8, 20, 20))
    passes_over = [
        sum(value.shape == (4, 18, 18, 16) for value in (*step.operands, *step.node.outputs))
        for step in steps
        if step.node.op.title.startswith("Fused(")
    ]
    assert [count for count in passes_over if count][-3:] == [2, 2, 3]


def test_inference_folds_batch_norm_and_packs_weights_ahead():
    steps = planned(block(nn.Conv2D(16, 3), nn.BatchNorm()), (4, 8, 20, 20), trains=False)
    titles = [step.node.op.title for step in steps]
    assert titles in (
        ["Repack", "Conv", "Fused(add, Repack)"],
        ["Repack", "FusedConv(bias)", "Repack"],
    )


def test_packed_weights_follow_each_change(ctx, full_precision):
    net = block(nn.Conv2D(5, 3), nn.BatchNorm(), nn.Activation("relu"))
    net.initialize()
    x = mx.nd.random.normal(shape=(2, 6, 8, 8))
    net(x)
    compiled = mx.gluon.SymbolBlock(net(mx.sym.var("x")), mx.sym.var("x"), net.collect_params())
    arrays = {name: param.data() for name, param in net.collect_params().items()}
    executor = net(mx.sym.var("x")).bind(ctx, arrays | {"x": x}, aux_states=arrays)
    for array in arrays.values():
        for _ in range(3):
            for y in (compiled(x), executor.forward()[0]):
                np.testing.assert_allclose(y.asnumpy(), net(x).asnumpy(), atol=1e-5)
        array[1:2] += 0.5


def test_weights_that_another_library_can_write_are_packed_each_time():
    net = block(nn.Conv2D(4, 3, use_bias=False))
    net.initialize(mx.init.One())
    net.hybridize()
    x = mx.nd.ones((1, 2, 3, 3))
    assert [net(x).max().asscalar() for _ in range(3)] == [18] * 3
    shared = net[0].weight.data().to_dlpack_for_write()
    outside = mx.nd.from_dlpack(shared).buffer
    for value in (2, 3):
        outside[...] = value
        assert net(x).max().asscalar() == 18 * value


def fused_forms(dtype):
    def conv(x, bias):
        return mx.sym.Convolution(x, kernel=(1, 1), num_filter=16, no_bias=not bias, name="conv")

    x = mx.sym.var("x", dtype=dtype)
    norm = mx.sym.BatchNorm(conv(x, False), fix_gamma=False, name="norm")
    biased = mx.sym.BatchNorm(conv(x, True), fix_gamma=False, name="norm")
    pooled = mx.sym.Pooling(mx.sym.relu(norm), kernel=(2, 2))
    plain = [mx.sym.relu(conv(x, True)), mx.sym.relu(conv(x, True) + x)]
    return [mx.sym.relu(norm + x), mx.sym.clip(norm, 0, 6), mx.sym.relu(biased), pooled, *plain]


def bound(form, ctx, data):
    executor = form.simple_bind(ctx, x=data.shape)
    values = {"x": data, "conv_weight": np.eye(16).reshape(16, 16, 1, 1), "norm_gamma": np.ones(16)}
    executor.copy_params_from(values, {"norm_moving_var": np.ones(16)}, allow_extra_params=True)
    return executor


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("form", range(6))
@pytest.mark.parametrize("is_train", [False, True])
def test_fused_forms_show_nan(form, dtype, is_train, ctx):
    data = np.random.default_rng(0).normal(size=(8, 16, 12, 12))
    executor = bound(fused_forms(dtype)[form], ctx, data)
    for name in executor.arg_dict:
        clean = executor.arg_dict[name].copy()
        executor.arg_dict[name].reshape(-1)[3] = np.nan
        y = executor.forward(is_train)[0].asnumpy().astype("float32")
        assert np.isnan(y).any(), name
        if is_train and name == "x":
            executor.backward()
            assert np.isnan(executor.grad_dict["conv_weight"].asnumpy().astype("float32")).any()
        executor.arg_dict[name][...] = clean
        for state in executor.aux_arrays:
            state[...] = 1


@pytest.mark.parametrize(("dtype", "mean"), [("float16", 30), ("bfloat16", 30), ("float32", 1000)])
@pytest.mark.parametrize("form", range(4))
def test_fused_statistics_survive_a_large_mean(form, dtype, mean, ctx, full_precision):
    data = np.random.default_rng(0).normal(mean, 1, (32, 16, 28, 28))
    executor = bound(fused_forms(dtype)[form], ctx, data)
    executor.aux_dict["norm_moving_var"][...] = 0
    executor.forward(is_train=True)
    true = executor.arg_dict["x"].asnumpy().astype(float).var((0, 2, 3))
    np.testing.assert_allclose(executor.aux_dict["norm_moving_var"].asnumpy() * 10, true, rtol=0.01)


@pytest.mark.gpu
def test_the_statistics_epilogue_survives_a_large_mean_and_shows_nan():
    x = mx.sym.var("x", dtype="float16")
    y = mx.sym.Convolution(x, kernel=(1, 1), num_filter=256, no_bias=True, name="conv")
    data = np.random.default_rng(0).normal(30, 1, (32, 64, 56, 56)).astype("float16")
    executor = mx.sym.BatchNorm(y, name="norm").simple_bind(mx.gpu(), x=data.shape)
    copying = np.tile(np.eye(64), (4, 1)).reshape(256, 64, 1, 1)
    executor.forward(is_train=True, x=data, conv_weight=copying)
    assert "cudnn_conv_with_sums" in str(mx.explain(executor))
    variance = np.tile(data.astype(float).var((0, 2, 3)), 4)
    np.testing.assert_allclose(executor.aux_dict["norm_moving_var"].asnumpy() * 10, variance, 0.01)
    data[0, 0, 0, 0] = np.nan
    assert np.isnan(executor.forward(is_train=True, x=data)[0].asnumpy()).all()


def test_backward_reuses_what_forward_saved_unless_the_graph_is_retained(ctx, full_precision):
    net = block(
        *(layer for _ in range(6) for layer in (nn.Conv2D(8, 3, padding=1), nn.BatchNorm()))
    )
    net.initialize()
    net.hybridize()
    x, found = mx.nd.random.normal(shape=(16, 8, 16, 16)), {}
    for retains in (False, False, False, True, False):
        with mx.autograd.record():
            y = net(x).tanh()
        for _ in range(2 * retains):
            y.backward(retain_graph=True)
        if not retains:
            y.backward()
        found[retains] = net._frames()["backward"].arena_bytes if found else 0
        grad = found.setdefault("grad", net[0].weight.grad().asnumpy())
        np.testing.assert_allclose(net[0].weight.grad().asnumpy(), grad, rtol=1e-3, atol=1e-2)
        if retains:
            assert found[False] < found[True]


def test_explain_shows_what_was_fused_and_where_layouts_change(ctx):
    text = str(mx.explain(bound(fused_forms("float32")[0], ctx, np.ones((2, 16, 4, 4)))))
    assert "Repack" in text and "float32[2, 4, 4, 16]" in text
    assert ("Fused(normalize, add" in text) == (ctx.device_type == "gpu")


def test_a_misspelt_pass_is_refused(monkeypatch):
    with (
        pytest.raises(mx.MXNetError, match=r"no pass 'layuot'.*'layout'"),
        mx.without_passes("layuot"),
    ):
        pass
    monkeypatch.setenv("MINIMX_PASSES_OFF", "layout, fusion")
    with pytest.raises(mx.MXNetError, match="no pass 'fusion'"):
        mx.sym.relu(mx.sym.var("x")).eval(x=mx.nd.ones(1))


def test_scopes_without_passes_may_overlap():
    first, second = mx.without_passes("layout"), mx.without_passes("folding")
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert is_on("layout", Target(None, current_options())) and not is_on(
            "folding", Target(None, current_options())
        )
    assert is_on("layout", Target(None, current_options())) and is_on(
        "folding", Target(None, current_options())
    )


def test_each_kernel_of_the_passes_own_nodes_runs_and_agrees(ctx):
    on_gpu = ctx.device_type == "gpu"
    dtype, shape = ("float16", (32, 3, 112, 112)) if on_gpu else ("float32", (4, 3, 48, 48))
    net = block(nn.Conv2D(64, 7, 2, 3), nn.Activation("relu"), nn.Conv2D(256, 3, use_bias=False))
    net.add(nn.BatchNorm(), nn.Activation("tanh"), nn.HybridLambda(lambda F, x: F.exp(x) * x + 1))
    net.cast(dtype)
    net.initialize(mx.init.Xavier())
    x = mx.nd.random.normal(shape=shape).astype(dtype)
    with mx.autograd.train_mode():
        expected = net(x)
        net.hybridize()
        assert abs(net(x) - expected).max() < (0.1 if on_gpu else 1e-3)
    ran = {row.kernel for row in mx.explain(net).rows}
    with mx.ops.prefer_kernels("llvm_repack"), mx.autograd.train_mode():
        assert abs(net(x) - expected).max() < (0.1 if on_gpu else 1e-3)
        ran |= {row.kernel for row in mx.explain(net).rows}
    listed = {k.__name__ for cls in MADE_BY_PASSES for k in mx.ops.kernels_of(cls, ctx.device_type)}
    listed = {name for name in listed if "strip_" not in name}  # see test_depthwise_strips.py
    assert {k for k in listed - ran - {"reference"} if HAS_ONEDNN or "onednn" not in k} == set()


def test_an_executor_keeps_the_passes_that_it_was_bound_with():
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=8)
    usual = net.simple_bind(mx.cpu(), data=(1, 3, 8, 8))
    with mx.without_passes("layout"):
        plain = net.simple_bind(mx.cpu(), data=(1, 3, 8, 8))
        assert "Repack" in str(mx.explain(usual))
    assert "Repack" not in str(mx.explain(plain))
    assert "Repack" not in str(mx.explain(plain.reshape(data=(1, 3, 6, 6))))


def test_a_change_of_options_forgets_nothing():
    net, x = block(nn.Conv2D(4, 3)), mx.nd.ones((1, 2, 5, 5))
    net.initialize()
    net.hybridize()
    net(x), net(x)
    frame = net._frames()["forward"]
    with mx.without_passes("layout"):
        net(x)
        assert "Repack" not in str(mx.explain(net))
    net(x)
    assert net._frames()["forward"] is frame


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("use_bias", [False, True])
def test_sixteen_bit_inference_survives_a_large_mean(dtype, use_bias, ctx):
    net = block(nn.Conv2D(16, 1, use_bias=use_bias), nn.BatchNorm(), nn.Activation("relu"))
    net.cast(dtype)
    net.initialize(mx.init.Constant(1 / 16))
    x = mx.nd.full((2, 16, 8, 8), 201, dtype=dtype)
    net(x)
    net[1].running_mean.data()[:], net[1].running_var.data()[:] = 200, 0.03
    net.hybridize()
    for _ in range(3):
        np.testing.assert_allclose(net(x).asnumpy().astype(float), 0.03001**-0.5, rtol=0.01)


@pytest.mark.parametrize("ceiling", [6, np.inf])
@pytest.mark.parametrize("is_fused", [False, True])
def test_a_fused_relu_takes_infinities_and_nan(ceiling, is_fused, ctx, monkeypatch):
    monkeypatch.setattr(onednn, "_MOST_ACTIVATIONS", np.inf if is_fused else 0)
    mx.base.cache.clear_caches()
    values = np.resize([-np.inf, np.inf, np.nan, -2, 3, 1e-9, 7], (2, 16, 8, 8)).astype("float32")
    y = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), pad=(1, 1), num_filter=16) + mx.sym.var(
        "z"
    )
    y = mx.sym.relu(y) if ceiling == np.inf else mx.sym.clip(y, 0, ceiling)
    executor = y.simple_bind(ctx, "null", x=values.shape)
    for _ in range(3):
        np.testing.assert_array_equal(
            executor.forward(z=values)[0].asnumpy(), values.clip(0, ceiling)
        )


def test_many_shapes_in_turn_are_compiled_once(ctx, monkeypatch):
    net = block(nn.Conv2D(64, 3), nn.BatchNorm(), nn.Conv2D(64, 3))
    net.initialize()
    inputs = [mx.nd.random.normal(shape=(1, 1, 5, width)) for width in range(5, 55)]
    expected = [net(x).asnumpy() for x in inputs]
    net.hybridize()
    for _ in range(2):
        for x, y in zip(inputs, expected):
            np.testing.assert_allclose(net(x).asnumpy(), y, atol=2e-3)
        monkeypatch.delattr(mx.gluon.hybrid_cache, "lower", raising=False)
