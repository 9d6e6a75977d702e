"""Neural-network operators and options that the suite `nn` leaves out."""

from __future__ import annotations

from typing import Any

import numpy as np

from .nn import batch_norm_inputs, image_shape
from .symbol import expect_interface
from harness.case import Suite
from harness.operators import MAIN_MODES, check, operator
from harness.trial import Trial

suite = Suite("layer_options", floor=0.5)

STACKED = {"state_size": 5, "num_layers": 2, "bidirectional": True, "state_outputs": True}

# The operator, its attributes, and the number of axes of its data.
LAYERS: dict[str, tuple[str, dict[str, Any], int]] = {
    "masked_softmax": ("softmax", {"use_length": True, "axis": 1}, 3),
    "prelu": ("LeakyReLU", {"act_type": "prelu"}, 4),
    "rrelu": ("LeakyReLU", {"act_type": "rrelu"}, 2),
    "logistic": ("LogisticRegressionOutput", {}, 3),
    "svm": ("SVMOutput", {}, 2),
    "make_loss": ("make_loss", {}, 2),
    "sparseness": ("IdentityAttachKLSparseReg", {}, 2),
    "layer_norm": ("LayerNorm", {"axis": 1, "output_mean_var": True}, 3),
    "group_norm": ("GroupNorm", {"output_mean_var": True}, 4),
    "sync_batch_norm": ("contrib.SyncBatchNorm", {"key": "k", "output_mean_var": True}, 4),
    "batch_norm_relu": ("contrib.BatchNormWithReLU", {}, 4),
    "nearest": ("UpSampling", {"scale": 2, "sample_type": "nearest"}, 4),
    "bilinear": ("UpSampling", {"scale": 3, "sample_type": "bilinear"}, 4),
    "pad": ("pad", {"mode": "edge", "pad_width": (0, 0, 0, 0, 1, 2, 0, 1)}, 4),
    "crop": ("Crop", {"h_w": (2, 1)}, 4),
    "lstm": ("RNN", {"mode": "lstm", **STACKED}, 3),
    "projected_lstm": ("RNN", {"mode": "lstm", "projection_size": 2, **STACKED}, 3),
    "ragged_gru": ("RNN", {"mode": "gru", "use_sequence_length": True, **STACKED}, 3),
}


@suite.case(layer=LAYERS)
def interface(t: Trial, layer: str) -> None:
    """Names, and the shapes and initializers of the variables that are created unasked."""
    name, attrs, ndim = LAYERS[layer]
    with t.mx.name.NameManager():
        symbol = operator(name, **attrs)(t.mx.sym, t.mx.sym.Variable("data"))
    expect_interface(t, "symbol", symbol)
    t.expect("shapes", symbol.infer_shape(data=t.shape(ndim)))
    attributes = symbol.attr_dict()
    t.expect("inits", [attributes.get(n, {}).get("__init__", "") for n in symbol.list_inputs()])


@suite.case(op=["CTCLoss", "ctc_loss", "contrib.CTCLoss", "contrib.ctc_loss"])
def ctc_interface(t: Trial, op: str) -> None:
    make = operator(op, use_label_lengths=True, name="ctc")
    expect_interface(t, "symbol", make(t.mx.sym, t.mx.sym.Variable("data")))


@suite.case()
def rnn_state_gets_its_batch_size(t: Trial) -> None:
    sym, hidden = t.mx.sym, t.integer(2, 5)
    attrs = {"mode": "gru", "state_size": hidden, "num_layers": 2, "state_outputs": True}
    symbol = sym.RNN(sym.Variable("data"), state=sym.zeros((2, 0, hidden)), **attrs)
    t.expect("shapes", symbol.infer_shape(data=t.shape(3)))


@suite.case(axis=[0, 1, -1], mode=MAIN_MODES)
def softmax_length(t: Trial, axis: int, mode: str) -> None:
    data = t.normal(t.shape(3, 3, 5))
    length = t.whole(data.sum(axis).shape, 0, data.shape[axis], "int32")
    check(t, "softmax", [data, length], {"axis": axis, "use_length": True}, mode, wrt=[0])


@suite.case(op=["log_softmax", "softmin"], mode=MAIN_MODES)
def temperature(t: Trial, op: str, mode: str) -> None:
    check(t, op, [t.normal(t.shape(2))], {"temperature": t.real(0.3, 3)}, mode)


@suite.case(op=["softmax", "log_softmax"])
def softmax_dtype(t: Trial, op: str) -> None:
    check(t, op, [t.normal(t.shape(2), "float64")], {"dtype": "float32"}, wrt=())


@suite.case(mode=MAIN_MODES)
def prelu_broadcast(t: Trial, mode: str) -> None:
    data = t.off_grid(t.shape(3))
    check(t, "LeakyReLU", [data, t.normal(data.shape[:2])], {"act_type": "prelu"}, mode)


