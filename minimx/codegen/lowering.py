"""From a graph of primitives to one Loop.

Each output is asked for its element at the loop's position. A pointwise node asks its operands
for theirs, and a node that moves elements asks at another position. So in `relu(x.T[1:])`, element
(i, j) becomes `relu(load(x, j * width + i + 1))`, and nothing is stored in between.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..base.attributes import Shape
from ..base.dtypes import DType, float64, int64, is_float, widened
from ..ir import NUMBER, Graph, Node, Value
from ..ops.core.kernels import Decline, require
from ..ops.primitives.gather import Take
from ..ops.primitives.movement import Broadcast, Concat, Fill, Iota, Slice, Transpose, Unslice
from ..ops.primitives.pointwise import NumberMath, Pointwise
from ..ops.primitives.reduction import Reduce, accumulator
from ..ops.primitives.relayout import Repack
from ..ops.primitives.signs import PackSigns, UnpackSigns
from ..ops.primitives.views import Number, Reshape, WithGradient
from .index import (
    ALWAYS,
    NEVER,
    Affine,
    Position,
    SplitAxis,
    axis,
    clamped,
    count,
    offset,
    position,
    position_of,
    unravel,
    within,
)
from .loop import Array, Loop, load, number, reduction, store
from .reductions import COMBINE, Form, Runs, form_of, runs_of
from .scalar import Scalar, cast, constant, in_order, rounded, select

_MOST_PARTS = 8  # of a join; each element is a choice among all of them
LOOPS = (
    Pointwise, Fill, Iota, Broadcast, Transpose, Slice, Unslice, Take, Reduce,
    PackSigns, UnpackSigns,
)  # fmt: skip

Masks = tuple[Scalar, ...]  # the conditions under which a position lies inside its array


def is_fusible(node: Node) -> bool:
    """Whether the node can be part of a Loop."""
    op = node.op
    if isinstance(op, Concat | Repack):
        fits = len(node.inputs) <= (_MOST_PARTS if isinstance(op, Concat) else 1)
    else:
        fits = isinstance(op, LOOPS)
    return fits and all(value.size for value in (*node.inputs, *node.outputs))


def space_of(node: Node) -> int:
    """The size of a node's iteration space: that of its output, or for a reduction its input."""
    is_shrinking = isinstance(node.op, PackSigns) or form_of(node) in (Form.ROW, Form.TOTAL)
    return (node.inputs if is_shrinking else node.outputs)[0].size


class _Part(NamedTuple):
    """A box of an iteration space of this shape, which one loop covers."""

    shape: Shape
    ranges: Sequence[range]

    def place(self, own: Position) -> Position:
        indices = unravel(own, tuple(map(len, self.ranges)))
        return position((i + span.start for i, span in zip(indices, self.ranges)), self.shape)


def lower(body: Graph, numbers: Mapping[Value, Scalar] | None = None) -> Loop:
    """The Loop that computes a graph. It declines if the graph does not fit one.

    The loop's buffer slots are the graph's inputs and then its outputs. `numbers` maps some
    inputs to Scalars that replace them, such as loads from an optimizer's table of rates.
    """
    reduced: dict[Form, set[Runs]] = {Form.ROW: set(), Form.TOTAL: set()}
    for node in body.nodes:
        if isinstance(node.op, Reduce) and (form := form_of(node)) in reduced:
            reduced[form].add(runs_of(node.inputs[0].shape, node.op.axes))
    row, summed = (next(iter(found), ()) for found in reduced.values())
    strides = {1, *_strides([n for n, _ in row]), *_strides([n for n, _ in summed])}
    if len(strides) == 1:
        strides.add(max(space_of(y.node) for y in body.outputs if y.node))
    fits = all(len(found) <= 1 for found in reduced.values()) and _are_nested(strides)
    require(fits, "its reductions' axes differ")
    for stride in _strides(body.outputs[0].shape):  # a good guess, which saves starting again
        if body.outputs[0].size == max(strides) and _are_nested({stride, *strides}):
            strides.add(stride)

    def loop(axes: Sequence[Scalar]) -> Loop:
        return _Lowering(body, axes, _among(axes, row), _among(axes, summed), numbers or {}).loop()

    return _with_enough_axes(loop, strides)


