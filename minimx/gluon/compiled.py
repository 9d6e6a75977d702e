"""`mx.compile`: ordinary NDArray code, traced once for each signature and run as a graph."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import Device
from ..base.cache import Cache
from ..base.errors import ArgumentTypeError, MXNetError, check, warn_once
from ..base.faces import in_face
from ..base.modes import mode_scope, modes
from ..context import current_context
from ..execution.frame import Frame
from ..files.access import Path
from ..files.saves import repeatable
from ..imperative.block_call import FramePool, RecentPools
from ..imperative.traced import Passes, TracedFunction
from ..imperative.tracing import Tracer, lower
from ..ir import Value
from ..ndarray import NDArray
from ..ops.core.kernels import Target
from ..ops.core.options import process, using_options
from .base import Block
from .exporting import export_trace
from .guards import Guard, Reach, broken
from .parameter import settling

_KEPT_SIGNATURES, _MANY_CHANGES = 128, 8


def _flatten(nested: Any, arrays: list[NDArray], others: list[Any]) -> Any:
    """The structure of nested lists, tuples and dicts, with all that is no array as it is.

    In the place of an array it has whether that is one of `mx.np`.
    """
    if isinstance(nested, NDArray):
        arrays.append(nested)
        return nested.is_numpy
    if isinstance(nested, list | tuple):
        return type(nested), None, *[_flatten(item, arrays, others) for item in nested]
    if isinstance(nested, dict):
        items = [_flatten(item, arrays, others) for item in nested.values()]
        return type(nested), tuple(nested), *items
    others.append(nested)
    return None, type(nested), nested  # 1, 1.0 and True are equal


def _rebuild(structure: Any, arrays: Iterator[NDArray]) -> Any:
    if isinstance(structure, bool):
        return in_face(next(arrays), structure)
    kind, keys, *parts = structure
    if kind is None:
        return parts[0]
    items = [_rebuild(part, arrays) for part in parts]
    return kind(zip(keys, items)) if keys is not None else getattr(kind, "_make", kind)(items)


class _Recording(NamedTuple):
    tracer: Tracer
    arguments: list[Value]
    outputs: list[Value]
    structure: Hashable  # of the result
    devices: set[Device]  # of the outputs


class _Trace:
    """One signature's graph. Its inputs are the arguments, and then the captured arrays."""

    def __init__(self, recording: _Recording, guards: list[Guard], title: str) -> None:
        tracer, arguments, outputs, self.structure, devices = recording
        self.guards, self.title, written = guards, title, tracer.written
        steps = tracer.live_steps([*outputs, *written.values()])
        read = {*outputs, *written, *written.values(), *(x for step in steps for x in step.inputs)}
        inputs = [value for value in tracer.arrays if value in read or value in arguments]
        lasting = [tracer.arrays[value].device for value in inputs if value in tracer.memories]
        devices = {device.home for device in (*devices, *lasting)}
        check(
            len(devices) == 1,
            f"{title} must compute on one device, not on {' and '.join(sorted(map(str, devices)))}"
            if devices
            else f"{title} neither takes nor gives an array",
        )
        target = Target(devices.pop(), process.update())
        self.captured = [_on(tracer.arrays[v], target.device) for v in inputs[len(arguments) :]]
        self._written = [inputs.index(value) for value in written]
        sources = tracer.sources(list(written.values())) if tracer.records else set()
        self._sources = [at for at, value in enumerate(inputs) if value in sources]
        constants, is_forward = range(len(arguments), len(inputs)), modes.training

        def trace() -> TracedFunction:
            with using_options(target.options):
                graph = lower(steps, inputs, outputs, written)
            return TracedFunction(graph, target, title, Passes.ALL, constants, is_forward)

        self.pool, self._gives_arrays = FramePool(trace, len(arguments)), bool(outputs)
        tracer.arrays.clear()  # the first batch need not stay

    def __call__(self, arguments: Sequence[NDArray]) -> Any:
        inputs = [*arguments, *self.captured]
        if self._written:
            self._check_writes(inputs)
        if self._gives_arrays:
            return _rebuild(self.structure, iter(self.pool(inputs, NDArray)))
        with mode_scope(recording=False):
            return _rebuild(self.structure, iter(self.pool(inputs, NDArray)))

    def _check_writes(self, inputs: Sequence[NDArray]) -> None:
        """A graph takes its inputs to be apart, and only its results go on the tape."""
        counts = collections.Counter([array.storage for array in inputs])
        if any(counts[inputs[at].storage] > 1 for at in self._written):
            raise MXNetError(
                f"{self.title} writes to an array that shares memory with another that it uses: "
                "take the views inside it, or pass a copy"
            )
        if any(inputs[at].origin for at in self._sources):
            raise MXNetError(
                f"{self.title} writes what autograd is tracking to an array from outside it: "
                "return that, or write its detach()"
            )


