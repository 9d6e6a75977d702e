"""The first step of loop fusion: which nodes share an iteration space.

Nodes are taken in order. Each tries to join the groups that compute its operands, and those that
read the same array. A group runs at the position of its last node, until something outside reads
it, which fixes its position. A merge is allowed only if all that the merged group reads is ready
by then, which keeps the graph free of cycles.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence

from ...codegen.lowering import space_of
from ...codegen.reductions import Form, Runs, form_of, runs_of
from ...ir import NUMBER, Graph, Node, Value
from ...ops.primitives.movement import Broadcast
from ...ops.primitives.pointwise import Pointwise
from ...ops.primitives.signs import PackSigns
from ...ops.primitives.views import Alias, unreshaped

_MOST_NODES, MOST_ARRAYS = 64, 24  # what a thread's registers hold
_MOST_REDUCTIONS = {Form.ROW: 6, Form.TOTAL: 4}


class Level(enum.Enum):
    """How often a loop computes a value."""

    ELEMENT = enum.auto()
    ROW = enum.auto()
    LATE = enum.auto()  # once for each total


def is_paired(node: Node, x: Value) -> bool:
    """Whether the node's nth iteration reads the nth element of x, whatever the shapes."""
    if isinstance(node.op, Pointwise | Broadcast):
        return x.size == node.outputs[0].size
    return isinstance(node.op, PackSigns) or form_of(node) in (Form.ROW, Form.TOTAL)


def _repetition(node: Node, x: Value) -> Runs | None:
    """The runs of axes along which the node broadcasts x; None if it is no broadcasting node."""
    if not isinstance(node.op, Pointwise | Broadcast):
        return None
    shape = node.outputs[0].shape
    own = (1,) * (len(shape) - x.ndim) + x.shape
    return runs_of(shape, [axis for axis, size in enumerate(own) if size == 1])


