"""Recurrent layers and cells, more layers and losses, and every family of the model zoo."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from .gluon import STYLES, describe, grads_of, seed_parameters
from .networks import initial_value
from harness.case import Suite
from harness.trial import Trial

suite = Suite("rnn_and_zoo", tf32=True)


@suite.case(kind=["RNN", "LSTM", "GRU"], layout=["TNC", "NTC"], style=STYLES)
def recurrent_layer(t: Trial, kind: str, layout: str, style: str) -> None:
    options = {"activation": "tanh"} if kind == "RNN" else {}
    with t.mx.name.NameManager():
        layer = getattr(t.mx.gluon.rnn, kind)(
            3, 2, layout=layout, bidirectional=t.flag(), **options
        )
        net = t.mx.gluon.nn.HybridSequential()
    net.add(layer)
    net.hybridize(style == "hybrid")
    data = t.nd(t.normal((4, 4, 5)))
    seed_parameters(t, net, data)
    t.expect("parameters", describe(net))
    with t.mx.autograd.record():
        output = net(data)
    output.backward(t.nd(t.normal(tuple(output.shape))))
    t.expect_each("training", {"output": output, **grads_of(net)})
    output, states = layer(data, layer.begin_state(4, t.mx.nd.ones, ctx=t.ctx))
    t.expect_each("with states", [output, *states])


@suite.case(kind=["RNNCell", "LSTMCell", "GRUCell", "stack", "both_ways"], masked=[False, True])
def cell(t: Trial, kind: str, masked: bool) -> None:
    rnn = t.mx.gluon.rnn
    with t.mx.name.NameManager():
        if kind == "stack":
            net = rnn.SequentialRNNCell()
            for part in (rnn.LSTMCell(3), rnn.DropoutCell(0.5), rnn.ResidualCell(rnn.GRUCell(3))):
                net.add(part)
        elif kind == "both_ways":
            net = rnn.BidirectionalCell(rnn.GRUCell(2), rnn.LSTMCell(3))
        else:
            net = getattr(rnn, kind)(3)
    data = t.nd(t.normal((2, 4, 5)))
    options = {"merge_outputs": True, "valid_length": t.nd(t.whole((2,), 1, 4)) if masked else None}
    net.initialize(ctx=t.ctx)
    net.unroll(4, data, **options)
    for name, parameter in net.collect_params().items():
        parameter.set_data(t.nd(initial_value(t, name, tuple(parameter.shape))))
    output, states = net.unroll(4, data, **options)
    t.expect_each("results", [describe(net), output, *states])


@suite.case(ndim=[1, 2, 3], style=STYLES)
def pixel_shuffle(t: Trial, ndim: int, style: str) -> None:
    factors = (2, 3, 2)[:ndim]
    net = getattr(t.mx.gluon.contrib.nn, f"PixelShuffle{ndim}D")(factors if ndim > 1 else 2)
    net.hybridize(style == "hybrid")
    t.expect("output", net(t.nd(t.normal((2, 2 * int(np.prod(factors)), *t.shape(ndim, 2, 3))))))


@suite.case(
    kind=["TripletLoss", "CTCLoss", "PoissonNLLLoss", "CosineEmbeddingLoss", "SigmoidBCELoss"]
)
def loss(t: Trial, kind: str) -> None:
    shape = (3, 8, 5) if kind == "CTCLoss" else (3, 4)
    others: dict[str, list[Any]] = {
        "TripletLoss": [t.normal(shape), t.normal(shape)],
        "CTCLoss": [t.whole((3, 2), 0, 3)],
        "PoissonNLLLoss": [t.whole(shape, 0, 5)],
        "CosineEmbeddingLoss": [t.normal(shape), np.array([1, -1, -1], "float32")],
        "SigmoidBCELoss": [t.whole(shape, 0, 1), t.uniform((3, 1), 1, 2), t.uniform((1, 4), 1, 3)],
    }
    prediction = t.nd(t.normal(shape), grad=True)
    with t.mx.autograd.record():
        value = getattr(t.mx.gluon.loss, kind)()(prediction, *map(t.nd, others[kind]))
    value.backward()
    t.expect_each("arrays", [value, prediction.grad])


ZOO = (
    "alexnet vgg11_bn squeezenet1.0 inceptionv3 resnet50_v1 resnet50_v2 densenet121 mobilenetv2_1.0"
)


@suite.case(model=ZOO.split())
def zoo_structure(t: Trial, model: str) -> None:
    """The keys of saved files, the names, and the shape of every value in the graph."""
    with t.mx.name.NameManager():
        net = t.mx.gluon.model_zoo.vision.get_model(model)
    keys = [[key, p.name] for key, p in net._collect_params_with_prefix().items()]
    internals = net(t.mx.sym.var("data")).get_internals()
    side = 299 if model == "inceptionv3" else 224
    shapes = [tuple(map(int, shape)) for shape in internals.infer_shape(data=(1, 3, side, side))[1]]
    for key, items in (("keys", keys), ("names", internals.list_outputs()), ("shapes", shapes)):
        t.expect(key, [len(items), zlib.crc32(repr(items).encode())])
