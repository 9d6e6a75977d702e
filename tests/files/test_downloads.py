"""Downloads, from a local folder."""

import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest

import minimx as mx
from minimx import gluon
from minimx.files import downloads
from minimx.gluon.model_zoo import model_store, vision


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-4, atol=1e-5)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A server on loopback with the weights of one model, which are returned."""
    net = vision.get_model("mobilenet0.25")
    net.initialize(mx.init.Xavier())
    net(mx.nd.ones((1, 3, 32, 32)))
    net.save_parameters(tmp_path / "weights")
    digest = hashlib.sha1((tmp_path / "weights").read_bytes()).hexdigest()
    folder, stem = tmp_path / "gluon" / "models", f"mobilenet0.25-{digest[:8]}"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"{stem}.zip", "w") as archive:
        archive.write(tmp_path / "weights", f"{stem}.params")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setitem(model_store._model_sha1, "mobilenet0.25", digest)
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield net
        server.shutdown()


def test_pretrained_weights_are_downloaded_once_and_mended(repository, tmp_path):
    for step in ("downloaded", "damaged", "kept"):
        net = vision.mobilenet0_25(pretrained=True)
        assert_same([net.output.weight.data()], [repository.output.weight.data()])
        (path,) = (tmp_path / "home" / "models").iterdir()
        if step == "downloaded":
            path.write_bytes(b"damaged")
        else:
            (tmp_path / "gluon" / "models" / path.with_suffix(".zip").name).unlink(missing_ok=True)


def test_a_bad_download_leaves_no_file(repository, tmp_path):
    url, target = downloads.repository_url("weights"), tmp_path / "fetched" / "file"
    with pytest.raises(mx.MXNetError, match="its SHA-1 is"):
        gluon.utils.download(url, target, sha1_hash="0" * 40, retries=1)
    with pytest.raises(mx.MXNetError, match="404"):
        gluon.utils.download(url + ".absent", target)
    assert list(target.parent.iterdir()) == []
