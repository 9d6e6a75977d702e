"""CustomOp, FeedForward, the modules made of modules, Monitor and the log lines."""

from __future__ import annotations

import logging
import re
from typing import Any

import numpy as np

from .gluon import backpropagate, restore_file, seeded_cnn, values_of
from .networks import CLASSES, build, initial_value, parameters
from .training import dataset, expect_parameters
from harness.case import Suite
from harness.operators import MODES, check
from harness.trial import Trial

suite = Suite("interfaces", tf32=True)


def register_custom(mx: Any) -> None:
    class Pair(mx.operator.CustomOp):
        """Its backward is not the true derivative, and it keeps a value between the two."""

        def __init__(self, factor: float) -> None:
            self.factor = factor

        def forward(self, is_train, req, in_data, out_data, aux) -> None:
            self.kept = in_data[0].asnumpy() * self.factor
            self.assign(out_data[0], req[0], mx.nd.array(self.kept + is_train))
            self.assign(out_data[1], req[1], in_data[0].sum(axis=1) * in_data[1])

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux) -> None:
            kept = mx.nd.array(self.kept, ctx=out_grad[0].context)
            self.assign(in_grad[0], req[0], out_grad[0] * kept)
            self.assign(in_grad[1], req[1], out_grad[1] + out_data[1])

    @mx.operator.register("pair")
    class PairProp(mx.operator.CustomOpProp):
        def __init__(self, factor: str) -> None:
            super().__init__(need_top_grad=True)
            self.factor = float(factor)

        def list_arguments(self):
            return ["data", "weight"]

        def list_outputs(self):
            return ["scaled", "total"]

        def infer_shape(self, in_shape):
            return [in_shape[0], in_shape[0][:1]], [in_shape[0], in_shape[0][:1]], []

        def create_operator(self, ctx, shapes, dtypes):
            return Pair(self.factor)


@suite.case(mode=MODES)
def custom_op(t: Trial, mode: str) -> None:
    register_custom(t.mx)
    shape, attrs = t.shape(2), {"op_type": "pair", "factor": t.real(1, 2)}
    net = t.mx.sym.Custom(data=t.mx.sym.var("x"), name="c", **attrs)
    t.expect("names", [net.list_arguments(), net.list_outputs(), net.infer_shape(x=shape)])
    check(t, "Custom", [t.normal(shape), t.normal(shape[:1])], attrs, mode)


@suite.case(slack=3, kind=["lenet", "residual"])
def feed_forward(t: Trial, kind: str) -> None:
    net, shapes = build(t, kind)
    args, states = parameters(t, net, shapes)
    options = {"learning_rate": 0.05, "momentum": 0.9, "wd": 0.01, "numpy_batch_size": 4}
    model = t.mx.model.FeedForward(net, t.ctx, 2, arg_params=args, aux_params=states, **options)
    model.fit(dataset(t, shapes))
    model.save(t.path("net"))
    loaded = t.mx.model.FeedForward.load(t.path("net"), 2, t.ctx, numpy_batch_size=4)
    for count in (1, 7):
        t.expect(f"{count} predictions", loaded.predict(t.normal((count, *shapes["data"][1:]))))


@suite.case(slack=3, kind=["lenet", "residual"], devices=[2, 3])
def several_contexts(t: Trial, kind: str, devices: int) -> None:
    net, shapes = build(t, kind)
    args, states = parameters(t, net, shapes)
    shapes = {name: (6, *shape[1:]) for name, shape in shapes.items()}
    module = t.mx.mod.Module(net, context=[t.mx.cpu(at) for at in range(devices)])
    data, options = dataset(t, shapes), {"learning_rate": 0.05, "momentum": 0.9}
    module.fit(data, optimizer_params=options, arg_params=args, aux_params=states, num_epoch=2)
    expect_parameters(t, module)
    t.expect("predictions", module.predict(data))


def seeded(t: Trial, module: Any) -> None:
    module.init_params()
    shapes = sorted((name, array.shape) for name, array in module.get_params()[0].items())
    module.set_params({name: t.nd(initial_value(t, name, shape)) for name, shape in shapes}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 0.1, "momentum": 0.9})


