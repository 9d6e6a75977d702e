"""Summaries and plots of networks."""

import shutil
import xml.etree.ElementTree as xml

import pytest

import minimx as mx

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
