"""The two forms of a sequence: a list with an array for each step, or one merged array."""

import functools
from dataclasses import dataclass
from typing import Any

from ... import ndarray as nd, symbol as sym
from ...base.errors import check_argument
from ...base.modes import unknown_size

States = list[Any]


def is_merged(sequence: Any) -> bool:
    """Whether a sequence is one array, and not a list of steps."""
    return not isinstance(sequence, list | tuple)


@dataclass(frozen=True)
class Unrolling:
    """What one call of `unroll` shares with those of the cells inside. F is mx.nd or mx.sym."""

    F: Any
    length: int
    layout: str
    valid_length: Any

    @staticmethod
    def of(inputs: Any, length: int, layout: str, valid_length: Any) -> "Unrolling":
        """For these arguments of `unroll`."""
        if not is_merged(inputs):
            check_argument(len(inputs) == length, f"there are {len(inputs)} steps, not {length}")
        first = inputs if is_merged(inputs) else inputs[0]
        return Unrolling(sym if isinstance(first, sym.Symbol) else nd, length, layout, valid_length)

    @property
    def axis(self) -> int:
        """The time axis of a merged sequence."""
        return self.layout.find("T")

    def first_states(self, cell: Any, inputs: Any) -> Any:
        """Zeros for the batch of these inputs."""
        if self.F is sym:
            return cell.begin_state(batch_size=unknown_size(), func=sym.zeros)
        first, axis = (inputs, self.layout.find("N")) if is_merged(inputs) else (inputs[0], 0)
        return cell.begin_state(
            batch_size=first.shape[axis], func=nd.zeros, ctx=first.context, dtype=first.dtype
        )

    def through(
        self, cell: Any, inputs: Any, states: States, merge: bool | None
    ) -> tuple[Any, States]:
        """Unroll an inner cell by its public method, which a script's own cell may override."""
        outputs, states = cell.unroll(
            self.length,
            inputs=inputs,
            begin_state=states,
            layout=self.layout,
            merge_outputs=merge,
            valid_length=self.valid_length,
        )
        return outputs, states

    def _split(self, merged: Any, axis: int) -> list[Any]:
        parts = self.F.split(merged, num_outputs=self.length, axis=axis, squeeze_axis=True)
        return list(parts) if self.length > 1 else [parts]

    def formed(self, sequence: Any, merge: bool | None) -> Any:
        """As one array, as a list or, if `merge` is None, as it is."""
        if merge is None or bool(merge) == is_merged(sequence):
            return sequence
        return (
            self.F.stack(*sequence, axis=self.axis) if merge else self._split(sequence, self.axis)
        )

    def masked(self, sequence: Any) -> Any:
        """The sequence with zeros after each sample's length. Masking merges it."""
        if self.valid_length is None:
            return sequence
        merged = self.formed(sequence, True)
        mask = functools.partial(
            self.F.SequenceMask, sequence_length=self.valid_length, use_sequence_length=True
        )
        if self.axis < 2:
            return mask(merged, axis=self.axis)
        # The operator finds time and the batch only among the first two axes.
        return mask(merged.swapaxes(1, self.axis), axis=1).swapaxes(1, self.axis)

    def reversed(self, steps: list[Any]) -> list[Any]:
        """Each sample from its own end to its start."""
        if self.valid_length is None:
            return steps[::-1]
        stacked = self.F.stack(*steps)
        turned = self.F.SequenceReverse(stacked, self.valid_length, use_sequence_length=True)
        return self._split(turned, 0)

    def advance(self, cell: Any, index: int, step: Any, states: States) -> tuple[Any, States]:
        """One step, of the samples that have not ended."""
        if self.valid_length is None:
            output, fresh = cell(step, states)
            return output, fresh
        return step_where(self.F, self.valid_length >= index + 1, cell, step, states, index == 0)


def step_where(
    F: Any, running: Any, cell: Any, step: Any, states: States, is_first: bool = False
) -> tuple[Any, States]:
    """One step. A sample that is not running keeps its states, and the cell sees zeros for it.

    Masking only the results would not do: the weights' gradients multiply what the cell saw by
    zero, which NaN and infinity survive.
    """
    output, fresh = cell(F.where(running, step, F.zeros_like(step)), states)
    if is_first:  # the samples may share one first state
        states = [F.broadcast_like(old, new) for old, new in zip(states, fresh, strict=True)]
    return output, [F.where(running, new, old) for old, new in zip(states, fresh, strict=True)]
