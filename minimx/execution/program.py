"""A graph made ready for a device: its nodes in order, each with a kernel."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..backends import Buffer, Device, backlog
from ..backends.backlog import pending
from ..base.dtypes import uint8
from ..graph.rewrite import expand
from ..ir import NUMBER, Graph, Node, Spec, Value, labelled, walk
from ..ops.core.kernels import Call, Choice, Plan, Target, choose
from ..ops.core.primitive import Primitive, Substitute
from ..ops.primitives.collective import AllReduce, waits_for_devices
from ..ops.primitives.fused import Fused
from ..ops.primitives.movement import Broadcast, Slice, Transpose
from ..ops.primitives.pointwise import Pointwise
from ..ops.primitives.relayout import Repack
from ..ops.primitives.views import Alias

_LIGHT = Repack, Pointwise, Fused, Slice, Transpose


class _Preconverted(Primitive):
    """Stands for the first part of a plan's `Preconversion`."""


class Step(NamedTuple):
    """A node with its kernel, and the values that the kernel reads."""

    node: Node
    operands: Sequence[Value]
    choice: Choice | None  # None for an Alias

    @property
    def plan(self) -> Plan | None:
        """None if the step launches nothing."""
        return self.choice.plan if self.choice else None


class Launch(NamedTuple):
    """A plan with the buffers to run it on."""

    plan: Plan
    buffers: Sequence[Buffer]
    step: int  # its number; a copy that stages a buffer has one before the first or after the last


Allocate = Callable[[Value | Node, Spec], Buffer]  # for a temporary, or for a node's workspace


# While there is an observer, such as the profiler, it makes each launch, and nothing is replayed.
observers: list[Callable[[Step, Device, bool, Callable[[], object]], None]] = []


