"""Inferring a symbol's shapes and types."""

import numpy as np
import pytest

import minimx as mx


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("float16 float16", "float16 float16"), ("float16 float64 int32", "float64 float64 int32")],
)
def test_a_multicast_infers_its_dtypes_from_all_inputs(given, wanted):
    dtypes = dict(zip("abc", given.split()))
    symbol = mx.sym.amp_multicast(*map(mx.sym.var, dtypes), num_outputs=len(dtypes))
    assert symbol.infer_type(**dtypes)[1] == list(map(np.dtype, wanted.split()))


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


@pytest.mark.parametrize(
    ("layer", "declared", "output", "expected"),
    [
        (lambda a: a.split(num_outputs=3)[1], (0, 15, 0), (3, 5, 2), (3, 15, 2)),
        (lambda a: mx.sym.concat(a, mx.sym.var("b", shape=(0, 5))), (0, 9), (2, 0), (2, 9)),
        (
            lambda a: mx.sym.Convolution(a, kernel=(3, 3), num_filter=4),
            (0, 2, 0, 0),
            (5, 4, 8, 6),
            (5, 2, 10, 8),
        ),
        # Either operand may be the one of size one, and either part may be the longer.
        (lambda a: mx.sym.broadcast_add(a, mx.sym.var("b", shape=(0, 3))), (0, 3), (5, 3), (0, 3)),
        (lambda a: mx.sym.concat(a, mx.sym.var("b", shape=(2, 0))), (2, 0), (2, 900), (2, 0)),
    ],
)
def test_an_output_decides_unknown_sizes(layer, declared, output, expected):
    total = layer(mx.sym.var("a", shape=declared)) + mx.sym.var("c", shape=output)
    assert total.infer_shape_partial()[0][0] == expected


S = mx.sym


def declared(*shapes):
    return [S.var(f"x{index}", shape=shape) for index, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("layer", "inputs", "output", "expected"),
    [
        (S.where, [(2, 3), None, (0, 3)], None, [(2, 3)] * 3),
        (S.where, [(2,), (0, 3), None], None, [(2,), (2, 3), (2, 3)]),
        (S.where, [(0,), None, None], (2, 3), [(2,), (2, 3), (2, 3)]),
        (S.concat, [(0, 1, 0), (2, 4, 3)], None, [(2, 1, 3), (2, 4, 3)]),
        (S.concat, [None, (2, 4)], (2, 5), [(2, 1), (2, 4)]),
        (S.stack, [(0, 3), (2, 0)], None, [(2, 3), (2, 3)]),
        (lambda x: x.expand_dims(-1), [None], (2, 3, 1), [(2, 3)]),
        (lambda x: x.transpose((1, 2, 0)), [None], (3, 4, 2), [(2, 3, 4)]),
        (lambda x: S.cumsum(x, axis=0), [None], (3, 4), [(3, 4)]),
        (lambda x: x.reshape((-1,)), [(12, 0)], (36,), [(12, 3)]),
        (lambda x: x.reshape((4, 9)), [(12, 0)], None, [(12, 3)]),
        (lambda x: x.reshape((-1, 512)), [(0, 8, 3)], (3, 512), [(64, 8, 3)]),
        (lambda x: x.split(num_outputs=16)[3], [(0, 0)], (3, 2), [(3, 32)]),
        (lambda *x: S.amp_multicast(*x, num_outputs=2)[1], [(3,), None], (2, 2), [(3,), (2, 2)]),
        (lambda *x: S.sample_normal(*x, shape=2), [None, None], (3, 2), [(3,), (3,)]),
        (S.linalg.gemm, [(2, 3), (3, 4), None], None, [(2, 3), (3, 4), (2, 4)]),
        (
            lambda *x: S.Convolution(*x, kernel=(3, 2), num_filter=6, no_bias=True),
            [(0, 0, 0, 0), (6, 4, 3, 2)],
            (2, 6, 5, 4),
            [(2, 0, 7, 5), (6, 4, 3, 2)],
        ),
        # Several sizes would give these outputs.
        (lambda x: x.slice(begin=(0,), end=(None,), step=(2,)), [(0,)], (4,), [(0,)]),
        (S.squeeze, [(0, 3, 1)], (3,), [(0, 3, 1)]),
    ],
)
def test_shapes_flow_back_to_the_inputs(layer, inputs, output, expected):
    total = layer(*declared(*inputs)) + S.var("y", shape=output)
    assert total.infer_shape_partial()[0][:-1] == expected


@pytest.mark.parametrize(
    ("layer", "inputs", "expected"),
    [
        (lambda x: x.slice(begin=(0,), end=(5,)), [(0, 4)], (0, 4)),
        (lambda x: x.slice(begin=(-5,), end=(None,)), [(0, 4)], (0, 4)),
        (lambda x: x.slice_axis(axis=0, begin=0, end=5), [(0, 4)], (5, 4)),
        (lambda x: S.image.resize(x, size=10, keep_ratio=True), [(0, 0, 3)], (0, 0, 3)),
        (S.squeeze, [(0, 3)], ()),
        (S.broadcast_add, [(0, 1, 0), (5, 3, 1)], (5, 3, 0)),
        (lambda *x: S.LayerNorm(*x), [(2, 0), (7,), (7,)], (2, 0)),
    ],
)
def test_an_output_has_the_sizes_that_no_unknown_one_can_change(layer, inputs, expected):
    assert layer(*declared(*inputs)).infer_shape_partial()[1] == [expected]


def test_a_slice_that_starts_far_out_is_not_taken_for_empty():
    with mx.util.np_shape(True):
        part = S.var("x", shape=(-1,)).slice(begin=(5000,), end=(None,))
        assert part.infer_shape_partial()[1] == [(-1,)]


def test_a_labels_usual_shape_gives_way_to_one_that_is_inferred():
    label = S.var("label")
    group = S.Group([S.LinearRegressionOutput(S.var("x"), label), label + S.var("other")])
    assert group.infer_shape(x=(4, 1), other=(4, 1))[0] == [(4, 1)] * 3
    assert group[0].infer_shape(x=(4, 1))[0] == [(4, 1), (4,)]


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(("layer", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layers_input_weights_follow_from_its_data(layer, gates, bidirectional, ctx):
    block = getattr(mx.gluon.rnn, layer)(4, 2, bidirectional=bidirectional, prefix="g_")
    bound = S.load_json(block(S.var("data")).tojson()).simple_bind(ctx, "null", data=(5, 2, 3))
    for way in "lr"[: 1 + bidirectional]:
        assert bound.arg_dict[f"g_{way}0_i2h_weight"].shape == (4 * gates, 3)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (lambda: S.ones(()), [1, 1, 1, 1]),
        (lambda: S.random.uniform(2, 2), [2, 2, 2, 2]),
        (lambda: S.arange(1, infer_range=True), [1, 2, 3, 4]),
        (lambda: S.arange(2, step=-2, repeat=2, infer_range=True), [2, 2, 0, 0]),
    ],
)
def test_an_array_without_a_shape_takes_that_of_its_reader(source, expected, ctx):
    (total,) = (source() + S.var("x")).eval(ctx, x=mx.nd.zeros(4, ctx))
    assert total.asnumpy().tolist() == expected


def test_an_array_without_a_shape_or_a_reader_is_one_number(ctx):
    assert S.ones(()).eval(ctx)[0].shape == (1,)