def _on(array: Any, device: Device) -> NDArray:
    """A constant may have been made on the CPU, and moved."""
    moved: NDArray = array if array.device.home is device else array.detach()._moved(device)
    return moved


class Compiled:
    """A compiled function. As a method, it is compiled for each instance."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__, self.__doc__ = function, function.__doc__
        self.__name__: str = getattr(function, "__name__", type(function).__name__)
        self._traces: Cache[_Trace] = Cache(f"the graphs of {self.__name__}", _KEPT_SIGNATURES)
        self._recent, self._changes = RecentPools(), 0
        self._latest: Any = None  # signature

    def __get__(self, instance: Any, owner: type) -> Compiled:
        if instance is None:
            return self
        own = vars(instance).setdefault("_compiled_methods", _Methods())
        if self not in own:
            own[self] = Compiled(self.__wrapped__.__get__(instance))
        found: Compiled = own[self]
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.__wrapped__,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if modes.tracer or process.options.anomalies:
            return self.__wrapped__(*args, **kwargs)
        arrays: list[NDArray] = []
        others: list[Any] = []
        structure = _flatten((args, kwargs), arrays, others)
        signature = structure, *[(array.spec, array.device) for array in arrays]
        flags = modes.training, modes.recording, modes.np_shape, modes.np_array
        key = signature, flags, current_context()
        try:
            trace = self._traces.get((process.options, key))
        except TypeError as error:
            raise ArgumentTypeError(
                f"{self.__name__} takes NDArrays, and values that can be hashed ({error})"
            ) from None
        if trace and (changed := broken(trace.guards)):
            self._forget(changed[0].name)
            trace = None
        if trace is None:
            with settling:
                trace = self._trace(structure, arrays, others)
            self._traces.put((process.options, key), trace)
        self._recent.turn_to(trace.pool)
        self._latest = signature
        return trace(arrays)

    def _forget(self, name: str) -> None:
        self._traces.clear()
        self._recent, self._changes = RecentPools(), self._changes + 1
        if self._changes == _MANY_CHANGES:
            warn_once(
                f"{self.__name__} is traced again whenever {name} changes: "
                "keep that in an NDArray, and change it in place"
            )

    def _record(self, structure: Any, arrays: Sequence[NDArray]) -> _Recording:
        tracer = Tracer()
        args, kwargs = _rebuild(structure, iter(list(map(tracer.argument, arrays))))
        arguments = list(tracer.arrays)
        results: list[NDArray] = []
        others: list[Any] = []
        with mode_scope(tracer=tracer):
            result = _flatten(self.__wrapped__(*args, **kwargs), results, others)
            outputs = list(map(tracer.read, results))
        for other in others:
            check(
                isinstance(other, int | float | str | np.generic | None),
                f"{self.__name__} must return NDArrays, or lists, tuples and dicts of them, "
                f"not a {type(other).__name__}",
            )
        return _Recording(tracer, arguments, outputs, result, {y.device for y in results})

    def _trace(self, structure: Any, arrays: Sequence[NDArray], others: list[Any]) -> _Trace:
        reach, title = Reach([self.__wrapped__, *others]), self.__name__
        recording = self._record(structure, arrays)
        tracer = recording.tracer
        check(
            not broken(reach.generators),
            f"{title} draws random numbers on the host, which would be the same in every call: "
            "draw with mx.nd.random, or pass them in an NDArray",
        )
        # What it changes itself, such as a count of its calls, is no reason to trace it again.
        changed, captured = broken(reach.guards), set(map(id, tracer.arrays.values()))
        for guard in changed:
            old = guard.value if type(guard.value) is tuple else (guard.value,)
            new = guard.read() if type(guard.value) is tuple else ()
            check(
                captured.isdisjoint(set(map(id, old)).difference(map(id, new))),
                f"{title} puts another array in the place of {guard.name}, which only its first "
                "call would do: write in place with [:], or return the new array",
            )
        guards = [guard for guard in reach.guards if not any(guard is it for it in changed)]
        params = filter(None, (a.parameter() for a in tracer.arrays.values()))
        sources = (source for source in tracer.host_sources if isinstance(source, np.ndarray))
        guards += Reach(params).guards + [Guard.of("a NumPy array", it.tobytes) for it in sources]
        return _Trace(recording, guards, title)

    def _frames(self) -> dict[str, Frame]:
        pool = self._recent.latest
        check(pool, f"call {self.__name__} on a batch first")
        return pool.frames() if pool else {}

    @repeatable
    def export(self, path: Path, epoch: int = 0) -> tuple[str, str]:
        """Save what it computes in inference, on the shapes of its latest call, as a checkpoint."""
        check(self._latest, f"call {self.__name__} on a batch first")
        structure, *inputs = self._latest
        arrays = [NDArray(None, spec, device, None) for spec, device in inputs]  # type: ignore[arg-type]
        with mode_scope(recording=False, training=False):
            tracer, arguments, outputs, *_ = self._record(structure, arrays)
        return export_trace(tracer, arguments, outputs, path, epoch)


class _Methods(dict[Compiled, Compiled]):
    """An instance's compiled methods. A copy of the instance compiles its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


