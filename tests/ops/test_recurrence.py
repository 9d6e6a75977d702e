"""The GPU's recurrent kernels against the reference, and what surrounds them in a graph."""

import numpy as np
import pytest

import minimx as mx
from minimx.base.dtypes import as_dtype
from minimx.ops.cuda import recurrence

from support.calling import assert_close, watching_choices
from support.planning import block, planned

KERNELS = {"cuda_recurrence", "cuda_recurrence_grad"}
CLIPPED = {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.4}
CELLS = {
    "relu": {"mode": "rnn_relu"},
    "tanh": {"mode": "rnn_tanh"},
    "gru": {"mode": "gru"},
    "lstm": {"mode": "lstm"},
    "narrowed": {"mode": "lstm", "projection_size": 41, **CLIPPED},
    "widened": {"mode": "lstm", "projection_size": 97},
}
LENGTHS = np.array([4, 0, 2, 3, 1])
CASES = [
    *((cell, "float32") for cell in CELLS),
    ("lstm", "float64"),
    ("gru", "bfloat16"),
    ("widened", "float16"),
]


def results(cell, dtype, spoil=lambda arrays: None):
    """The outputs and gradients of a bidirectional layer whose padding is NaN."""
    options = {"state_size": 67, "num_layers": 1, "bidirectional": True, **CELLS[cell]}
    options |= {"use_sequence_length": True, "state_outputs": True}
    symbol = mx.sym.RNN(mx.sym.var("data"), name="rnn", **options)
    *names, _ = symbol.list_arguments()
    rng = np.random.default_rng(0)
    shapes = symbol.infer_shape(data=(4, len(LENGTHS), 3))[0]
    values = {name: rng.uniform(-0.2, 0.2, shape) for name, shape in zip(names, shapes)}
    values["data"][np.arange(4)[:, None] >= LENGTHS] = np.nan
    spoil(values)
    arrays = [mx.nd.array(x, dtype=as_dtype(dtype)) for x in values.values()]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        outputs = mx.nd.RNN(*arrays, sequence_length=mx.nd.array(LENGTHS), **options)
    seeds = [mx.nd.array(rng.uniform(-1, 1, y.shape), dtype=y.dtype) for y in outputs]
    mx.autograd.backward(outputs, seeds)
    return [y.asnumpy() for y in (*outputs, *(array.grad for array in arrays))]


def compare(cell, dtype, **options):
    with mx.Context("gpu"), watching_choices() as seen:
        got = results(cell, dtype, **options)
    assert {kernel for _, _, kernel in seen} >= KERNELS
    with mx.ops.prefer_kernels("reference"):
        assert_close(got, results(cell, dtype, **options), dtype)
    return got


@pytest.mark.gpu
@pytest.mark.parametrize("cell, dtype", CASES)
@pytest.mark.parametrize("splits", [False, True])
def test_the_kernels_agree_with_the_reference(cell, dtype, splits, full_precision, monkeypatch):
    if splits:  # which only far larger layers do by themselves
        monkeypatch.setattr(recurrence, "_split_count", lambda call, rows, columns, depth: 2)
    assert all(np.isfinite(y.astype(float)).all() for y in compare(cell, dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_an_odd_first_state_goes_where_the_reference_puts_it(cell, odd, full_precision):
    def spoil(values):
        values["rnn_state"][:, 1:3, 5] = odd

    output, *_ = compare(cell, "float32", spoil=spoil)
    assert np.isfinite(output[:, [0, 1, 3, 4]]).all()


@pytest.mark.parametrize("layer", [mx.gluon.rnn.LSTM, mx.gluon.rnn.GRU, mx.gluon.rnn.RNN])
def test_a_layer_has_kernels_and_never_joins_its_parameters(layer):
    net = layer(9, 2, bidirectional=True, input_size=5)
    steps = planned(block(net), (3, 2, 5))
    kernels = {step.choice.kernel for step in steps}
    assert kernels >= KERNELS and "reference" not in kernels
    joined = sum(np.prod(parameter.shape) for parameter in net.collect_params().values())
    assert max(y.size for step in steps for y in step.node.outputs) < joined