@suite.case(slack=3, repeat=2)
def bucketing(t: Trial) -> None:
    sym, io = t.mx.sym, t.mx.io

    def generate(length: int) -> tuple[Any, ...]:
        net = sym.FullyConnected(sym.var("data"), num_hidden=5, flatten=False)
        net = sym.FullyConnected(sym.tanh(net).sum(axis=1) / length, num_hidden=CLASSES)
        return sym.SoftmaxOutput(net, name="softmax"), ["data"], ["softmax_label"]

    def described(length: int) -> list[list[Any]]:
        return [[io.DataDesc("data", (4, length, 3))], [io.DataDesc("softmax_label", (4,))]]

    module = t.mx.mod.BucketingModule(generate, 6, context=t.ctx)
    module.bind(*described(6))
    seeded(t, module)
    for step, length in enumerate(t.integers(8, 3, 6)):
        arrays = [t.nd(t.normal((4, length, 3)))], [t.nd(t.whole((4,), 0, CLASSES - 1))]
        module.forward_backward(io.DataBatch(*arrays, 0, None, length, *described(length)))
        module.update()
        t.expect(f"output {step}", module.get_outputs()[0])
    expect_parameters(t, module)


@suite.case(slack=3, repeat=2)
def sequential(t: Trial) -> None:
    sym, mod = t.mx.sym, t.mx.mod
    first = sym.tanh(sym.FullyConnected(sym.var("data"), num_hidden=5, name="a"))
    scores = sym.FullyConnected(sym.var("data"), num_hidden=CLASSES, name="b")
    module = mod.SequentialModule().add(mod.Module(first, label_names=[], context=t.ctx))
    last = mod.Module(sym.SoftmaxOutput(scores, name="softmax"), context=t.ctx)
    module.add(last, take_labels=True, auto_wiring=True)
    data = dataset(t, {"data": (4, 3), "softmax_label": (4,)})
    module.bind(data.provide_data, data.provide_label)
    seeded(t, module)
    module.fit(data, num_epoch=2)
    expect_parameters(t, module)
    t.expect("score", module.score(data, "acc"))


@suite.case()
def log_lines_and_monitor(t: Trial) -> None:
    net, shapes = build(t, "lenet")
    args, states = parameters(t, net, shapes)
    lines: list[str] = []
    handler, root = logging.Handler(), logging.getLogger()
    handler.emit = lambda record: lines.append(
        re.sub(r"\d+\.\d+(e-\d+)?", "#", record.getMessage())
    )
    level, disabled = root.level, root.manager.disable
    logging.disable(logging.NOTSET)
    root.addHandler(handler)
    root.setLevel(logging.INFO)
    try:
        t.mx.mod.Module(net, context=t.ctx).fit(
            dataset(t, shapes),
            dataset(t, shapes),
            ["acc", "ce"],
            batch_end_callback=t.mx.callback.Speedometer(4, 2),
            monitor=t.mx.mon.Monitor(3, pattern="fc_(weight|output)$", sort=True),
            arg_params=args,
            aux_params=states,
            num_epoch=1,
        )
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
        logging.disable(disabled)
    t.expect("lines", lines)


@suite.case(rule=["sgd", "adam"])
def states_written_by_mxnet(t: Trial, rule: str) -> None:
    net, _, data = seeded_cnn(t)
    options = {"momentum": 0.9} if rule == "sgd" else {"epsilon": 0.01, "learning_rate": 0.001}
    for resume in (False, True):
        schedule = t.mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=np.float64(0.05))
        trainer = t.mx.gluon.Trainer(
            net.collect_params(), rule, options | {"lr_scheduler": schedule}
        )
        if resume:
            trainer.load_states(t.path("states"))
        backpropagate(t, net, data.shape)
        trainer.step(len(data))
        if not resume:
            trainer.save_states(t.path("states"))
            restore_file(t, "states")
    t.expect_each("value", values_of(net))
