import itertools

import numpy as np

from .kit import FLOATS, Error, OpCase, Sample
from .layers import softmax

ONE_CELL = {"state_size": 2, "num_layers": 1}
STACKED = {"state_size": 3, "num_layers": 2, "bidirectional": True, "state_outputs": True}
CLIPPED = {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.4}
GRU_INPUTS = (4, 2, 3), (42,), (1, 2, 2)
LSTM_INPUTS = (4, 2, 3), (56,), (1, 2, 2), (1, 2, 2)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def projected_clipped_lstm(x, parameters, hidden, memory):
    """Three features, two units, and a projection to one."""
    w, u, projection, b, c = np.split(parameters, [24, 32, 34, 42])
    hidden, memory, outputs = hidden[0], memory[0], []
    for row in x:
        i, f, g, o = np.split(row @ w.reshape(8, 3).T + hidden * u + b + c, 4, axis=1)
        memory = (sigmoid(f) * memory + sigmoid(i) * np.tanh(g)).clip(-0.3, 0.4)
        hidden = sigmoid(o) * np.tanh(memory) @ projection[:, None]
        outputs.append(hidden)
    return np.stack(outputs), hidden[None], memory[None]


def ragged_both_ways(x, parameters, first, lengths):
    """One feature, and one tanh unit in each direction."""
    weights, biases = parameters.reshape(2, 2, 2)
    y, last = np.zeros((*x.shape[:2], 2)), first.copy()
    for way, row in np.ndindex(2, len(lengths)):
        for step in range(int(lengths[row]))[:: 1 - 2 * way]:
            total = weights[way] @ [x[step, row, 0], last[way, row, 0]] + biases[way].sum()
            y[step, row, way] = last[way, row] = np.tanh(total)
    return y, last


def ctc_by_enumeration(labels, blank):
    def loss(scores, label):
        steps, classes = scores.shape
        total = sum(
            softmax(scores, 1)[range(steps), path].prod()
            for path in itertools.product(range(classes), repeat=steps)
            if [k for k, _ in itertools.groupby(path) if k != blank] == label
        )
        return -np.log(total) if total else 0

    def losses(x, _, steps=None, *others):
        steps = [len(x)] * len(labels) if steps is None else steps
        return np.array([loss(x[: int(steps[at]), at], label) for at, label in enumerate(labels)])

    return losses


CASES = [
    OpCase(
        "RNN",
        [
            *(Sample(mode, (3, 2, 4), mode=mode, **STACKED)
              for mode in ("rnn_relu", "rnn_tanh", "lstm", "gru")),
            Sample("one step", (1, 2, 4), mode="lstm", dtypes=FLOATS, **ONE_CELL),
            Sample("dropout", (3, 2, 4), mode="gru", p=0.4, **STACKED),
            Sample("projected and clipped", (5, 2, 3), mode="lstm", projection_size=1,
                   state_outputs=True, expect=projected_clipped_lstm, **ONE_CELL, **CLIPPED),
            Sample("ragged", (4, 3, 1), (8,), (2, 3, 1), np.array([4, 1, 0]), mode="rnn_tanh",
                   state_size=1, num_layers=1, bidirectional=True, state_outputs=True,
                   use_sequence_length=True, expect=ragged_both_ways),
            Sample("ragged and projected", (3, 2, 1), (68,), (2, 2, 1), (2, 2, 2), np.array([1, 3]),
                   mode="lstm", projection_size=1, bidirectional=True, state_outputs=True,
                   use_sequence_length=True, **ONE_CELL),
            Sample("empty batch", (3, 0, 4), mode="lstm", **STACKED),
        ],
        [
            Error("parameters has shape", (4, 2, 3), (41,), (1, 2, 2), mode="gru",
                  **ONE_CELL),
            Error("gru has no cell state", *GRU_INPUTS, mode="gru", **ONE_CELL, **CLIPPED),
            Error("from 1.0 to None", *LSTM_INPUTS, mode="lstm", lstm_state_clip_min=1, **ONE_CELL),
            Error("would hide NaN", *LSTM_INPUTS, mode="lstm", lstm_state_clip_nan=True,
                  **ONE_CELL, **CLIPPED),
        ],
    ),
    OpCase(
        "CTCLoss",
        [
            Sample("repeated, short, empty and too long", (4, 4, 3),
                   np.array([[1, 1, 2], [2, 0, 1], [0, 0, 0], [1, 1, 1]]), dtypes=FLOATS,
                   expect=ctc_by_enumeration([[1, 1, 2], [2], [], [1, 1, 1]], blank=0)),
            Sample("lengths", (5, 2, 3), np.array([[0, 1], [0, 7]]), np.array([5, 3]),
                   np.array([2, 1]), use_data_lengths=True, use_label_lengths=True,
                   blank_label="last", expect=ctc_by_enumeration([[0, 1], [0]], blank=2)),
            Sample("empty batch", (4, 0, 3), np.zeros((0, 2))),
        ],
        [Error("must be 2 rows", (4, 2, 3), (3, 2))],
    ),
]  # fmt: skip
