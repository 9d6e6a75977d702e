"""`mx.compile`: NDArray code gives the same as a graph, and nothing is frozen in silence."""

import copy
import os
import random

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, nd
from minimx.gluon import nn

from support.random_programs import program

SEEDS = range(int(os.environ.get("MINIMX_FUZZ", "20")))
RATE = 1.0


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert a.shape == b.shape and a.dtype == b.dtype
        np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), rtol=2e-4, atol=2e-5)


def outcome(seed, writes, prepare):
    rng = np.random.default_rng(seed)
    arrays = [nd.array(rng.normal(size=shape)) for shape in [(4, 3, 5), (3, 4), (5, 2)]]
    function = prepare(program(seed, writes, arrays[2]))
    if writes:
        return [*function(*arrays[:2]), *function(*arrays[:2]), *function(*arrays[:2]), *arrays]
    for array in arrays:
        array.attach_grad()
    for _ in range(3):
        with autograd.record():
            outputs = function(*arrays[:2])
            loss = sum((y * y).mean() for y in outputs)
        loss.backward()
    return [*outputs, *(array.grad for array in arrays)]


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_agrees_with_eager_calls(ctx, full_precision, seed, writes):
    assert_close(outcome(seed, writes, mx.compile), outcome(seed, writes, lambda it: it))


class Residual(nn.Block):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2D(4, 3, padding=1), nn.BatchNorm()
        self.head = nn.HybridSequential()
        self.head.add(nn.Dense(5), nn.BatchNorm())
        self.scale = 0.5

    def forward(self, x):
        y = nd.relu(self.norm(self.conv(x))) + x * self.scale
        for channel in range(x.shape[1] // 2):
            y = y + y[:, channel, None] * 0.1
        return self.head(y.reshape((0, -1)))


def residual():
    mx.random.seed(1)
    net = Residual()
    net.initialize(mx.init.Xavier())
    net.head.hybridize()
    return net


def trained(net):
    x = nd.array(np.random.default_rng(0).normal(size=(6, 4, 5, 5)))
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})
    for _ in range(4):
        with autograd.record():
            loss = (net(x) - 1).square()
        loss.backward()
        trainer.step(6)
    return [net(x), *(param.data() for param in net.collect_params().values())]


def test_a_block_with_deferred_shapes_trains_as_it_does_eagerly(ctx, full_precision):
    expected = trained(residual())
    assert_close(trained(mx.compile(residual())), expected)


def test_a_compiled_block_is_one_entry_and_explains_itself():
    net, x = mx.compile(residual()), nd.ones((2, 4, 5, 5))
    with autograd.record():
        y = net(x)
    y.backward()
    variables = {param.data().origin for param in net.collect_params().values()}
    assert variables >= set(y.origin[0].sources)
    assert {row.part for row in mx.explain(net).rows} == {"forward", "backward"}


def test_an_export_loads_and_takes_another_batch_size(tmp_path):
    block = residual()
    net = mx.compile(block)
    trained(net)
    graph, values = net.export(tmp_path / "net")
    x = nd.random.normal(shape=(3, 4, 5, 5))
    assert_close([mx.gluon.SymbolBlock.imports(graph, "data", values)(x)], [block(x)])
    net.save_parameters(tmp_path / "own")
    other = Residual()
    other.load_parameters(tmp_path / "own")
    assert_close([other(x), copy.deepcopy(net)(x)], [block(x)] * 2)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_exports(tmp_path, seed):
    arrays = [nd.random.normal(shape=shape) for shape in [(4, 3, 5), (3, 4), (5, 2)]]
    function = mx.compile(program(seed, False, arrays[2]))
    expected = function(*arrays[:2])
    graph, values = function.export(tmp_path / "f")
    block = mx.gluon.SymbolBlock.imports(graph, ["data0", "data1"], values)
    assert_close(block(*arrays[:2]), expected)


def test_it_traces_once_for_each_signature():
    calls = []

    def function(x, factor=1, **named):
        calls.append(x.shape)
        return {"y": (x * factor, len(x)), "rest": [named]}

    compiled, x = mx.compile(function), nd.ones(2)
    for _ in range(2):
        function(nd.ones(7))
        compiled(x), compiled(nd.ones(3)), compiled(x, 2)
        result = compiled(x, factor=3, other=x * 5)
    assert calls == [(7,), (2,), (3,), (2,), (2,), (7,)]
    assert result["y"][0].asnumpy().tolist() == [3, 3] and result["y"][1] == 2
    assert result["rest"][0]["other"].asnumpy().tolist() == [5, 5]


def test_what_it_captures_stays_live(ctx, monkeypatch):
    weight, table, settings = nd.ones(2), np.zeros(2), {"shift": 0}
    function = mx.compile(lambda x: x * weight * RATE + nd.array(table) + settings["shift"])

    def result():
        return [function(nd.ones(2)).asnumpy().tolist() for _ in range(3)][-1]

    assert result() == [1, 1]
    weight[1] = 2
    assert result() == [1, 2]
    weight = weight * 3
    assert result() == [3, 6]
    table[0] = 1
    assert result() == [4, 6]
    settings["shift"] = 10
    assert result() == [14, 16]
    monkeypatch.setitem(globals(), "RATE", 0)
    assert result() == [11, 10]


