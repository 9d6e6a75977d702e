"""What `mx.npx` adds to the operators that it shares with `mx.nd`."""

import struct

import pytest

import minimx as mx
from minimx import np, npx


@pytest.mark.parametrize(
    ("shape", "codes", "reverse", "expected"),
    [
        ((2, 3, 4), (-2, -1), False, (2, 12)),
        ((1, 3, 1), (-3, -2, -3), False, (3,)),
        ((2, 3, 4), (-5, -4), False, (6, 4)),
        ((6, 4), (-6, -1, 3, -2), False, (2, 3, 4)),
        ((2, 3, 4), (-1, -2), True, (6, 4)),
        ((2, 0), (0, 5), False, (0, 5)),
        ((1,), (-3,), False, ()),
    ],
)
def test_reshape_reads_its_own_codes(shape, codes, reverse, expected):
    assert npx.reshape(np.ones(shape), codes, reverse).shape == expected


def test_reshape_drops_only_an_axis_of_one():
    with pytest.raises(mx.MXNetError, match="size is not 1"):
        npx.reshape(np.ones((2, 3)), (-3, -1))


def test_a_broken_constraint_is_a_value_error(ctx):
    x = np.array([1, 2], ctx=ctx)
    assert npx.constraint_check(x > 0).tolist() is True
    with pytest.raises(ValueError, match="too small"):
        npx.constraint_check(x > 1, "too small").asnumpy()


def test_layers_take_inputs_by_name_and_a_name(ctx):
    x, lengths = np.ones((2, 3), ctx=ctx), np.array([1, 2], ctx=ctx)
    y = npx.sequence_mask(x, lengths, True, value=-1, axis=1)
    assert y.tolist() == [[1, -1, -1], [1, 1, -1]]
    y = npx.fully_connected(data=x, weight=y, num_hidden=2, no_bias=True, name="fc")
    assert y.tolist() == [[-1, 1]] * 2
    image = np.full((1, 1, 3), 255, "uint8", ctx=ctx)
    assert npx.image.to_tensor(image).tolist() == [[[1]]] * 3


def test_files_have_the_mark_that_mxnet_asks_for(tmp_path):
    npx.save(tmp_path / "a", {"x": np.ones((0, 2)), "y": np.array(3)})
    assert struct.unpack_from("<I", (tmp_path / "a").read_bytes(), 24) == (0xF993FACA,)
    found = npx.load(tmp_path / "a")
    assert (found["x"].shape, found["y"].tolist()) == ((0, 2), 3)


def test_the_switches():
    @mx.util.use_np
    class Marked:
        def flags(self):
            return npx.is_np_shape(), npx.is_np_array()

    assert Marked().flags() == (True, True)
    assert not (npx.is_np_shape() or npx.is_np_array())
    with pytest.raises(ValueError, match="shape=True"):
        npx.set_np(shape=False)
