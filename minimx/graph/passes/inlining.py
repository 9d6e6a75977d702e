"""The second step of loop fusion: a group computes an operand itself, where that is cheaper.

In `pad(relu(x))` the two nodes have different iteration spaces, so they are two groups. Inlining
the first into the second spares a store, a load and a launch. In BatchNorm's gradient it spares
storing what both passes need.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from ...codegen.lowering import space_of
from ...codegen.reductions import Form, form_of
from ...ir import NUMBER, Node, Value
from ...ops.primitives.gather import Take
from ...ops.primitives.movement import Broadcast
from ...ops.primitives.pointwise import Pointwise
from ...ops.primitives.signs import PackSigns
from ...ops.primitives.views import unreshaped
from .grouping import MOST_ARRAYS, Group, Level, is_paired, operands_of

_BYTES_PER_OPERATION = 0.2  # arithmetic is mostly hidden behind memory
_HOISTED = 4  # how many elements share one evaluation of a broadcast operand, at least
_MOST_OPERATIONS = 128  # in a loop's text


class _Form(NamedTuple):
    """A candidate for a group's nodes and outputs."""

    nodes: Sequence[Node]
    outputs: Sequence[Value]


def _needed(nodes: Iterable[Node], outputs: Iterable[Value]) -> list[Node]:
    """Those of the nodes that the outputs depend on, in order."""
    wanted, kept = set(outputs), []
    for node in sorted(set(nodes), key=lambda node: -node.time):
        if node.outputs[0] in wanted:
            kept.append(node)
            wanted.update(map(unreshaped, node.inputs))
    return kept[::-1]


def _repeats(node: Node, x: Value) -> bool:
    """Whether the node may read one element of x for several of its own."""
    is_index = isinstance(node.op, Take) and x is node.inputs[1]
    return is_index or isinstance(node.op, Pointwise | Broadcast)


def _cost(form: _Form, launch_bytes: int) -> float:
    """A kernel's estimated time, in bytes moved: its loads, stores, arithmetic and launch.

    A value that is read at several indices is computed once for each.
    """
    places: defaultdict[Value, dict[Hashable, float]] = defaultdict(dict)  # and their elements
    for y in form.outputs:
        places[y][y.size] = y.size
    for node in reversed(form.nodes):
        own, (y,), shape = places[node.outputs[0]], node.outputs, form_of(node)
        if shape in (Form.ROW, Form.TOTAL) or isinstance(node.op, PackSigns):
            own = {space_of(node): space_of(node)}
        for x in (x for x in node.inputs if x.spec != NUMBER):
            if is_paired(node, x):
                found = own
            elif _repeats(node, x):
                found = {(at, x.shape): max(n / _HOISTED, min(n, x.size)) for at, n in own.items()}
            else:
                terms = range(x.size // y.size if shape else 1)
                found = {(at, node, term): n for at, n in own.items() for term in terms}
            places[unreshaped(x)].update(found)
        if sum(map(len, places.values())) > _MOST_OPERATIONS + MOST_ARRAYS:
            return float("inf")
    arrays = [x for x in operands_of(form.nodes) if x.spec != NUMBER]
    if len(arrays) > MOST_ARRAYS:
        return float("inf")
    read = sum(min(x.size, sum(places[x].values())) * x.dtype.itemsize for x in arrays)
    work = _BYTES_PER_OPERATION * sum(n for found in places.values() for n in found.values())
    return read + work + sum(y.spec.nbytes for y in form.outputs) + launch_bytes * bool(form.nodes)


def inline(groups: Sequence[Group], results: Sequence[Value], launch_bytes: int) -> list[Group]:
    """Recompute values in the groups that read them, wherever that lowers the total cost."""
    inliner = _Inliner(groups, results, launch_bytes)
    for group in groups:
        for value in list(group.outputs) if group.is_fusible else ():
            if group.levels[value] is Level.ELEMENT and not isinstance(value.op, PackSigns):
                inliner.offer(value, group)
    for group in reversed(groups):  # what an inlined group read may now have no reader
        if group.is_fusible:
            inliner.adopt(group, inliner.pruned(group))
    return [group for group in groups if group.nodes]


class _Inliner:
    def __init__(
        self, groups: Sequence[Group], results: Sequence[Value], launch_bytes: int
    ) -> None:
        self._results, self._launch_bytes = set(map(unreshaped, results)), launch_bytes
        self._readers: defaultdict[Value, list[Group]] = defaultdict(list)
        for group in groups:
            for value in group.operands:
                self._readers[value].append(group)

    def offer(self, value: Value, source: Group) -> None:
        """Try to inline a value into all its readers, sparing its store; or else into each."""
        takers = [group for group in self._readers[value] if group.is_fusible]
        if takers and not self._try(value, source, takers) and len(takers) > 1:
            for taker in takers:
                self._try(value, source, [taker])

    def _try(self, value: Value, source: Group, takers: Sequence[Group]) -> bool:
        """Inline a value into the `takers` if that costs less, and say whether it did."""
        stops = {v for v, level in source.levels.items() if level is not Level.ELEMENT}
        stops.update(v for v in source.outputs if v is not value)
        chain = _needed((node for node in source.nodes if node.outputs[0] not in stops), [value])
        forms = {
            group: _Form(_needed([*group.nodes, *chain], group.outputs), group.outputs)
            for group in takers
        }
        stays = value in self._results or len(takers) < len(self._readers[value])
        outputs = [y for y in source.outputs if stays or y is not value]
        outputs += [x for x in operands_of(chain) if x in stops and x not in outputs]
        forms[source] = _Form(_needed(source.nodes, outputs), outputs)
        before = sum(_cost(_Form(g.nodes, g.outputs), self._launch_bytes) for g in forms)
        is_cheaper = sum(_cost(form, self._launch_bytes) for form in forms.values()) < before
        for group, form in forms.items() if is_cheaper else ():
            self.adopt(group, form)
        return is_cheaper

    def pruned(self, group: Group) -> _Form:
        outputs = [y for y in group.outputs if y in self._results or self._readers[y]]
        return _Form(_needed(group.nodes, outputs), outputs)

    def adopt(self, group: Group, form: _Form) -> None:
        for value in group.operands:
            self._readers[value].remove(group)
        group.take(form.nodes)
        group.outputs = list(form.outputs)
        for value in group.operands:
            self._readers[value].append(group)
