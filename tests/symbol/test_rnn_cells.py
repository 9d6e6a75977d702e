"""mx.rnn: cells for symbols, their checkpoints, and sentences in buckets."""

import numpy as np
import pytest

import minimx as mx
from minimx import nd, rnn


def module_of(cell, ctx):
    outputs, _ = cell.unroll(3, mx.sym.var("data"), merge_outputs=True)
    module = mx.mod.Module(outputs, label_names=None, context=ctx)
    module.bind([("data", (2, 3, 5))], for_training=False)
    return module


def predict(module):
    data = np.random.default_rng(0).normal(size=(2, 3, 5))
    return module.predict(mx.io.NDArrayIter(data, batch_size=2)).asnumpy()


@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
def test_a_fused_cells_checkpoint_serves_plain_cells(mode, ctx, tmp_path):
    fused = rnn.FusedRNNCell(4, 2, mode, bidirectional=True, dropout=0.5)
    module = module_of(fused, ctx)
    module.init_params(mx.init.Xavier())
    rnn.do_rnn_checkpoint(fused, tmp_path / "m")(0, module.symbol, *module.get_params())
    for cell in (fused, fused.unfuse()):
        other = module_of(cell, ctx)
        other.set_params(*rnn.load_rnn_checkpoint([cell], tmp_path / "m", 1)[1:])
        np.testing.assert_allclose(predict(other), predict(module), atol=3e-3)


def test_a_fused_vector_starts_gate_by_gate():
    cell = rnn.FusedRNNCell(4, forget_bias=2)
    module = module_of(cell, mx.cpu())
    module.init_params(mx.init.Constant(0.5))
    for name, part in cell.unpack_weights(module.get_params()[0]).items():
        assert (part.asnumpy() == (0.5 if "weight" in name else 2 * ("_f_" in name))).all()
    with pytest.raises(mx.MXNetError, match="7 parameters do not fit"):
        cell.unpack_weights({"lstm_parameters": nd.zeros(7)})


class Summing(rnn.BaseRNNCell):
    state_info = [{"shape": (0, 5)}]

    def __call__(self, inputs, states):
        total = inputs + states[0]
        return total, [total]


def test_a_scripts_own_cell_works_inside_the_others(ctx):
    stack = rnn.SequentialRNNCell()
    stack.add(rnn.ResidualCell(rnn.ZoneoutCell(Summing("a_"), 0.5, 0.5)))
    stack.add(rnn.DropoutCell(0.5))
    stack.add(rnn.BidirectionalCell(Summing("l_"), Summing("r_")))
    outputs, states = stack.unroll(3, mx.sym.var("data"), merge_outputs=True)
    x = np.arange(30.0).reshape(2, 3, 5)
    y = x.cumsum(1) + x
    expected = np.concatenate([y.cumsum(1), y[:, ::-1].cumsum(1)[:, ::-1]], 2)
    np.testing.assert_array_equal(outputs.eval(ctx, data=nd.array(x, ctx))[0].asnumpy(), expected)
    assert [type(state) for state in states] == [mx.sym.Symbol, list, list]


def test_cells_share_variables_and_take_states_as_inputs():
    first = rnn.GRUCell(2)
    second = rnn.GRUCell(2, prefix="other_", params=first.params)
    output, _ = second(*first(mx.sym.var("x"), first.begin_state(mx.sym.Variable)))
    weights = {f"gru_{side}_{kind}" for side in ("i2h", "h2h") for kind in ("weight", "bias")}
    assert set(output.list_arguments()) == {"x", "gru_begin_state_0", *weights}
    assert output.name == "other_t0_out"


def test_unknown_words_share_a_number_that_no_other_has():
    coded, vocab = rnn.encode_sentences([["a", "b"], ["b", "c"]], invalid_label=1)
    assert coded == [[0, 2], [2, 3]]
    assert rnn.encode_sentences([["x", "a", "y"]], vocab, unknown_token="?")[0] == [[4, 0, 4]]
    with pytest.raises(mx.MXNetError, match="'z' is not in vocab"):
        rnn.encode_sentences([["z"]], vocab)


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_sentences_come_padded_with_their_next_words(layout):
    sentences = [[1, 2], [3], [4, 5, 6], [7, 8, 9, 1], [1] * 9]
    data = rnn.BucketSentenceIter(sentences, 2, [6, 4, 2], 0, dtype="int32", layout=layout)
    found = {}
    for batch in data:
        words, labels = (a[0].asnumpy() for a in (batch.data, batch.label))
        assert batch.provide_data[0].shape == words.shape and words.dtype == np.int32
        rows = (a.tolist() if layout == "NT" else a.T.tolist() for a in (words, labels))
        found[batch.bucket_key] = sorted(zip(*rows))
    assert data.default_bucket_key == 4
    assert found == {
        2: [([1, 2], [2, 0]), ([3, 0], [0, 0])],
        4: [([4, 5, 6, 0], [5, 6, 0, 0]), ([7, 8, 9, 1], [8, 9, 1, 0])],
    }
    with pytest.raises(mx.MXNetError, match="float32 cannot hold"):
        rnn.BucketSentenceIter([[2**24 + 1]], 1)