@suite.case(linear=[False, True], mode=MAIN_MODES)
def svm_output(t: Trial, linear: bool, mode: str) -> None:
    batch, classes = t.shape(2)
    inputs = [t.off_grid((batch, classes)), t.whole((batch,), 0, classes - 1)]
    attrs = {"margin": t.pick([1, 1.5]), "regularization_coefficient": t.real(0.5, 2)}
    check(t, "SVMOutput", inputs, {**attrs, "use_linear": linear}, mode, wrt=[0])


@suite.case(op=["make_loss", "MakeLoss"], mode=MAIN_MODES)
def loss_ignores_the_head_gradient(t: Trial, op: str, mode: str) -> None:
    check(t, op, [t.normal(t.shape())], {}, mode)


@suite.case()
def sparseness_penalty(t: Trial) -> None:
    data = t.uniform(t.shape(2), 0.1, 0.9)
    attrs = {"sparseness_target": t.real(0.1, 0.3), "penalty": t.real(0.1, 1), "momentum": 0.7}
    symbol = t.mx.sym.IdentityAttachKLSparseReg(t.mx.sym.Variable("data"), name="unit", **attrs)
    grad, mean = t.nd(np.zeros_like(data)), t.nd(t.uniform(data.shape[1:], 0.2, 0.8))
    executor = symbol.bind(t.ctx, [t.nd(data)], [grad], aux_states=[mean])
    t.expect("output", executor.forward(is_train=True)[0])
    executor.backward(t.nd(t.normal(data.shape)))
    t.expect("grad", grad)
    t.expect("mean", mean)


@suite.case(op=["LayerNorm", "GroupNorm"])
def norm_statistics(t: Trial, op: str) -> None:
    attrs = {"num_groups": 2} if op == "GroupNorm" else {"axis": 0}
    inputs = [t.normal((2, 4, *t.shape(2))), t.normal((2,)), t.normal((2,))]
    check(t, op, inputs, {**attrs, "output_mean_var": True}, wrt=())


@suite.case(tf32=True, frozen=[False, True], mode=MAIN_MODES)
def sync_batch_norm(t: Trial, frozen: bool, mode: str) -> None:
    attrs = {"key": f"{frozen}{mode}", "fix_gamma": False, "use_global_stats": frozen}
    check(t, "contrib.SyncBatchNorm", batch_norm_inputs(t, 4, 1), attrs, mode, states=[3, 4])


@suite.case(mode=MAIN_MODES)
def batch_norm_with_relu(t: Trial, mode: str) -> None:
    inputs = batch_norm_inputs(t, 4, 1)
    check(t, "contrib.BatchNormWithReLU", inputs, {"fix_gamma": False}, mode, states=[3, 4], wrt=())


@suite.case(nsize=[1, 4])
def lrn_window(t: Trial, nsize: int) -> None:
    check(t, "LRN", [t.normal((2, 6, *t.shape(2)))], {"nsize": nsize, "alpha": 0.5}, wrt=())


@suite.case(kind=["edge", "reflect"])
def pad_widely(t: Trial, kind: str) -> None:
    """By as much as a reflection can."""
    shape = image_shape(t)
    widths = (0, 0, 0, 0, *(n - 1 for n in shape[2:] for _ in "ab"))
    check(t, "Pad", [t.normal(shape)], {"mode": kind, "pad_width": widths})


@suite.case(slack=3, given=["data", "label"])
def ctc_one_length(t: Trial, given: str) -> None:
    """With two classes beside the blank, labels repeat themselves."""
    lengths = t.whole((3,), *{"data": (7, 9), "label": (1, 4)}[given])
    inputs = [t.normal((9, 3, 3)), t.whole((3, 4), 1, 2), lengths]
    check(t, "CTCLoss", inputs, {f"use_{given}_lengths": True}, wrt=[0])


@suite.case(slack=3)
def ctc_label_cannot_be_spelt(t: Trial) -> None:
    label = np.array([[1, 1, 1], [1, 2, 0]], "float32")
    check(t, "CTCLoss", [t.normal((4, 2, 3)), label], wrt=())


@suite.case(tf32=True, cell=["rnn_relu", "gru"], mode=MAIN_MODES)
def rnn_long(t: Trial, cell: str, mode: str) -> None:
    steps, (batch, width, hidden) = t.integer(20, 30), t.shape(3, 2, 4)
    count = (3 if cell == "gru" else 1) * hidden * (width + hidden + 2)
    shapes = (steps, batch, width), (count,), (1, batch, hidden)
    attrs = {"mode": cell, "state_size": hidden, "num_layers": 1}
    check(t, "RNN", [t.normal(shape, scale=0.3) for shape in shapes], attrs, mode)
