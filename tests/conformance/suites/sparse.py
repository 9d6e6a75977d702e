"""`csr` and `row_sparse` arrays: operators, storage types, lazy updates and files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .files import expect_file, written_by_mxnet
from harness.case import Suite
from harness.trial import Trial

suite = Suite("sparse", floor=0.5)

STYPES = ("csr", "row_sparse")
SHAPE = (7, 5)
CALLS = {
    "scaled": lambda nd, x, y: x * 3,
    "shifted": lambda nd, x, y: x + 1,
    "compared": lambda nd, x, y: x > 0.5,
    "tanh": lambda nd, x, y: nd.tanh(x),
    "cos": lambda nd, x, y: nd.cos(x),
    "clip": lambda nd, x, y: nd.clip(x, -0.5, 0.5),
    "add": lambda nd, x, y: x + y,
    "subtract": lambda nd, x, y: x - y,
    "multiply": lambda nd, x, y: x * y,
    "multiply by dense": lambda nd, x, y: nd.elemwise_mul(x, y.tostype("default")),
    "add dense": lambda nd, x, y: nd.elemwise_add(x, y.tostype("default")),
    "sum": lambda nd, x, y: nd.sum(x, axis=0),
    "mean": lambda nd, x, y: nd.mean(x, axis=1, keepdims=True),
    "norm": lambda nd, x, y: nd.norm(x),
    "zeros_like": lambda nd, x, y: nd.zeros_like(x),
    "astype": lambda nd, x, y: x.astype("float64"),
}
CSR_CALLS = {
    "slice": lambda nd, x, y: nd.slice(x, (1, 1), (6, 4)),
    "row": lambda nd, x, y: x[-2],
    "take": lambda nd, x, y: nd.take(x, nd.array([6, 0, 9, 0], x.context), mode="wrap"),
    "concat": lambda nd, x, y: nd.concat(x, y, dim=0),
    "getnnz": lambda nd, x, y: nd.contrib.getnnz(x, axis=1),
    "by a row": lambda nd, x, y: nd.broadcast_div(x, nd.arange(1, 6, ctx=x.context)),
    "stored plus": lambda nd, x, y: nd._internal._scatter_plus_scalar(x, scalar=2),
}
ROW_CALLS = {
    "retain": lambda nd, x, y: nd.sparse.retain(x, nd.array([0, 2, 3], x.context)),
    "square_sum": lambda nd, x, y: nd._internal._square_sum(x, axis=1, keepdims=True),
    "square_sum of columns": lambda nd, x, y: nd._internal._square_sum(x, axis=0),
    "add_n": lambda nd, x, y: nd.add_n(x, y, x),
    "stored minus": lambda nd, x, y: nd._internal._scatter_minus_scalar(x, scalar=2),
}
OPTIMIZERS = {
    "sgd": ("sgd", {"wd": 0.1}),
    "momentum": ("sgd", {"wd": 0.1, "momentum": 0.9}),
    "eager momentum": ("sgd", {"wd": 0.1, "momentum": 0.9, "lazy_update": False}),
    "adam": ("adam", {"wd": 0.1, "clip_gradient": 0.5}),
    "eager adam": ("adam", {"lazy_update": False}),
    "adagrad": ("adagrad", {}),
    "group": ("groupadagrad", {}),
    "rmsprop": ("rmsprop", {}),
}


def draw(t: Trial, stype: str, shape: tuple[int, ...] = SHAPE) -> Any:
    is_kept = (t.uniform(shape, 0, 1) < 0.6) & (t.uniform((shape[0], 1), 0, 1) < 0.7)
    return t.nd(np.where(is_kept, t.normal(shape), np.float32(0))).tostype(stype)


def expect(t: Trial, key: str, array: Any) -> None:
    t.expect(key, array)
    t.expect(f"{key}.stype", array.stype)


@suite.case(stype=STYPES, call=CALLS)
def operators(t: Trial, stype: str, call: str) -> None:
    expect(t, "result", CALLS[call](t.mx.nd, draw(t, stype), draw(t, stype)))


@suite.case(call=CSR_CALLS | ROW_CALLS)
def operators_of_one_kind(t: Trial, call: str) -> None:
    stype = "csr" if call in CSR_CALLS else "row_sparse"
    expect(t, "result", (CSR_CALLS | ROW_CALLS)[call](t.mx.nd, draw(t, stype), draw(t, stype)))


@suite.case(stype=("default", "row_sparse"), transposes=(False, True))
def dot(t: Trial, stype: str, transposes: bool) -> None:
    x, weight = draw(t, "csr"), draw(t, stype, (SHAPE[not transposes], 3))
    weight.attach_grad(stype="default" if transposes else "row_sparse")
    with t.mx.autograd.record():
        y = t.mx.nd.dot(x, weight, transpose_a=transposes)
    y.backward(t.nd(t.normal(y.shape)))
    expect(t, "result", y)
    expect(t, "grad", weight.grad)


@suite.case(optimizer=OPTIMIZERS, hybrid=(False, True))
def embedding(t: Trial, optimizer: str, hybrid: bool) -> None:
    gluon, (name, options) = t.mx.gluon, OPTIMIZERS[optimizer]
    layer = gluon.nn.Embedding(12, 3, sparse_grad=True)
    layer.initialize(ctx=t.ctx)
    layer.weight.set_data(t.nd(t.normal((12, 3))))
    layer.hybridize(hybrid)
    trainer = gluon.Trainer(layer.collect_params(), name, {"learning_rate": 0.1, **options})
    for _ in range(3):
        with t.mx.autograd.record():
            y = layer(t.nd(t.whole((2, 3), 0, 11)))
        y.backward(t.nd(t.normal(y.shape)))
        trainer.step(2)
    t.expect("rows", layer.weight.grad().indices)
    t.expect("weight", layer.weight.data())


@suite.case(update=("sgd_mom_update", "adam_update", "ftrl_update", "adagrad_update"))
def update_operators(t: Trial, update: str) -> None:
    nd, count = t.mx.nd, 2 if update in ("adam_update", "ftrl_update") else 1
    weight = t.nd(t.normal(SHAPE)).tostype("row_sparse")
    states = [nd.zeros(SHAPE, t.ctx, stype="row_sparse") for _ in range(count)]
    for _ in range(2):
        getattr(nd.sparse, update)(weight, draw(t, "row_sparse"), *states, lr=0.1, out=weight)
    t.expect_each("arrays", [weight, *states])


@suite.case(stype=STYPES)
def files(t: Trial, stype: str) -> None:
    nd = t.mx.nd
    arrays = {"x": draw(t, stype).as_in_context(t.mx.cpu()), "dense": nd.ones(2, t.mx.cpu())}
    nd.save(t.path("ours.params"), arrays)
    expect_file(t, "ours.params")
    arrays["zeros"] = nd.zeros(SHAPE, t.mx.cpu(), stype=stype)
    written_by_mxnet(t, lambda: nd.save(t.path("theirs.params"), arrays), "theirs.params")
    for name, array in nd.load(t.path("theirs.params")).items():
        expect(t, name, array)


@suite.case()
def libsvm(t: Trial) -> None:
    Path(t.path("x.txt")).write_text("1 0:0.5 2:1.25\n-2\n3 1:2.5\n4 0:1 1:2 2:3\n5 2:-1\n")
    options = {"data_shape": (3,), "batch_size": 2}
    batches = t.mx.io.LibSVMIter(data_libsvm=t.path("x.txt"), **options)
    t.expect("shapes", [batches.provide_data[0].shape, batches.provide_label[0].shape])
    for index in range(5):
        if index == 3:
            batches.reset()
        batch = batches.next()
        expect(t, f"data{index}", batch.data[0])
        t.expect(f"label{index}", batch.label[0])
        t.expect(f"pad{index}", batch.pad)
