"""Uncommon calls to the API, and what they must give."""

import json
import os

import numpy as np
import pytest

import minimx as mx
from minimx import gluon, nd
from minimx.graph.pipeline import is_on
from minimx.ops.core.kernels import Target
from minimx.ops.core.options import current_options


def test_an_array_as_an_attribute_is_read_at_each_call():
    x, most = nd.arange(5), nd.array([2])
    assert nd.clip(x, a_min=0, a_max=most).max() == 2
    most[:] = 3
    assert nd.clip(x, a_min=0, a_max=most).max() == 3


def test_attributes_may_be_numpy_arrays_without_axes():
    assert nd.sum(nd.ones((2, 3)), axis=np.array(1)).shape == (2,)
    clipped = mx.sym.clip(mx.sym.var("x"), np.array(0.0), np.array(2.0))
    assert clipped.eval(x=nd.arange(5))[0].max() == 2


def test_arrays_can_be_saved_to_a_pipe():
    source, sink = os.pipe()
    with open(source, "rb") as reader:
        with open(sink, "wb"):
            nd.save(f"/dev/fd/{sink}", [nd.ones(3)])
        assert nd.load_frombuffer(reader.read())[0].sum() == 3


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


def test_create_honours_keywords_beside_json():
    assert mx.init.create(json.dumps(["xavier", {}]), magnitude=9).magnitude == 9
    with pytest.raises(mx.MXNetError, match="is not JSON"):
        mx.metric.create("[acc")


def test_composing_leaves_the_given_symbol_its_name():
    given = mx.sym.relu(mx.sym.var("y"), name="own")
    mx.sym.var("x")(x=given, name="new")
    assert given.name == "own"


def test_a_reshaped_executor_keeps_the_modes_it_was_bound_in():
    with mx.np_shape():
        executor = mx.sym.sum(mx.sym.var("x")).simple_bind(mx.cpu(), x=(3,))
    assert executor.reshape(x=(2,)).forward()[0].shape == ()


def test_an_augmenter_follows_its_attributes():
    normalize = mx.image.ColorNormalizeAug([0, 0, 0], None)
    normalize.mean = np.ones(3)
    assert normalize(nd.ones((2, 2, 3))).sum() == 0


def test_use_np_shape_keeps_a_class_a_class():
    @mx.util.use_np_shape
    class Asking:
        def ask(self):
            return mx.is_np_shape()

    assert isinstance(Asking(), Asking) and Asking().ask() and not mx.is_np_shape()


def test_split_v2_takes_its_array_by_name():
    assert len(nd.split_v2(ary=nd.ones(4), indices_or_sections=2)) == 2
    assert len(mx.sym.split_v2(ary=mx.sym.var("x"), indices_or_sections=2)) == 2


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


def test_cast_reaches_a_parameter_that_was_assigned():
    block = gluon.Block()
    block.weight = gluon.Parameter("weight", shape=(2,))
    block.initialize()
    block.cast("float16")
    assert block.weight.data().dtype == np.float16


def test_a_data_sets_stop_iteration_does_not_end_the_epoch_quietly():
    data = gluon.data.SimpleDataset(range(4)).transform(lambda _: next(iter(())))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(gluon.data.DataLoader(data, 2))


def test_a_slice_of_concurrent_blocks_is_concurrent():
    block = gluon.contrib.nn.HybridConcurrent(1)
    block.add(*(gluon.contrib.nn.Identity() for _ in range(3)))
    assert block[:2](nd.ones((1, 2))).shape == (1, 4)


def test_a_module_refuses_surplus_head_gradients():
    module = mx.mod.Module(mx.sym.relu(mx.sym.var("data")), label_names=None)
    module.bind([("data", (2, 2))], inputs_need_grad=True)
    module.init_params()
    module.forward(mx.io.DataBatch([nd.ones((2, 2))]))
    with pytest.raises(mx.MXNetError, match="2 head gradients for 1 outputs"):
        module.backward([nd.ones((2, 2))] * 2)


def test_values_that_cannot_be_computed_get_a_clear_error():
    with pytest.raises(mx.MXNetError, match="too near zero"):
        nd.smooth_l1(nd.ones(2), scalar=1e-200)
    with pytest.raises(mx.MXNetError, match="not bool"):
        nd.image.random_brightness(nd.ones((2, 2, 3), dtype="bool"), 0.5, 1)