class Program:
    """A graph's nodes in order, each with a kernel, and where each result is to be written.

    Its external buffers are the graph's inputs followed by its outputs. A value's owner is the
    value whose memory it uses: a reshape's is its source's, and a kernel's result is its own.

    The first `constant_steps` steps read only the inputs at `constants`, such as weights in
    inference. So their results, the `constant_values`, hold until one of those changes.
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
        self.constants = sorted(set(constants).difference(index for index, _ in graph.updates))
        self.constant_values = {graph.inputs[index] for index in self.constants}
        step_of = functools.cache(self._step)
        nodes = walk(graph.results, self._inputs, lambda node: step_of(node).operands)
        hoisted, rest = self._hoist_constants(map(step_of, nodes))
        self.constant_steps = len(hoisted)
        for step in hoisted + rest:
            self._append(step)
        self._place_results()
        # After a step that waits for other devices any step may have to, so none is replayed.
        self.waits = any(waits_for_devices(step.node.op) for step in self.steps)

    def _hoist_constants(self, steps: Iterable[Step]) -> tuple[list[Step], list[Step]]:
        """Split off the steps that read only constants, such as `*` in conv(x, w * scale)."""
        hoisted: dict[Node | None, list[Step]] = {None: []}  # each with its preconversions
        rest = []
        for step in steps:
            is_constant = step.node.op.is_pure and self.constant_values.issuperset(step.operands)
            if self.constants and is_constant:
                self.constant_values.update(step.node.outputs)
                hoisted[step.node] = [step]
            else:
                rest.append(self._preconvert(step, hoisted))
        return list(itertools.chain(*hoisted.values())), rest

    def _place_results(self) -> None:
        """Have kernels write outputs and write-backs in place where that is safe, or else copy.

        With `w = w - g` and a later `y = w_old * x`, the difference must wait in a temporary.
        """
        graph = self.graph
        for position, value in enumerate(graph.outputs, len(graph.inputs)):
            self.external[self._claim(value)] = position
        owners = {}
        for position, value in graph.updates:
            owners[position] = self._claim(value)
            self.external[owners[position]] = position
        for position, owner in owners.items():
            if not self._may_overwrite(owner, graph.inputs[position]):
                del self.external[owner]
                self.external[self._copy(owner)] = position

    def _step(self, node: Node) -> Step:
        """Choose a node's kernel."""
        op, operands, training = node.op, node.inputs, False
        if isinstance(op, Alias):
            return Step(node, op.reads(operands), None)
        if isinstance(op, Substitute):
            operands, training, op = operands[op.count :], op.training, op.op
        call = Call.of(operands, node.outputs, self.target)
        choice = choose(op, call._replace(training=training))
        return Step(node, operands if choice.plan else node.inputs[: len(node.outputs)], choice)

    def _preconvert(self, step: Step, hoisted: dict[Node | None, list[Step]]) -> Step:
        """Where a kernel would convert a constant operand on each run, hoist the conversion."""
        if not (self.constants and step.choice and step.plan and step.plan.preconversion):
            return step
        index, spec, convert, use = step.plan.preconversion()
        if step.operands[index] not in self.constant_values:
            return step
        with labelled(step.node.label):
            node = Node(_Preconverted(), [step.operands[index]], [spec])
        self.constant_values.update(node.outputs)
        preconversion = Step(node, node.inputs, Choice(step.choice.kernel, convert))
        hoisted.get(node.inputs[0].node, hoisted[None]).append(preconversion)
        operands = (*step.operands[:index], *node.outputs, *step.operands[index + 1 :])
        return Step(step.node, operands, step.choice._replace(plan=use))

    def _append(self, step: Step) -> None:
        node, number = step.node, len(self.steps)
        self.steps.append(step)
        for index, output in enumerate(node.outputs):
            if output not in self._inputs:
                is_view = step.plan is None and output.spec != NUMBER
                self.owners[output] = self.owners[step.operands[index]] if is_view else output
                self._producers[output] = number
        if step.plan:
            self.last_reads.update((self.owners[operand], number) for operand in step.operands)

    def _copy(self, value: Value) -> Value:
        with labelled(value.label):
            copy = Broadcast(value.shape)(value)
        assert copy.node is not None
        self._append(self._step(copy.node))
        return copy

    def _claim(self, value: Value) -> Value:
        """An owner that can be written straight to an external buffer: the value's own, or a copy.

        An input, a constant, or a value that is already another output must be copied.
        """
        owner = self.owners[value]
        is_taken = owner in self._inputs or owner in self.external or owner in self.constant_values
        return self._copy(value) if is_taken else owner

    def _may_overwrite(self, owner: Value, victim: Value) -> bool:
        """Whether `owner` can be written to the memory of the input `victim`."""
        number = self._producers[owner]
        if self.last_reads.get(victim, -1) != number:
            return self.last_reads.get(victim, -1) < number
        return self.reuses(number, owner, victim)

    @functools.cached_property
    def in_place(self) -> set[tuple[int, int]]:
        """The (output, input) positions that may be given the same buffer."""
        inputs = self.graph.inputs
        return {
            (position - len(inputs), index)
            for owner, position in self.external.items()
            for index, victim in enumerate(inputs)
            if position >= len(inputs) and self._may_overwrite(owner, victim)
        }

    def reuses(self, number: int, output: Value, victim: Value) -> bool:
        """Whether a step's kernel lets an output share memory with an owner that it reads."""
        plan = self.steps[number].plan
        assert plan is not None
        places = self._operand_places(number)[victim]
        return all((output.index, index) in plan.in_place for index in places)

    def _operand_places(self, number: int) -> dict[Value, list[int]]:
        if number not in self._places:
            places: dict[Value, list[int]] = {}
            for index, operand in enumerate(self.steps[number].operands):
                places.setdefault(self.owners[operand], []).append(index)
            self._places[number] = places
        return self._places[number]

    @functools.cached_property
    def side_stream_steps(self) -> set[int]:
        """The steps off the critical path, which may run on a side stream.

        Only light work reads their results. A weight's gradient is one, since only its cast reads
        it. The data's gradient is not: the next layer's gradients wait for it.
        """
        if not self._overlaps:
            return set()
        urgent: set[Value] = set()  # what heavy work is waiting for
        side, last = set(), -1
        for number, step in reversed(list(enumerate(self.steps))):
            if step.plan:
                if urgent.isdisjoint(step.node.outputs):
                    side.add(number)
                else:
                    last = max(last, number)
                if number not in side or not isinstance(step.node.op, _LIGHT):
                    urgent.update(self.owners[operand] for operand in step.operands)
        return {number for number in side if self.constant_steps <= number < last}

    @functools.cached_property
    def retirements(self) -> list[list[Value]]:
        """For each step, the values that no later one reads."""
        last = {v: n for n, step in enumerate(self.steps) for v in step.node.outputs}
        last |= {v: n for n, step in enumerate(self.steps) for v in step.operands}
        retired: list[list[Value]] = [[] for _ in self.steps]
        for value, number in last.items():
            retired[number].append(value)
        return retired

    def launches(
        self, external: Sequence[Buffer], allocate: Allocate, disjoint: Collection[int] = ()
    ) -> Iterator[Launch]:
        """The launches, in order. A misaligned or overlapping buffer is staged through a copy.

        The outputs at the positions `disjoint` are known to overlap no other buffer.
        """
        write, given, external = Plan(self.device.write, capturable=True), external, list(external)
        staged = self._needs_staging(given, disjoint)
        for index in staged:
            external[index] = self.device.empty(Spec(given[index].shape, given[index].dtype))
            if index < len(self.graph.inputs):
                yield Launch(write, (external[index], given[index]), -1)
        buffers = dict(zip(self.graph.inputs, external))
        for number, (step, retired) in enumerate(zip(self.steps, self.retirements)):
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
        for index in sorted(staged.intersection(self.external.values())):
            yield Launch(write, (given[index], external[index]), len(self.steps))

    def _needs_staging(self, external: Sequence[Buffer], disjoint: Collection[int]) -> set[int]:
        """The buffers that are misaligned, and the outputs that would clobber another buffer.

        `add(x, y, out=x)` is safe if the kernel works in place; `add(x[:-1], y, out=x[1:])` is not.
        """
        device, inputs = self.device, self.graph.inputs
        may_overlap = len(disjoint) < len(external) - len(inputs)
        if device.alignment == 1 and not may_overlap:
            return set()
        spans = sorted(
            (device.address(buffer), buffer.nbytes, index)
            for index, buffer in enumerate(external)
            if getattr(buffer, "nbytes", 0) and index not in disjoint
        )
        staged = {index for start, _, index in spans if start % device.alignment}
        if may_overlap:
            writers = {index: owner for owner, index in self.external.items()}
            for first, second, is_same in _overlapping(spans):
                if second >= len(inputs):
                    is_in_place = is_same and first < len(inputs)
                    if not (is_in_place and self._may_overwrite(writers[second], inputs[first])):
                        staged.add(second)
        return staged

    def run(self, external: Sequence[Buffer], may_overlap: bool = True) -> None:
        """Run once. Temporaries are allocated when they are needed and freed when they are not."""
        self.device.run(self._run, external, may_overlap)

    def _run(self, external: Sequence[Buffer], may_overlap: bool) -> None:
        empty = self.device.empty
        disjoint = () if may_overlap else range(len(self.graph.inputs), len(external))
        self.launch(self.launches(external, lambda _, spec: empty(spec), disjoint), is_framed=False)

    def launch(self, launches: Iterable[Launch], is_framed: bool = True) -> None:
        for plan, buffers, number in launches:
            if (observers or pending or self.waits) and 0 <= number < len(self.steps):
                self._submit(self.steps[number], plan, buffers, is_framed)
            else:
                plan.run(*buffers)

    def _submit(self, step: Step, plan: Plan, buffers: Sequence[Buffer], is_framed: bool) -> None:
        """Launch a step through the backlog, and through the profiler if that is on."""
        op, device, count = step.node.op, self.device, len(step.operands)
        if isinstance(op, AllReduce) and waits_for_devices(op):
            backlog.arrive(backlog.Arrival(op.among, op.title, op.devices, device, buffers))
            return
        work: Callable[[], object] = functools.partial(plan.run, *buffers)
        if observers:
            work = functools.partial(observers[-1], step, device, is_framed, work)
        backlog.submit(functools.partial(device.run, work), buffers[:count], buffers[count:])


def _overlapping(spans: Sequence[tuple[int, int, int]]) -> Iterator[tuple[int, int, bool]]:
    """The pairs of sorted (address, size, index) that overlap, and whether each is one span."""
    still_open: list[tuple[int, int, int]] = []
    for start, size, index in spans:
        still_open = [span for span in still_open if span[0] + span[1] > start]
        for *extent, other in still_open:
            yield min(index, other), max(index, other), extent == [start, size]
        still_open.append((start, size, index))
