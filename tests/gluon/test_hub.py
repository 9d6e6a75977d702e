"""timm's models: from folders, and from a stand-in for the hub on loopback."""

import dataclasses
import functools
import hashlib
import http.server
import inspect
import json
import pickle
import socket
import sys
import threading

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

import minimx as mx
from minimx.gluon.model_zoo import hub, model_store, vision

from recorded.record_timm import CROPS, MODELS, input_size
from support.timm_folders import draw_images, draw_photo, recorded, write_model

VIT = "vit_tiny_patch16_224"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def assert_timms_logits(net, architecture, array=mx.nd.array):
    got, want = net(array(draw_images(*input_size(architecture)))), recorded()[architecture]
    # Measured against what the input changes, which in a random network is not much.
    assert abs(got.asnumpy() - want).max() < 1e-3 * abs(want[0] - want[1]).max()


def stored(folder):
    return safetensors.numpy.load_file(folder / "model.safetensors")


def refusal(name, **options):
    with pytest.raises(mx.MXNetError) as caught:
        hub.load(name, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("architecture", MODELS)
def test_a_model_gives_timms_logits_and_saves_timms_weights(
    architecture, ctx, full_precision, tmp_path
):
    net = hub.load(write_model(tmp_path, architecture))
    assert_timms_logits(net, architecture)
    hub.save(net, tmp_path / "again")
    before, after = stored(tmp_path), stored(tmp_path / "again")
    assert before.keys() == after.keys()
    assert all(np.array_equal(before[name], after[name]) for name in before)


@pytest.mark.parametrize("architecture", ["resnet10t", VIT])
def test_a_new_head_trains_exports_and_comes_back(architecture, ctx, full_precision, tmp_path):
    names = ["cat", 'dög\n"']
    net = hub.load(write_model(tmp_path, architecture), classes=names, size=32)
    net.hybridize()
    x, losses = mx.nd.array(draw_images(32, 32)), []
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    for _ in range(5):
        with mx.autograd.record():
            loss = mx.gluon.loss.SoftmaxCELoss()(net(x), mx.nd.arange(2))
        loss.backward()
        trainer.step(2)
        losses.append(loss.mean().asscalar())
    assert losses[-1] < losses[0]
    hub.save(net, tmp_path)
    again = hub.load(tmp_path)
    assert (again.class_names, again.preprocessing) == (names, net.preprocessing)
    assert again.preprocessing.size == 32
    want = net(x).asnumpy()
    symbol_file, params_file = net.export(tmp_path / "net")
    exported = mx.gluon.SymbolBlock.imports(symbol_file, "data", params_file, ctx)
    for copy in again, exported, pickle.loads(pickle.dumps(again)):
        np.testing.assert_allclose(copy(x).asnumpy(), want, atol=1e-4)


def test_it_works_under_set_np(tmp_path):
    mx.npx.set_np()
    try:
        for architecture in "resnet10t", VIT:
            net = hub.load(write_model(tmp_path, architecture))
            assert_timms_logits(net, architecture, mx.np.array)
        assert isinstance(net.preprocessing(draw_photo()), mx.np.ndarray)
        hub.save(net, tmp_path)
    finally:
        mx.npx.reset_np()


@pytest.mark.parametrize("size", [32, 80])
def test_positions_are_resampled_as_in_timm(size, tmp_path):
    hub.save(hub.load(write_model(tmp_path, VIT), size=size), tmp_path)
    want = recorded()[f"positions at {size}"]
    np.testing.assert_allclose(stored(tmp_path)["pos_embed"], want, atol=1e-6)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["model_args"]["img_size"] == config["pretrained_cfg"]["input_size"][1] == size


@pytest.mark.parametrize("index", range(len(CROPS)))
def test_preprocessing_is_within_a_grey_level_of_timms(index):
    *first, mode = CROPS[index]
    dataset = mx.gluon.data.ArrayDataset([mx.nd.array(draw_photo(), dtype="uint8")], [0])
    got = dataset.transform_first(hub.Preprocessing(*first, *IMAGENET, mode))[0][0]
    assert got.dtype == np.float32
    np.testing.assert_allclose(got.asnumpy(), recorded()[f"crop {index}"], atol=1.01 / 255 / 0.224)


def test_preprocessing_refuses_what_it_would_misread():
    preprocessing = hub.Preprocessing(16, 1, "bicubic", *IMAGENET)
    for image in draw_photo() / 255, draw_photo()[..., :1], draw_photo()[None], draw_photo()[:0]:
        with pytest.raises(mx.MXNetError, match=r"must be uint8 of \(height, width, 3\)"):
            preprocessing(image)
    for name, value in {"size": 0, "crop_mode": "border", "mean": [0], "std": [0, 1, 1]}.items():
        with pytest.raises(mx.MXNetError, match=f"{name} must be"):
            dataclasses.replace(preprocessing, **{name: value})


def test_class_names_follow_the_head(tmp_path):
    assert hub.load(write_model(tmp_path)).class_names is None
    write_model(tmp_path, label_names={"0": "a", "3": "d"})
    assert hub.load(tmp_path).class_names == ["a", "1", "2", "d", "4"]
    write_model(tmp_path, label_names=list("abcde"), label_descriptions={"a": "an ant"})
    hub.save(hub.load(tmp_path), tmp_path)
    assert "an ant" in (tmp_path / "config.json").read_text()
    hub.save(hub.load(tmp_path, classes=5), tmp_path)
    assert "an ant" not in (tmp_path / "config.json").read_text()
    assert hub.load(tmp_path).class_names is None


def test_only_timms_own_imagenet_models_get_its_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = hub.load(write_model(tmp_path), classes=1000)
    own, *others = "timm/small.c3_in1k", "timm/small.other", "mine/small.c3_in1k"
    for name in own, *others:
        hub.save(net, name)
    names = hub.load(own).class_names
    assert (len(names), names[0], names[281]) == (1000, "tench, Tinca tinca", "tabby, tabby cat")
    write_model(tmp_path / "timm/five.in1k")
    assert all(hub.load(name).class_names is None for name in (*others, "timm/five.in1k"))


def test_save_refuses_what_it_would_lose_and_keeps_the_old_files(tmp_path):
    net = hub.load(write_model(tmp_path), classes=["a", "b"])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    net.head = mx.gluon.nn.Dense(3)
    with pytest.raises(mx.MXNetError, match="2 names do not fit 3 classes"):
        hub.save(net, tmp_path)
    net.features.add(mx.gluon.nn.Dense(4))
    with pytest.raises(mx.MXNetError, match="no place for other layers"):
        hub.save(net, tmp_path)
    net.head = mx.gluon.nn.Dense(2, "relu")
    with pytest.raises(mx.MXNetError, match="needs a head that is a Dense"):
        hub.save(net, tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architecture": "resnetaa50d"}, "the architecture 'resnetaa50d' is not among"),
        ({"architecture": "resnet50_gn"}, "the architecture 'resnet50_gn' is not among"),
        ({"architecture": "convnext_tiny"}, "its weights lack stem.0.weight"),
        ({"model_args": {"output_stride": 8}}, "made with 'output_stride' = 8"),
        ({"model_args": {"global_pool": "max"}}, "made with 'global_pool' = 'max'"),
        ({"model_args": {"in_chans": 1}}, "only square RGB"),
        ({"pretrained_cfg": {"input_size": 3}}, "config.json is damaged"),
        ({"pretrained_cfg": {"label_offset": 1}}, "label_offset, which is not supported"),
        ({"label_names": list("abcdef")}, "has 5 classes, but names more"),
    ],
)
def test_a_config_that_we_cannot_honour_is_refused(config, cause, tmp_path):
    path = write_model(tmp_path) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    assert cause in refusal(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"layer1.0.aa.filt": np.ones(3)}, "no place for its weight 'layer1.0.aa.filt'"),
        ({"bn1.bias": np.ones(3)}, "its bn1.bias has the shape (3,)"),
        ({"layer1.0.conv2.weight": np.ones((16, 7, 3, 3))}, "does not run on images of"),
        ({"fc.weight": None, "fc.bias": None}, "it has no head: pass classes"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, cause, tmp_path):
    weights = {n: x for n, x in (stored(write_model(tmp_path)) | change).items() if x is not None}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    assert cause in refusal(tmp_path)


