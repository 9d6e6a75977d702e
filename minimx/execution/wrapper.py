"""A program as one Python function, for calls whose arrays are new each time.

Walking over a program's steps takes longer than a small kernel. So the walk is made once, and
leaves wrapper code. For `relu(x.sum(1))` that is

    def run(b0, b1=None):
        if b1 is None: b1 = allocate_result()
        if observers or pending: return step_by_step(b0, b1)
        v0 = allocate_sum()
        sum_kernel(b0, v0)
        relu_kernel(v0, b1)
        del v0
        return (b1,)
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..backends import Buffer
from ..backends.backlog import pending
from ..base.attributes import Shape
from ..base.dtypes import uint8
from ..ir import NUMBER, Spec, Value
from ..ops.core.kernels import Plan
from ..ops.primitives.views import Alias
from .program import Program, Step, observers
from .replay import Replaying, is_small
from .tuning import RECURRING, fastest


def wrapper(program: Program) -> Callable[..., Sequence[Buffer]]:
    """The program as a function of its input buffers, which returns its output buffers.

    Outputs may be given after the inputs, if they overlap nothing else.
    """
    writer = _Writer(program)
    exec("\n    ".join(writer.lines()), writer.namespace)
    run = writer.namespace.pop("run")
    return Replaying(program, run) if program.device.captures and is_small(program) else run


class LoneKernel(NamedTuple):
    run: Callable[..., object]  # it takes the inputs and the result
    allocate: Callable[[], Buffer]
    shape: Shape | None  # the result's, if the kernel writes it in another


def lone_kernel(program: Program) -> LoneKernel | None:
    """The kernel to call directly, if the program is just one on the CPU.

    For a small array, that spares the tenth of the call's time that wrapper code would take.
    """
    graph, (node, operands, choice) = program.graph, program.steps[0]
    is_all = list(program.external) == list(node.outputs) and operands == graph.inputs
    if not (is_all and choice and choice.plan):
        return None
    spec, shape = node.outputs[0].spec, graph.outputs[0].shape
    lone = LoneKernel(
        choice.plan.run, program.device.allocator(spec), None if shape == spec.shape else shape
    )
    return None if choice.plan.workspace_bytes or program.device.alignment > 1 else lone


class _Writer:
    """Writes the lines of the wrapper code, and collects the objects they name in `namespace`."""

    def __init__(self, program: Program) -> None:
        self._program, device = program, program.device
        self.namespace: dict[str, Any] = {"__name__": __name__, "observers": observers}
        self.namespace |= {"pending": pending, "address": device.address}
        self._names = {value: f"b{at}" for at, value in enumerate(program.graph.inputs)}

    def _constant(self, value: object) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def _empty(self, spec: Spec) -> str:
        return f"{self._constant(self._program.device.allocator(spec))}()"

    def lines(self) -> Iterator[str]:
        program, graph = self._program, self._program.graph
        values, first = (*graph.inputs, *graph.outputs), len(graph.inputs)
        external = [f"b{at}" for at in range(len(values))]

        def step_by_step(*buffers: Buffer) -> tuple[Buffer, ...]:
            program.run(buffers, may_overlap=False)
            return buffers[first:]

        yield f"def run({', '.join(external[:first] + [f'{b}=None' for b in external[first:]])}):"
        for name, value in zip(external[first:], graph.outputs):
            yield f"if {name} is None: {name} = {self._empty(value.spec)}"
        test = "True" if program.waits else "observers or pending"
        if program.device.alignment > 1:
            addresses = (f"address({b}) | " for b, v in zip(external, values) if v.spec != NUMBER)
            test += f" or ({''.join(addresses)}0) % {program.device.alignment}"
        yield f"if {test}: return {self._constant(step_by_step)}({', '.join(external)})"
        for step, retired in zip(program.steps, program.retirements):
            yield from self._step(step)
            names = (self._names[value] for value in retired)
            yield from (f"del {name}" for name in names if name[0] == "v")
        yield f"return ({''.join(f'{name},' for name in external[first:])})"

    def _step(self, step: Step) -> Iterator[str]:
        node, plan = step.node, step.plan
        operands = [self._names[value] for value in step.operands]
        if plan:
            sources = list(map(self._destination, node.outputs))
        elif isinstance(node.op, Alias):
            sources = [f"{self._constant(node.op.resolve)}({', '.join(operands)})"]
        else:
            sources = operands
        results = []
        for value, source in zip(node.outputs, sources):
            is_external = source[0] == "b" and source.isidentifier()
            results.append(source if is_external else f"v{len(self._names)}_{value.index}")
            self._names.setdefault(value, results[-1])
            if not is_external:
                yield f"{results[-1]} = {source}"
        if plan:
            size = plan.workspace_bytes
            workspace = [self._empty(Spec((size,), uint8))] if size else []
            yield f"{self._kernel(plan)}({', '.join(operands + results + workspace)})"

    def _destination(self, value: Value) -> str:
        graph, position = self._program.graph, self._program.external.get(value)
        if position is None:
            return self._empty(value.spec)
        is_alike = (*graph.inputs, *graph.outputs)[position].shape == value.shape
        return f"b{position}" if is_alike else f"b{position}.reshape({value.shape})"

    def _kernel(self, plan: Plan) -> str:
        """The name by which the code calls a plan. A recurring call rebinds it to the fastest."""
        name, namespace, device = self._constant(plan.run), self.namespace, self._program.device
        calls = 0

        def counting(*buffers: Buffer) -> None:
            nonlocal calls
            calls += 1
            if calls >= RECURRING and device.may_capture():
                namespace[name] = fastest(plan, buffers, device).run
                namespace[name](*buffers)
            else:
                plan.run(*buffers)

        if plan.tuning_candidates:
            namespace[name] = counting
        return name
