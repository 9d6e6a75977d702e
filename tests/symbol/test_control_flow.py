"""Loops, branches and masks. The conformance suite compares the ordinary cases with MXNet's."""

import json

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd, sym
from minimx.ops.core.options import process

from support.loops import with_the_gpus_rewrites


class Net(gluon.HybridBlock):
    """`function(F, *inputs, *layers)`."""

    def __init__(self, function, *layers, hybrid=True):
        super().__init__()
        self.function, self.layers = function, gluon.nn.HybridSequential()
        self.layers.add(*layers)
        self.initialize()
        self.hybridize(hybrid)

    def hybrid_forward(self, F, *inputs):
        return self.function(F, *inputs, *self.layers)


def with_gradient(net, x, *others):
    x = nd.array(x)
    x.attach_grad()
    with autograd.record():
        y = net(x, *map(nd.array, others))
    y.backward()
    return y.asnumpy(), x.grad.asnumpy()


def repeat(F, function, x, times, limit=10):
    """The values of x after each step."""

    def step(i, x):
        y = function(x)
        return y, [i + 1, y]

    return F.contrib.while_loop(lambda i, _: i < times, step, [F.zeros(1), x], limit)[0]


def scan(F, function, x, times):
    def step(i, x):
        y = function(x)
        return F.broadcast_add(y, i * 0), y

    return F.contrib.foreach(step, F.arange(times), x)[0]


def branch(F, function, x, times):
    return F.contrib.cond(F.ones(1) * times, lambda: function(x), lambda: x).expand_dims(0)


each_form = pytest.mark.parametrize("form", [repeat, scan, branch])
eager_and_hybrid = pytest.mark.parametrize("hybrid", [False, True])


@eager_and_hybrid
def test_a_branch_that_is_not_taken_leaks_no_nan_error_or_state(ctx, hybrid):
    def function(F, x, taken, norm):
        def risky():
            return norm(x).sqrt() + F.take(x, F.full(2, 5), mode="raise")

        return F.contrib.cond(taken, risky, lambda: x * 2)

    net = Net(function, gluon.nn.BatchNorm(in_channels=1), hybrid=hybrid)
    y, dx = with_gradient(net, [[-1], [3]], [0])
    assert (y.tolist(), dx.tolist()) == ([[-2], [6]], [[2], [2]])
    assert net.layers[0].running_mean.data().asscalar() == 0
    with pytest.raises((mx.MXNetError, IndexError)):
        with_gradient(net, [[-1], [3]], [1])


def test_an_unused_output_of_a_branch_gives_no_nan(ctx):
    def function(F, x):
        return F.contrib.cond(x + 1, lambda: [x * 3, x.sqrt()], lambda: [x, x])[0]

    assert with_gradient(Net(function), [0])[1] == 3


@eager_and_hybrid
@pytest.mark.parametrize("times", [1, 3, 10, 12])
def test_a_loop_stops_at_its_condition_or_its_limit(ctx, hybrid, times):
    net = Net(lambda F, x: repeat(F, lambda x: x * 2, x, times), hybrid=hybrid)
    y, dx = with_gradient(net, [1])
    expected = [2.0**n if n <= times else 0 for n in range(1, 11)]
    assert (y.ravel().tolist(), dx) == (expected, sum(expected))


def test_a_loop_that_ends_early_does_not_pay_for_its_limit(ctx):
    def function(F, x):
        return F.contrib.while_loop(lambda x: x < 100, lambda x: (None, x * 3), x, 10**15)[1]

    net = Net(function)
    for start, factor in (2, 81), (50, 3), (200, 1), (2, 81):  # the later ones are replayed
        assert with_gradient(net, [start]) == (start * factor, factor)


@each_form
def test_dropout_draws_anew_and_backward_has_the_same_masks(ctx, form):
    net = Net(lambda F, x: form(F, F.Dropout, x, 2))
    (first, dx), (second, _) = (with_gradient(net, np.ones(400)) for _ in range(2))
    assert np.array_equal(dx, first.sum(axis=0))
    assert not np.array_equal(first, second)
    for step, row in enumerate(first[:2], 1):
        assert abs((row > 0).mean() - 0.5**step) < 0.12
    assert (net(nd.ones(400))[0].asnumpy() == 1).all()


def test_each_test_of_a_random_condition_draws_anew(ctx):
    def function(F, x):
        return F.contrib.while_loop(
            lambda _: F.random.uniform() < 0.8, lambda x: ([], x + 1), x, 99
        )[1]

    net = Net(function)
    counts = {net(nd.zeros(1)).asscalar() for _ in range(40)}
    assert len(counts) > 3
    assert max(counts) < 99


