"""Hybridized blocks, failed loads, and downloads."""

import copy
import functools
import hashlib
import http.server
import pickle
import threading
import zipfile

import numpy as np
import pytest

import minimx as mx
from minimx import autograd, gluon
from minimx.files import downloads
from minimx.gluon import nn
from minimx.gluon.model_zoo import model_store, vision


def pair():
    """An eager network, and a hybridized copy that has been called often enough to replay."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, activation="tanh"), nn.Flatten(), nn.Dense(5, "tanh"), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    net(batch(0))
    hybrid = copy.deepcopy(net)
    hybrid.hybridize()
    for _ in range(3):
        with autograd.record():
            y = hybrid(batch(0))
        y.backward()
    return net, hybrid


def batch(seed):
    return mx.nd.array(np.random.default_rng(seed).normal(size=(3, 2, 5, 5)))


def grads(net):
    return [param.grad().asnumpy() for param in net.collect_params().values()]


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-4, atol=1e-5)


def test_a_block_called_twice_before_backward(ctx, full_precision):
    results = []
    for net in pair():
        for _ in range(3):
            with autograd.record():
                loss = net(batch(1)) * net(batch(2))
            loss.backward()
        results.append(grads(net))
    assert_same(*results)


def test_retain_graph_survives_other_calls(ctx, full_precision):
    results = []
    for net in pair():
        with autograd.record():
            kept = net(batch(1))
        kept.backward(retain_graph=True)
        with autograd.record():
            other = net(batch(2))
        other.backward()
        kept.backward(mx.nd.full(kept.shape, 2))
        results.append(grads(net))
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            kept.backward()
    assert_same(*results)


def test_earlier_outputs_stay_as_they_were(ctx, full_precision):
    net, hybrid = pair()
    assert_same([hybrid(batch(s)) for s in range(5)], [net(batch(s)) for s in range(5)])
    assert mx.explain(hybrid).graphs == {"forward": int(ctx.device_type == "gpu")}


def test_a_block_can_be_differentiated_twice(ctx, full_precision):
    results = []
    for net in pair():
        for _ in range(3):
            x = batch(1)
            x.attach_grad()
            with autograd.record():
                penalty = autograd.grad(net(x), x, create_graph=True).square().sum()
            penalty.backward()
        results.append(grads(net))
    assert_same(*results)
    assert np.abs(results[0][0]).max() > 0.01


def test_a_call_without_backward_gives_its_frame_back(ctx):
    hybrid = pair()[1]
    for _ in range(20):
        with autograd.record():
            hybrid(batch(1))
    assert sum(map(len, hybrid._last_trace().latest._idle.values())) == 1


def test_a_step_between_forward_and_backward_is_refused(ctx):
    hybrid = pair()[1]
    with autograd.record():
        y = hybrid(batch(1))
    gluon.Trainer(hybrid.collect_params(), "sgd").step(1)
    with pytest.raises(mx.MXNetError, match="changed in place"):
        y.backward()


def test_two_contexts_train_as_one_does():
    results = []
    for contexts in ([mx.cpu()], [mx.cpu(1), mx.cpu(2), mx.cpu(3)]):
        mx.random.seed(0)
        net = pair()[1]
        net.collect_params().reset_ctx(contexts)
        trainer = gluon.Trainer(net.collect_params(), "adam")
        for step in range(3):
            with autograd.record():
                losses = [
                    net(x).square() for x in gluon.utils.split_and_load(batch(step), contexts)
                ]
            autograd.backward(losses)
            trainer.step(3)
        results.append([param.data(contexts[-1]) for param in net.collect_params().values()])
    assert_same(*results)


def test_cells_unroll_inside_a_graph(ctx, full_precision):
    class Unrolled(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = gluon.rnn.LSTMCell(3)

        def hybrid_forward(self, F, x):
            return self.cell.unroll(4, x, merge_outputs=True)[0]

    net, x = Unrolled(), mx.nd.random.normal(shape=(2, 4, 5))
    net.initialize()
    net.hybridize()
    compiled = net(x)
    net.hybridize(False)
    assert_same(
        [compiled], [pickle.loads(pickle.dumps(net.cell)).unroll(4, x, None, "NTC", True)[0]]
    )


def test_a_failed_load_changes_nothing(tmp_path):
    net = pair()[0]
    before = [param.data().copy() for param in net.collect_params().values()]
    values = {key: p.data() + 1 for key, p in net._collect_params_with_prefix().items()}
    mx.nd.save(tmp_path / "x.params", values | {"3.bias": mx.nd.ones(7)})
    with pytest.raises(mx.MXNetError, match=r"x.params: .*bias has shape \(2,\).*\(7,\)"):
        net.load_parameters(tmp_path / "x.params")
    assert_same([param.data() for param in net.collect_params().values()], before)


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


@pytest.mark.parametrize("layer", [mx.gluon.nn.Conv2D, mx.gluon.nn.Conv2DTranspose])
def test_a_convolution_prints_the_channels_that_its_first_batch_settled(layer):
    block = layer(4, 3, groups=2)
    assert "None -> 4" in repr(block)
    block.initialize()
    block(mx.nd.ones((1, 6, 5, 5)))
    assert "6 -> 4" in repr(block)