class Group:
    """Nodes that become one kernel. `levels` gives the Level of each value that it may store."""

    def __init__(self, node: Node, position: int, is_fusible: bool) -> None:
        self.position, self.is_fusible = position, is_fusible
        self.ready = -1  # the last position of what it reads
        self.is_read = False
        self.size = space_of(node) if is_fusible else 0
        self.reduced: dict[Form, Runs] = {}
        level, form = Level.ELEMENT, form_of(node) if is_fusible else None
        if form in (Form.ROW, Form.TOTAL):
            self.reduced[form] = runs_of(node.inputs[0].shape, vars(node.op)["axes"])
            level = Level.ROW if form is Form.ROW else Level.LATE
        self.levels = dict.fromkeys(node.outputs, level)
        self.outputs: list[Value] = []
        self.take([node])

    def take(self, nodes: Sequence[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.time)
        self.operands = operands_of(self.nodes)


def operands_of(nodes: Sequence[Node]) -> list[Value]:
    """What these nodes read from outside themselves."""
    inner = {value for node in nodes for value in node.outputs}
    read = dict.fromkeys(unreshaped(value) for node in nodes for value in node.inputs)
    return [value for value in read if value not in inner]


def group_nodes(graph: Graph, is_fusible: Callable[[Node], bool]) -> list[Group]:
    """The graph's nodes in groups, in the order in which those can run."""
    grouping = _Grouping()
    for position, node in enumerate(graph.nodes):
        if not isinstance(node.op, Alias):
            grouping.add(Group(node, position, is_fusible(node)))
    groups = sorted(set(grouping.groups.values()), key=lambda group: group.position)
    stored = {*map(unreshaped, graph.results), *(v for group in groups for v in group.operands)}
    for group in groups:
        group.outputs = [y for node in group.nodes for y in node.outputs if y in stored]
    return groups


class _Grouping:
    def __init__(self) -> None:
        self.groups: dict[Value, Group] = {}
        self._last_reader: dict[Value, Value] = {}  # for an array, a value in a group that loads it

    def _group_of(self, value: Value) -> Group | None:
        return self.groups.get(unreshaped(value))

    def add(self, own: Group) -> None:
        """Merge a new group of one node with as many earlier groups as it can join."""
        partners: list[Group] = []
        level = Level.ELEMENT
        # A group that is refused may be taken once another that the node reads has joined.
        for other in self._candidates(own) * 2 if own.is_fusible else ():
            joined = [*partners, other]
            fits = other not in partners and self._has_room(own, joined)
            if fits and (found := self._level_among(own, joined)):
                partners, level = joined, found
        self._merge(own, partners, level)

    def _candidates(self, own: Group) -> list[Group]:
        """The groups to try: its operands', reductions first, and then those that load the same."""
        groups = [self.groups[value] for value in own.operands if value in self.groups]
        groups = sorted((g for g in groups if g.is_fusible), key=lambda group: not group.reduced)
        read = [value for group in (own, *groups) for value in group.operands]
        shared = (v for v in read if v.size >= own.size and v in self._last_reader)
        siblings = (self.groups[self._last_reader[value]] for value in shared)
        return list(dict.fromkeys([*groups, *(g for g in siblings if g.size == own.size)]))

    def _has_room(self, own: Group, partners: Sequence[Group]) -> bool:
        """Whether there is a moment at which all can run, and registers to hold them."""
        everyone = own, *partners
        outside = [g for v in own.operands if (g := self.groups.get(v)) and g not in partners]
        ready = max([g.ready for g in partners] + [g.position for g in outside])
        if ready >= min(group.position for group in everyone if group.is_read or group is own):
            return False
        nodes = [node for group in everyone for node in group.nodes]
        forms = list(map(form_of, nodes))
        return (
            len(nodes) <= _MOST_NODES
            and all(forms.count(form) <= most for form, most in _MOST_REDUCTIONS.items())
            and len({v for g in everyone for v in g.operands if v.spec != NUMBER}) <= MOST_ARRAYS
        )

    def _level_among(self, own: Group, partners: Sequence[Group]) -> Level | None:
        """The Level at which a node would run in these groups' loop; None if it does not fit.

        A node smaller than the loop runs once for each row or total, as `sqrt(variance)` does.
        Groups of the node's size then take that level too.
        """
        (node,), everyone = own.nodes, (own, *partners)
        size = max(group.size for group in everyone)
        reduced = {form: runs for group in everyone for form, runs in group.reduced.items()}
        if any(g.reduced.items() - reduced.items() for g in everyone) or not _cross(reduced):
            return None
        if any(g.size < size and (g.reduced or g.size != own.size) for g in everyone):
            return None
        edges = [
            (x, group.levels[unreshaped(x)] if group.size == size else None)
            for x in node.inputs
            if (group := self._group_of(x)) and group in partners
        ]
        level = Level.ELEMENT if own.size == size else next((at for _, at in edges if at), None)
        for x, at in edges:
            is_broadcast_back = (at, level) == (Level.ROW, Level.ELEMENT)
            if is_broadcast_back and _repetition(node, x) == reduced[Form.ROW]:
                continue
            if (at or level) is not level or not is_paired(node, x):
                return None
        return level

    def _merge(self, own: Group, partners: Sequence[Group], level: Level) -> None:
        for value in own.operands:
            source = self.groups.get(value)
            if source and source not in partners:
                source.is_read, own.ready = True, max(own.ready, source.position)
        result, size = own.nodes[0].outputs[0], max(group.size for group in (own, *partners))
        for group in (own, *partners):
            own.levels |= group.levels if group.size == size else dict.fromkeys(group.levels, level)
        for other in partners:
            own.reduced |= other.reduced
            own.ready = max(own.ready, other.ready)
            if other.is_read:
                own.is_read, own.position = True, min(own.position, other.position)
        own.size = size
        own.take([node for group in (own, *partners) for node in group.nodes])
        self.groups.update(dict.fromkeys(own.levels, own))
        if own.is_fusible:
            loaded = (v for v in own.operands if v.spec != NUMBER and v.size >= size)
            self._last_reader.update(dict.fromkeys(loaded, result))


def _cross(reduced: dict[Form, Runs]) -> bool:
    """Whether a row reduction and a total fit one loop: the total must keep the row's axes.

    In LayerNorm's gradient, the means run along each row, and d_gamma down the columns.
    """
    if len(reduced) < 2:
        return True
    *lead, (length, is_last) = reduced[Form.ROW]
    return is_last and len(lead) == 1 and reduced[Form.TOTAL][-1] == (length, False)
