"""A recurrent cell run over a sequence.

It is a primitive so that a graph's size does not grow with the number of steps. The state is one
matrix: the hidden values, followed for an LSTM by its memory.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from ...backends import Buffer
from ...ir import Spec, Value
from ..core.primitive import Primitive

Cell: TypeAlias = Literal["rnn_relu", "rnn_tanh", "lstm", "gru"]

# The next state, and a function from its gradient to those of `fed`, `recalled` and `state`.
# `fed` is the input's share of the gates, and `recalled` is the hidden values' share.
Step: TypeAlias = tuple[Buffer, Callable[[Buffer], tuple[Buffer, Buffer, Buffer]]]


def _sigmoid(xp: Any, x: Buffer) -> Buffer:
    return 1 / (1 + xp.exp(-x))


def _columns(x: Buffer, count: int) -> list[Buffer]:
    size = x.shape[1] // count
    return [x[:, n * size : (n + 1) * size] for n in range(count)]


class _Stepping(Primitive):
    cell: Cell
    memory_range: tuple[float, float] | None

    def step(self, xp: Any, fed: Buffer, state: Buffer, weight: Buffer, bias: Buffer) -> Step:
        recalled = state[:, : weight.shape[1]] @ weight.transpose((1, 0)) + bias
        rule = {"lstm": self._lstm, "gru": self._gru}.get(self.cell, self._plain)
        return rule(xp, fed, recalled, state)

    def _plain(self, xp: Any, fed: Buffer, recalled: Buffer, state: Buffer) -> Step:
        is_relu = self.cell == "rnn_relu"
        hidden = xp.maximum(fed + recalled, 0) if is_relu else xp.tanh(fed + recalled)

        def pull_back(d: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            d_gate = d * (xp.sign(hidden) if is_relu else 1 - hidden * hidden)
            return d_gate, d_gate, xp.zeros_like(state)

        return hidden, pull_back

    def _gru(self, xp: Any, fed: Buffer, recalled: Buffer, state: Buffer) -> Step:
        size = state.shape[1]
        reset, update = _columns(_sigmoid(xp, fed[:, :-size] + recalled[:, :-size]), 2)
        echo = reset * recalled[:, -size:]
        candidate = xp.tanh(fed[:, -size:] + echo)
        kept = update * (state - candidate)

        def pull_back(d: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            d_candidate = d * (1 - update) * (1 - candidate * candidate)
            d_gates = d_candidate * echo * (1 - reset), d * kept * (1 - update)
            d_fed = xp.concatenate([*d_gates, d_candidate], 1)
            return d_fed, xp.concatenate([*d_gates, d_candidate * reset], 1), d * update

        return candidate + kept, pull_back

    def _lstm(self, xp: Any, fed: Buffer, recalled: Buffer, state: Buffer) -> Step:
        gates = fed + recalled
        admit, forget, _, emit = _columns(_sigmoid(xp, gates), 4)
        candidate, size = xp.tanh(_columns(gates, 4)[2]), admit.shape[1]
        kept, added = forget * state[:, -size:], admit * candidate
        memory = unclipped = kept + added
        if self.memory_range:
            memory = xp.clip(unclipped, *self.memory_range)
        squashed = xp.tanh(memory)
        hidden = emit * squashed

        def pull_back(d: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            d_hidden, d_memory = _columns(d, 2)
            d_memory = d_memory + d_hidden * emit * (1 - squashed * squashed)
            if self.memory_range:
                d_memory *= memory == unclipped
            d_admit, d_forget = d_memory * added * (1 - admit), d_memory * kept * (1 - forget)
            d_candidate = d_memory * admit * (1 - candidate * candidate)
            d_emit = d_hidden * hidden * (1 - emit)
            d_gates = xp.concatenate([d_admit, d_forget, d_candidate, d_emit], 1)
            d_state = xp.zeros_like(state)
            d_state[:, -size:] = d_memory * forget
            return d_gates, d_gates, d_state

        return xp.concatenate([hidden, memory], 1), pull_back


def _project(xp: Any, state: Buffer, matrix: Buffer) -> Buffer:
    """The state with its hidden values multiplied by the matrix."""
    size = matrix.shape[0]
    return xp.concatenate([state[:, :size] @ matrix, state[:, size:]], 1)


class Recurrence(_Stepping):
    """The first state, and the state after each step, in float32 or float64.

    A sequence keeps its state in the steps where `running`, of shape (steps, batch, 1), is false.
    The inputs after `running` are the parameters: a weight, a bias, and perhaps a projection.
    """

    def infer(self, fed: Spec, first: Spec, running: Spec, *parameters: Spec) -> Spec:
        return first.with_shape((fed.shape[0] + 1, *first.shape))

    def reference(
        self, xp: Any, fed: Buffer, first: Buffer, running: Buffer, *parameters: Buffer
    ) -> Buffer:
        states = [first]
        for step in range(len(fed)):
            states.append(self.advance(xp, states[-1], fed[step], running[step], *parameters))
        return xp.stack(states)

    def advance(
        self, xp: Any, state: Buffer, fed: Buffer, running: Buffer, *parameters: Buffer
    ) -> Buffer:
        """One step. It works on traced Values too, given an `xp` that does."""
        weight, bias, *projection = parameters
        fresh, _ = self.step(xp, fed, state, weight, bias)
        if projection:
            fresh = _project(xp, fresh, projection[0].transpose((1, 0)))
        return xp.where(running, fresh, state)

    def gradient(
        self, dy: Value, y: Value, fed: Value, first: Value, running: Value, *parameters: Value
    ) -> list[Value | None]:
        backward = RecurrenceGrad(**self.parameters())
        d_fed, d_first, *d_parameters = backward.outputs(dy, y, fed, running, *parameters)
        return [d_fed, d_first, None, *d_parameters]


class RecurrenceGrad(_Stepping):
    """The gradients of `fed`, the first state and the parameters. Gates are computed again."""

    def infer(
        self, dy: Spec, states: Spec, fed: Spec, running: Spec, *parameters: Spec
    ) -> tuple[Spec, ...]:
        return fed, states.with_shape(states.shape[1:]), *parameters

    def reference(
        self, xp: Any, dy: Buffer, states: Buffer, fed: Buffer, running: Buffer, *parameters: Buffer
    ) -> tuple[Buffer, ...]:
        weight, bias, *projection = parameters
        gates, width = weight.shape
        d_fed, d_recalled = xp.empty_like(fed), xp.empty_like(fed)
        d_projection, d_state = [xp.zeros_like(matrix) for matrix in projection], dy[-1]
        for step in reversed(range(len(fed))):
            fresh, pull_back = self.step(xp, fed[step], states[step], weight, bias)
            d_fresh = d_state
            if projection:
                hidden = xp.where(running[step], fresh[:, : projection[0].shape[1]], 0)
                d_projection[0] += d_state[:, :width].T @ hidden
                d_fresh = _project(xp, d_state, projection[0])
            d_fed[step], d_recalled[step], d_before = pull_back(d_fresh)
            d_before[:, :width] += d_recalled[step] @ weight
            d_state = xp.where(running[step], d_before, d_state) + dy[step]
        d_rows = xp.where(running, d_recalled, 0).reshape(-1, gates)
        d_weight = d_rows.T @ states[:-1, :, :width].reshape(-1, width)
        return xp.where(running, d_fed, 0), d_state, d_weight, d_rows.sum(0), *d_projection
