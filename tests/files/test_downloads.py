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


@pytest.fixture
def scripted(monkeypatch):
    """A server on loopback that gives the listed (status, body, length) and then b"whole"."""
    answers, paths = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            status, body, length = answers.pop(0) if answers else (200, b"whole", 5)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", answers, paths
        server.shutdown()


@pytest.mark.parametrize(
    "failure", [(408, b"", 0), (429, b"", 0), (503, b"", 0), (200, b"wh", 5), (200, b"wrong", 5)]
)
def test_a_passing_failure_is_tried_again_as_often_as_asked(failure, scripted, tmp_path):
    (server, answers, paths), digest = scripted, hashlib.sha1(b"whole").hexdigest()
    answers += [failure] * 5
    with pytest.raises(mx.MXNetError, match="cannot download"):
        gluon.utils.download(f"{server}/a", tmp_path, sha1_hash=digest, retries=2)
    assert (len(paths), list(tmp_path.iterdir())) == (3, [])
    gluon.utils.download(f"{server}/a", tmp_path, sha1_hash=digest, retries=2)
    assert (tmp_path / "a").read_bytes() == b"whole"


def test_a_body_cut_short_is_no_file_also_without_a_checksum(scripted, tmp_path):
    server, answers, _ = scripted
    answers.append((200, b"wh", 5))
    with pytest.raises(mx.MXNetError, match="Incomplete"):
        gluon.utils.download(f"{server}/a", tmp_path, retries=0)


def test_an_address_is_quoted_and_a_redirect_is_no_retry(scripted, tmp_path):
    server, answers, paths = scripted
    answers.append((302, b"", 0))
    gluon.utils.download(f"{server}/my café%21", tmp_path, retries=0)
    assert paths == ["/my%20caf%C3%A9%21", "/moved"]


def test_the_proxy_of_the_environment_is_used(scripted, tmp_path, monkeypatch):
    server, _, paths = scripted
    monkeypatch.setenv("http_proxy", server)
    monkeypatch.setenv("no_proxy", "")
    gluon.utils.download(f"{server}/a", tmp_path)
    assert paths == [f"{server}/a"]  # only a proxy is sent the whole address
