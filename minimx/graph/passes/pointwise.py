"""Pointwise fusion: functions on one shape, their sums, and functions of the sums, as one node.

Nodes are taken in order, and each joins the groups of its operands where it can. A group runs at
one position: that of its last node, until something outside reads it; then it stays put. A merge
is allowed if all that the group reads is ready by then, which keeps the graph free of cycles.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ...base.attributes import Shape
from ...base.dtypes import is_float
from ...ir import NUMBER, Graph, Node, Value, labelled, walk
from ...ops.primitives.conv import BiasAdd, BiasGrad
from ...ops.primitives.fused import Fused, pairs_by_place
from ...ops.primitives.movement import Broadcast, Fill, Slice
from ...ops.primitives.pointwise import Pointwise
from ...ops.primitives.reduction import Reduce, reduce
from ...ops.primitives.views import Alias, Reshape, unreshaped
from ..rewrite import Replacement, rewrite

_MOST_NODES, _MOST_ARRAYS, _MOST_SUMS = 64, 24, 4  # what a thread's registers hold
_MOST_REPEATED = 16  # nodes that are computed twice, so that their result is never stored


def fuse_pointwise(graph: Graph, smallest: int = 1, repeats: bool = True) -> Graph:
    """Nodes on fewer than `smallest` elements stay apart. With `repeats`, arithmetic is cheap."""
    if all(value.size < smallest for node in graph.nodes for value in node.outputs):
        return graph
    grouping = _Grouping(smallest)
    placed = {value: value for value in graph.inputs}
    for node in graph.nodes:
        copy = grouping.add(node.reading(placed[value] for value in node.inputs), repeats)
        placed.update(zip(node.outputs, copy.outputs))
    return grouping.emit(graph.like(graph.inputs, [placed[value] for value in graph.results]))


def _sums_columns(node: Node) -> bool:
    """Whether a node sums over neighbouring axes, and keeps a later one."""
    op = node.op
    if not (isinstance(op, Reduce) and op.kind == "sum" and is_float(op.dtype)):
        return False
    x = node.inputs[0]
    between = x.shape[op.axes[0] : op.axes[-1] + 1]
    is_run = math.prod(between) == math.prod(x.shape[axis] for axis in op.axes)
    return is_run and is_float(x.dtype) and math.prod(x.shape[op.axes[-1] + 1 :]) > 1


class _Group:
    def __init__(self, node: Node, position: int) -> None:
        self.position = position
        self.ready = -1  # the last position of what it reads
        self.is_read = False
        self.late: set[Value] = set()  # its sums, and what is computed from them
        self.axes: tuple[int, ...] | None = None
        self.shape: Shape | None = node.outputs[0].shape  # None where it has several of one size
        arrays = (*node.inputs, *node.outputs)
        self.is_fusible = isinstance(node.op, Pointwise | Broadcast | Fill | Slice)
        if _sums_columns(node):
            self.axes, self.shape = vars(node.op)["axes"], node.inputs[0].shape
            self.is_fusible, self.late = True, set(node.outputs)
        self.is_fusible &= all(value.size for value in arrays)
        self.take([node])

    def take(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.values = {value for node in nodes for value in node.outputs}
        read = dict.fromkeys([value for node in nodes for value in node.inputs])
        self.operands = [value for value in read if unreshaped(value) not in self.values]


class _Grouping:
    def __init__(self, smallest: int) -> None:
        self._smallest = smallest
        self._groups: dict[Value, _Group] = {}  # of each value that a kernel computes
        self._stored: set[Value] = set()  # those that another group reads
        self._summing: dict[Value, Value] = {}  # for an array, a sum in a group that reads it
        self._position = 0

    def _group_of(self, value: Value) -> _Group | None:
        return self._groups.get(unreshaped(value))

    def add(self, node: Node, may_repeat: bool) -> Node:
        """Place a node, or a copy of it that reads operands computed again."""
        if isinstance(node.op, Alias):
            return node
        self._position += 1
        own = _Group(node, self._position)
        own.is_fusible &= math.prod(own.shape or ()) >= self._smallest
        partners: list[_Group] = []
        # A group that is refused may be taken once another that the node reads has joined.
        if own.is_fusible:
            for other in self._candidates(own) * 2:
                if other not in partners and self._may_merge(own, [*partners, other]):
                    partners.append(other)
        if may_repeat and own.is_fusible and not isinstance(node.op, Slice):
            apart = [v for v in node.inputs if self._group_of(v) not in (None, *partners)]
            again = {v: self._repeat(v, own) for v in dict.fromkeys(apart)}
            if any(value is not copy for value, copy in again.items()):
                return self.add(node.reading(again.get(v, v) for v in node.inputs), False)
        self._merge(own, partners)
        return node

    def _candidates(self, own: _Group) -> list[_Group]:
        """The groups of a node's operands, those with sums first; for a sum, its siblings too."""
        groups = [group for value in own.operands if (group := self._group_of(value))]
        groups.sort(key=lambda group: group.axes is None)
        if own.axes:
            read = [value for group in (own, *groups) for value in group.operands]
            groups += [self._groups[self._summing[v]] for v in read if v in self._summing]
        return [group for group in groups if group.is_fusible]

    def _follows_sums(self, own: _Group, partners: Sequence[_Group]) -> bool:
        return any(unreshaped(v) in group.late for v in own.operands for group in partners)

    def _may_merge(self, own: _Group, partners: Sequence[_Group]) -> bool:
        (node,), everyone = own.nodes, (own, *partners)
        inside = [(v, g) for v in node.inputs if (g := self._group_of(v)) and g in partners]
        size, summing = node.outputs[0].size, [group for group in everyone if group.axes]
        others = [other for group in everyone if not group.axes for other in group.nodes]
        is_flat = all(pairs_by_place(other) and other.outputs[0].size == size for other in others)
        if self._follows_sums(own, partners):
            are_late = (
                v.size == size and (unreshaped(v) in g.late or not g.axes) for v, g in inside
            )
            fits = (
                is_flat and not own.axes and all(are_late) and len({g.shape for g in summing}) == 1
            )
        elif is_flat and not summing:
            fits = True
        else:
            fits = not isinstance(node.op, Slice) and all(v is unreshaped(v) for v, _ in inside)
            fits &= all(group.shape == own.shape for group in partners)
        nodes = [node for group in everyone for node in group.nodes]
        outside = [g for v in node.inputs if (g := self._group_of(v)) and g not in partners]
        ready = max([g.ready for g in partners] + [g.position for g in outside])
        return (
            fits
            and len({group.axes for group in summing}) <= 1
            and ready < min(group.position for group in everyone if group.is_read or group is own)
            and len(nodes) <= _MOST_NODES
            and sum(isinstance(node.op, Reduce) for node in nodes) <= _MOST_SUMS
            and sum(v.spec != NUMBER for g in everyone for v in g.operands) <= _MOST_ARRAYS
        )

    def _merge(self, own: _Group, partners: Sequence[_Group]) -> None:
        for value in own.operands:
            source = self._group_of(value)
            if source and source not in partners:
                source.is_read, own.ready = True, max(own.ready, source.position)
                self._stored.add(unreshaped(value))
        if self._follows_sums(own, partners):
            own.late = {v for group in (own, *partners) if not group.axes for v in group.values}
        is_reshaped = any(
            v is not unreshaped(v) and self._group_of(v) in partners for v in own.operands
        )
        for other in partners:
            own.take(own.nodes + other.nodes)
            own.late |= other.late
            own.ready = max(own.ready, other.ready)
            if other.axes:
                own.axes, own.shape = other.axes, other.shape
            elif not own.axes and (is_reshaped or other.shape != own.shape):
                own.shape = None
            if other.is_read:
                own.is_read, own.position = True, min(own.position, other.position)
        self._groups.update(dict.fromkeys(own.values, own))
        if own.axes:
            whole = (value for value in own.operands if value.shape == own.shape)
            self._summing.update(dict.fromkeys(whole, next(iter(own.late))))

    def _repeat(self, value: Value, reader: _Group) -> Value:
        """The value computed again, if that takes no more reading than loading it would."""
        group = self._groups.get(value)
        if not (group and group.is_fusible and group.shape == value.shape == reader.shape):
            return value
        if value in group.late or value in self._stored:
            return value
        sources = set(group.operands)
        chain = walk([value], sources)
        needed = {v for node in chain for v in node.inputs if v in sources} - set(reader.operands)
        cost = sum(v.dtype.itemsize for v in needed if v.spec != NUMBER and v.size >= value.size)
        if len(chain) > _MOST_REPEATED or cost > value.dtype.itemsize:
            return value
        copies: dict[Value, Value] = {}
        for node in chain:
            copy = self.add(node.reading(copies.get(v, v) for v in node.inputs), False)
            copies[node.outputs[0]] = copy.outputs[0]
        return copies[value]

    def emit(self, graph: Graph) -> Graph:
        """The graph with one node for each group."""
        nodes = graph.nodes
        members: dict[_Group, list[Node]] = {}
        stored = set(map(unreshaped, graph.results))
        for node in nodes:
            if not isinstance(node.op, Alias):
                group = self._groups[node.outputs[0]]
                members.setdefault(group, []).append(node)
                stored.update(unreshaped(v) for v in node.inputs if self._group_of(v) is not group)
        new = {value: value for value in graph.inputs}

        def renewed(values: Iterable[Value]) -> list[Value]:
            values = list(values)
            for alias in walk(values, new):
                new[alias.outputs[0]] = alias.reading(new[v] for v in alias.inputs).outputs[0]
            return [new[value] for value in values]

        for group in sorted(members, key=lambda group: group.position):
            group.take(members[group])
            first, *rest = group.nodes
            if rest or (group.is_fusible and len(first.inputs) > 3):
                outputs = tuple(v for node in group.nodes for v in node.outputs if v in stored)
                operands = group.operands
                body = rewrite(Graph(tuple(operands), outputs))
                with labelled(next((node.label for node in group.nodes if node.label), "")):
                    new.update(zip(outputs, Fused(body).outputs(*renewed(operands))))
            else:
                new.update(zip(first.outputs, first.reading(renewed(first.inputs)).outputs))
        return graph.like(graph.inputs, renewed(graph.results))


def plain_forms(node: Node, reads: Counter[Value]) -> Replacement:
    """For pointwise fusion: a bias is an addition like any other, and two reshapes may cancel."""
    match node.op, node.inputs:
        case Reshape(shape=shape), [x]:
            return unreshaped(x).reshape(shape)
        case BiasAdd() as op, [x, bias]:
            return x + bias.reshape(op.spread(x.shape))
        case BiasGrad(axis=axis), [dy] if axis == dy.ndim - 1:
            return reduce("sum", dy, range(axis))
    return None
