"""A graph made ready for a device: its nodes in order, each with a kernel."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..backends import Buffer, Device
from ..base.dtypes import uint8
from ..graph.rewrite import expand
from ..ir import NUMBER, Graph, Node, Spec, Value, labelled, walk
from ..ops.core.kernels import Call, Choice, Plan, Target, choose
from ..ops.core.primitive import Primitive, Substitute
from ..ops.primitives.fused import Fused
from ..ops.primitives.movement import Broadcast, Slice, Transpose
from ..ops.primitives.pointwise import Pointwise
from ..ops.primitives.relayout import Repack
from ..ops.primitives.views import Alias

_LIGHT = Repack, Pointwise, Fused, Slice, Transpose


class _Packed(Primitive):
    """Stands for the first part of a plan's `Packing`."""


class Step(NamedTuple):
    node: Node
    operands: Sequence[Value]
    choice: Choice | None  # None for an Alias

    @property
    def plan(self) -> Plan | None:
        """None if the step launches nothing."""
        return self.choice.plan if self.choice else None


class Launch(NamedTuple):
    plan: Plan
    buffers: Sequence[Buffer]
    step: int  # its number; a copy that stages a buffer has one before the first or after the last


Allocate = Callable[[Value | Node, Spec], Buffer]  # for a temporary, or for a node's workspace


# While there is one, such as the profiler, it is given each launch to make, and nothing replays.
observers: list[Callable[[Step, Device, bool, Callable[[], object]], None]] = []


