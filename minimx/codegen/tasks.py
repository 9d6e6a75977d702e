"""How a CPU's threads share a Loop: each axis is cut into ranges, and a task is one box of them.

The cuts follow from the shape alone, so a sum is the same for any number of threads. Tasks that
share a total each leave a part of it, and a second loop adds those up and runs the late stage.
"""

from __future__ import annotations

import math

from ..base.dtypes import DType, float64, is_float
from .index import Affine, axis, count, offset, position_of, size_of
from .loop import Array, Loop, load, reduction
from .scalar import Scalar, cast, in_order, make

_MOST_TASKS, _MOST_PARTS = 256, 64
_LEAST_TASK = 1 << 12  # iterations
_TERMS_PER_PART = 32  # fewer do not pay for starting a part and adding it up
GRAIN = 16  # the innermost axis is cut at multiples of this, which fill vectors and cache lines
_GATHERED_SPAN = 64  # so that a transpose comes back to its cache lines while they are there


def accumulator_of(x: Scalar) -> DType:
    """Float sums and products are taken in float64, so that their order hardly matters."""
    return float64 if is_float(x.dtype) and x.attribute in ("sum", "prod") else x.dtype


class Tasks:
    """`cuts` has the number of ranges along each axis. `workspace` is the slot of the parts."""

    def __init__(self, loop: Loop, workspace: int) -> None:
        self.loop, self._workspace = loop, workspace
        self.cuts = dict.fromkeys(loop.axes, 1)
        wanted = min(count(loop.axes) // _LEAST_TASK, _MOST_TASKS)
        parts = max(min(count(loop.summed) // _TERMS_PER_PART, _MOST_PARTS), 2)
        for variable in loop.axes:
            most = -(-size_of(variable) // (GRAIN if variable is loop.axes[-1] else 1))
            if variable in loop.summed:
                self.cuts[variable] = max(min(most, parts, max(wanted, 2)), 1)
                parts //= self.cuts[variable]
            elif variable not in loop.row:
                self.cuts[variable] = max(min(most, wanted), self._least_cuts(variable))
            # A task for each part is enough, and leaves the rows whole.
            wanted = -(-wanted // self.cuts[variable])
            wanted = 1 if loop.summed and self.count >= _MOST_PARTS else wanted
        self.kept = [variable for variable in loop.axes if variable not in loop.summed]
        self.parts = math.prod(self.cuts[variable] for variable in loop.summed)
        self.part = axis(count(loop.axes), max(self.parts, 2))

    def _least_cuts(self, variable: Scalar) -> int:
        indices = (Affine.of(x.operands[0]) for x in self.loop.early if x.op == "load")
        is_gathered = any(abs(index.terms.get(variable, 0)) >= GRAIN for index in indices)
        is_innermost = variable is self.loop.axes[-1]
        return -(-size_of(variable) // _GATHERED_SPAN) if is_gathered and is_innermost else 1

    @property
    def count(self) -> int:
        return math.prod(self.cuts.values())

    @property
    def workspace_bytes(self) -> int:
        return 8 * len(self.loop.totals) * self.parts * count(self.kept)

    def place_of(self, total: Scalar) -> tuple[Array, Affine]:
        """Where a task's part of a total lies."""
        dtype, results = accumulator_of(total), count(self.kept)
        start = self.loop.totals.index(total) * self.parts * results * 8 // dtype.itemsize
        index = offset(position_of(self.kept)) + Affine({self.part: results}, start)
        return Array(self._workspace, dtype), index

    def finish(self) -> Tasks:
        """The tasks of the second loop, which adds up the parts and runs the late stage."""
        new: dict[Scalar, Scalar] = {}
        part = axis(self.part.attribute[0], self.parts)
        for x in in_order(self.loop.late_stores, lambda x: x.op == "total"):
            if x.op == "total":
                array, index = self.place_of(x)
                terms = {part if v is self.part else v: n for v, n in index.terms.items()}
                term = load(array, Affine(terms, index.constant))
                new[x] = cast(reduction(x.attribute, term, along_row=True), x.dtype)
            else:
                new[x] = make(x.op, x.dtype, *(new[v] for v in x.operands), attribute=x.attribute)
        stores = [new[x] for x in self.loop.late_stores]
        return Tasks(Loop([part, *self.kept], stores, row=[part]), self._workspace)