@each_form
@pytest.mark.parametrize("kind", ["norm", "conv", "lstm"])
def test_layers_in_a_body_train_as_they_do_eagerly(ctx, form, kind, tmp_path):
    def layer():
        if kind == "norm":
            return gluon.nn.BatchNorm()
        return gluon.nn.Conv1D(3, 3, padding=1) if kind == "conv" else gluon.rnn.LSTM(4)

    def function(F, x, layer):
        return form(F, lambda x: layer(x).softmax(), layer(x), 2).square()

    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    hybrid, eager = Net(function, layer()), Net(function, layer(), hybrid=False)
    hybrid(nd.array(x))
    hybrid.save_parameters(tmp_path / "start")
    eager.load_parameters(tmp_path / "start")
    found, wanted = ([*with_gradient(net, x)] for net in (hybrid, eager))
    for results, net in (found, hybrid), (wanted, eager):
        params = net.collect_params().values()
        results += [(p.data() if p.grad_req == "null" else p.grad()).asnumpy() for p in params]
    names = hybrid.export(tmp_path / "net")
    found.append(gluon.SymbolBlock.imports(names[0], "data", names[1], ctx)(nd.array(x)).asnumpy())
    wanted.append(eager(nd.array(x)).asnumpy())
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 if ctx.device_type == "cpu" else 2e-2)


@each_form
def test_a_body_may_hold_a_symbol_that_was_made_before(ctx, form):
    inner = gluon.SymbolBlock(sym.var("v") * 3, sym.var("v"))
    y, _ = with_gradient(Net(lambda F, x: form(F, inner, x, 2)), [1])
    assert y.ravel()[:2].tolist() == [3, 9][: len(y)]


def test_shapes_and_dtypes_flow_both_ways_through_a_body():
    def step(row, state):
        state = sym.FullyConnected(row, num_hidden=5, name="fc") + state
        return state, state

    net = sym.Group(sym.contrib.foreach(step, sym.var("x"), sym.var("s")))
    arguments, outputs, _ = net.infer_shape(x=(7, 2, 3))
    assert (arguments, outputs) == ([(7, 2, 3), (2, 5), (5, 3), (5,)], [(7, 2, 5), (2, 5)])
    assert net.infer_shape_partial(x=(0, 2, 3))[1] == [(0, 2, 5), (2, 5)]
    assert net.infer_type(s="float64")[0] == [np.float64] * 4
    open_start = sym.contrib.foreach(step, sym.var("x"), sym.zeros((0, 5)))[1]
    assert open_start.simple_bind(mx.cpu(), x=(7, 2, 3)).forward()[0].shape == (2, 5)


def test_bad_loops_and_branches_are_refused():
    x, s, contrib = sym.var("x"), sym.var("s"), sym.contrib
    with pytest.raises(AssertionError, match="does not use state 0"):
        contrib.foreach(lambda row, state: (row, row), x, s)
    with pytest.raises(ValueError, match="gives 2 loop variables, but takes 1"):
        contrib.while_loop(lambda x: x, lambda x: ([], [x, x]), x, 3)
    with pytest.raises(ValueError, match="max_iterations"):
        nd.contrib.while_loop(lambda x: x, lambda x: ([], x), nd.ones(1))
    with pytest.raises(mx.MXNetError, match=r"different lengths: \[2, 3\]"):
        nd.contrib.foreach(lambda rows, _: (rows, []), [nd.ones(2), nd.ones(3)], [])
    for net, cause in [
        (contrib.cond(x, lambda: x, lambda: x), "must be one number"),
        (contrib.cond(x.sum(), lambda: x, lambda: x.astype("int32")), "output 0 is int32"),
    ]:
        with pytest.raises(mx.MXNetError, match=cause):
            net.eval(x=nd.ones(2))


@pytest.mark.parametrize(
    "change",
    [
        {"func_input_locs": "[7]"},
        {"func_var_locs": "[-1]"},
        {"num_outputs": "3"},
        {"num_args": "9"},
    ],
)
def test_a_file_with_wrong_wiring_is_refused(change):
    net = sym.contrib.while_loop(lambda x: x, lambda x: ([], x - 1), sym.var("x"), 3)[1]
    document = json.loads(net.tojson())
    document["nodes"][-1]["attrs"] |= change
    with pytest.raises(mx.MXNetError, match="_while_loop"):
        sym.load_json(json.dumps(document))


