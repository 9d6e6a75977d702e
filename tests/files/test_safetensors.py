"""Arrays and parameters in `.safetensors` files."""

import numpy as np
import pytest
import safetensors.numpy

import minimx as mx
from minimx.base.dtypes import CODES


def test_every_dtype_and_shape_comes_back(ctx, tmp_path):
    grid = mx.nd.arange(6).reshape((2, 3))
    arrays = {name: grid.astype(name) for name in CODES}
    arrays |= {"row": grid[1], "empty": grid[:0], "scalar": mx.np.array(2.5).as_nd_ndarray()}
    mx.nd.save(tmp_path / "a.safetensors", arrays)
    loaded = mx.nd.load(tmp_path / "a.safetensors")
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        assert (loaded[name].dtype, loaded[name].shape) == (array.dtype, array.shape)
        assert loaded[name].context == mx.cpu()
        assert loaded[name].asnumpy().tobytes() == array.asnumpy().tobytes()


def test_parameters_go_to_and_come_from_other_programs(tmp_path):
    net, path = mx.gluon.nn.Dense(2, in_units=3), tmp_path / "net.safetensors"
    safetensors.numpy.save_file({"weight": np.eye(2, 3, dtype="f"), "bias": np.ones(2, "f")}, path)
    net.load_parameters(path)
    assert net(mx.nd.array([[1, 2, 3]])).asnumpy().tolist() == [[2, 3]]
    net.bias.data()[:] = 5
    net.save_parameters(path)
    assert safetensors.numpy.load_file(path)["bias"].tolist() == [5, 5]


def test_what_the_format_cannot_hold_is_refused_and_the_old_file_stays(tmp_path):
    x, path = mx.nd.ones((2, 2)), tmp_path / "a.safetensors"
    mx.nd.save(path, {"x": x})
    for data, cause in (
        ([x], "needs names"),
        ({"x": x.tostype("csr")}, "is sparse"),
        ({"__metadata__": x}, "reserves the name"),
    ):
        with pytest.raises(mx.MXNetError, match=cause):
            mx.nd.save(path, data)
    assert list(tmp_path.iterdir()) == [path] and list(mx.nd.load(path)) == ["x"]


def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path):
    path = tmp_path / "a.safetensors"
    with pytest.raises(FileNotFoundError, match="there is no file"):
        mx.nd.load(path)
    safetensors.numpy.save_file({"z": np.ones(2, "complex64")}, path)
    with pytest.raises(mx.MXNetError, match="'z' is of type C64"):
        mx.nd.load(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(mx.MXNetError, match="it is damaged"):
        mx.nd.load(path)


def test_a_file_of_mxnets_format_opens_under_that_name_too(tmp_path):
    mx.nd.save(tmp_path / "old", [mx.nd.ones(2)])
    (array,) = mx.nd.load((tmp_path / "old").rename(tmp_path / "old.safetensors"))
    assert array.asnumpy().tolist() == [1, 1]
