"""Corners of Gluon. The expected values and error types are those of MXNet 1.9.1."""

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon, nd
from minimx.gluon import nn, rnn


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


class Scale(nn.HybridBlock):
    def __init__(self, dtype):
        super().__init__()
        self.factor = self.params.get("factor", shape=2, dtype=dtype, init="ones")

    def hybrid_forward(self, F, x, factor):
        return x * factor


@pytest.mark.parametrize("is_initialized", [False, True])
def test_infer_type_settles_open_dtypes_and_checks_the_others(is_initialized):
    net, x = Scale(None), mx.nd.ones(2, dtype="float64")
    net.hybridize()
    if is_initialized:
        net.initialize()
        net(x.astype("float32"))
    net.infer_type(x)
    if not is_initialized:
        net.initialize()
    assert net(x).dtype == net.factor.data().dtype == np.float64
    with pytest.raises(mx.MXNetError, match="float32"):
        Scale("float32").infer_type(x)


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


def test_values_that_do_not_fit_are_assertion_errors():
    net = nn.Dense(2, in_units=2)
    net.initialize()
    with pytest.raises(AssertionError, match="cannot take"):
        net.weight.set_data(mx.nd.ones((3, 3)))
    with pytest.raises(AssertionError, match="allow_missing"):
        net.params.load_dict({})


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


def test_gradients_and_states_are_where_scripts_look_for_them():
    param = gluon.Parameter("w", shape=2)
    assert param._grad is None
    param.initialize()
    trainer = gluon.Trainer([param], "sgd", {"learning_rate": 1, "momentum": 0.5})
    with autograd.record():
        (param.data() * 3).backward()
    trainer.step(1)
    assert param._grad[0] is param.grad()
    assert not trainer._update_on_kvstore
    assert trainer._updaters[0].states[0].asnumpy().tolist() == [-3, -3]


def test_a_symbol_block_prints_its_symbol():
    data = mx.sym.var("data")
    block = gluon.SymbolBlock(mx.sym.relu(data, name="top"), data)
    assert repr(block) == "SymbolBlock(\n<Symbol top> : 1 -> 1\n)"


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_sdml_loss(is_hybrid):
    loss = gluon.loss.SDMLLoss(0.1)
    loss.hybridize(is_hybrid)
    got = loss(normal(4, 3), normal(4, 3, seed=1)).asnumpy()
    np.testing.assert_allclose(got, [2.1338, 6.4215, 0.9444, 9.755], atol=1e-4)


def test_interval_sampler():
    assert list(gluon.contrib.data.IntervalSampler(7, 3)) == [0, 3, 6, 1, 4, 2, 5]
    assert list(gluon.contrib.data.IntervalSampler(7, 3, rollover=False)) == [0, 3, 6]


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
