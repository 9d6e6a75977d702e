"""The kernel contract, and how a kernel is chosen.

Each operator has an ordered list of FCompute functions for each kind of device. Each is asked
once for a signature, and returns a Plan or declines. The reference kernel ends every list and
never declines. So falling back happens while planning, never after something was written.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...backends import Buffer, Device, get_device
from ...backends.device import to_host
from ...base.cache import Cache, clear_caches
from ...base.errors import check, suggestion, warn_once
from ...ir import NUMBER, Op, Spec, Value
from .options import DEFAULT_OPTIONS, CompileOptions, process
from .primitive import Compound, Primitive
from .registry import lookup


class Target(NamedTuple):
    """What a graph is compiled for."""

    device: Device
    options: CompileOptions


class Call(NamedTuple):
    """What a kernel is asked to plan for. No array that it names is empty."""

    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    device: str = "cpu"
    device_id: int = 0
    training: bool = False  # set only for a composite, since no primitive depends on it
    options: CompileOptions = DEFAULT_OPTIONS

    @staticmethod
    def of(inputs: Iterable[Value], outputs: Iterable[Value], target: Target) -> "Call":
        """The call of a node with these inputs and outputs, on a target."""
        reads, writes = (tuple(value.spec for value in part) for part in (inputs, outputs))
        return Call(reads, writes, target.device.kind, target.device.index, False, target.options)

    def elementwise(self) -> frozenset[tuple[int, int]]:
        """`Plan.in_place` for an elementwise kernel: any input of the output's spec will do."""
        return frozenset(
            (0, index) for index, spec in enumerate(self.inputs) if spec == self.outputs[0]
        )


@dataclass(frozen=True)
class Plan:
    """A kernel made ready for one Call.

    `run` takes the input buffers, the output buffers and, if `workspace_bytes` is not 0, that
    much scratch memory. It overwrites the outputs and keeps no state. Buffers are dense, and on
    a GPU they are aligned to 16 bytes. An operand of spec NUMBER arrives as a Python number.

    `capturable` promises that `run` only launches work on CuPy's current stream: it neither
    allocates nor waits. `in_place` lists the (output, input) positions that may be one buffer.
    `tuning_candidates` gives other plans that fit its workspace, for autotuning.
    """

    run: Callable[..., object]
    workspace_bytes: int = 0
    capturable: bool = False
    in_place: frozenset[tuple[int, int]] = frozenset()
    tuning_candidates: Callable[[], Sequence["Plan"]] | None = None
    preconversion: Callable[[], "Preconversion"] | None = None


class Preconversion(NamedTuple):
    """A plan split in two, so that a constant input is converted only when it changes.

    oneDNN, for example, reorders a convolution's weights, which in inference stay the same.
    """

    position: int
    spec: Spec  # of that input in the kernel's own form
    convert: Plan  # makes that form
    use: Plan  # takes it in the input's place


FCompute: TypeAlias = Callable[[Any, Call], Plan]


class Decline(Exception):
    """Raised by a kernel that does not take a call. With `warn`, the user is told once."""

    def __init__(self, reason: str, warn: bool = False) -> None:
        super().__init__(reason)
        self.warn = warn


def require(condition: object, reason: str) -> None:
    """Decline with the reason unless the condition holds."""
    if not condition:
        raise Decline(reason)


class Choice(NamedTuple):
    """The kernel that took a call, and the (name, reason) of each that was asked before it."""

    kernel: str
    plan: Plan | None
    declined: tuple[tuple[str, str], ...] = ()


def reference(op: Primitive, call: Call) -> Plan:
    """The operator's own definition, on NumPy or CuPy."""
    count = len(call.inputs)

    def run(*buffers: Buffer) -> None:
        op.compute(get_device(call.device, call.device_id).xp, buffers[:count], buffers[count:])

    return Plan(run)


def reference_on_host(op: Primitive, call: Call) -> Plan:
    """The operator's own definition on NumPy, with copies from the device and back."""
    count = len(call.inputs)

    def run(*buffers: Buffer) -> None:
        results = [np.empty(*spec) for spec in call.outputs]
        op.compute(np, [to_host(buffer) for buffer in buffers[:count]], results)
        for output, result in zip(buffers[count:], results):
            get_device(call.device, call.device_id).write(output, result)

    return Plan(run)


