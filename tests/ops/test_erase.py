"""Erase, beyond its entry in the table of operator cases. Every comparison is exact."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from erase.check import digest, make_input
from numpy.testing import assert_array_equal

import minimx as mx
from minimx.context import device_of
from minimx.imperative import dispatch
from minimx.ops.core import kernels as plan

from cases.erase import erased

# Sizes are odd, so that packs and tiles of a GPU straddle rows, channels and samples.
GEOMETRIES = [
    ("NCHW", "HW", (5, 3, 61, 67)),
    ("NHWC", "WH", (5, 61, 67, 3)),
    ("NHCW", "HW", (3, 31, 5, 7)),
    ("NHCW", "H", (3, 9, 5, 131)),
    ("NHWC", "HWC", (3, 7, 9, 301)),
    ("NCDHW", "DHW", (3, 2, 9, 11, 13)),
    ("NDHWC", "DW", (3, 9, 11, 13, 2)),
    ("NCW", "W", (2, 2, 40003)),
    ("NW", "W", (301, 3)),
    ("NCHW", "HW", (1, 1, 1, 1)),
]


def draw_regions(sides, counts):
    """Lists of anchors and shapes, some of which reach outside."""

    def draw(low, high):
        return [(np.random.uniform(low, high, (n, len(sides))) * sides).tolist() for n in counts]

    return draw(-0.2, 1), draw(0, 0.7)


def draw_data(sizes, dtype="float32"):
    values = np.random.randint(1, 100, sizes).astype(mx.base.dtypes.as_dtype(dtype))
    return values, mx.nd.array(values, dtype=dtype)


def test_it_agrees_with_dali(ctx):
    for case in json.loads((Path(__file__).parent / "erase" / "cases.json").read_text()):
        data = mx.nd.array(make_input(case), dtype=case["dtype"])
        result = mx.nd.erase(data, case["anchor"], case["shape"], **case["options"])
        assert digest(result.asnumpy()) == case["sha256"], case["options"]


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "int64"])
@pytest.mark.parametrize(("layout", "axis_names", "sizes"), GEOMETRIES)
def test_odd_sizes_in_place_and_out_of_place(layout, axis_names, sizes, dtype, ctx):
    lengths = dict(zip(layout, sizes))
    counts = np.arange(1, sizes[0] + 1) * 3 % 5
    anchor, shape = draw_regions([lengths[letter] for letter in axis_names], counts)
    for fill in (101, 100 + np.arange(lengths.get("C", 1)) % 150):
        options = {"layout": layout, "axis_names": axis_names, "fill_value": fill}
        values, data = draw_data(sizes, dtype)
        wanted = erased(values, anchor, shape, **options)
        out = mx.nd.zeros(sizes, dtype=dtype)
        mx.nd.erase(data, anchor, shape, out=out, **options)
        assert_array_equal(out.asnumpy(), wanted)
        assert_array_equal(data.asnumpy(), values)
        assert mx.nd.erase(data, anchor, shape, out=data, **options) is data
        assert_array_equal(data.asnumpy(), wanted)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("source", "target"), [(1, 1), (1, 2), (0, 1), (0, 0), (1, 5)])
def test_misaligned_and_overlapping_slices(source, target, dtype, ctx):
    values, data = draw_data((9, 3, 5, 7), dtype)
    regions = np.array(draw_regions((5, 7), [3] * 4), "float32")
    anchor, shape = (mx.nd.array(array)[1:] for array in regions)
    mx.nd.erase(data[source : source + 3], anchor, shape, out=data[target : target + 3])
    values[target : target + 3] = erased(values[source : source + 3], *regions[:, 1:])
    assert_array_equal(data.asnumpy(), values)


def test_any_number_of_regions(ctx):
    values, data = draw_data((3, 2, 83, 79))
    anchor, _ = draw_regions((83, 79), [1500, 0, 33])
    shape = [[[1, 2]] * len(regions) for regions in anchor]
    assert_array_equal(mx.nd.erase(data, anchor, shape).asnumpy(), erased(values, anchor, shape))
    for none in ([[], [], []], np.zeros((3, 0, 2))):
        assert_array_equal(mx.nd.erase(data, none, none).asnumpy(), values)
    assert mx.nd.erase(mx.nd.array(values[:0]), [], []).shape == (0, 2, 83, 79)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("centered", [False, True])
def test_wild_regions_stay_inside(normalized, centered, ctx):
    wild = [np.nan, np.inf, -np.inf, 1e300, 3e38, -3e38, 2**31, -(2**31), 2**63, -3, -0.5, 0, 2]
    pairs = list(itertools.product(wild, repeat=2))
    anchor, shape = ([[[pair[at], pair[at]]] for pair in pairs] for at in (0, 1))
    options = {"normalized_shape": normalized, "centered_anchor": centered}
    values, data = draw_data((len(pairs), 2, 5, 7))
    mx.nd.erase(data, anchor, shape, out=data, **options)
    assert_array_equal(data.asnumpy(), erased(values, anchor, shape, **options))


@pytest.mark.parametrize("centered", [False, True])
def test_every_step_rounds_to_float32(centered, ctx):
    """These edges lie within a rounding of a whole number, where a fused multiply-add shows."""
    pairs = np.array(list(itertools.product(range(41), repeat=2))).reshape(-1, 1, 2) / 41
    anchor, shape = pairs[..., :1], pairs[..., 1:]
    options = {"layout": "NW", "axis_names": "W", "centered_anchor": centered}
    options |= {"normalized_anchor": True, "normalized_shape": True}
    values, data = draw_data((len(pairs), 41))
    result = mx.nd.erase(data, anchor, shape, **options)
    assert_array_equal(result.asnumpy(), erased(values, anchor, shape, **options))


def test_regions_may_come_in_any_form(ctx):
    values, data = draw_data((2, 3, 5, 7))
    anchor, shape = np.array([[[1, 2]], [[0, 3]]]), np.array([[[2, 2]], [[4, 1]]])
    forms = [np.asfortranarray, np.ndarray.tolist, list, lambda x: mx.nd.array(x, dtype="int32")]
    for first, second in itertools.product(forms, repeat=2):
        result = mx.nd.erase(data, first(anchor), second(shape))
        assert_array_equal(result.asnumpy(), erased(values, anchor, shape))


def test_new_lists_need_one_copy_and_no_new_plan(ctx, monkeypatch):
    _, data = draw_data((4, 3, 5, 7))
    mx.nd.erase(data, [[]] * 4, [[]] * 4, fill_value=(0, 0, 0), out=data)
    known = len(dispatch._traced_calls), len(plan._choices)
    device, writes = device_of(ctx), []
    write = device.write
    monkeypatch.setattr(device, "write", lambda *buffers: writes.append(write(*buffers)))
    for most in range(33):
        regions = draw_regions((5, 7), [most, 0, most // 2, 0])
        mx.nd.erase(data, *regions, fill_value=np.random.rand(3), out=data)
    assert (len(dispatch._traced_calls), len(plan._choices)) == known
    assert len(writes) == 33


def test_the_gradient_is_zero_inside_the_regions(ctx):
    (_, data), (seed, dy) = draw_data((3, 2, 5, 7)), draw_data((3, 2, 5, 7))
    anchor, shape = draw_regions((5, 7), [2, 0, 4])
    data.attach_grad()
    with mx.autograd.record():
        result = mx.nd.erase(data, anchor, shape, fill_value=(3, 4))
    mx.nd.erase(dy, *draw_regions((5, 7), [1, 1, 1]))  # must leave the saved regions alone
    result.backward(dy)
    assert_array_equal(data.grad.asnumpy(), erased(seed, anchor, shape))


def test_a_replay_reads_the_regions_anew(ctx):
    values, data = draw_data((3, 2, 5, 7))
    arrays = {"data": data, "anchor": mx.nd.zeros((3, 2, 2)), "shape": mx.nd.zeros((3, 2, 2))}
    executor = mx.sym.erase(*map(mx.sym.var, arrays), fill_value=(-1, -2)).bind(ctx, arrays)
    for _ in range(4):
        anchor, shape = draw_regions((5, 7), [2] * 3)
        arrays["anchor"][:], arrays["shape"][:] = np.array(anchor), np.array(shape)
        wanted = erased(values, anchor, shape, fill_value=(-1, -2))
        assert_array_equal(executor.forward()[0].asnumpy(), wanted)


@pytest.mark.parametrize("counts", [(3, 0, 1), (0, 0, 0)])
def test_lists_survive_json(counts, ctx):
    values, data = draw_data((4, 2, 5, 7), "uint8")
    anchor, shape = draw_regions((5, 7), counts)
    anchor, shape = [*anchor, [[1, 2], [np.nan, 0]]], [*shape, [[np.inf, 2], [9, 9]]]
    text = mx.sym.erase(mx.sym.var("data"), anchor, shape, fill_value=[200, 201]).tojson()
    symbol = mx.sym.load_json(text)
    assert symbol.list_arguments() == ["data"]
    assert symbol.infer_shape(data=data.shape)[1] == [data.shape]
    executor = symbol.bind(ctx, {"data": data})
    for _ in range(3):
        wanted = erased(values, anchor, shape, fill_value=[200, 201])
        assert_array_equal(executor.forward()[0].asnumpy(), wanted)


ONE = [[[1, 1]], [[1, 1]]]


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("a region in anchor has 1 numbers", {"anchor": [[[1, 1]], [[1]]]}),
        ("a region in shape has 1 numbers", {"shape": [[[1, 1, 1]], [[1]]]}),
        ("sample 1 has 1 anchors, but 0 shapes", {"shape": [[[1, 1]], []]}),
        ("anchor has 2 samples, but shape has 1", {"shape": ONE[:1]}),
        ("anchor has 4 samples, but data has 2", {"anchor": ONE * 2, "shape": ONE * 2}),
        ("anchor must hold a list of regions", {"anchor": [[1, 1], [1, 1]]}),
        ("anchor must hold a list of regions", {"anchor": None}),
        ("shape must hold a list of regions", {"shape": [[[1, None]], [[1, "1"]]]}),
        ("as many regions in each sample", {"anchor": np.array(ONE), "shape": [[[1, 1]], []]}),
        ("anchor must be an array of", {"anchor": np.ones((2, 2))}),
        ("axis 'X' is not among", {"axis_names": "HX"}),
        ("axis 'N' is not among", {"axis_names": "NH"}),
        ("distinct letters, not 'HH'", {"axis_names": "HH"}),
        ("distinct letters, not ''", {"axis_names": ""}),
        ("start with N, not 'CHW'", {"layout": "CHW"}),
        ("is not in layout 'NHW'", {"layout": "NHW"}),
        (r"per channel \(3\), not 2", {"fill_value": (1, 2)}),
        (r"per channel \(3\), not 0", {"fill_value": ()}),
        ("fill_value must be tuple of float", {"fill_value": "red"}),
        ("fill_value nan has no value in uint8", {"fill_value": np.nan}),
        ("centered_anchor must be bool", {"centered_anchor": "maybe"}),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(cause, changes, ctx):
    values, data = draw_data((2, 3, 5, 7), "uint8")
    arguments = {"anchor": ONE, "shape": ONE} | changes
    with pytest.raises(mx.MXNetError, match=f"^erase: .*{cause}"):
        mx.nd.erase(data, out=data, **arguments)
    with pytest.raises(mx.MXNetError, match=f"^erase 'cut': .*{cause}"):
        mx.sym.erase(mx.sym.var("data"), name="cut", **arguments).bind(ctx, {"data": data})
    assert_array_equal(data.asnumpy(), values)
