"""Recurrent layers, unrolled over time."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..base.attributes import Positive, Probability, Shape
from ..base.dtypes import int64, is_float
from ..base.errors import check
from ..ir import Value
from .matmul import matmul
from .movement import concatenate, iota, stack
from .pointwise import clip, relu, sigmoid, tanh, where
from .randomness import dropout
from .registry import REQUIRED, Operator, operator

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


def unstack(x: Value) -> list[Value]:
    """x[0], x[1] and so on.

    It halves again and again because the gradient of each slice is as large as what was sliced:
    slicing the whole for each would take time quadratic in their number.
    """
    if x.shape[0] == 1:
        return [x[0]]
    middle = x.shape[0] // 2
    return unstack(x[:middle]) + unstack(x[middle:])


class _Cell(NamedTuple):
    """The parameters of one direction of one layer."""

    input_bias: Value
    state_bias: Value
    input_weight: Value
    state_weight: Value
    projection: Value | None = None


@operator("RNN")
class RNN(Operator):
    """Layers of recurrent cells.

    data: Has shape (steps, batch, features).
    parameters: One vector. For each layer and direction it holds the weights for the input, for
        the state and for the projection; after all weights come the two biases of each. An LSTM's
        gates are input, forget, candidate and output; a GRU's are reset, update and candidate.
    state: The first hidden states, of shape (layers * directions, batch, size).
    state_cell: The first cell states of an LSTM.
    sequence_length: The steps in each sequence. After them states stay, and outputs are zero.
    state_size: The number of units in a cell.
    num_layers: The number of layers.
    bidirectional: Whether each layer also runs backward in time, and joins both outputs.
    mode: The kind of cell.
    p: The dropout between layers, in training.
    state_outputs: Whether to return the last states as well.
    projection_size: The size to which an LSTM projects its hidden state, if it does.
    lstm_state_clip_min: The least value of an LSTM's cell state.
    lstm_state_clip_max: The greatest. Give both or neither.
    lstm_state_clip_nan: Must be off with clipping: it would hide NaN.
    use_sequence_length: Whether `sequence_length` is given.
    """

    state_size: Positive
    num_layers: Positive
    bidirectional: bool = False
    mode: Literal["rnn_relu", "rnn_tanh", "lstm", "gru"] = REQUIRED
    p: Probability = 0.0
    state_outputs: bool = False
    projection_size: Positive | None = None
    lstm_state_clip_min: float | None = None
    lstm_state_clip_max: float | None = None
    lstm_state_clip_nan: bool = False
    use_sequence_length: bool = False

    any_dtype = ("sequence_length",)

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def _state_count(self) -> int:
        return 2 if self.mode == "lstm" else 1

    def input_names(self) -> tuple[str, ...]:
        states = ("state", "state_cell")[: self._state_count]
        return ("data", "parameters", *states, *["sequence_length"] * self.use_sequence_length)

    def output_names(self) -> tuple[str, ...]:
        states = ("state_output", "statecell_output")[: self._state_count]
        return ("output", *states) if self.state_outputs else ("output",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        check(len(data) == 3, f"data must be (steps, batch, features), not {data}")
        cells, batch = self.num_layers * self._directions, data[1]
        return {
            "parameters": (sum(map(math.prod, self._layout(data[2]))),),
            "state": (cells, batch, self.projection_size or self.state_size),
            "state_cell": (cells, batch, self.state_size),
            "sequence_length": (batch,),
        }

    def _layout(self, features: int) -> list[Shape]:
        """The shapes of the arrays in the parameter vector, in order."""
        rows, width = GATES[self.mode] * self.state_size, self.projection_size or self.state_size
        projection = [(width, self.state_size)] if self.projection_size else []
        fan_ins = [features] * self._directions
        fan_ins += [width * self._directions] * (self.num_layers - 1) * self._directions
        weights = [shape for n in fan_ins for shape in [(rows, n), (rows, width), *projection]]
        return [*weights, *[(rows,)] * 2 * len(fan_ins)]

    def _cells(self, parameters: Value, features: int) -> list[_Cell]:
        shapes, count = self._layout(features), self.num_layers * self._directions
        spans = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        arrays = [parameters[slice(*span)].reshape(shape) for span, shape in zip(spans, shapes)]
        weights, biases = iter(arrays[: -2 * count]), iter(arrays[-2 * count :])
        each = 3 if self.projection_size else 2
        return [
            _Cell(next(biases), next(biases), *itertools.islice(weights, each))
            for _ in range(count)
        ]

    def _check_options(self) -> None:
        low, high = self.lstm_state_clip_min, self.lstm_state_clip_max
        is_plain = self.projection_size is None and low is None and high is None
        check(is_plain or self.mode == "lstm", f"{self.mode} has no projection and no clipping")
        if low is not None or high is not None:
            is_range = low is not None and high is not None and low <= high
            check(is_range, f"cannot clip the cell state to the range from {low} to {high}")
            check(not self.lstm_state_clip_nan, "lstm_state_clip_nan would hide NaN; leave it off")

    def lower(
        self,
        data: Value,
        parameters: Value,
        state: Value,
        state_cell: Value | None = None,
        sequence_length: Value | None = None,
    ) -> Sequence[Value]:
        check(is_float(data.dtype), f"it takes floats, not {data.dtype}")
        check(data.shape[0], f"data of shape {data.shape} has no steps")
        self._check_options()
        # Inputs come by position, so without a cell state the lengths are in its place.
        firsts = [x for x in (state, state_cell, sequence_length) if x is not None]
        running = None
        if self.use_sequence_length:
            running = iota(data.shape[0], 0, 3) < firsts.pop().astype(int64)[:, None]
        cells, lasts, x = self._cells(parameters, data.shape[2]), [], data
        for layer in range(self.num_layers):
            x, outputs = dropout(x, p=self.p) if layer else x, []
            for direction in range(self._directions):
                at = layer * self._directions + direction
                states = [first[at] for first in firsts]
                output, last = self._run(cells[at], x, states, running, backward=direction == 1)
                outputs.append(output)
                lasts.append(last)
            x = concatenate(outputs, 2)
        return [x, *map(stack, zip(*lasts))] if self.state_outputs else [x]

    def _run(
        self, cell: _Cell, x: Value, states: list[Value], running: Value | None, backward: bool
    ) -> tuple[Value, list[Value]]:
        """One cell's outputs at all steps, and its last states."""
        steps, batch, features = x.shape
        # The input's share of the gates is one large product. Only a GRU keeps its biases apart.
        bias = cell.input_bias if self.mode == "gru" else cell.input_bias + cell.state_bias
        fed = matmul(x.reshape((steps * batch, features)), cell.input_weight, transpose_b=True)
        inputs, outputs = unstack((fed + bias).reshape((steps, batch, bias.size))), {}
        for step in reversed(range(steps)) if backward else range(steps):
            fresh = self._step(cell, inputs[step], states)
            if running is not None:
                fresh = [where(running[step], new, old) for new, old in zip(fresh, states)]
            states, outputs[step] = fresh, fresh[0]
        y = concatenate([outputs[step] for step in range(steps)], 0)
        y = y.reshape((steps, *states[0].shape))
        return y if running is None else where(running, y, 0), states

    def _step(self, cell: _Cell, fed: Value, states: list[Value]) -> list[Value]:
        hidden, size = states[0], self.state_size
        recalled = matmul(hidden, cell.state_weight, transpose_b=True)
        if self.mode == "gru":
            recalled += cell.state_bias
            gates = sigmoid(fed[:, :-size] + recalled[:, :-size])
            reset, update = gates[:, :size], gates[:, size:]
            candidate = tanh(fed[:, -size:] + reset * recalled[:, -size:])
            return [candidate + update * (hidden - candidate)]
        total = fed + recalled
        if self.mode != "lstm":
            return [relu(total) if self.mode == "rnn_relu" else tanh(total)]
        admit, forget, candidate, emit = (total[:, n * size : (n + 1) * size] for n in range(4))
        memory = sigmoid(forget) * states[1] + sigmoid(admit) * tanh(candidate)
        if self.lstm_state_clip_min is not None and self.lstm_state_clip_max is not None:
            memory = clip(memory, self.lstm_state_clip_min, self.lstm_state_clip_max)
        hidden = sigmoid(emit) * tanh(memory)
        if cell.projection is not None:
            hidden = matmul(hidden, cell.projection, transpose_b=True)
        return [hidden, memory]
