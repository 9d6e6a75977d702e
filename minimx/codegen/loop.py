"""The description of one kernel. It says what to compute, and nothing of how a device does it.

LayerNorm's gradient, for one, is

    for i in rows:                          # `summed`
        m = sum(f(i, j) for j in columns)   # `row`: its result is broadcast back
        for j in columns:
            dx[i, j] = g(i, j, m)
            total[j] += h(i, j)
    for j in columns:                       # the late stage
        d_gamma[j] = k(total[j])
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..base.dtypes import DType
from ..ir import Spec
from .index import ALWAYS, Affine, axis, count, size_of
from .scalar import Scalar, in_order, make


class Array(NamedTuple):
    """A kernel's buffer. One that `is_packed` holds four elements of two bits in each byte."""

    slot: int
    dtype: DType
    is_packed: bool = False


def load(array: Array, offset: Affine, mask: Scalar = ALWAYS) -> Scalar:
    """Where the mask is false nothing is read, and the result is zero."""
    return make("load", array.dtype, offset.scalar(), mask, attribute=array)


def store(array: Array, offset: Affine, value: Scalar) -> Scalar:
    """A write to an array, made once for each value of the loop variables in its offset."""
    return make("store", array.dtype, offset.scalar(), value, attribute=array)


def number(slot: int, dtype: DType) -> Scalar:
    """An operand that arrives as a Python number, in float64 or int64."""
    return make("number", dtype, attribute=slot)


def reduction(kind: str, x: Scalar, along_row: bool) -> Scalar:
    """x reduced along the loop's `row` axes, or else, as a total, along its `summed` axes."""
    return make("row_reduction" if along_row else "total", x.dtype, x, attribute=kind)


def is_total(x: Scalar) -> bool:
    return x.op == "total"


@dataclass(frozen=True)
class Loop:
    """An iteration space, and the stores to make in it. `late_stores` may read the totals."""

    axes: Sequence[Scalar]  # the outermost first
    stores: Sequence[Scalar]
    late_stores: Sequence[Scalar] = ()
    row: Sequence[Scalar] = ()  # the axes of its row reductions
    summed: Sequence[Scalar] = ()  # the axes of its totals

    @functools.cached_property
    def late(self) -> list[Scalar]:
        """What is computed once for each total, in order."""
        return in_order(self.late_stores, is_total)

    @property
    def totals(self) -> list[Scalar]:
        return list(filter(is_total, self.late))

    @functools.cached_property
    def early(self) -> list[Scalar]:
        """What is computed in the whole space, in order."""
        return in_order([*self.stores, *(total.operands[0] for total in self.totals)])

    def in_place(
        self, inputs: Sequence[Spec], outputs: Sequence[Spec]
    ) -> frozenset[tuple[int, int]]:
        """`Plan.in_place`: an output may reuse an input that is read only where it is written."""
        loads = [
            (x.attribute, (x.operands[0], is_late))
            for is_late, stage in enumerate((self.early, self.late))
            for x in stage
            if x.op == "load"
        ]
        accesses: dict[Array, set[tuple[Scalar, int]]] = {}
        for array, access in loads:
            accesses.setdefault(array, set()).add(access)
        whole = [x for x in self.stores if len(x.operands[0].operands) == len(self.axes)]
        pairs = (
            (x.attribute.slot - len(inputs), array.slot)
            for is_late, stage in enumerate((whole, self.late_stores))
            for x in stage
            for array, found in accesses.items()
            if found == {(x.operands[0], is_late)} and array[1:] == x.attribute[1:]
        )
        return frozenset((y, x) for y, x in pairs if outputs[y].size == inputs[x].size)

    def merged(self) -> Loop:
        """The same loop with neighbouring axes merged, wherever every index treats them as one.

        `x[i * 8 + j]`, for j in range(8), becomes `x[k]`.
        """
        scalars = in_order([*self.stores, *self.late_stores])
        indices = [Affine.of(x).terms for x in scalars if x.op == "affine"]

        def continues(outer: Scalar, inner: Scalar) -> bool:
            is_alike = all((outer in axes) == (inner in axes) for axes in (self.row, self.summed))
            size = size_of(inner)
            return is_alike and all(it.get(outer, 0) == it.get(inner, 0) * size for it in indices)

        runs = [[variable] for variable in self.axes[:1]]
        for outer, inner in itertools.pairwise(self.axes):
            runs[-1:] = [[*runs[-1], inner]] if continues(outer, inner) else [runs[-1], [inner]]
        new = {run[-1]: axis(run[-1].attribute[0], count(run)) for run in runs}
        for x in scalars:
            if x.op == "affine":
                old = Affine.of(x)
                terms = {new[v]: stride for v, stride in old.terms.items() if v in new}
                new[x] = Affine(terms, old.constant).scalar()
            elif x.op != "axis":
                new[x] = make(x.op, x.dtype, *(new[v] for v in x.operands), attribute=x.attribute)
        parts = self.axes, self.stores, self.late_stores, self.row, self.summed
        return Loop(*([new[x] for x in part if x in new] for part in parts))