def lower_by_parts(body: Graph) -> list[Loop]:
    """Index-set splitting: for a map over a concatenation, a loop for each of its parts.

    One loop would compute every part at each element, and then select one. The list is empty if
    the graph has no such form.
    """
    sizes = {y.size for y in body.outputs}
    joins = (n for n in body.nodes if isinstance(n.op, Concat) and sizes == {n.outputs[0].size})
    join = next(joins, None)
    if join is None or any(space_of(node) > node.outputs[0].size for node in body.nodes):
        return []
    shape, along, loops = join.outputs[0].shape, vars(join.op)["axis"], []
    ends = itertools.accumulate((x.shape[along] for x in join.inputs), initial=0)
    for span in itertools.starmap(range, itertools.pairwise(ends)):
        part = _Part(shape, [span if at == along else range(n) for at, n in enumerate(shape)])
        strides = {1, *_strides(list(map(len, part.ranges)))}
        loops.append(_with_enough_axes(functools.partial(_map_over, body, part), strides))
    return loops


def _map_over(body: Graph, part: _Part, axes: Sequence[Scalar]) -> Loop:
    lowering, place = _Lowering(body, axes, (), (), {}), part.place(position_of(axes))
    return Loop(axes, [lowering.store(output, place) for output in range(len(body.outputs))])


