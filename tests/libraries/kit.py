"""What the checks share. They run on minimx and, to record what is expected, on MXNet itself."""

import json
import math
import random
import subprocess
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest

IS_MXNET = "minimx" not in sys.modules
_KEPT = 24  # elements of each array
_NOISE = np.random.RandomState(0).standard_normal(1_000_003).astype("float32")


def pytest_addoption(parser):
    parser.addoption("--gluoncv", type=Path, help="a checkout of dmlc/gluon-cv")


@pytest.fixture(autouse=True)
def _start_afresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("MXNET_HOME", raising=False)
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(0)


@pytest.fixture
def as_in_mxnet(request):
    """Compares arrays with MXNet's, by their shapes, norms and some elements."""
    path = request.path.with_suffix(".json")

    def compare(title, arrays, tolerance=1e-4):
        key, recorded = f"{request.node.name} {title}", json.loads(path.read_text())
        found = [_summary(array) for array in leaves(arrays)]
        if IS_MXNET:
            items = sorted((recorded | {key: found}).items())
            lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in items)
            path.write_text(f"{{\n{lines}\n}}\n")
            return
        assert [shape for shape, _, _ in found] == [shape for shape, _, _ in recorded[key]]
        for (_, rms, values), (_, their_rms, theirs) in zip(found, recorded[key]):
            assert rms == pytest.approx(their_rms, rel=tolerance), title
            assert values == pytest.approx(theirs, rel=tolerance, abs=tolerance * their_rms), title

    return compare


def _summary(array):
    values = array.asnumpy().astype(float).ravel()
    assert np.isfinite(values).all()
    some = values[np.random.RandomState(0).permutation(values.size)[:_KEPT]]
    rms, *some = (float(f"{x:.6g}") for x in (np.sqrt(np.mean(values**2)), *some))
    return [list(array.shape), rms, some]


def leaves(nested):
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in leaves(item)]
    return [] if nested is None else [nested]


def noise(*shape, seed=0):
    """The same numbers under every version of NumPy, and quick to make."""
    start = seed * 7919 % _NOISE.size
    return mx.nd.array(np.resize(np.roll(_NOISE, -start), shape))


class MadeUp(mx.init.Initializer):
    """Weights that depend only on their place in the network, and that keep the signal's scale."""

    def __init__(self, place, gain):
        super().__init__()
        self.place, self.gain = place, gain

    def _init_weight(self, name, array):
        values = noise(*array.shape, seed=self.place)
        if name.endswith(("gamma", "_var")):
            array[:] = 1 + values.clip(-3, 3) / 20
        elif array.ndim == 1:
            array[:] = values / 20
        else:
            array[:] = values * (self.gain / math.sqrt(math.prod(array.shape[1:])))


def make_up_weights(net, gain=1.0):
    """Also turns dropout off, since MXNet draws other random numbers."""
    for place, param in enumerate(net.collect_params().values()):
        if isinstance(param, mx.gluon.Constant):
            param.initialize(force_reinit=True)
        else:
            param.initialize(MadeUp(place, gain), force_reinit=True)
    net.apply(lambda block: isinstance(block, mx.gluon.nn.Dropout) and setattr(block, "_rate", 0))


def assert_same(ours, theirs):
    assert len(leaves(ours)) == len(leaves(theirs))
    for a, b in zip(leaves(ours), leaves(theirs)):
        a, b = a.asnumpy(), b.asnumpy()
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5 * np.abs(b).max())


def exported(net, input_count=1):
    """A block that has run hybridized, after a round trip through its files."""
    net.export("net")
    names = [f"data{index}" for index in range(input_count)] if input_count > 1 else "data"
    block = mx.gluon.SymbolBlock.imports("net-symbol.json", names, "net-0000.params")
    Path("net-0000.params").unlink()  # some have hundreds of megabytes
    return block


def python(*arguments):
    """Run a script, or `-m` and a module. Returns all that it printed."""
    command = [sys.executable, *([] if IS_MXNET else ["-m", "minimx", "run"]), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout
