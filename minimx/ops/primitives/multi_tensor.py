"""Primitives that take many tensors in one launch, as an optimizer's step does."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import bool_, float64, widened
from ...ir import NUMBER, Graph, Spec, Value, trace, write_back
from ..core.primitive import Primitive
from .views import Alias


class ForEach(Primitive):
    """Apply a graph of pointwise operators to several groups of arrays.

    The body's inputs are some numbers and then some arrays; its updates are the outputs. This
    operator's inputs are a float64 table with a row of numbers for each group, and then each
    group's arrays. The arrays of a group have one shape.
    """

    body: Graph

    host_only = True

    @property
    def numbers(self) -> int:
        return sum(value.spec == NUMBER for value in self.body.inputs)

    @property
    def updated(self) -> list[int]:
        """The positions within a group of the arrays that get new values."""
        return [position - self.numbers for position, _ in self.body.updates]

    def groups(self, arrays: Sequence[Any]) -> list[Sequence[Any]]:
        size = len(self.body.inputs) - self.numbers
        return [arrays[index : index + size] for index in range(0, len(arrays), size)]

    def in_place(self, inputs: Sequence[Spec]) -> frozenset[tuple[int, int]]:
        """Each output may overwrite the array that it updates."""
        groups = self.groups(range(1, len(inputs)))
        return frozenset(enumerate(group[index] for group in groups for index in self.updated))

    def infer(self, table: Spec, *arrays: Spec) -> list[Spec]:
        groups = self.groups(arrays)
        assert table == Spec((len(groups), self.numbers), float64)
        return [group[index] for group in groups for index in self.updated]

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        nodes, targets = self.body.nodes, iter(outputs)
        for row, group in zip(inputs[0].tolist(), self.groups(inputs[1:])):
            known = dict(zip(self.body.inputs, (*row, *group)))
            for node in nodes:
                (value,), operands = node.outputs, [known[operand] for operand in node.inputs]
                if isinstance(node.op, Alias):
                    known[value] = node.op.resolve(*operands)
                else:
                    known[value] = np.empty(group[0].shape, value.dtype)
                    assert isinstance(node.op, Primitive)
                    node.op.compute(xp, operands, [known[value]])
            for _, value in self.body.updates:
                next(targets)[...] = known[value]


class AllFinite(Primitive):
    """Whether no element of any input is infinite or NaN."""

    def infer(self, *arrays: Spec) -> Spec:
        return Spec((), bool_)

    def reference(self, xp: Any, *arrays: Buffer) -> Buffer:
        return xp.stack(
            [xp.isfinite(x.astype(widened(x.dtype), copy=False)).all() for x in arrays]
        ).all()


def for_each(body: Callable[..., Any], table: Value, groups: Sequence[Sequence[Value]]) -> None:
    """Call `body(*row, *group)`, which writes back, for each group and its row of the table."""
    specs = [NUMBER] * table.shape[1] + [value.spec.with_shape([1]) for value in groups[0]]
    op = ForEach(trace(body, specs))
    results = op.outputs(table, *(value for group in groups for value in group))
    for state, value in zip((group[index] for group in groups for index in op.updated), results):
        write_back(state, value)
