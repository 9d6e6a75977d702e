"""MXNet's operators on batches of padded sequences.

The first two axes are the steps and the batch, in the order that `axis` says.
"""

from typing import ClassVar, Literal

from ....base.attributes import Shape
from ....base.dtypes import int64
from ....base.errors import check
from ....ir import Value
from ...core.registry import Composite, Scalar, operator
from ...primitives.gather import take
from ...primitives.movement import iota, move_axis, slice_along
from ...primitives.pointwise import clip, where
from .shapes import reverse


class _Sequences(Composite):
    """What the three share. Each declares `axis` itself, so that it is the last parameter.

    data: Has shape (steps, batch, ...), or (batch, steps, ...) if `axis` is 1.
    sequence_length: The number of steps in each sequence, of shape (batch,).
    use_sequence_length: Whether `sequence_length` is given. If not, no sequence is padded.
    axis: The axis of the steps, 0 or 1. The other of the two is the batch.
    """

    use_sequence_length: bool = False

    any_dtype: ClassVar[tuple[str, ...]] = ("sequence_length",)

    def input_names(self) -> tuple[str, ...]:
        return ("data", "sequence_length") if self.use_sequence_length else ("data",)

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        check(len(data) >= 2, f"data needs an axis of steps and one of sequences, not {data}")
        return {"sequence_length": (data[1 - self.parameters()["axis"]],)}


def _at_steps(data: Value, steps: Value, axis: int) -> Value:
    """The elements at some steps, whose last axis is the batch."""
    by_step = move_axis(data, axis, 0)
    length, batch, *rest = by_step.shape
    places = clip(steps, 0, length - 1) * batch + iota(batch)
    return take(by_step.reshape((length * batch, *rest)), places)


@operator("SequenceMask")
class SequenceMask(_Sequences):
    """Overwrite the padding after each sequence.

        y[t, n] = data[t, n] if t < sequence_length[n], else value

    Without `use_sequence_length=True` it changes nothing.

    value: What to write there.
    """

    value: Scalar = 0.0
    axis: Literal[0, 1] = 0

    def lower(self, data: Value, sequence_length: Value | None = None) -> Value:
        if sequence_length is None:
            return data
        steps = iota(data.shape[self.axis], 0, 2)
        is_inside = move_axis(steps < sequence_length.astype(int64), 0, self.axis)
        mask = is_inside.reshape(is_inside.shape + (1,) * (data.ndim - 2))
        return where(mask, data, self.value, dtype=data.dtype)


@operator("SequenceLast")
class SequenceLast(_Sequences):
    """The last step of each sequence.

        y[n] = data[sequence_length[n] - 1, n]

    The result has shape (batch, ...).
    """

    axis: Literal[0, 1] = 0

    def lower(self, data: Value, sequence_length: Value | None = None) -> Value:
        if sequence_length is None:
            return slice_along(data, self.axis, -1)
        return _at_steps(data, sequence_length.astype(int64) - 1, self.axis)


@operator("SequenceReverse")
class SequenceReverse(_Sequences):
    """Reverse each sequence. Its padding stays where it is.

        y[t, n] = data[sequence_length[n] - 1 - t, n] if t < sequence_length[n], else data[t, n]

    The result has the data's shape.
    """

    axis: Literal[0, 1] = 0

    def lower(self, data: Value, sequence_length: Value | None = None) -> Value:
        if sequence_length is None:
            return reverse(data, axis=(self.axis,))
        size = data.shape[self.axis]
        steps, lengths = iota(size, 0, 2), clip(sequence_length.astype(int64), 0, size)
        sources = where(steps < lengths, lengths - 1 - steps, steps)
        return move_axis(_at_steps(data, sources, self.axis), 0, self.axis)
