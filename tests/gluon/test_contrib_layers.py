"""The cells and layers of gluon.contrib, against the plain layers that they generalize."""

import numpy as np
import pytest

import minimx as mx
from minimx import gluon, nd
from minimx.gluon import contrib


def close(actual, expected):
    np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), rtol=2e-3, atol=2e-3)


def started(block, ctx):
    block.initialize(mx.init.Normal(0.4), ctx)
    return block


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("layout", ["NCW", "NWC"])
def test_a_cell_of_one_tap_is_the_dense_cell_at_each_place(kind, layout, ctx):
    dense = started(getattr(gluon.rnn, f"{kind}Cell")(3, input_size=2), ctx)
    shape = (0, 5) if layout == "NCW" else (5, 0)
    cell = getattr(contrib.rnn, f"Conv1D{kind}Cell")(shape, 3, 1, 1, conv_layout=layout)
    x = nd.random.normal(shape=(1, 4, 5, 2), ctx=ctx)

    def unrolled():
        turn = (lambda a: a.swapaxes(2, 3)) if layout == "NCW" else (lambda a: a)
        return turn(cell.unroll(4, turn(x), merge_outputs=True)[0])[0]

    started(cell, ctx)
    unrolled()
    for ours, theirs in zip(cell.params.values(), dense.params.values()):
        ours.set_data(theirs.data().reshape(ours.shape))
    close(unrolled(), dense.unroll(4, x[0], layout="TNC", merge_outputs=True)[0])


def test_a_convolutional_state_keeps_its_size():
    cell = contrib.rnn.Conv2DLSTMCell((2, 9, 7), 3, (3, 2), (3, 5), i2h_pad=(0, 1), h2h_dilate=2)
    assert [info["shape"] for info in cell.state_info(4)] == [(4, 3, 7, 8)] * 2
    with pytest.raises(mx.MXNetError, match="h2h_kernel must be odd"):
        contrib.rnn.Conv2DGRUCell((2, 9, 7), 3, 3, 2)


def test_the_projected_cell_is_the_projected_layer(ctx):
    layer = started(gluon.rnn.LSTM(5, projection_size=2, input_size=3, prefix="a_"), ctx)
    shared = gluon.ParameterDict("a_l0_")
    shared.update(layer.params)
    cell, x = contrib.rnn.LSTMPCell(5, 2, params=shared), nd.random.normal(shape=(4, 2, 3), ctx=ctx)
    close(cell.unroll(4, x, layout="TNC", merge_outputs=True)[0], layer(x))


@pytest.mark.parametrize("kind", [gluon.rnn.RNN, gluon.rnn.LSTM, gluon.rnn.GRU])
def test_an_unfused_layer_gives_the_layers_outputs(kind, ctx):
    layer = started(kind(3, 2, bidirectional=True, dropout=0.5, input_size=2), ctx)
    x = nd.random.normal(shape=(4, 2, 2), ctx=ctx)
    close(layer._unfuse().unroll(4, x, layout="TNC", merge_outputs=True)[0], layer(x))


@pytest.mark.parametrize("drop_states", [0, 0.5])
@pytest.mark.parametrize("hybridize", [False, True])
def test_variational_dropout_has_one_mask_for_a_sequence(drop_states, hybridize, ctx):
    cell = contrib.rnn.VariationalDropoutCell(gluon.rnn.GRUCell(32), 0.5, drop_states, 0.5)
    started(cell, ctx).hybridize(hybridize)
    x = nd.random.normal(shape=(3, 4, 32), ctx=ctx)
    with mx.autograd.train_mode():
        first, second = (cell.unroll(4, x, merge_outputs=True)[0].asnumpy() == 0 for _ in "ab")
    assert (first == first[:, :1]).all() and 0.2 < first.mean() < 0.8 and (first != second).any()
    plain = cell.base_cell.unroll(4, x, merge_outputs=True)[0]
    close(cell.unroll(4, x, merge_outputs=True)[0], plain)


@pytest.mark.parametrize("name", ["DeformableConvolution", "ModulatedDeformableConvolution"])
def test_a_deformable_layer_starts_as_a_convolution_and_learns_offsets(name, ctx):
    layer = getattr(contrib.cnn, name)(4, (3, 2), padding=1, num_deformable_group=2)
    started(layer, ctx).hybridize()
    x = nd.random.normal(shape=(2, 2, 5, 6), ctx=ctx)
    with mx.autograd.record():
        y = layer(x)
    y.backward(nd.random.normal(shape=y.shape, ctx=ctx))  # ones could cancel to exactly 0
    weights = layer.deformable_conv_weight.data(), layer.deformable_conv_bias.data()
    close(y, nd.Convolution(x, *weights, kernel=(3, 2), pad=(1, 1), num_filter=4))
    assert (abs(layer.offset_bias.grad().asnumpy()) > 0).all()


class Dynamic(gluon.HybridBlock):
    def __init__(self, layout):
        super().__init__()
        self.cell, self.layout = gluon.rnn.LSTMCell(3), layout

    def hybrid_forward(self, F, x, states, lengths):
        unroll = contrib.rnn.rnn_cell.dynamic_unroll
        return unroll(self.cell, x, states, layout=self.layout, valid_length=lengths)


@pytest.mark.parametrize("layout", ["TNC", "NTC"])
@pytest.mark.parametrize("lengths", [None, [3, 1]])
def test_one_graph_unrolls_sequences_of_any_length(layout, lengths, ctx):
    net, lengths = started(Dynamic(layout), ctx), lengths and nd.array(lengths, ctx)
    net.hybridize()
    for steps in (3, 4):
        x = nd.random.normal(shape=(steps, 2, 5), ctx=ctx).swapaxes(0, layout.index("T"))
        first = net.cell.begin_state(2, nd.ones, ctx=ctx)
        outputs, states = net(x, first, lengths)
        expected, last = net.cell.unroll(steps, x, first, layout, True, lengths)
        for pair in zip([outputs, *states], [expected, *last], strict=True):
            close(*pair)


@pytest.mark.parametrize(("is_both", "path"), [(False, "0"), (True, "0.l_cell")])
def test_a_recurrent_layer_saves_under_mxnets_names(tmp_path, is_both, path):
    layer = gluon.rnn.GRU(1, input_size=1, bidirectional=is_both)
    layer.initialize(mx.init.One())
    layer.save_parameters(tmp_path / "new")
    assert f"_unfused.{path}.i2h_weight" in mx.nd.load(tmp_path / "new")
    mx.nd.save(tmp_path / "old", {name: p.data() * 2 for name, p in layer._reg_params.items()})
    for name, expected in (("old", 6), ("new", 3)):
        layer.load_parameters(tmp_path / name)
        assert layer.l0_i2h_weight.data().sum().asscalar() == expected