@eager_and_hybrid
@pytest.mark.parametrize("mask", [[0, 2, 1], [1, 0, 0], [0, 0, 0]])
def test_a_mask_keeps_any_number_of_slices(ctx, hybrid, mask):
    net = Net(lambda F, x, mask: F.contrib.boolean_mask(x, mask, axis=1) * 2, hybrid=hybrid)
    x, kept = np.arange(6.0).reshape(2, 3), np.array(mask) != 0
    y, dx = with_gradient(net, x, mask)
    assert np.array_equal(y, x[:, kept] * 2)
    assert np.array_equal(dx, [kept * 2] * 2)


def test_an_executor_follows_shapes_that_depend_on_data(ctx):
    kept = sym.contrib.boolean_mask(sym.var("x"), sym.var("mask"))
    net = sym.load_json(sym.FullyConnected(kept, num_hidden=1, no_bias=True, name="fc").tojson())
    executor = net.simple_bind(ctx, {"x": "write", "fc_weight": "add"}, x=(3, 2))
    x = np.arange(6).reshape(3, 2)
    for mask, sums in ([1, 0, 1], [1, 9]), ([0, 1, 0], [5]):
        (y,) = executor.forward(True, x=x, mask=np.array(mask), fc_weight=np.ones((1, 2)))
        executor.backward()
        assert y.asnumpy().ravel().tolist() == sums
        assert executor.grad_dict["x"].asnumpy()[:, 0].tolist() == mask
    assert executor.grad_dict["fc_weight"].asnumpy().tolist() == [[6, 9]]


@each_form
def test_a_body_may_hold_a_mask(ctx, form):
    def scaled(F, x):
        return F.broadcast_mul(x, F.contrib.boolean_mask(x, x > 1).sum())

    def function(F, x):
        return form(F, lambda x: scaled(F, x), x, 2)

    found, wanted = (with_gradient(Net(function, hybrid=h), [1, 2]) for h in (True, False))
    assert found[0][0].tolist() == [2, 4]
    assert all(map(np.array_equal, found, wanted))


def test_weights_get_their_shapes_in_a_loop_whose_variable_grows(ctx):
    def function(F, x, dense):
        def step(x):
            return [], F.concat(x, dense(x) * 0 + 1, dim=0)

        return F.contrib.while_loop(lambda x: x.sum() < 7, step, x, 9)[1]

    assert Net(function, gluon.nn.Dense(2))(nd.ones((1, 2))).shape == (4, 2)


@each_form
def test_a_body_under_mixed_precision(ctx, form):
    net = Net(lambda F, x, dense: form(F, dense, x, 2), gluon.nn.Dense(2, in_units=2))
    wanted = with_gradient(net, [[1, 2]])
    mx.contrib.amp.init()
    try:
        found = with_gradient(net, [[1, 2]])
    finally:
        process.update(precision=None)
    for a, b in zip(found, wanted):
        np.testing.assert_allclose(a, b, atol=1e-3)


def test_a_module_trains_through_a_loop(ctx):
    factor = sym.var("factor_weight", shape=(1, 1), init=mx.init.One())
    powers = repeat(sym, lambda x: sym.broadcast_mul(x, factor), sym.var("data"), 3)
    net = sym.LinearRegressionOutput(powers.slice_axis(0, 2, 3).squeeze(0), name="softmax")
    module = mx.mod.Module(net, context=ctx)
    batches = mx.io.NDArrayIter(np.ones((4, 1)), np.full((4, 1), 8), batch_size=2)
    module.fit(batches, eval_metric="mse", optimizer_params={"learning_rate": 0.005}, num_epoch=15)
    assert module.get_params()[0]["factor_weight"].asscalar() == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("form", [repeat, branch])
def test_nested_programs_agree_under_the_gpus_rewrites(form):
    def function(F, x, conv, norm):
        return form(F, lambda x: F.Dropout(norm(conv(x)).softmax()), x, 2).square()

    layers = gluon.nn.Conv2D(2, 3, padding=1, in_channels=2), gluon.nn.BatchNorm(in_channels=2)
    net, x = Net(function, *layers), np.random.default_rng(0).normal(size=(2, 2, 3, 3))
    mx.random.seed(0)
    wanted = with_gradient(net, x)
    net.hybridize()
    mx.random.seed(0)
    with with_the_gpus_rewrites():
        found = with_gradient(net, x)
    for a, b in zip(found, wanted):
        np.testing.assert_allclose(a, b, atol=1e-4)
