"""How a GPU's threads share a Loop.

The axes fall into leads, rows and columns. A thread keeps to one lead, and to a few vectors of
columns, so it loads just once what is the same in every row, such as a channel's scale. It takes
`depth` rows at a time, so that many loads are in flight. Row reductions run across the columns,
and totals down the rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..ops.core.kernels import require
from ..ops.primitives.signs import PER_BYTE
from .index import ALWAYS, Affine, count, size_of
from .loop import Loop
from .scalar import Scalar, in_order

WARP, THREADS, _MOST_THREADS = 32, 256, 1024
_VECTOR_BYTES, _WIDEST = 16, 8
_IN_FLIGHT, _DEEPEST = 128, 4  # the bytes that a thread loads at once, and the most rows of them
_LONG_FORMULA = 44  # in operations
_LEAST_WIDTH = 2  # a narrower load takes a register all the same
_MASKED = 0.25  # how often a load under a mask is made
_TERMS_PER_THREAD = 8  # fewer do not pay for combining the threads' totals
_RESIDENT_BLOCKS = 2  # on each multiprocessor
_TRANSPOSING_TILE = 4  # so that a warp reads and writes whole sectors


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def is_uniform(index: Affine, variable: Scalar, width: int) -> bool:
    """Whether each vector along the variable has consecutive indices, from a multiple of width."""
    others = [other for other in index.terms if other is not variable]
    steps = (index.constant, *(index.terms[other] for other in others))
    is_aligned = all(step % width == 0 for step in steps)
    return index.terms.get(variable) == 1 and is_aligned and variable not in in_order(others)


class Tiling:
    """The launch geometry of a loop: a block has `slots` leads, each `lanes` by `tile` threads.

    `tile` threads lie along the columns, and each takes `vectors` vectors of `width` elements.
    `lanes` threads lie along the rows. The loops of a `batch` share one launch if their text is
    the same, so their geometry depends on the shape as little as it can.
    """

    def __init__(self, loop: Loop, multiprocessors: int, batch: bool = False) -> None:
        self.loop, innermost = loop, loop.axes[-1:]
        self._accesses = [x for x in loop.early if x.op in ("load", "store")]
        is_strided_row = bool(loop.row) and loop.row[-1] not in innermost
        self.columns = loop.row or self._columns()
        self.vector_axis = None if is_strided_row or not innermost else innermost[0]
        self.width = self._width(batch)
        is_packed = any(x.op == "store" and x.attribute.is_packed for x in self._accesses)
        require(not is_packed or self.width >= PER_BYTE, "a thread would write part of a byte")
        self.leads, self.rows = self._leads_and_rows()

        columns, rows = self.count(self.columns), self.count(self.rows)
        self.vectors = columns if is_strided_row else self._vectors(columns)
        # A loop that cannot fill the device takes a row at a time, unless it has many to add up.
        is_small = self.count(loop.axes) < THREADS * multiprocessors * _DEEPEST
        is_shallow = rows < THREADS and is_small if loop.summed else is_small
        depth = self._depth()
        self.depth = 1 if not batch and (is_shallow or rows < depth) else depth
        lanes = ceil_div(rows, _TERMS_PER_THREAD if loop.summed else self.depth)
        self.tile = self._tile(ceil_div(columns, self.vectors), lanes)
        self.most_threads = max(_power_of_two(self.tile), THREADS)
        self.lanes = max(min(THREADS // self.tile, lanes), 1)
        self.slots = max(min(THREADS // (self.tile * self.lanes), self.count(self.leads)), 1)
        threads = self.tile * self.lanes * self.slots
        self.threads = THREADS if batch else ceil_div(threads, WARP) * WARP

        self.tiles = ceil_div(columns, self.tile * self.vectors)
        self.chunks = ceil_div(rows, self.lanes * self.depth)
        strips = ceil_div(self.count(self.leads), self.slots) * self.tiles
        self.splits = self._splits(strips, _RESIDENT_BLOCKS * multiprocessors)
        self.blocks = strips * self.splits
        # Each of a total's `parts` is added up by one block.
        self.folds = self.count(variable for variable in self.leads if variable in loop.summed)
        self.parts = self.folds * self.splits if loop.summed else 1
        self.results = count(loop.axes) // count(loop.summed)

    def count(self, axes: Iterable[Scalar]) -> int:
        """The iterations of these axes, with a vector as one."""
        axes = list(axes)
        return count(axes) // (self.width if self.vector_axis in axes else 1)

    def _columns(self) -> Sequence[Scalar]:
        """The innermost axis that is kept; and while that is narrow, its short neighbours too."""
        columns: list[Scalar] = []
        for variable in reversed(self.loop.axes[1:]):
            is_enough = count(columns) >= 2 * WARP or count([*columns, variable]) > _MOST_THREADS
            if variable in self.loop.summed or (columns and is_enough):
                break
            columns.insert(0, variable)
        return columns

    def _is_streamed(self, access: Scalar) -> bool:
        """Whether a load or store varies with both row and column, unlike a channel's scale."""
        reached = set(in_order(access.operands[:1]))
        outer = [variable for variable in self.loop.axes if variable not in self.columns]
        return all(not axes or axes[-1] in reached for axes in (outer, self.columns))

    def _width(self, batch: bool) -> int:
        """The elements in a vector: up to 16 bytes, and a divisor of the innermost axis."""
        if self.vector_axis is None:
            return 1
        streamed = [x for x in self._accesses if self._is_streamed(x)]
        unmasked = [x for x in streamed if x.op == "store" or x.operands[1] is ALWAYS]
        largest = max((x.dtype.itemsize for x in unmasked or streamed), default=4)
        width = min(_VECTOR_BYTES // largest, _WIDEST)
        if any(x.attribute.is_packed for x in streamed):
            width = max(width, PER_BYTE)
        while size_of(self.vector_axis) % width:
            width = 1 if batch else width // 2
        return width

    def _depth(self) -> int:
        """How many rows a thread loads at once: fewer if the formula needs the registers."""
        loads = [x for x in self._accesses if x.op == "load"]
        streamed = list(filter(self._is_streamed, loads))
        sizes = (x.dtype.itemsize * (1 if x.operands[1] is ALWAYS else _MASKED) for x in streamed)
        nbytes = max(sum(sizes) * self.vectors * max(self.width, _LEAST_WIDTH), 1)
        is_long = len(self.loop.early) > _LONG_FORMULA and len(loads) - len(streamed) > 2
        deepest = _DEEPEST // 2 if self.loop.row or is_long else _DEEPEST
        return 1 if self.vectors > 2 else max(min(round(_IN_FLIGHT / nbytes), deepest), 1)

    def _leads_and_rows(self) -> tuple[Sequence[Scalar], Sequence[Scalar]]:
        """Split the outer axes into leads, which are fixed for a thread, and rows, which it walks.

        The axes that a total keeps are leads. So are those that a load depends on, if it can then
        be hoisted out of a long loop over rows.
        """
        outer = [variable for variable in self.loop.axes if variable not in self.columns]
        kept = [v for v in outer if v not in self.loop.summed] if self.loop.summed else []
        rest, hoisted = [variable for variable in outer if variable not in kept], 0
        for x in self._accesses if len(rest) > 1 else ():
            reached = set(in_order(x.operands[:1]))
            start = max((at + 1 for at, v in enumerate(rest) if v in reached), default=0)
            if self.count(rest[start:]) >= WARP * _DEEPEST:
                hoisted = max(hoisted, start)
        return kept + rest[:hoisted], rest[hoisted:]

    def _vectors(self, columns: int) -> int:
        """How many vectors of a row a thread takes, so that one block holds a whole reduced row."""
        if not self.loop.row:
            return 1
        least = max(min(ceil_div(columns, THREADS), 4), ceil_div(columns, _MOST_THREADS))
        return _power_of_two(least)

    def _tile(self, columns: int, lanes: int) -> int:
        """How many of a block's threads lie along the columns."""
        if self.loop.row:  # shuffles combine a power of two of threads, or whole warps
            return _power_of_two(columns) if columns <= WARP else ceil_div(columns, WARP) * WARP
        is_transposing = self.rows and any(
            Affine.of(x.operands[0]).terms.get(self.rows[-1]) == 1 and self._is_streamed(x)
            for x in self._accesses
        )
        widest = max(THREADS // lanes, _TRANSPOSING_TILE if is_transposing else WARP)
        return ceil_div(columns, ceil_div(columns, widest))

    def _splits(self, strips: int, resident: int) -> int:
        """How many blocks share a strip's rows. For totals: one full wave, or else several."""
        if not self.loop.summed:
            return self.chunks
        most = self.chunks * self.depth // _DEEPEST
        wanted = resident // strips if 4 * strips <= resident else ceil_div(4 * resident, strips)
        return min(most, wanted) if most > 3 else 1
