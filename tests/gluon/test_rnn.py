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
