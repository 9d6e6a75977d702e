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