class Program:
    """Its external buffers are the graph's inputs followed by its outputs.

    Every output and write-back is produced straight in its external buffer where that is safe,
    and copied there otherwise. The first `prelude` steps read only the inputs at `constants`, so
    their results, the `lasting` ones, hold until one of those changes.
    """

    def __init__(
        self, graph: Graph, target: Target, constants: Collection[int] = (), overlaps: bool = False
    ) -> None:
        self.graph = graph = expand(graph, target)
        self.target, self.device, self._overlaps = target, target.device, overlaps
        self.steps: list[Step] = []
        self.owners = {value: value for value in graph.inputs}  # whose memory each value uses
        self.last_reads: dict[Value, int] = {}  # the last step to read each owner
        self.external: dict[Value, int] = {}  # the external buffer that an owner is written to
        self._producers: dict[Value, int] = {}
        self._places: dict[int, dict[Value, list[int]]] = {}
        self._inputs = set(graph.inputs)
        step_of = functools.cache(self._step)
        nodes = walk(graph.results, self._inputs, lambda node: step_of(node).operands)
        self.constants = sorted(set(constants).difference(at for at, _ in graph.updates))
        self.lasting = {graph.inputs[at] for at in self.constants}
        prelude: dict[Node | None, list[Step]] = {None: []}  # each with what packs its result
        rest = []
        for step in map(step_of, nodes):
            if self.constants and step.node.op.is_pure and self.lasting.issuperset(step.operands):
                self.lasting.update(step.node.outputs)
                prelude[step.node] = [step]
            else:
                rest.append(self._prepack(step, prelude))
        self.prelude = sum(map(len, prelude.values()))
        for step in itertools.chain(*prelude.values(), rest):
            self._append(step)
        for position, value in enumerate(graph.outputs, len(graph.inputs)):
            self.external[self._claim(value)] = position
        updates = []
        for position, value in graph.updates:
            updates.append((position, self._claim(value)))
            self.external[updates[-1][1]] = position
        for position, owner in updates:
            if not self._may_overwrite(owner, graph.inputs[position]):
                del self.external[owner]
                self.external[self._copy(owner)] = position
        self._written = sorted(self.external.values())

    def _step(self, node: Node) -> Step:
        op, operands, training = node.op, node.inputs, False
        if isinstance(op, Alias):
            return Step(node, op.reads(operands), None)
        if isinstance(op, Substitute):
            operands, training, op = operands[op.count :], op.training, op.op
        choice = choose(
            op, Call.of(operands, node.outputs, self.target)._replace(training=training)
        )
        return Step(node, operands if choice.plan else node.inputs[: len(node.outputs)], choice)

    def _prepack(self, step: Step, prelude: dict[Node | None, list[Step]]) -> Step:
        """Where a kernel would convert a lasting operand on each run, the prelude does."""
        if not (self.constants and step.choice and step.plan and step.plan.packing):
            return step
        at, spec, pack, use = step.plan.packing()
        if step.operands[at] not in self.lasting:
            return step
        with labelled(step.node.label):
            node = Node(_Packed(), [step.operands[at]], [spec])
        self.lasting.update(node.outputs)
        packing = Step(node, node.inputs, Choice(step.choice.kernel, pack))
        prelude.get(node.inputs[0].node, prelude[None]).append(packing)
        operands = (*step.operands[:at], *node.outputs, *step.operands[at + 1 :])
        return Step(step.node, operands, step.choice._replace(plan=use))

    def _append(self, step: Step) -> None:
        node, number = step.node, len(self.steps)
        self.steps.append(step)
        for at, output in enumerate(node.outputs):
            if output not in self._inputs:
                is_view = step.plan is None and output.spec != NUMBER
                self.owners[output] = self.owners[step.operands[at]] if is_view else output
                self._producers[output] = number
        if step.plan:
            self.last_reads.update((self.owners[operand], number) for operand in step.operands)

    def _copy(self, value: Value) -> Value:
        with labelled(value.node.label if value.node else ""):
            copy = Broadcast(value.shape)(value)
        assert copy.node is not None
        self._append(self._step(copy.node))
        return copy

    def _claim(self, value: Value) -> Value:
        """An owner of the value's contents that a kernel writes, and nothing else has claimed."""
        owner = self.owners[value]
        is_taken = owner in self._inputs or owner in self.external or owner in self.lasting
        return self._copy(value) if is_taken else owner

    def _may_overwrite(self, owner: Value, victim: Value) -> bool:
        """Whether `owner` can be written to the memory of the input `victim`."""
        number = self._producers[owner]
        if self.last_reads.get(victim, -1) != number:
            return self.last_reads.get(victim, -1) < number
        return self.reuses(number, owner, victim)

    def reuses(self, number: int, output: Value, victim: Value) -> bool:
        """Whether a step's kernel lets an output share memory with an owner that it reads."""
        plan = self.steps[number].plan
        assert plan is not None
        places = self._operand_places(number)[victim]
        return all((output.index, at) in plan.in_place for at in places)

    def _operand_places(self, number: int) -> dict[Value, list[int]]:
        if number not in self._places:
            places: dict[Value, list[int]] = {}
            for at, operand in enumerate(self.steps[number].operands):
                places.setdefault(self.owners[operand], []).append(at)
            self._places[number] = places
        return self._places[number]

    @functools.cached_property
    def aside(self) -> set[int]:
        """The steps that may run beside later ones, since only light work waits for them."""
        urgent: set[Value] = set()
        aside = set()
        for number, step in reversed(list(enumerate(self.steps))) if self._overlaps else ():
            if step.plan:
                if urgent.isdisjoint(step.node.outputs):
                    aside.add(number)
                if number not in aside or not isinstance(step.node.op, _LIGHT):
                    urgent.update(self.owners[operand] for operand in step.operands)
        last = max((n for n, s in enumerate(self.steps) if s.plan and n not in aside), default=-1)
        return {number for number in aside if self.prelude <= number < last}

    @functools.cached_property
    def _retirements(self) -> list[list[Value]]:
        """For each step, the values that no later one reads."""
        last = {v: n for n, step in enumerate(self.steps) for v in step.node.outputs}
        last |= {v: n for n, step in enumerate(self.steps) for v in step.operands}
        retired: list[list[Value]] = [[] for _ in self.steps]
        for value, number in last.items():
            retired[number].append(value)
        return retired

    def launches(
        self, external: Sequence[Buffer], allocate: Allocate, apart: Collection[int] = ()
    ) -> Iterator[Launch]:
        """The work, in order. A buffer that a kernel may not be given is staged through a copy.

        The outputs at the positions `apart` are known to disturb no other buffer.
        """
        write, given, external = Plan(self.device.write, capturable=True), external, list(external)
        staged = self._unfit(given, apart)
        for at in staged:
            external[at] = self.device.empty(Spec(given[at].shape, given[at].dtype))
            if at < len(self.graph.inputs):
                yield Launch(write, (external[at], given[at]), -1)
        buffers = dict(zip(self.graph.inputs, external))
        for number, (step, retired) in enumerate(zip(self.steps, self._retirements)):
            node, plan = step.node, step.plan
            operands = [buffers[value] for value in step.operands]
            if plan is None:
                results = [node.op.resolve(*operands)] if isinstance(node.op, Alias) else operands
            else:
                results = [
                    external[self.external[value]].reshape(value.shape)
                    if value in self.external
                    else allocate(value, value.spec)
                    for value in node.outputs
                ]
                size = plan.workspace_bytes
                workspace = [allocate(node, Spec((size,), uint8))] if size else []
                yield Launch(plan, (*operands, *results, *workspace), number)
            for value, result in zip(node.outputs, results):
                buffers.setdefault(value, result)
            for value in retired:
                del buffers[value]
        for at in sorted(staged.intersection(self._written)):
            yield Launch(write, (given[at], external[at]), len(self.steps))

    def _unfit(self, external: Sequence[Buffer], apart: Collection[int]) -> set[int]:
        """The buffers that are misaligned, or would be written while another's use goes on."""
        device, count = self.device, len(self.graph.inputs)
        may_overlap = len(apart) < len(external) - count
        if device.alignment == 1 and not may_overlap:
            return set()
        spans = sorted(
            (device.address(buffer), buffer.nbytes, at)
            for at, buffer in enumerate(external)
            if getattr(buffer, "nbytes", 0) and at not in apart
        )
        unfit = {at for start, _, at in spans if start % device.alignment}
        writers = {at: owner for owner, at in self.external.items()}
        open_spans: list[tuple[int, int, int]] = []
        for span in spans if may_overlap else ():
            open_spans = [other for other in open_spans if other[0] + other[1] > span[0]]
            for other in open_spans:
                first, second = sorted((other[2], span[2]))
                is_same = other[:2] == span[:2] and first < count <= second
                if second >= count and not (
                    is_same and self._may_overwrite(writers[second], self.graph.inputs[first])
                ):
                    unfit.add(second)
            open_spans.append(span)
        return unfit

    def run(self, external: Sequence[Buffer], may_overlap: bool = True) -> None:
        """Run once. Temporaries are allocated when they are needed and freed when they are not."""
        self.device.run(self._run, external, may_overlap)

    def _run(self, external: Sequence[Buffer], may_overlap: bool) -> None:
        empty = self.device.empty
        apart = () if may_overlap else range(len(self.graph.inputs), len(external))
        self.launch(self.launches(external, lambda _, spec: empty(spec), apart), is_framed=False)

    def launch(self, launches: Iterable[Launch], is_framed: bool = True) -> None:
        for plan, buffers, number in launches:
            if observers and 0 <= number < len(self.steps):
                work = functools.partial(plan.run, *buffers)
                observers[-1](self.steps[number], self.device, is_framed, work)
            else:
                plan.run(*buffers)
