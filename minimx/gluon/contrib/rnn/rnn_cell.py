"""An LSTM with a projection, variational dropout, and unrolling for any length."""

from typing import Any

from ....base.attributes import Shape
from ....base.errors import check_argument
from ....base.lists import as_list
from ...rnn import BidirectionalCell, LSTMCell, ModifierCell, RecurrentCell
from ...rnn.unrolling import States, Unrolling, step_where

__all__ = ["LSTMPCell", "VariationalDropoutCell", "dynamic_unroll"]


class LSTMPCell(LSTMCell):
    """An `LSTMCell` whose output is projected: r' = h' @ P.T (Sak et al., 2014).

    The gates read r in the place of h. The states are r (N, projection_size), which is also the
    output, and c (N, hidden_size). The other arguments are those of `LSTMCell`.

    Args:
        projection_size: The size of r.
        h2r_weight_initializer: For P.
    """

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self._projection_size = projection_size
        initializers = i2h_weight_initializer, h2h_weight_initializer
        super().__init__(hidden_size, *initializers, *args, **kwargs)
        self.h2r_weight = self.params.get(
            "h2r_weight",
            shape=(projection_size, hidden_size),
            init=h2r_weight_initializer,
            allow_deferred_init=True,
        )

    def _alias(self) -> str:
        return "lstmp"

    def _settings(self) -> str:
        return f"{super()._settings()} -> {self._projection_size}"

    def _weight_shape(self, side: str, rows: int, channels: int) -> Shape:
        return rows, self._projection_size if side == "h2h" else channels

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        output, cell = super().state_info(batch_size)
        return [output | {"shape": (batch_size, self._projection_size)}, cell]

    def hybrid_forward(self, F: Any, inputs: Any, states: States, **params: Any) -> Any:
        hidden, cell = self._step(F, inputs, states, params, "hidden")
        options = {"num_hidden": self._projection_size, "no_bias": True, "name": self._named("out")}
        output = F.FullyConnected(hidden, params["h2r_weight"], **options)
        return output, [output, cell]


class VariationalDropoutCell(ModifierCell):
    """Dropout with the same masks at every step (Gal and Ghahramani, 2016).

    `unroll` draws new masks. If you step the cell yourself, call `reset` between sequences.

    Args:
        base_cell: The cell to wrap.
        drop_inputs, drop_outputs: The dropout rates before and after it.
        drop_states: The rate for its first state, which is its last output.
    """

    def __init__(
        self,
        base_cell: RecurrentCell,
        drop_inputs: float = 0.0,
        drop_states: float = 0.0,
        drop_outputs: float = 0.0,
    ) -> None:
        check_argument(
            not (drop_states and isinstance(base_cell, BidirectionalCell)),
            "drop_states needs a cell that can be stepped: wrap each direction by itself",
        )
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states = drop_inputs, drop_states
        self.drop_outputs = drop_outputs

    def _has_step_memory(self) -> bool:
        return True

    def _alias(self) -> str:
        return "vardrop"

    def hybrid_forward(self, F: Any, inputs: Any, states: States) -> Any:
        def dropped(role: str, rate: float, x: Any) -> Any:
            if not rate:
                return x
            if type(self._step_memory.get(role)) is not type(x):  # none yet, or that of a trace
                self._step_memory[role] = F.Dropout(F.ones_like(x), p=rate)
            return x * self._step_memory[role]

        if self.drop_states:
            states = [dropped("state", self.drop_states, states[0]), *states[1:]]
        output, states = self.base_cell(dropped("input", self.drop_inputs, inputs), states)
        return dropped("output", self.drop_outputs, output), states

    def _run(
        self, call: Unrolling, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        if self.drop_states:
            return super()._run(call, inputs, states, merge)
        inputs = _dropped(call.F, call.formed(inputs, True), self.drop_inputs, call.axis)
        outputs, states = call.through(self.base_cell, inputs, states, True)
        return _dropped(call.F, outputs, self.drop_outputs, call.axis), states


def _dropped(F: Any, sequence: Any, rate: float, time_axis: int) -> Any:
    """With one mask for all steps."""
    return F.Dropout(sequence, p=rate, axes=(time_axis,)) if rate else sequence


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: States,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, States]:
    """Like `cell.unroll` with merged outputs, but in a graph it takes sequences of any length.

    It gives the outputs and the last states. `drop_inputs` and `drop_outputs` are dropout rates,
    with one mask for all steps. The other arguments are those of `RecurrentCell.unroll`.
    """
    call = Unrolling.of(inputs, len(as_list(inputs)), layout, valid_length)
    F, axis = call.F, call.axis
    steps = _dropped(F, call.formed(inputs, True), drop_inputs, axis)
    steps = F.swapaxes(steps, 0, axis) if axis else steps
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, steps, begin_state)
    else:
        ones = F.ones_like(F.slice_axis(steps.reshape((0, 0, -1)), axis=2, begin=0, end=1))
        running = F.SequenceMask(ones, valid_length, use_sequence_length=True).reshape((0, 0))
        outputs, states = F.contrib.foreach(
            lambda given, states: step_where(F, given[0], cell, given[1], states),
            [running, steps],
            as_list(begin_state),
        )
    outputs = F.swapaxes(outputs, 0, axis) if axis else outputs
    return call.masked(_dropped(F, outputs, drop_outputs, axis)), states
