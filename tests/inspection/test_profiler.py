"""The profiler."""

import json
from itertools import pairwise

import pytest

import minimx as mx

nn, profiler = mx.gluon.nn, mx.profiler


def small_net():
    y = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    y = mx.sym.BatchNorm(y, name="norm")
    y = mx.sym.elemwise_add(mx.sym.relu(y, name="relu"), y, name="sum")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(y, num_hidden=3, name="fc"), name="softmax")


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
    softmax = "Fused(max," if ctx.device_type == "gpu" else "Softmax"
    assert [by_operator[name]["Count"] for name in (softmax, "sqrt", "exp")] == [2, 2, 1]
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
