"""The `minimx` command."""

import contextlib
import io
import os
import sys

import cv2
import numpy as np
import pytest

import minimx as mx
from minimx.__main__ import main


def small_net():
    y = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    y = mx.sym.BatchNorm(y, name="norm")
    y = mx.sym.elemwise_add(mx.sym.relu(y, name="relu"), y, name="sum")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(y, num_hidden=3, name="fc"), name="softmax")


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    module = mx.mod.Module(small_net())
    module.bind([("data", (1, 2, 5, 5))], [("softmax_label", (1,))])
    module.init_params()
    monkeypatch.chdir(tmp_path)
    for epoch in (2, 10):
        module.save_checkpoint("net [1]", epoch)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["minimx", *arguments])
        main()
        return capfd.readouterr().out

    return run


def test_info_says_what_loaded_and_why_not(command, monkeypatch):
    monkeypatch.setenv("MINIMX_ONEDNN", "0")
    text = command("info")
    assert "oneDNN: not in use: MINIMX_ONEDNN is 0" in text and "numpy: " in text
    assert ("GPU: not in use" in text) == (not mx.context.num_gpus())


@pytest.mark.parametrize("model", ["net [1]", "net [1]-symbol.json", "net [1]-0010.params"])
def test_inspect(model, command, ctx):
    text = command("inspect", model, "--shape", "1x2x5x5", "--ctx", ctx.device_type)
    assert "Total params: 195" in text and "net [1]-0010.params holds 8 arrays" in text
    assert "products: 756" in text and f"forward on {ctx}" in text
    assert command("inspect", model).endswith("add --shape data=SIZES\n")


def test_inspect_lists_the_arrays_of_a_file_without_a_symbol(command):
    mx.nd.save("alone.params", {"dense_weight": mx.nd.ones((2, 3))})
    assert command("inspect", "alone.params").split()[:4] == [
        "dense_weight",
        "float32",
        "(2,",
        "3)",
    ]
    mx.nd.save("alone.params", [mx.nd.ones(2), mx.nd.ones(3)])
    assert "holds 2 arrays, with 5 values" in command("inspect", "alone.params")


@pytest.mark.parametrize("echo", [lambda label: label, mx.sym.BlockGrad])
def test_a_label_that_is_also_an_output_needs_no_shape(echo, command):
    pytest.importorskip("onnxruntime")
    net = mx.sym.load("net [1]-symbol.json")
    mx.sym.Group([net, echo(net.get_internals()["softmax_label"])]).save("net [1]-symbol.json")
    assert "4x3x3" in command("inspect", "net [1]", "--shape", "data=1,2,5,5")
    assert "ONNX Runtime agrees" in command("export", "net [1]", "--shape", "data=1,2,5,5")


def test_export(command, tmp_path):
    pytest.importorskip("onnxruntime")
    assert "ONNX Runtime agrees" in command(
        "export", "net [1]", "--shape", "data=2,2,5,5", "--dynamic"
    )
    assert (tmp_path / "net [1].onnx").exists()


def test_version(command, capfd):
    with pytest.raises(SystemExit):
        command("--version")
    assert capfd.readouterr().out == f"minimx {mx.__version__}\n"


def test_a_folder_stands_for_its_one_checkpoint(command):
    assert "net [1]-0010.params holds" in command("inspect", ".")


@pytest.fixture
def colours(command, tmp_path):
    """A checkpoint whose logits are the means of the channels, and a picture for it."""
    pooled = mx.sym.Pooling(mx.sym.var("data"), pool_type="avg", global_pool=True)
    logits = mx.sym.FullyConnected(pooled, num_hidden=3, no_bias=True, name="fc")
    mx.model.save_checkpoint("logits", 0, logits, {"fc_weight": mx.nd.eye(3)}, {})
    mx.model.save_checkpoint(
        "soft", 0, mx.sym.SoftmaxOutput(logits), {"fc_weight": mx.nd.eye(3)}, {}
    )
    face = mx.sym.L2Normalization(logits)
    mx.model.save_checkpoint("face", 0, face, {"fc_weight": mx.nd.eye(3)}, {})
    cv2.imwrite("red.png", np.full((9, 14, 3), (10, 20, 40), np.uint8))
    (tmp_path / "names.txt").write_text("rot\r\ngrün\r\nblau\r\n\r\n", "utf-16")