def test_changes_to_a_block_are_seen():
    block, x = residual(), nd.random.normal(shape=(2, 4, 5, 5))
    net = mx.compile(block)
    changes = [
        lambda: block.conv.bias.set_data(nd.ones(4)),
        lambda: setattr(block, "scale", 2.0),
        lambda: block.norm._kwargs.update(eps=1.0),
        lambda: block.conv.weight.initialize(mx.init.One(), force_reinit=True),
        lambda: setattr(block, "norm", nn.Activation("tanh")),
    ]
    for change in changes:
        before = net(x)
        change()
        assert_close([net(x)], [block(x)])
        assert not np.allclose(before.asnumpy(), net(x).asnumpy())


def test_a_method_is_compiled_for_each_instance():
    class Scale(nn.Block):
        def __init__(self, factor):
            super().__init__()
            self.factor = nd.array([factor])

        @mx.compile
        def forward(self, x):
            return x * self.factor

    first = Scale(2)
    assert [block(nd.ones(1)).asscalar() for block in (first, Scale(3), first)] == [2, 3, 2]
    twin = copy.deepcopy(first)
    twin.factor[:] = 5
    assert [block(nd.ones(1)).asscalar() for block in (first, twin)] == [2, 5]


def test_each_call_draws_anew_and_follows_the_mode(ctx):
    function = mx.compile(lambda x: (nd.Dropout(x, 0.5), nd.random.uniform(shape=8)))
    x = nd.ones(64)
    with autograd.train_mode():
        draws = [[y.asnumpy().tobytes() for y in function(x)] for _ in range(4)]
    assert [len(set(column)) for column in zip(*draws)] == [4, 4]
    assert function(x)[0].sum().asscalar() == 64


def test_arrays_that_it_makes_start_anew_and_others_keep_their_writes(ctx):
    total, momentum = nd.zeros(2), nd.zeros(2)

    @mx.compile
    def accumulate(x):
        own = nd.array([1, 2])
        own += x
        total[:] += own
        nd.sgd_mom_update(x, nd.ones(2), momentum, lr=1, momentum=1, out=x)

    x = nd.zeros(2)
    for _ in range(3):
        accumulate(x)
    assert [a.asnumpy().tolist() for a in (total, momentum, x)] == [[-1, 2], [-3, -3], [-6, -6]]


CAPTURED = nd.ones(1)


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (lambda x: x if x > 0 else -x, "x if x > 0"),
        (lambda x: x * x.asnumpy().max(), "asnumpy"),
        (lambda x: x * CAPTURED.asscalar(), "CAPTURED.asscalar"),
        (lambda x: x * np.asarray(x).sum(), "np.asarray"),
        (lambda x: x[x.astype("bool")], "astype"),
        (lambda x: nd.clip(x, 0, float(x)), "float"),
    ],
)
def test_code_that_needs_elements_is_shown_its_line(function, line):
    with pytest.raises(mx.MXNetError, match=rf"(?s)test_compile.py, line \d+: .*{line}.*where"):
        mx.compile(function)(nd.ones(1))
    assert (nd.ones(1) + 1).asscalar() == 2


def test_what_a_graph_cannot_do_is_refused():
    state, kept, x = nd.zeros(2), [], nd.ones(2)

    def rebinds(x):
        nonlocal state
        state = state + x
        return state

    def differentiates(x):
        x.attach_grad()

    def overwrites(a, b):
        a += 1
        return b * 1

    for function, arguments, cause in [
        (rebinds, [x], "another array in the place of state"),
        (differentiates, [x], "forward pass only"),
        (overwrites, [x, x[:]], "shares memory"),
        (lambda x: x * random.random(), [x], "random numbers on the host"),
        (lambda x: x + nd.array(np.random.rand(2)), [x], "random numbers on the host"),
        (lambda x, y: x, [x, np.ones(2)], "can be hashed"),
        (lambda x: x.copyto(mx.cpu(1)), [x], "one device"),
        (lambda x: iter([x]), [x], "must return NDArrays"),
    ]:
        with pytest.raises(mx.MXNetError, match=cause):
            mx.compile(function)(*arguments)
    mx.compile(lambda x: kept.append(x * 2) or x)(x)
    for use in (kept[0].asnumpy, lambda: kept[0] + 1, lambda: kept[0][0]):
        with pytest.raises(mx.MXNetError, match="return it from that function"):
            use()


def test_a_gradient_is_not_lost_in_an_array_from_outside():
    log, x = nd.zeros(2), nd.ones(2)
    x.attach_grad()
    with autograd.record():
        mx.compile(lambda x: (x * 3).detach().copyto(log))(x)
        with pytest.raises(mx.MXNetError, match="detach"):
            mx.compile(lambda x: (x * 2).copyto(log))(x)
    assert log.asnumpy().tolist() == [3, 3]
