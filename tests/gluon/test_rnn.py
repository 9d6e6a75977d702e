"""Recurrent cells and layers."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd
from minimx.gluon import rnn


def test_a_bidirectional_cell_can_be_residual():
    base = gluon.rnn.BidirectionalCell(gluon.rnn.GRUCell(2), gluon.rnn.GRUCell(2))
    base.initialize()
    x = nd.random.normal(shape=(1, 3, 4))
    wanted = base.unroll(3, x, merge_outputs=True)[0] + x
    found = gluon.rnn.ResidualCell(base).unroll(3, x, merge_outputs=True)[0]
    np.testing.assert_allclose(found.asnumpy(), wanted.asnumpy(), 1e-6)


def test_a_dropout_cell_can_share_its_mask_over_time():
    with mx.autograd.train_mode():
        y = gluon.rnn.DropoutCell(0.5, axes=(1,)).unroll(3, nd.ones((1, 3, 64)))[0].asnumpy()
    assert (y == y[:, :1]).all() and set(y.flat) == {0, 2}


def test_a_cells_first_states_may_come_from_a_function_without_names():
    states = gluon.rnn.GRUCell(2).begin_state(3, lambda shape: nd.ones(shape))
    assert states[0].sum() == 6


def normal(*shape, seed=0):
    return mx.nd.array(np.random.RandomState(seed).randn(*shape))


def stack(*cells):
    whole = rnn.SequentialRNNCell()
    for cell in cells:
        whole.add(cell)
    return whole


WRAPPERS = {
    "stack": lambda cell: stack(rnn.DropoutCell(0), cell),
    "residual": rnn.ResidualCell,
    "bidirectional": lambda cell: rnn.BidirectionalCell(cell, rnn.DropoutCell(0)),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_dropout_inside_a_cell_may_share_its_mask_over_time(wrap):
    cell = wrap(rnn.DropoutCell(0.5, axes=(1,)))
    with autograd.train_mode():
        y = cell.unroll(6, mx.nd.ones((4, 6, 30)), merge_outputs=True)[0].asnumpy()[..., :30]
    assert (y == y[:, :1]).all()
    assert len(np.unique(y)) == 2


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_an_inner_cell_is_started_and_unrolled_by_its_own_methods(wrap):
    class Counting(rnn.RNNCell):
        def begin_state(self, **kwargs):
            return [state + 1 for state in super().begin_state(**kwargs)]

        def unroll(self, length, inputs, begin_state, **kwargs):
            return inputs, [begin_state[0] + length]

    (state,) = wrap(Counting(4)).unroll(3, normal(2, 3, 4))[1]
    assert state.asnumpy().tolist() == [[4] * 4] * 2


@pytest.mark.parametrize("wrap", [lambda cell: cell, WRAPPERS["stack"], rnn.ResidualCell])
@pytest.mark.parametrize("layout", ["NTC", "TNC"])
def test_valid_length_merges_the_outputs_unless_told_not_to(wrap, layout):
    cell, x, lengths = wrap(rnn.GRUCell(4)), normal(3, 3, 4), mx.nd.array([1, 3, 2])
    cell.initialize()
    merged = cell.unroll(3, x, layout=layout, valid_length=lengths)[0].asnumpy()
    steps = cell.unroll(3, x, layout=layout, valid_length=lengths, merge_outputs=False)[0]
    np.testing.assert_allclose(np.stack(steps, layout.find("T")), merged)
    assert np.any(np.stack(steps), axis=2).sum(axis=0).tolist() == [1, 3, 2]


@pytest.mark.parametrize("kind", [rnn.RNNCell, rnn.LSTMCell, rnn.GRUCell])
def test_steps_and_states_have_their_numbers_in_their_names(kind):
    cell = stack(kind(3, prefix="p_"))
    states = cell.begin_state(func=mx.sym.var)
    assert [s.name for s in states] == ["p_begin_state_0", "p_begin_state_1"][: len(states)]
    for _ in range(2):
        outputs = cell.unroll(2, mx.sym.var("data"), states)[0]
        assert [output.name for output in outputs] == ["p_t0_out", "p_t1_out"]


def test_a_scripts_own_cells_keep_their_attributes_and_states():
    class Plain(gluon.rnn.GRUCell):
        def begin_state(self, batch_size=0, func=nd.zeros):
            return [func((batch_size, 4)) + 1]

    class Counting(gluon.rnn.ModifierCell):
        def state_info(self, batch_size=0):
            return [*self.base_cell.state_info(batch_size), {"shape": (batch_size, 7)}]

    stack = gluon.rnn.SequentialRNNCell()
    stack.add(Plain(4))
    stack._cells = list(stack)
    stack.initialize()
    (first,) = stack.begin_state(2, dtype="float16")
    assert first.dtype == np.float16 and first.sum() == 8
    assert stack.unroll(3, nd.ones((2, 3, 5)), merge_outputs=True)[0].shape == (2, 3, 4)
    states = Counting(Plain(4)).begin_state(
        2, lambda shape, **more: nd.array(np.ones(shape), **more)
    )
    assert [state.shape for state in states] == [(2, 4), (2, 7)]


@pytest.mark.parametrize("lengths", [None, [1, 3]])
def test_time_may_be_the_last_axis(lengths):
    cell = gluon.rnn.BidirectionalCell(gluon.rnn.GRUCell(4), gluon.rnn.GRUCell(4))
    cell.initialize()
    x, valid = nd.random.normal(shape=(2, 3, 5)), lengths and nd.array(lengths)
    wanted = cell.unroll(3, x, None, "NTC", True, valid)[0].swapaxes(1, 2)
    found = cell.unroll(3, x.swapaxes(1, 2), None, "NCT", True, valid)[0]
    np.testing.assert_allclose(found.asnumpy(), wanted.asnumpy(), 1e-5, 1e-7)


LENGTHS = np.array([4, 1, 0, 2])
INSIDE = (np.arange(4)[:, None] < LENGTHS)[..., None]


def assert_padding_is_ignored(block, run, odd):
    """`run` gives the outputs and the states, for (steps, batch, 3) data of those LENGTHS."""

    def results(padding):
        x = nd.array(np.where(INSIDE, np.random.default_rng(0).normal(size=(4, 4, 3)), padding))
        x.attach_grad()
        mx.random.seed(0)
        with autograd.record():
            y, states = run(x, nd.array(LENGTHS))
        head = nd.array(np.where(INSIDE, np.ones(y.shape), padding))
        autograd.backward([y, *states], [head, *map(nd.ones_like, states)])
        grads = [p.grad() for p in block.collect_params().values()]
        return [array.asnumpy() for array in (y, *states, x.grad, *grads)]

    for got, want in zip(results(odd), results(0), strict=True):
        assert np.isfinite(got).all()
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("kind", "options"), [(rnn.RNN, {}), (rnn.GRU, {}), (rnn.LSTM, {"projection_size": 1})]
)
def test_padding_reaches_nothing_in_a_layer(kind, options, odd, hybridized, ctx):
    layer = kind(2, 2, bidirectional=True, input_size=3, use_sequence_length=True, **options)
    layer.initialize(mx.init.Normal(1))
    layer.hybridize(hybridized)
    assert_padding_is_ignored(layer, lambda x, n: layer(x, layer.begin_state(4), n), odd)


@pytest.mark.parametrize("odd", [np.nan, np.inf])
@pytest.mark.parametrize(
    "make",
    [
        lambda: rnn.RNNCell(3, "relu", input_size=3),
        lambda: rnn.ResidualCell(rnn.GRUCell(3, input_size=3)),
        lambda: rnn.ZoneoutCell(rnn.LSTMCell(2, input_size=3), 0.3, 0.3),
        lambda: rnn.BidirectionalCell(rnn.LSTMCell(2, input_size=3), rnn.GRUCell(2, input_size=3)),
    ],
)
def test_padding_reaches_nothing_in_a_cell(make, odd, ctx):
    cell = make()
    cell.initialize(mx.init.Normal(1))
    assert_padding_is_ignored(cell, lambda x, n: cell.unroll(4, x, None, "TNC", True, n), odd)


def test_a_state_cannot_overflow_in_the_padding(ctx):
    cell = rnn.RNNCell(1, "relu", input_size=1)
    cell.initialize(mx.init.Constant(1e10))
    with autograd.record():
        y, _ = cell.unroll(8, nd.ones((1, 8, 1)), merge_outputs=True, valid_length=nd.ones(1))
    y.backward()
    assert (cell.i2h_weight.grad().asscalar(), cell.h2h_weight.grad().asscalar()) == (1, 0)


def test_an_empty_sequence_keeps_a_first_state_that_the_batch_shares(ctx):
    cell = rnn.GRUCell(2, input_size=3)
    cell.initialize()
    _, (last,) = cell.unroll(
        4, nd.ones((4, 4, 3)), [nd.ones((1, 2))], valid_length=nd.array(LENGTHS)
    )
    assert (last.asnumpy() == 1).all(1).tolist() == [False, False, True, False]


def test_symbols_unroll_with_lengths_as_arrays_do():
    cell = rnn.BidirectionalCell(rnn.LSTMCell(2, input_size=3), rnn.GRUCell(2, input_size=3))
    cell.initialize()
    arrays = {"x": nd.random.normal(shape=(4, 4, 3)), "n": nd.array(LENGTHS)}

    def unrolled(x, n):
        y, states = cell.unroll(4, x, merge_outputs=True, valid_length=n)
        return [y, *states]

    symbol = mx.sym.Group(unrolled(*map(mx.sym.var, arrays)))
    found = symbol.eval(**arrays, **{name: p.data() for name, p in cell.collect_params().items()})
    for got, want in zip(found, unrolled(**arrays), strict=True):
        np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), 1e-5, 1e-7)


def test_all_of_mxnets_positional_arguments_are_taken():
    usual = None, None, "zeros", "zeros"
    plain = rnn.RNN(4, 1, "relu", "TNC", 0, False, "ones", *usual[1:], 3, "float64")
    weight = plain.l0_i2h_weight
    assert (weight.init, weight.shape, weight.dtype) == ("ones", (4, 3), np.float64)
    assert rnn.LSTM(4, 1, "TNC", 0, False, 3, *usual, 2).l0_h2r_weight.shape == (2, 4)
    assert rnn.GRU(4, 1, "TNC", 0, False, 3, *usual, "float64").l0_h2h_weight.dtype == np.float64
    cell = rnn.LSTMCell(1, *usual, 1, "cell_", None, "relu", "relu")
    cell.initialize(mx.init.One())
    assert cell(nd.full((1, 1), 2), cell.begin_state(1))[0].asscalar() == 8


def test_a_hybridized_zoneout_cell_keeps_its_last_output_when_unrolled():
    base = rnn.RNNCell(32, "relu", h2h_weight_initializer="zeros")
    cell = rnn.ZoneoutCell(base, zoneout_outputs=0.5)
    cell.initialize(mx.init.One())
    cell.hybridize()
    with autograd.train_mode():
        outputs = cell.unroll(4, nd.ones((1, 4, 1)), merge_outputs=True)[0].asnumpy()
    # The inner cell always gives 1, so an element that has been 1 stays so.
    assert set(outputs.flat) == {0, 1} and (np.diff(outputs, axis=1) >= 0).all()


def stacked(cell):
    stack = rnn.HybridSequentialRNNCell()
    stack.add(cell)
    return stack


def steps_on_ones(modifier, wrap):
    """The outputs of four steps in training and one in inference. The inner cell gives ones."""
    cell = wrap(modifier(rnn.RNNCell(64, "relu", h2h_weight_initializer="zeros")))
    cell.initialize(mx.init.One())
    cell.hybridize()
    x, states = nd.ones((1, 1)), cell.begin_state(1)
    with autograd.train_mode():
        trained = np.concatenate([cell(x, states)[0].asnumpy() for _ in range(4)])
    cell.reset()
    return trained, cell(x, states)[0].asnumpy()


WRAPPERS = [lambda cell: cell, stacked, lambda cell: stacked(stacked(cell))]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_hybridized_zoneout_cell_keeps_its_last_output(wrap):
    trained, inferred = steps_on_ones(lambda base: rnn.ZoneoutCell(base, 0.5), wrap)
    assert set(trained.flat) == {0, 1} and (np.diff(trained, axis=0) >= 0).all()
    assert (inferred == 1).all()


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("modifier", [rnn.ZoneoutCell, mx.gluon.contrib.rnn.VariationalDropoutCell])
def test_cells_that_remember_trace_again_and_export_after_training(modifier, wrap, tmp_path):
    cell = wrap(modifier(rnn.RNNCell(4), 0.5))
    cell.initialize()
    x, states = nd.ones((2, 3)), cell.begin_state(2)
    expected = cell(x, states)[0].asnumpy()
    for mode in (autograd.predict_mode, autograd.predict_mode, autograd.train_mode):
        cell.hybridize()
        with mode():
            cell(x, states)
    symbol, params = cell.export(tmp_path / "cell")
    loaded = mx.gluon.SymbolBlock.imports(symbol, ["data0", "data1"], params)
    np.testing.assert_allclose(loaded(x, *states)[0].asnumpy(), expected, atol=1e-6)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_hybridized_variational_dropout_keeps_its_mask(wrap):
    dropping = mx.gluon.contrib.rnn.VariationalDropoutCell
    trained, inferred = steps_on_ones(lambda base: dropping(base, drop_outputs=0.5), wrap)
    assert set(trained.flat) == {0, 2} and (trained == trained[0]).all()
    assert (inferred == 1).all()