def test_bad_arguments_are_refused(tmp_path):
    write_model(tmp_path, VIT)
    assert "less than one patch" in refusal(tmp_path, size=8)
    assert "size must be" in refusal(tmp_path, size=(32, 32))
    for classes in 0, "cat", [], [1, 2], 2.5:
        assert "classes must be" in refusal(tmp_path, classes=classes)


def test_a_broken_folder_gets_its_cause(tmp_path, monkeypatch):
    assert "neither a folder nor a hub name" in refusal(tmp_path / "a\nb")
    assert "neither a folder nor a hub name" in refusal("resnet50")
    assert "it has no config.json" in refusal(tmp_path)
    weights = write_model(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "model.safetensors: it is damaged" in refusal(tmp_path)
    weights.rename(tmp_path / "pytorch_model.bin")
    assert "it has no model.safetensors (pickles" in refusal(tmp_path)
    for text, cause in ("{", "config.json is damaged"), ('{"model_type": "vit"}', "is not timm's"):
        (tmp_path / "config.json").write_text(text)
        assert cause in refusal(tmp_path)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    assert 'the extra "hub"' in refusal(tmp_path)


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves /OWNER/NAME/resolve/main/FILE from the folder NAME."""

    def do_HEAD(self):
        _, _, name, *_, filename = self.path.split("/")
        path = self.server.folder / name / filename
        content = path.read_bytes() if path.is_file() else b""
        self.send_response(200 if content else 404)
        if not content:
            self.send_header(
                "X-Error-Code", f"{'Entry' if path.parent.is_dir() else 'Repo'}NotFound"
            )
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def use_hub(tmp_path, monkeypatch):
    """A function that points the hub's client at a port of this machine."""
    download = huggingface_hub.hf_hub_download
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries

    def point_at(port):
        options = {"endpoint": f"http://127.0.0.1:{port}", "cache_dir": tmp_path / "cache"}
        local = functools.partial(download, token=False, **options)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", local)

    return point_at


def test_the_hub_and_then_its_cache_serve_a_model(use_hub, tmp_path, caplog):
    write_model(tmp_path / "small")
    (write_model(tmp_path / "pickled") / "model.safetensors").unlink()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = tmp_path
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use_hub(server.server_port)
        assert_timms_logits(hub.load("timm/small"), "resnet10t")
        assert "no such model on the hub" in refusal("timm/unknown")
        assert "it has no model.safetensors (pickles" in refusal("timm/pickled")
        server.shutdown()
    with socket.socket() as silent:  # it does not listen, so connections are refused
        silent.bind(("127.0.0.1", 0))
        use_hub(silent.getsockname()[1])
        assert_timms_logits(hub.load("timm/small"), "resnet10t")
        assert "not in the cache, and the hub did not give it" in refusal("timm/other")
    assert not caplog.records


@pytest.mark.parametrize("module", [hub, model_store, vision])
def test_the_zoos_names_have_help_of_their_own(module):
    for name in module.__all__:
        item = getattr(module, name)
        assert inspect.isfunction(item) or inspect.isclass(item)
        assert item.__name__ == name and item.__doc__