def test_a_multicast_with_too_few_inputs_is_not_saved():
    symbol = mx.sym.amp_multicast(mx.sym.var("a"), mx.sym.var("b"), num_outputs=3)
    with pytest.raises(mx.MXNetError, match="more outputs than inputs"):
        symbol.tojson()


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_clip_with_crossed_bounds_tests_the_upper_one_first(ctx, dtype):
    assert nd.clip(nd.array([0, 2, 4], dtype=dtype), 3, 1).asnumpy().tolist() == [3, 1, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_index_beyond_int64_is_clipped_to_the_near_end(ctx, dtype):
    x, far = nd.arange(3), nd.array([np.inf, -np.inf, 1.9], dtype=dtype)
    assert nd.take(x, far).asnumpy().tolist() == [2, 0, 1]
    assert nd.pick(x.tile((3, 1)), far).asnumpy().tolist() == [2, 0, 1]


def test_a_ctc_label_length_that_cannot_be_gives_nan(ctx):
    lengths = nd.array([-1, 1, 3])
    options = {"label_lengths": lengths, "use_label_lengths": True}
    loss = nd.ctc_loss(nd.zeros((4, 3, 2)), nd.ones((3, 2)), **options).asnumpy()
    assert np.isnan(loss).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("float16 float16", "float16 float16"), ("float16 float64 int32", "float64 float64 int32")],
)
def test_a_multicast_infers_its_dtypes_from_all_inputs(given, wanted):
    dtypes = dict(zip("abc", given.split()))
    symbol = mx.sym.amp_multicast(*map(mx.sym.var, dtypes), num_outputs=len(dtypes))
    assert symbol.infer_type(**dtypes)[1] == list(map(np.dtype, wanted.split()))


def test_export_saves_the_form_that_ran_last(tmp_path):
    class Summing(gluon.HybridBlock):
        def hybrid_forward(self, F, *xs):
            return F.add_n(*xs)

    block, x = Summing(), nd.ones(2)
    block.hybridize()
    for count in (2, 3, 2):
        block(*[x] * count)
    assert len(mx.sym.load(block.export(tmp_path / "sum")[0]).list_inputs()) == 2


def test_an_empty_index_beside_records_is_reported(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    writer = mx.recordio.MXIndexedRecordIO(*paths, "w")
    writer.write(b"without a key")
    writer.close()
    with pytest.warns(RuntimeWarning, match=r"a\.idx is empty"):
        assert mx.recordio.MXIndexedRecordIO(*paths, "r").read() == b"without a key"


@pytest.mark.parametrize("kind", ["cpu_shared", "cpu_pinned"])
def test_shared_and_pinned_arrays_meet_those_of_the_cpu(kind):
    there, x = mx.Context(kind), nd.ones(2)
    batch = nd.stack(x, x, out=nd.empty((2, 2), there))
    assert batch.context == there and (batch + x).context == (x + batch).context == mx.cpu()
    dense = gluon.nn.Dense(1)
    dense.initialize("ones")
    batch.attach_grad()
    with mx.autograd.record():
        y = dense(batch) + batch
    y.backward()
    assert y.sum() == 12 and batch.grad.sum() == 12


def test_a_cells_first_states_may_come_from_a_function_without_names():
    states = gluon.rnn.GRUCell(2).begin_state(3, lambda shape: nd.ones(shape))
    assert states[0].sum() == 6


def test_older_names_lead_to_the_current_ones():
    assert mx.contrib.amp.amp.init is mx.contrib.amp.init
    with mx.cpu(1):
        assert mx.Context.default_ctx == mx.cpu(1)


@pytest.mark.parametrize("begin", [0, 1])
def test_the_size_of_a_long_slice_does_not_decide_its_sources(begin):
    a, var = mx.sym.zeros((0, 3)), mx.sym.var
    part = mx.sym.slice(a, begin=(begin, 0), end=(begin + 2000, 3))
    group = mx.sym.Group([a.relu().relu() + var("p"), part + var("o")])
    assert group.infer_shape(p=(3000, 3), o=(2000, 3))[1] == [(3000, 3), (2000, 3)]


def test_an_unknown_size_is_not_inferred_as_zero():
    joined = mx.sym.concat(mx.sym.var("a", shape=(0, 3)), mx.sym.var("b"), dim=0) + mx.sym.var("o")
    with pytest.warns(UserWarning):
        assert joined.infer_shape(b=(4, 3), o=(4, 3)) == (None, None, None)
