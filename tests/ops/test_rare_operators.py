"""The limits of small operators that few networks use, and the errors for those left out."""

import json

import numpy as np
import pytest

import minimx as mx
from minimx import nd


def test_an_index_out_of_range_is_an_index_error(ctx):
    with pytest.raises(IndexError, match="out of range for size 3"):
        nd.gather_nd(nd.ones((2, 3)), nd.array([[0], [3]])).asnumpy()


def test_large_positions_are_exact_or_refused(ctx):
    places, shape = nd.array([2**60 + 7], dtype="int64"), (-1, 2**30)
    coordinates = nd.unravel_index(places, shape=shape)
    assert coordinates.asnumpy().tolist() == [[2**30], [7]]
    assert nd.ravel_multi_index(coordinates, shape=shape).asscalar() == 2**60 + 7
    with pytest.raises(mx.MXNetError, match="too large for float32"):
        nd.ravel_multi_index(coordinates.astype("float32"), shape=shape).asnumpy()


def test_integers_fall_in_bins_with_fractional_edges(ctx):
    counts, _ = nd.histogram(nd.array([0, 1, 1, 2, 3], dtype="uint8"), 2, (0, 3))
    assert counts.asnumpy().tolist() == [3, 2]
    with pytest.raises(mx.MXNetError, match="do not ascend"):
        nd.histogram(nd.ones(2), nd.array([0, 2, 1]))[0].asnumpy()


def test_densities_at_the_ends_of_their_ranges(ctx):
    zero, one = nd.zeros(1), nd.ones(1)
    assert nd.random_pdf_gamma(zero, one, 2 * one).asscalar() == pytest.approx(2)
    assert nd.random_pdf_poisson(zero, zero).asscalar() == 1
    poisson = nd.random_pdf_generalized_negative_binomial(one, one, zero)
    assert poisson.asscalar() == pytest.approx(np.exp(-1))


def test_zipfian_classes_come_as_often_as_expected(ctx):
    mx.random.seed(0)
    classes, expected, own = (x.asnumpy() for x in nd.contrib.rand_zipfian(nd.arange(5), 20000, 5))
    np.testing.assert_allclose(np.bincount(classes), expected, rtol=0.1)
    np.testing.assert_allclose(own, expected[classes])


def test_unique_zipfian_classes_can_exhaust_the_range(ctx):
    rows, tries = nd._internal._sample_unique_zipfian(9, shape=(2, 9))
    assert np.sort(rows.asnumpy()).tolist() == [list(range(9))] * 2
    assert tries.asnumpy().min() >= 9


@pytest.mark.parametrize(("name", "feature"), [("hawkesll", "Hawkes"), ("quantize_v2", "int8")])
def test_an_operator_that_is_left_out_says_so(name, feature):
    assert not hasattr(nd.contrib, name)
    with pytest.raises(mx.MXNetError, match=f"does not support.*{feature}"):
        getattr(mx.sym.contrib, name)
    graph = json.loads(mx.sym.relu(mx.sym.var("x")).tojson())
    graph["nodes"][1]["op"] = f"_contrib_{name}"
    with pytest.raises(mx.MXNetError, match=f"{name} .*{feature}"):
        mx.sym.load_json(json.dumps(graph))


def test_operators_and_their_arguments_are_listed():
    assert {"Activation", "_linalg_potrf"} <= set(mx.operator.get_all_registered_operators())
    assert mx.operator.get_operator_arguments("stack") == (
        2,
        ["data", "axis"],
        ["NDArray-or-Symbol[]", "int, optional, default=0"],
    )


def test_what_mxnet_passes_over_changes_nothing(ctx):
    pooled = mx.sym.Pooling(mx.sym.var("x"), kernel=2, pad=(0, 0, 0))
    executor = pooled.simple_bind(ctx, x=(1, 1, 3), force_rebind=True)
    assert executor.forward(x=nd.array([[[1, 3, 2]]]))[0].asnumpy().tolist() == [[[3, 3]]]


def test_an_error_inside_a_custom_operator_names_it_and_keeps_its_cause(ctx):
    class Failing(mx.operator.CustomOp):
        def forward(self, *arguments):
            raise KeyError("lost")

    @mx.operator.register("failing")
    class Description(mx.operator.CustomOpProp):
        def create_operator(self, *arguments):
            return Failing()

    with pytest.raises(mx.MXNetError, match="'failing' raised KeyError") as caught:
        nd.Custom(nd.ones(2), op_type="failing")
    assert isinstance(caught.value.__cause__, KeyError)


def test_pixels_need_channels_to_move_to():
    with pytest.raises(mx.MXNetError, match="only the batch may be empty"):
        nd.space_to_depth(nd.array(np.zeros((1, 0, 2, 2))), 2)