def _with_enough_axes(make: Callable[[Sequence[Scalar]], Loop], strides: set[int]) -> Loop:
    """Make a loop over axes of these strides, and try again whenever an index needs one split."""
    while True:
        pairs = itertools.pairwise(sorted(strides, reverse=True))
        try:
            return make([axis(inner, outer // inner) for outer, inner in pairs]).merged()
        except SplitAxis as split:
            strides = {split.stride, *strides}


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[start:]) for start in range(len(shape))]


def _are_nested(strides: set[int]) -> bool:
    return all(outer % inner == 0 for inner, outer in itertools.pairwise(sorted(strides)))


def _among(axes: Sequence[Scalar], runs: Runs) -> list[Scalar]:
    """The axes that lie in the reduced runs."""
    ends = _strides([size for size, _ in runs])
    spans = [range(end // n, end) for end, (n, is_reduced) in zip(ends, runs) if is_reduced]
    return [v for v in axes if any(v.attribute[0] in span for span in spans)]


def _axes_of(x: Scalar) -> set[Scalar]:
    return {part for part in in_order([x]) if part.op == "axis"}


class _Lowering:
    def __init__(
        self,
        body: Graph,
        axes: Sequence[Scalar],
        row: Sequence[Scalar],
        summed: Sequence[Scalar],
        numbers: Mapping[Value, Scalar],
    ) -> None:
        self._body, self._numbers = body, numbers
        self._axes, self._row, self._summed = axes, row, summed
        self._slots = {value: slot for slot, value in enumerate(body.inputs)}
        self._known: dict[tuple[Value, Scalar, Masks], Scalar] = {}
        self._late: set[Value] = set()  # the totals, and what follows from them
        for node in body.nodes:
            follows = not self._late.isdisjoint(node.inputs)
            require(not follows or form_of(node) in (None, Form.UNROLLED), "it reduces a total")
            if follows or form_of(node) is Form.TOTAL:
                self._late.update(node.outputs)

    def _without(self, reduced: Sequence[Scalar]) -> list[Scalar]:
        return [variable for variable in self._axes if variable not in reduced]

    def loop(self) -> Loop:
        stores: dict[bool, list[Scalar]] = {False: [], True: []}
        for output, y in enumerate(self._body.outputs):
            size = y.inputs[0].size if isinstance(y.op, PackSigns) else y.size
            early = [] if y in self._late else [self._axes, self._without(self._row)]
            axes = next((axes for axes in early if count(axes) == size), None)
            is_late, axes = axes is None, self._without(self._summed) if axes is None else axes
            require(count(axes) == size, "an output has no place in the loop")
            stores[is_late].append(self.store(output, position_of(axes)))
        return Loop(self._axes, stores[False], stores[True], self._row, self._summed)

    def store(self, output: int, place: Position) -> Scalar:
        y, slot = self._body.outputs[output], len(self._slots) + output
        is_packed = isinstance(y.op, PackSigns)
        if is_packed:
            element = PackSigns.formula(self._at(y.inputs[0], place, ()))
        else:
            element = cast(self._at(y, place, ()), y.dtype)
        return store(Array(slot, y.dtype, is_packed), offset(place), element)

    def _at(self, x: Value, place: Position, masks: Masks) -> Scalar:
        """An element, in float32 if it is a 16-bit float."""
        while isinstance(x.op, Reshape | WithGradient) and x not in self._slots:
            x = x.inputs[0]
        key = x, offset(place).scalar(), masks
        if key not in self._known:
            if x in self._slots:
                element = self._load(Array(self._slots[x], x.dtype), place, masks)
            else:
                assert x.node is not None
                element = self._compute(x.node, place, masks)
            self._known[key] = rounded(element, x.dtype)
        return self._known[key]

    def _load(self, array: Array, place: Position, masks: Masks) -> Scalar:
        """A masked load. Masks on other axes are dropped, so that it can leave their loops."""
        index = offset(place)
        kept = [mask for mask in masks if _axes_of(mask) & _axes_of(index.scalar())]
        return load(array, index, functools.reduce(Scalar.__and__, kept) if kept else ALWAYS)

    def _number(self, x: Value, dtype: DType) -> Scalar:
        """A NUMBER operand in `dtype`. Integers arrive in int64, since float64 would round some."""
        if x in self._numbers:
            found = self._numbers[x]
        elif x in self._slots:
            found = number(self._slots[x], float64 if is_float(dtype) else int64)
        elif isinstance(x.op, Number):
            found = constant(x.op.value, float64 if is_float(dtype) else int64)
        elif isinstance(x.op, NumberMath):
            found = x.op.function.element([self._number(v, float64) for v in x.inputs])
        else:
            raise Decline("the host must compute one of its numbers")
        return cast(found, dtype)

    def _operand(self, x: Value, place: Position, shape: Shape, masks: Masks) -> Scalar:
        """The element of x that broadcasting puts at this place."""
        if x.size == 1:
            place = []
        elif x.size != math.prod(shape):
            place = position(unravel(place, shape)[-x.ndim :], x.shape)
        return self._at(x, place, masks)

    def _compute(self, node: Node, place: Position, masks: Masks) -> Scalar:
        """The element of a node's result at a place."""
        op, (y,) = node.op, node.outputs
        match op, node.inputs:
            case Pointwise(function=function), operands:
                specs = [x.spec for x in operands]
                dtype = op.working_dtype(specs)
                elements = [
                    self._number(x, dtype)
                    if x.spec == NUMBER
                    else cast(self._operand(x, place, y.shape, masks), dtype)
                    for x in operands
                ]
                given = op.operand_dtype(specs)
                return function.element(elements, is_rough=is_float(given) and given != dtype)
            case Fill(), [x]:
                return self._number(x, widened(y.dtype))
            case Iota(), _:
                return offset(place).scalar()
            case Broadcast(), [x]:
                return self._operand(x, place, y.shape, masks)
            case Reduce(), [x]:
                return self._reduce(node, op, place, masks)
            case UnpackSigns(), [x]:
                require(x in self._slots, "packed signs must come from memory")
                return op.formula(self._load(Array(self._slots[x], x.dtype, True), place, masks))
        return self._move(node, unravel(place, y.shape), masks)

    def _move(self, node: Node, indices: list[Affine], masks: Masks) -> Scalar:
        """The element of a node that only moves data: its input's, at other indices."""
        x = node.inputs[0]
        zero = constant(0, widened(x.dtype))
        match node.op:
            case Transpose(axes=axes):
                indices = [indices[axes.index(source)] for source in range(x.ndim)]
            case Slice(ranges=ranges):
                indices = [index * span.step + span.start for index, span in zip(indices, ranges)]
            case Take(axis=start):
                given, end = node.inputs[1], start + node.inputs[1].ndim
                chosen = self._at(given, position(indices[start:end], given.shape), masks)
                indices[start:end] = [clamped(chosen, x.shape[start])]
            case Repack():
                return self._inside(x, [indices[0], indices[2], indices[1]], masks, zero)
            case Unslice(ranges=ranges):
                return self._unslice(x, indices, ranges, masks)
            case Concat(axis=along):
                element, start = zero, 0
                for part in node.inputs:
                    moved = [index + -start * (at == along) for at, index in enumerate(indices)]
                    element = self._inside(part, moved, masks, element)
                    start += part.shape[along]
                return element
            case _:
                raise Decline(f"{node.op.title} is no loop")
        return self._at(x, position(indices, x.shape), masks)

    def _inside(
        self, x: Value, indices: Sequence[Affine], masks: Masks, outside: Scalar, *more: Scalar
    ) -> Scalar:
        """The element of x if the indices are in range and `more` hold, and else `outside`."""
        tests = [*more, *(within(index, size) for index, size in zip(indices, x.shape))]
        tests = [test for test in tests if test is not ALWAYS]
        if NEVER in tests:
            return outside
        element = self._at(x, position(indices, x.shape), tuple(dict.fromkeys((*masks, *tests))))
        return (
            select(functools.reduce(Scalar.__and__, tests), element, outside) if tests else element
        )

    def _unslice(
        self, x: Value, indices: Sequence[Affine], ranges: Sequence[range], masks: Masks
    ) -> Scalar:
        inner, tests = [], []
        for index, span in zip(indices, ranges):
            index, step = (index + -span.start) * (1 if span.step > 0 else -1), abs(span.step)
            if step > 1 and len(span) > 1:
                tests.append(within(index, len(span) * step))
                if tests[-1] is not NEVER:
                    index, rest = divmod(index, step)
                    tests.append(within(rest, 1))
            inner.append(index)
        return self._inside(x, inner, masks, constant(0, widened(x.dtype)), *tests)

    def _reduce(self, node: Node, op: Reduce, place: Position, masks: Masks) -> Scalar:
        (x,), form = node.inputs, form_of(node)
        dtype = accumulator(x.dtype)
        if form is Form.UNROLLED:
            kept = unravel(place, node.outputs[0].shape)
            choices = [
                [Affine(constant=n) for n in range(x.shape[at])] if at in op.axes else [index]
                for at, index in enumerate(kept)
            ]
            places = (position(indices, x.shape) for indices in itertools.product(*choices))
            terms = [cast(self._at(x, each, masks), dtype) for each in places]
            if op.kind == "sum":  # as in any longer sum, so that -0 gives 0
                terms.insert(0, constant(0, dtype))
            return functools.reduce(lambda *pair: COMBINE[op.kind].element(pair), terms)
        own = position_of(self._without(self._row if form is Form.ROW else self._summed))
        is_own = offset(place).scalar() is offset(own).scalar() and x.size == count(self._axes)
        require(is_own, "a reduction is read from another place")
        element = cast(self._at(x, position_of(self._axes), ()), dtype)
        return reduction(op.kind, element, along_row=form is Form.ROW)