class CompiledBlock(Block):
    """It has the children, the parameters and the attributes of the block, so files fit both."""

    def __init__(self, block: Block) -> None:
        shared = (
            "_prefix",
            "_name",
            "_empty_prefix",
            "_params",
            "_reg_params",
            "_children",
            "_counts",
        )
        vars(self).update({name: vars(block)[name] for name in shared})
        vars(self).update(_forward_hooks={}, _forward_pre_hooks={})
        vars(self).update(__wrapped__=block, _compiled=Compiled(block))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r})"

    def collect_params(self, select: str | None = None) -> Any:
        return self.__wrapped__.collect_params(select)

    def cast(self, dtype: Any) -> None:
        self.__wrapped__.cast(dtype)

    def summary(self, *inputs: Any) -> None:
        self.__wrapped__.summary(*inputs)

    def forward(self, *args: Any) -> Any:
        return self._compiled(*args)

    def _frames(self) -> dict[str, Frame]:
        return self._compiled._frames()  # type: ignore[no-any-return]

    def export(self, path: Path, epoch: int = 0) -> tuple[str, str]:
        """Save a checkpoint, which SymbolBlock and Module load. Returns the two files' names."""
        return self._compiled.export(path, epoch)  # type: ignore[no-any-return]


def compile_target(target: Callable[..., Any]) -> Compiled | CompiledBlock:
    if not callable(target) or inspect.isclass(target):
        raise ArgumentTypeError(f"mx.compile takes a function or a block, not {target!r:.60}")
    return CompiledBlock(target) if isinstance(target, Block) else Compiled(target)
