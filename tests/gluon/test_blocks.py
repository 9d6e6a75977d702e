"""Hybridized blocks, failed loads, and downloads."""

import copy
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd
from minimx.gluon import nn


def pair():
    """An eager network, and a hybridized copy that has been called often enough to replay."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, activation="tanh"), nn.Flatten(), nn.Dense(5, "tanh"), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    net(batch(0))
    hybrid = copy.deepcopy(net)
    hybrid.hybridize()
    for _ in range(3):
        with autograd.record():
            y = hybrid(batch(0))
        y.backward()
    return net, hybrid


def batch(seed):
    return mx.nd.array(np.random.default_rng(seed).normal(size=(3, 2, 5, 5)))


def grads(net):
    return [param.grad().asnumpy() for param in net.collect_params().values()]


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-4, atol=1e-5)


def test_a_block_called_twice_before_backward(ctx, full_precision):
    results = []
    for net in pair():
        for _ in range(3):
            with autograd.record():
                loss = net(batch(1)) * net(batch(2))
            loss.backward()
        results.append(grads(net))
    assert_same(*results)


def test_retain_graph_survives_other_calls(ctx, full_precision):
    results = []
    for net in pair():
        with autograd.record():
            kept = net(batch(1))
        kept.backward(retain_graph=True)
        with autograd.record():
            other = net(batch(2))
        other.backward()
        kept.backward(mx.nd.full(kept.shape, 2))
        results.append(grads(net))
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            kept.backward()
    assert_same(*results)


def test_earlier_outputs_stay_as_they_were(ctx, full_precision):
    net, hybrid = pair()
    assert_same([hybrid(batch(s)) for s in range(5)], [net(batch(s)) for s in range(5)])
    assert mx.explain(hybrid).graphs == {"forward": int(ctx.device_type == "gpu")}


def test_a_block_can_be_differentiated_twice(ctx, full_precision):
    results = []
    for net in pair():
        for _ in range(3):
            x = batch(1)
            x.attach_grad()
            with autograd.record():
                penalty = autograd.grad(net(x), x, create_graph=True)[0].square().sum()
            penalty.backward()
        results.append(grads(net))
    assert_same(*results)
    assert np.abs(results[0][0]).max() > 0.01


def test_a_call_without_backward_gives_its_frame_back(ctx):
    hybrid = pair()[1]
    for _ in range(20):
        with autograd.record():
            hybrid(batch(1))
    assert sum(map(len, hybrid._last_trace().recent.latest._idle.values())) == 1


def test_a_step_between_forward_and_backward_is_refused(ctx):
    hybrid = pair()[1]
    with autograd.record():
        y = hybrid(batch(1))
    gluon.Trainer(hybrid.collect_params(), "sgd").step(1)
    with pytest.raises(mx.MXNetError, match="changed in place"):
        y.backward()


def test_two_contexts_train_as_one_does():
    results = []
    for contexts in ([mx.cpu()], [mx.cpu(1), mx.cpu(2), mx.cpu(3)]):
        mx.random.seed(0)
        net = pair()[1]
        net.collect_params().reset_ctx(contexts)
        trainer = gluon.Trainer(net.collect_params(), "adam")
        for step in range(3):
            with autograd.record():
                losses = [
                    net(x).square() for x in gluon.utils.split_and_load(batch(step), contexts)
                ]
            autograd.backward(losses)
            trainer.step(3)
        results.append([param.data(contexts[-1]) for param in net.collect_params().values()])
    assert_same(*results)


def test_cells_unroll_inside_a_graph(ctx, full_precision):
    class Unrolled(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = gluon.rnn.LSTMCell(3)

        def hybrid_forward(self, F, x):
            return self.cell.unroll(4, x, merge_outputs=True)[0]

    net, x = Unrolled(), mx.nd.random.normal(shape=(2, 4, 5))
    net.initialize()
    net.hybridize()
    compiled = net(x)
    net.hybridize(False)
    assert_same(
        [compiled], [pickle.loads(pickle.dumps(net.cell)).unroll(4, x, None, "NTC", True)[0]]
    )


@pytest.mark.parametrize("layer", [mx.gluon.nn.Conv2D, mx.gluon.nn.Conv2DTranspose])
def test_a_convolution_prints_the_channels_that_its_first_batch_settled(layer):
    block = layer(4, 3, groups=2)
    assert "None -> 4" in repr(block)
    block.initialize()
    block(mx.nd.ones((1, 6, 5, 5)))
    assert "6 -> 4" in repr(block)


def test_a_slice_of_concurrent_blocks_is_concurrent():
    block = gluon.contrib.nn.HybridConcurrent(1)
    block.add(*(gluon.contrib.nn.Identity() for _ in range(3)))
    assert block[:2](nd.ones((1, 2))).shape == (1, 4)


def test_export_saves_the_form_that_ran_last(tmp_path):
    class Summing(gluon.HybridBlock):
        def hybrid_forward(self, F, *xs):
            return F.add_n(*xs)

    block, x = Summing(), nd.ones(2)
    block.hybridize()
    for count in (2, 3, 2):
        block(*[x] * count)
    assert len(mx.sym.load(block.export(tmp_path / "sum")[0]).list_inputs()) == 2


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: (None, None),
        lambda: (mx.nd.ones(2), 1),
        lambda: (mx.nd.ones(2), mx.sym.var("a")),
        lambda: (mx.nd.ones(2, mx.cpu(1)), mx.nd.ones(2, mx.cpu(2))),
    ],
    ids=["none", "number", "symbol", "contexts"],
)
def test_inputs_that_a_graph_cannot_take_are_value_errors(inputs):
    net = nn.HybridLambda("elemwise_add")
    net.hybridize(static_alloc=True, data_indices=0, param_indices=1)
    with pytest.raises(ValueError, match=r"takes|inputs are on"):
        net(*inputs())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gluon.Parameter("w", shape=(0, 2)).initialize(), "all its sizes"),
        (lambda: nn.Lambda(3), "neither a function"),
        (lambda: nn.HybridLambda(3), "neither a function"),
        (lambda: gluon.data.vision.transforms.RandomRotation((0, 9), rotate_with_proba=2), "to 1"),
    ],
)
def test_wrong_settings_are_value_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_blocks_that_are_only_in_a_container_draw_a_warning(recwarn):
    net, layer = gluon.Block(), nn.Dense(2)
    net.layers = {"first": [layer], "width": 2}
    with pytest.warns(UserWarning, match=r"Block\.layers holds blocks"):
        net.collect_params()
    net.register_child(layer)
    net.collect_params()
    assert not recwarn


def test_a_sequential_that_could_be_one_graph_says_so():
    net = nn.Sequential()
    net.add(nn.Dense(2))
    with pytest.warns(UserWarning, match="HybridSequential"):
        net.hybridize()


def test_a_symbol_block_prints_its_symbol():
    data = mx.sym.var("data")
    block = gluon.SymbolBlock(mx.sym.relu(data, name="top"), data)
    assert repr(block) == "SymbolBlock(\n<Symbol top> : 1 -> 1\n)"


@pytest.mark.parametrize("change", ["grad_req", "force_reinit", "reset_ctx"])
def test_replaced_parameters_are_let_go_and_not_compiled_for(change):
    net, x = nn.Dense(4, in_units=4), mx.nd.ones((2, 4))
    net.initialize()
    net.hybridize()
    trainer, seen, pools = gluon.Trainer(net.collect_params(), "sgd"), [], set()
    for _ in range(6):
        if change == "grad_req":
            net.weight.grad_req = "null"
            net.weight.grad_req = "write"
        elif change == "force_reinit":
            net.initialize(force_reinit=True)
        else:
            net.collect_params().reset_ctx(mx.cpu())
        with autograd.record():
            y = net(x)
        y.backward()
        trainer.step(1)
        seen.append(weakref.ref(net.weight.grad().buffer))
        pools.add(net._last_trace().recent.latest)
    gc.collect()
    assert [buffer() is None for buffer in seen[:-1]] == [True] * 5 and len(pools) == 1


def test_the_steps_of_an_unrolled_cell_share_their_backward_memory():
    cell = gluon.rnn.LSTMCell(200, input_size=200)  # 1.3 MB of weights
    cell.initialize()
    cell.hybridize()
    tracemalloc.start()
    with autograd.record():
        loss = cell.unroll(50, mx.nd.ones((1, 50, 200)), merge_outputs=True)[0].sum()
    loss.backward()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 << 20


@pytest.mark.parametrize("kind", [nn.Sequential, nn.HybridSequential])
def test_layers_are_not_taken_for_a_prefix(kind):
    for given in ((nn.Dense(1), nn.Dense(1)), ([nn.Dense(1)],)):
        with pytest.raises(TypeError, match="layers go to `add`"):
            kind(*given)


@pytest.mark.parametrize("is_hybrid", [False, True])
@pytest.mark.parametrize(
    ("shape", "dtype", "words"),
    [
        ((1, 8, 8, 3), "float32", r"data has \(1, 8, 8, 3\)"),
        ((1, 3, 8, 8), "uint8", "data is uint8"),
    ],
)
def test_an_error_names_the_layer_and_its_data(is_hybrid, shape, dtype, words):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, in_channels=3, prefix="stem_"))
    net.initialize()
    net.hybridize(is_hybrid)
    with pytest.raises(mx.MXNetError, match=f"'stem.*{words}"):
        net(nd.ones(shape, dtype=dtype))


@pytest.mark.parametrize(
    ("kind", "sizes", "argument"),
    [
        (nn.Conv2D, (4, 3), "padding"),
        (nn.Conv2D, (4, 3), "in_channels"),
        (nn.Conv1DTranspose, (4, 3), "output_padding"),
        (nn.MaxPool2D, (), "strides"),
        (nn.Dense, (4,), "in_units"),
    ],
)
def test_an_error_names_a_layers_argument(kind, sizes, argument):
    with pytest.raises(ValueError, match=f"{kind.__name__}'s {argument} must be"):
        kind(*sizes, **{argument: "wide"})


def test_export_says_that_forward_is_not_traced(tmp_path):
    class Doubling(nn.HybridBlock):
        def forward(self, x):
            return 2 * x

    net = Doubling()
    net.hybridize()
    net(nd.ones(1))
    with pytest.raises(mx.MXNetError, match="hybrid_forward"):
        net.export(tmp_path / "net")


@pytest.mark.parametrize("register", ["register_forward_pre_hook", "register_forward_hook"])
def test_a_hook_may_detach_itself(register):
    layer, calls = nn.Flatten(), []

    def once(*args):
        calls.append(args)
        handle.detach()

    handle = getattr(layer, register)(once)
    for _ in range(2):
        layer(nd.ones((1, 2)))
    assert len(calls) == 1


def test_a_method_that_is_left_out_is_named():
    with pytest.raises(mx.MXNetError, match="does not support optimize_for"):
        nn.Flatten().optimize_for(print)


def test_an_op_hook_sees_each_operator_of_a_graph_that_still_trains():
    net, seen = nn.HybridSequential(), {}
    net.add(nn.Dense(1, "relu", use_bias=False, prefix="fc_"))
    net.initialize(mx.init.Constant(2))
    net.hybridize()
    net.register_op_hook(lambda name, op, array: seen.update({name: (op, array.item())}), True)
    with mx.autograd.record():
        y = net(nd.array([[3]]))
    y.backward()
    assert seen[b"fc_fwd_weight"] == (b"FullyConnected", 2)
    assert seen[b"fc_relu_fwd_output"] == (b"Activation", 6)
    assert net[0].weight.grad().item() == 3
    net.register_op_hook(None)
    seen.clear()
    assert net(nd.array([[4]])).item() == 8 and not seen
