"""Stacks of recurrent layers, with all their parameters in one vector."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ....base.attributes import Few, Positive, Probability, Shape
from ....base.dtypes import bool_, check_float, int64, widened
from ....base.errors import MXNetError, check
from ....ir import REQUIRED, Spec, Value
from ...core.registry import Composite, operator
from ...primitives.matmul import matmul
from ...primitives.movement import Concat, concatenate, full, iota, stack
from ...primitives.pointwise import Pointwise, identity, where
from ...primitives.recurrence import GATES, Cell, Recurrence
from .dropout import dropout

FORWARD, BACKWARD = slice(None), slice(None, None, -1)


class _Weights(NamedTuple):
    """The parameters of one direction of one layer."""

    input_bias: Value
    state_bias: Value
    input_weight: Value
    state_weight: Value
    projection: Value | None = None


def _split(vector: Value, sizes: Sequence[int]) -> Sequence[Value]:
    """The vector in parts. If it is a Concat of those, as in Gluon's layers, nothing is copied."""
    match vector:
        case Value(Concat(), parts) if [part.size for part in parts] == list(sizes):
            return parts
        case Value(Pointwise(function=function), [source]) if function is identity:  # AMP's cast
            return [part.astype(vector.dtype) for part in _split(source, sizes)]
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [vector[start:stop] for start, stop in spans]


@operator("RNN")
class RNN(Composite):
    """Layers of recurrent cells.

    With x the input, h the hidden state, and a = W @ x + b and u = R @ h + d cut into gates:

        rnn_relu, rnn_tanh  h = relu(a + u), or tanh(a + u)
        lstm                i, f, g, o = a + u
                            c = sigmoid(f) * c + sigmoid(i) * tanh(g)
                            h = sigmoid(o) * tanh(c)
        gru                 r = sigmoid(a[0] + u[0]), z = sigmoid(a[1] + u[1])
                            h = (1 - z) * tanh(a[2] + r * u[2]) + z * h

    The result is the last layer's h at each step: (steps, batch, directions * size), where size is
    `projection_size` if that is given, and otherwise `state_size`. With `state_outputs`, the last
    states follow, in the shapes of the first ones. `gluon.rnn` has layers that keep the parameters.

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
    num_layers: Few
    bidirectional: bool = False
    mode: Cell = REQUIRED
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

    def _cells(self, parameters: Value, features: int) -> list[_Weights]:
        shapes, count = self._layout(features), self.num_layers * self._directions
        parts = _split(parameters, [math.prod(shape) for shape in shapes])
        arrays = [part.reshape(shape) for part, shape in zip(parts, shapes)]
        weights, biases = iter(arrays[: -2 * count]), iter(arrays[-2 * count :])
        each = 3 if self.projection_size else 2
        return [
            _Weights(next(biases), next(biases), *itertools.islice(weights, each))
            for _ in range(count)
        ]

    def _memory_range(self) -> tuple[float, float] | None:
        low, high = self.lstm_state_clip_min, self.lstm_state_clip_max
        if low is None and high is None:
            return None
        check(self.mode == "lstm", f"{self.mode} has no cell state to clip")
        check(not self.lstm_state_clip_nan, "lstm_state_clip_nan would hide NaN; leave it off")
        if low is None or high is None or low > high:
            raise MXNetError(f"cannot clip the cell state to the range from {low} to {high}")
        return low, high

    def lower(
        self,
        data: Value,
        parameters: Value,
        state: Value,
        state_cell: Value | None = None,
        sequence_length: Value | None = None,
    ) -> Sequence[Value]:
        check_float(data.dtype)
        check(data.shape[0], f"data of shape {data.shape} has no steps")
        check(self.mode == "lstm" or not self.projection_size, f"{self.mode} has no projection")
        steps, batch, features = data.shape
        wide, width = widened(data.dtype), state.shape[2]
        # Inputs come by position, so without a cell state the lengths are in its place.
        parts = [x for x in (state, state_cell, sequence_length) if x is not None]
        running = full(Spec((steps, batch, 1), bool_), 1)
        if self.use_sequence_length:
            running = iota(steps, 0, 3) < parts.pop().astype(int64)[:, None]

        def unpadded(x: Value) -> Value:
            """Zero the padding: the weights' gradients multiply it by 0, and NaN * 0 is NaN."""
            return where(running, x, 0) if self.use_sequence_length else x

        firsts, x = concatenate(parts, 2).astype(wide), unpadded(data)
        cells, lasts = self._cells(parameters, features), []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, p=self.p) if layer else x, []
            for direction, order in enumerate((FORWARD, BACKWARD)[: self._directions]):
                index = layer * self._directions + direction
                states = self._run(cells[index], x[order], firsts[index], running[order])
                outputs.append(states[1:, :, :width][order])
                lasts.append(states[-1])
            x = unpadded(concatenate(outputs, 2))
        last = stack(lasts)
        results = (x, last[..., :width], last[..., width:])[: len(self.output_names())]
        return [result.astype(data.dtype) for result in results]

    def _run(self, cell: _Weights, x: Value, first: Value, running: Value) -> Value:
        steps, batch, features = x.shape
        rows = x.astype(cell.input_weight.dtype).reshape((steps * batch, features))
        i2h = matmul(rows, cell.input_weight, transpose_b=True)
        bias = cell.state_bias.astype(first.dtype)
        if self.mode == "gru":  # its reset gate scales one bias and not the other
            i2h = i2h + cell.input_bias
        else:
            bias = bias + cell.input_bias.astype(first.dtype)
        i2h = i2h.reshape((steps, batch, bias.size))
        projection = [] if cell.projection is None else [cell.projection]
        recurrence = Recurrence(self.mode, self._memory_range())
        return recurrence(i2h, first, running, cell.state_weight, bias, *projection)