_lists: dict[tuple[type[Op], str], list[FCompute]] = {}
_choices: Cache[Choice] = Cache("kernel plans", 2048)


def _load_built_in(device: str) -> None:
    check(device in ("cpu", "gpu"), f"the device must be 'cpu' or 'gpu', not {device!r}")
    importlib.import_module("minimx.ops.cuda" if device == "gpu" else "minimx.ops.cpu")


def implement(op: str | type[Op], device: str, *kernels: FCompute) -> None:
    """Put kernels, in this order, at the head of an operator's list for "cpu" or "gpu".

    A composite may have kernels too. They replace its forward pass where they do not decline.
    """
    _load_built_in(device)
    _lists.setdefault((lookup(op) if isinstance(op, str) else op, device), [])[:0] = kernels
    # The built-in ones are listed before anything is planned for their device.
    if not all(kernel.__module__.startswith("minimx.ops.") for kernel in kernels):
        clear_caches()


def has_kernels(cls: type[Op]) -> bool:
    """Whether a kernel has been registered for an operator, on any device."""
    return (cls, "cpu") in _lists or (cls, "gpu") in _lists


def kernels_of(op: str | type[Op], device: str) -> list[FCompute]:
    """An operator's list of kernels, in the order in which they are asked."""
    _load_built_in(device)
    cls = lookup(op) if isinstance(op, str) else op
    listed = list(_lists.get((cls, device), ()))
    if issubclass(cls, Primitive) and not issubclass(cls, Compound):
        listed.append(reference_on_host if cls.host_only and device != "cpu" else reference)
    return listed


@contextlib.contextmanager
def prefer_kernels(*names: str) -> Iterator[None]:
    """Ask the kernels with these names first, in all that any thread plans meanwhile."""
    _load_built_in("cpu")
    _load_built_in("gpu")
    listed = [reference, reference_on_host, *(k for kernels in _lists.values() for k in kernels)]
    known = {kernel.__name__ for kernel in listed}
    for name in names:
        check(name in known, f"there is no kernel {name!r}{suggestion(name, known)}")
    outer = process.options.preferred_kernels
    process.update(preferred_kernels=names)
    try:
        yield
    finally:
        process.update(preferred_kernels=outer)


def choose(op: Op, call: Call) -> Choice:
    """The first kernel that takes the call. If none does, the plan is None: run the definition."""
    if not op.is_pure:
        return _ask(op, call)
    return _choices.get((op, call)) or _choices.put((op, call), _ask(op, call))


def runner(op: Primitive, inputs: Sequence[Spec], call: Call) -> Callable[..., object]:
    """A function that runs another operator, so that a CPU kernel can build on that one's kernel.

    It takes the input buffers and the one output buffer, and allocates any workspace itself.
    """
    plan = choose(op, call._replace(inputs=tuple(inputs), outputs=(op.infer(*inputs),))).plan
    assert plan is not None
    size = plan.workspace_bytes
    return (lambda *buffers: plan.run(*buffers, np.empty(size, np.uint8))) if size else plan.run


def _ask(op: Op, call: Call) -> Choice:
    if not any(spec.size for spec in call.outputs):
        return Choice("nothing to do", Plan(lambda *buffers: None, capturable=True))
    preferred = call.options.preferred_kernels
    kernels = sorted(kernels_of(type(op), call.device), key=lambda k: k.__name__ not in preferred)
    has_empty = not all(spec.size for spec in (*call.inputs, *call.outputs) if spec != NUMBER)
    declined: list[tuple[str, str]] = []
    for kernel in kernels:
        try:
            require(not has_empty or kernel in (reference, reference_on_host), "an array is empty")
            return Choice(kernel.__name__, kernel(op, call), tuple(declined))
        except Decline as refusal:
            declined.append((kernel.__name__, str(refusal)))
            if refusal.warn:
                warn_once(f"{refusal}; falling back to another kernel")
    return Choice("its definition", None, tuple(declined))
