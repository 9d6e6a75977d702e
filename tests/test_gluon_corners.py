"""Corners of Gluon. The expected values and error types are those of MXNet 1.9.1."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd
from minimx.gluon import rnn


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
