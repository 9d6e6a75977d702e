"""A recurrent cell run over a sequence.

It is a primitive so that a graph's size does not grow with the number of steps. The state is one
matrix: the hidden values, followed for an LSTM by its memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from ...backends import Buffer
from ...ir import Spec, Value
from ..core.primitive import Primitive

Cell: TypeAlias = Literal["rnn_relu", "rnn_tanh", "lstm", "gru"]
GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}

# The next state, and a function from its gradient to those of `i2h`, `h2h` and `state`.
# `i2h` is the input's share of the gates, and `h2h` is the hidden values' share.
Step: TypeAlias = tuple[Buffer, Callable[[Buffer], tuple[Buffer, Buffer, Buffer]]]


def _sigmoid(xp: Any, x: Buffer) -> Buffer:
    return 1 / (1 + xp.exp(-x))


def _columns(x: Buffer, count: int) -> list[Buffer]:
    size = x.shape[1] // count
    return [x[:, n * size : (n + 1) * size] for n in range(count)]


class _Stepping(Primitive):
    cell: Cell
    memory_range: tuple[float, float] | None

    def step(self, xp: Any, i2h: Buffer, state: Buffer, weight: Buffer, bias: Buffer) -> Step:
        h2h = state[:, : weight.shape[1]] @ weight.transpose((1, 0)) + bias
        return self.rule(xp, i2h, h2h, state)

    def rule(self, xp: Any, i2h: Buffer, h2h: Buffer, state: Buffer) -> Step:
        rule = {"lstm": self._lstm, "gru": self._gru}.get(self.cell, self._plain)
        return rule(xp, i2h, h2h, state)

    def _plain(self, xp: Any, i2h: Buffer, h2h: Buffer, state: Buffer) -> Step:
        is_relu = self.cell == "rnn_relu"
        hidden = xp.maximum(i2h + h2h, 0) if is_relu else xp.tanh(i2h + h2h)

        def pull_back(d: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            d_gate = d * (xp.sign(hidden) if is_relu else 1 - hidden * hidden)
            return d_gate, d_gate, xp.zeros_like(state)

        return hidden, pull_back

    def _gru(self, xp: Any, i2h: Buffer, h2h: Buffer, state: Buffer) -> Step:
        size = state.shape[1]
        reset, update = _columns(_sigmoid(xp, i2h[:, :-size] + h2h[:, :-size]), 2)
        echo = reset * h2h[:, -size:]
        candidate = xp.tanh(i2h[:, -size:] + echo)
        kept = update * (state - candidate)

        def pull_back(d: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            d_candidate = d * (1 - update) * (1 - candidate * candidate)
            d_gates = d_candidate * echo * (1 - reset), d * kept * (1 - update)
            d_i2h = xp.concatenate([*d_gates, d_candidate], 1)
            return d_i2h, xp.concatenate([*d_gates, d_candidate * reset], 1), d * update

        return candidate + kept, pull_back

    def _lstm(self, xp: Any, i2h: Buffer, h2h: Buffer, state: Buffer) -> Step:
        gates = i2h + h2h
        input_gate, forget, _, output_gate = _columns(_sigmoid(xp, gates), 4)
        candidate, size = xp.tanh(_columns(gates, 4)[2]), input_gate.shape[1]
        kept, added = forget * state[:, -size:], input_gate * candidate
        memory = unclipped = kept + added
        if self.memory_range:
            memory = xp.clip(unclipped, *self.memory_range)
        squashed = xp.tanh(memory)
        hidden = output_gate * squashed

        def pull_back(d: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            d_hidden, d_memory = _columns(d, 2)
            d_memory = d_memory + d_hidden * output_gate * (1 - squashed * squashed)
            if self.memory_range:
                d_memory = xp.where(abs(memory - unclipped) > 0, 0, d_memory)
            d_input, d_forget = d_memory * added * (1 - input_gate), d_memory * kept * (1 - forget)
            d_candidate = d_memory * input_gate * (1 - candidate * candidate)
            d_output = d_hidden * hidden * (1 - output_gate)
            d_gates = xp.concatenate([d_input, d_forget, d_candidate, d_output], 1)
            d_state = xp.concatenate([xp.zeros_like(state[:, :-size]), d_memory * forget], 1)
            return d_gates, d_gates, d_state

        return xp.concatenate([hidden, memory], 1), pull_back


def _project(xp: Any, state: Buffer, matrix: Buffer) -> Buffer:
    """The state with its hidden values multiplied by the matrix."""
    size = matrix.shape[0]
    return xp.concatenate([state[:, :size] @ matrix, state[:, size:]], 1)


def _widened(arrays: Sequence[Buffer], state: Buffer) -> list[Buffer]:
    return [x if x.dtype == state.dtype else x.astype(state.dtype) for x in arrays]


class Recurrence(_Stepping):
    """The first state, and the state after each step, in float32 or float64.

    A sequence keeps its state in the steps where `running`, of shape (steps, batch, 1), is false.
    The inputs after `running` are the parameters: a weight, a bias, and perhaps a projection.
    `i2h` and the matrices may be 16-bit, and a kernel may then round what it multiplies them by.
    """

    def infer(self, i2h: Spec, first: Spec, running: Spec, *parameters: Spec) -> Spec:
        return first.with_shape((i2h.shape[0] + 1, *first.shape))

    def reference(
        self, xp: Any, i2h: Buffer, first: Buffer, running: Buffer, *parameters: Buffer
    ) -> Buffer:
        states, (i2h, *wide) = [first], _widened([i2h, *parameters], first)
        for step in range(len(i2h)):
            states.append(self.advance(xp, states[-1], i2h[step], running[step], *wide))
        return xp.stack(states)

    def advance(
        self, xp: Any, state: Buffer, i2h: Buffer, running: Buffer, *parameters: Buffer
    ) -> Buffer:
        """One step. It works on traced Values too, given an `xp` that does."""
        i2h, weight, bias, *projection = _widened([i2h, *parameters], state)
        fresh, _ = self.step(xp, i2h, state, weight, bias)
        if projection:
            fresh = _project(xp, fresh, projection[0].transpose((1, 0)))
        return xp.where(running, fresh, state)

    def gradient(
        self, dy: Value, y: Value, i2h: Value, first: Value, running: Value, *parameters: Value
    ) -> list[Value | None]:
        backward = RecurrenceGrad(**self.parameters())
        d_i2h, d_first, *d_parameters = backward.outputs(dy, y, i2h, running, *parameters)
        return [d_i2h, d_first, None, *d_parameters]


class RecurrenceGrad(_Stepping):
    """The gradients of `i2h`, the first state and the parameters. It recomputes the gates."""

    def infer(
        self, dy: Spec, states: Spec, i2h: Spec, running: Spec, *parameters: Spec
    ) -> tuple[Spec, ...]:
        return i2h, states.with_shape(states.shape[1:]), *parameters

    def reference(
        self, xp: Any, dy: Buffer, states: Buffer, i2h: Buffer, running: Buffer, *parameters: Buffer
    ) -> tuple[Buffer, ...]:
        i2h, weight, bias, *projection = _widened([i2h, *parameters], states)
        gates, width = weight.shape
        d_i2h, d_h2h = xp.empty_like(i2h), xp.empty_like(i2h)
        d_projection, d_state = [xp.zeros_like(matrix) for matrix in projection], dy[-1]
        for step in reversed(range(len(i2h))):
            fresh, pull_back = self.step(xp, i2h[step], states[step], weight, bias)
            d_fresh = d_state
            if projection:
                hidden = xp.where(running[step], fresh[:, : projection[0].shape[1]], 0)
                d_projection[0] += xp.where(running[step], d_state[:, :width], 0).T @ hidden
                d_fresh = _project(xp, d_state, projection[0])
            d_i2h[step], d_h2h[step], d_before = pull_back(d_fresh)
            d_before[:, :width] += d_h2h[step] @ weight
            d_state = xp.where(running[step], d_before, d_state) + dy[step]
        d_rows = xp.where(running, d_h2h, 0).reshape(-1, gates)
        d_weight = d_rows.T @ xp.where(running, states[:-1, :, :width], 0).reshape(-1, width)
        return xp.where(running, d_i2h, 0), d_state, d_weight, d_rows.sum(0), *d_projection
