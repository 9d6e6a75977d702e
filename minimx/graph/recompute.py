"""Rematerialization: what backward computes again, so that forward need not save it.

After y = relu(normalize(x)), the ReLU's gradient reads y and the normalization's reads x. Fused,
computing y from x again is cheaper than reading both. After y = relu(a + b) there is no such x,
and forward leaves the signs of y as a bit mask.
"""

from collections.abc import Collection, Sequence

from ..codegen.lowering import is_fusible
from ..ir import NUMBER, Graph, Node, Value, labelled
from ..ops.primitives.movement import Broadcast
from ..ops.primitives.pointwise import Pointwise, is_result_of, relu_gradient
from ..ops.primitives.reduction import Reduce
from ..ops.primitives.signs import PackSigns, UnpackSigns
from ..ops.primitives.views import Reshape, WithGradient, unreshaped

_LONGEST_CHAIN = 16
_WHOLE_VECTOR = 8  # elements, whose signs one thread packs


def _is_fused(node: Node) -> bool:
    """Whether a node can be part of a loop, in which recomputing an operand costs no memory."""
    return isinstance(node.op, WithGradient) or is_fusible(node)


def _gates(node: Node) -> Sequence[Value]:
    """The operands of which the node needs only the signs."""
    return node.inputs[1:] if is_result_of(node.outputs[0], relu_gradient) else ()


def _packs_for_free(y: Value) -> bool:
    """Whether the loop that computes y can pack its signs too."""
    return isinstance(y.op, Pointwise) and y.size > 1 and y.shape[-1] % _WHOLE_VECTOR == 0


def _packed(y: Value) -> Value:
    with labelled(y.label):
        return PackSigns()(y)


class Recomputation:
    """The choice of what to recompute, made from the forward graph and the backward nodes.

    Values that follow elementwise from one root are recomputed together, if backward's loops
    read that root anyway, or if saving it takes no more memory than saving them.
    """

    def __init__(
        self, forward: Graph, backward: Sequence[Node], results: Sequence[Value], packs_signs: bool
    ) -> None:
        readers = [node for node in backward if not isinstance(node.op, Reshape)]
        fused = dict.fromkeys(unreshaped(x) for n in readers if _is_fused(n) for x in n.inputs)
        whole = [*(x for n in readers if not _is_fused(n) for x in n.inputs), *results]
        kept = set(map(unreshaped, (*whole, *forward.outputs)))  # in memory in any case
        chains, roots = _chains(forward, {*fused, *map(unreshaped, whole)})
        families: dict[Value | None, list[Value]] = {}
        for value in fused:
            if value in chains:
                families.setdefault(roots[value], []).append(value)
        self._chains: dict[Value, list[Node]] = {}
        for root, family in families.items():
            spared = sum(value.spec.nbytes for value in family if value not in kept)
            if root is None or root in fused or spared >= (1 if root in kept else root.spec.nbytes):
                self._chains.update((value, chains[value]) for value in family)
        gates = dict.fromkeys(y for node in backward for y in _gates(node))
        computed = (y for y in gates if y not in self._chains and y not in forward.inputs)
        self._signs = {y: _packed(y) for y in computed if packs_signs and _packs_for_free(y)}

    @property
    def packed(self) -> Collection[Value]:
        """The sign masks, which forward must compute as further outputs."""
        return self._signs.values()

    def apply(self, backward: Sequence[Node]) -> dict[Value, Value]:
        """Copy the backward nodes, each after what it recomputes. Maps old values to new ones."""
        new: dict[Value, Value] = {}
        again: dict[Value, Value] = {}

        def recomputed(value: Value) -> Value:
            source = unreshaped(value)
            for step in self._chains.get(source, ()):
                if step.outputs[0] not in again:
                    copy = step.reading(again.get(x, x) for x in step.inputs)
                    again[step.outputs[0]] = copy.outputs[0]
            return (
                again[source].reshape(value.shape)
                if source in self._chains
                else new.get(value, value)
            )

        for node in backward:
            with labelled(node.label):
                operands = [
                    recomputed(x) if _is_fused(node) else new.get(x, x) for x in node.inputs
                ]
                for y in self._signs.keys() & _gates(node):
                    operands[1] = UnpackSigns(y.spec)(self._signs[y])
            new.update(zip(node.outputs, node.reading(operands).outputs))
        return new


def _chains(
    graph: Graph, read: Collection[Value]
) -> tuple[dict[Value, list[Node]], dict[Value, Value | None]]:
    """For each value that follows elementwise from one large array: the nodes, and that root.

    In `relu(x * scale + shift)` with small `scale` and `shift`, the root is x.
    """
    chains: dict[Value, list[Node]] = {}
    roots: dict[Value, Value | None] = {}
    # No root may be a state, or an input that backward does not read and so the user may change.
    barred = {graph.inputs[index] for index, _ in graph.updates}
    barred.update(x for x in graph.inputs if x not in read)
    statistics: set[Value] = set()  # such as a batch's mean: small enough to save
    for node in graph.nodes:
        y = node.outputs[0]
        large = [x for x in node.inputs if 2 * x.size > y.size and x.spec != NUMBER]
        statistics.update(node.outputs if isinstance(node.op, Reduce) else node.outputs[1:])
        if not isinstance(node.op, Pointwise | Broadcast | Reshape | WithGradient):
            continue
        if not statistics.isdisjoint(large):
            statistics.add(y)
            continue
        found = {roots.get(x, x) for x in large} - {None}
        chain = dict.fromkeys([*(step for x in large for step in chains.get(x, ())), node])
        if len(found) <= 1 and found.isdisjoint(barred) and len(chain) <= _LONGEST_CHAIN:
            roots[y], chains[y] = next(iter(found), None), sorted(chain, key=lambda n: n.time)
    return chains, roots