@pytest.mark.usefixtures("colours")
@pytest.mark.parametrize("model", ["logits", "soft"])
def test_predict_with_a_checkpoint(model, command, ctx):
    def predicted(*options):
        given = "--size", "4x6", "--std", "10", "--ctx", ctx.device_type
        return command("predict", model, "red.png", *given, *options)

    assert predicted() == f"red.png\t0\t{np.exp(4) / np.exp([4, 2, 1]).sum():.4f}\n"
    assert predicted("--bgr").split()[1] == "2"
    assert predicted("--mean", "40,0,10", "--labels", "names.txt").split()[1] == "grün"


@pytest.mark.usefixtures("colours")
def test_predict_goes_on_after_a_picture_that_cannot_be_read(command, capfd):
    with pytest.raises(SystemExit, match="1"):
        command("predict", "soft", "names.txt", "none.png", "red.png", "--size", "4")
    out, err = capfd.readouterr()
    assert out.startswith("red.png\t0") and len(err.splitlines()) == 2


@pytest.mark.usefixtures("colours")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["predict", "soft", "red.png"], "add --size"),
        (["predict", "net [1]", "red.png", "--size", "5"], "takes no pictures of 5x5"),
        (["predict", "face", "red.png", "--size", "5"], "no classifier: it ends in L2Norm"),
        (["predict", "red.png", "red.png"], "red.png cannot stand for a model"),
        (["export", "soft", "--shape", "1,3,5,5", "-o", "soft-0000.params"], "give another -o"),
        (["predict", "soft", "red.png", "--size", "5", "--mean", "1,2"], "each of 3 channels"),
        (
            ["predict", "soft", "red.png", "--size", "5", "--labels", "soft-symbol.json"],
            "3 classes",
        ),
        (["inspect", "."], "has several models"),
        (["inspect", "other"], "there is no file other-symbol.json"),
        (["inspect", "net [1]-0003.params"], "there is no file net [1]-0003.params"),
        (["export", "net [1]"], "add --shape data=SIZES"),
        (["export", "net [1]", "--shape", "dta=1,2"], "did you mean 'data'"),
        (["export", "net [1]", "--shape", "1,two"], "a shape looks like"),
        (["inspect", "net [1]", "--shape", "1,3,5,5"], "Convolution 'conv'"),
        (["export", "net [1]", "--shape", "1,2,5,5", "-o", "no/a.onnx"], "there is no folder"),
    ],
)
def test_an_error_is_one_line(arguments, cause, command):
    with pytest.raises(SystemExit) as exit:
        command(*arguments)
    assert cause in exit.value.code and "\n" not in exit.value.code


@pytest.mark.usefixtures("colours")
def test_a_decoder_adds_no_lines_of_its_own(command, tmp_path, capfd):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    (tmp_path / "cut.jpg").write_bytes(cv2.imencode(".jpg", noise)[1][:2000])
    with pytest.raises(SystemExit):
        command("predict", "soft", "cut.jpg", "--size", "4")
    assert capfd.readouterr().err == "minimx: cut.jpg is not an image that can be decoded\n"


@pytest.mark.usefixtures("colours")
@pytest.mark.parametrize(
    ("encoding", "shown"), [("utf-8", "9\u202fAM 猫.png"), ("ascii", r"9\u202fAM \u732b.png")]
)
def test_names_are_escaped_only_where_they_must_be(encoding, shown, command):
    os.rename("red.png", "9\u202fAM 猫.png")  # the space of a Mac's screenshots
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as out:
        command("predict", "soft", "9\u202fAM 猫.png", "--size", "4")
    assert out.buffer.getvalue().decode().startswith(f"{shown}\t")


def test_a_closed_pipe_is_quiet_but_no_success(command):
    reader, writer = os.pipe()
    os.close(reader)
    ending = pytest.raises(SystemExit, match="141")
    with open(writer, "w") as pipe, contextlib.redirect_stdout(pipe), ending:
        command("inspect", "net [1]")
