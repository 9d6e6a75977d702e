"""The `minimx` command."""

import sys

import pytest

import minimx as mx
from minimx.__main__ import main


def small_net():
    y = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    y = mx.sym.BatchNorm(y, name="norm")
    y = mx.sym.elemwise_add(mx.sym.relu(y, name="relu"), y, name="sum")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(y, num_hidden=3, name="fc"), name="softmax")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    module = mx.mod.Module(small_net())
    module.bind([("data", (1, 2, 5, 5))], [("softmax_label", (1,))])
    module.init_params()
    monkeypatch.chdir(tmp_path)
    for epoch in (2, 10):
        module.save_checkpoint("net [1]", epoch)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["minimx", *arguments])
        main()
        return capsys.readouterr().out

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


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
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
