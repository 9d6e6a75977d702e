"""`viz`, `Block.summary`, the profiler and the `minimx` command."""

import json
import shutil
import sys
import xml.etree.ElementTree as xml
from itertools import pairwise

import pytest

import minimx as mx
from minimx.__main__ import main

nn, profiler = mx.gluon.nn, mx.profiler
HOSTILE = ['<b onload="x">&lt;</b>', "a:b\\N\\", "red\x1b[31m\nline", '"]; evil [label="x']


def small_net():
    y = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    y = mx.sym.BatchNorm(y, name="norm")
    y = mx.sym.elemwise_add(mx.sym.relu(y, name="relu"), y, name="sum")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(y, num_hidden=3, name="fc"), name="softmax")


def test_print_summary(capsys):
    mx.viz.print_summary(small_net(), {"data": (1, 2, 5, 5)}, line_length=80)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[3:]]
    assert rows[:3] == [
        ["data(null)", "2x5x5", "0"],
        ["conv(Convolution)", "4x3x3", "76", "data"],
        ["norm(BatchNorm)", "4x3x3", "8", "conv"],
    ]
    assert rows[4:7] == [
        ["sum(elemwise_add)", "4x3x3", "0", "relu"],
        ["norm"],
        ["fc(FullyConnected)", "3", "111", "sum"],
    ]
    assert rows[-1] == ["Total", "params:", "195"]
    with pytest.raises(ValueError, match="do not decide that of softmax_output"):
        mx.viz.print_summary(small_net(), {})


def test_plot_network():
    pytest.importorskip("graphviz")
    source = mx.viz.plot_network(
        small_net(), shape={"data": (1, 2, 5, 5)}, dtype={"data": "float32"}
    ).source
    assert "Convolution\\n3x3/1, 4" in source and "4x3x3\\nfloat32" in source
    assert source.count("->") == 7 and "conv_weight" not in source
    assert "conv_weight" in mx.viz.plot_network(small_net(), hide_weights=False).source


def test_names_from_a_file_stay_text(capsys):
    symbol = mx.sym.add_n(*map(mx.sym.var, HOSTILE), name=HOSTILE[2] + "!")
    mx.viz.print_summary(symbol)
    print(mx.explain(symbol.simple_bind(mx.cpu(), **dict.fromkeys(HOSTILE, (1,)))))
    text = capsys.readouterr().out
    assert "\x1b" not in text and "red\\x1b[31m\\nline!" in text
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    picture = xml.fromstring(mx.viz.plot_network(symbol).pipe("svg"))
    shown = {item.text for item in picture.iter("{http://www.w3.org/2000/svg}text")}
    assert shown >= {HOSTILE[0], HOSTILE[1], "red\\x1b[31m\\nline", HOSTILE[3]}


@pytest.mark.parametrize("hybridized", [False, True])
def test_block_summary(hybridized, capsys):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(3, 3), nn.BatchNorm(), nn.Dense(2))
    net.initialize()
    net.hybridize(hybridized)
    net.summary(mx.nd.ones((1, 2, 5, 5)))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[4:7] == [
        "Conv2D-1 (1, 3, 3, 3) 57",
        "BatchNorm-2 (1, 3, 3, 3) 12",
        "Dense-3 (1, 2) 56",
    ]
    assert lines[8:11] == ["Total params: 125", "Trainable params: 119", "Non-trainable params: 6"]
    assert net._active == hybridized and not net._forward_hooks


@pytest.fixture
def trace_file(tmp_path, monkeypatch):
    monkeypatch.setattr(profiler, "_profile", profiler._Profile())
    yield tmp_path / "trace.json"
    profiler.set_state("stop")


def test_the_profiler_times_each_kernel(ctx, trace_file):
    executor, x = small_net().simple_bind(ctx, data=(2, 2, 5, 5)), mx.nd.ones((1000, 1000))

    def work():
        executor.forward(is_train=True)
        mx.nd.dot(x, x.sqrt())

    for _ in range(3):
        work()
    profiler.set_config(profile_all=True, aggregate_stats=True, filename=trace_file)
    profiler.set_state("run")
    domain = profiler.Domain("script")
    task, counter = domain.new_task("two steps"), domain.new_counter("steps")
    task.start()
    for _ in range(2):
        work()
        counter += 1
    task.stop()
    domain.new_marker("done").mark()
    profiler.pause()
    work()
    profiler.resume()
    x.exp()
    profiler.dump()
    x.exp()

    table = json.loads(profiler.dumps(format="json"))["Time"]
    by_operator = {name.split()[0]: row for name, row in table[str(ctx)].items()}
    assert [by_operator[name]["Count"] for name in ("Softmax", "sqrt", "exp")] == [2, 2, 1]
    assert table["script"]["two steps"]["Count"] == 1
    assert profiler.dumps(reset=True, sort_by="count").count("\n") > 8 and profiler.dumps() == ""
    events = json.loads(trace_file.read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X" and event["cat"] == str(ctx)]
    assert all(a["ts"] + a["dur"] <= b["ts"] and a["dur"] > 0 for a, b in pairwise(spans))
    assert {"conv", "norm", "fc"} <= {event["args"]["node"] for event in spans}
    assert {event["ph"] for event in events} == {"M", "X", "C", "i"}


def test_the_profilers_options_are_honoured_or_refused(trace_file):
    profiler.set_config(profile_imperative=False, continuous_dump=True, filename=trace_file)
    profiler.set_state("run")
    mx.sym.var("x").exp().eval(x=mx.nd.ones(2).sqrt())
    profiler.set_state("stop")
    events = json.loads(trace_file.read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == ["exp"]
    with pytest.raises(ValueError, match="did you mean 'filename'"):
        profiler.set_config(file_name="a")
    with pytest.raises(ValueError, match="'run' or 'stop'"):
        profiler.set_state("go")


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
