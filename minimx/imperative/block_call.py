"""Calling a hybridized block: a function whose last inputs, its parameters, stay the same."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..backends import Buffer, Device
from ..base.cache import Cache
from ..base.modes import modes
from ..execution.frame import Frame
from ..ir import Spec
from .array import Array, Storage
from .bound import BoundDerivative, BoundGraph
from .tape import Gradients, Origin
from .traced import CallEntry, TracedFunction, kinds_of

A = TypeVar("A", bound=Array)

KEPT_FRAMES, _KEPT_BYTES = 8, 1 << 30  # beyond three signatures' frames, no more than these
_MOST_RESERVED = 1 << 28  # bytes


class FramePool:
    """The bound graphs of one signature. `given` counts the inputs before the parameters.

    A call borrows one: the given inputs are copied in, and the results are copied out. A recorded
    call keeps it until backward, so a second call meanwhile binds another.
    """

    def __init__(self, trace: Callable[[], TracedFunction], given: int) -> None:
        self._trace, self._function, self.given = trace, trace(), given
        graph, self.device = self._function.graph, self._function.device
        self._writes_given = any(index < given for index, _ in graph.updates)
        self._is_pure = all(node.op.is_pure for node in graph.nodes)
        self._output_specs = [value.spec for value in graph.outputs]
        self.calls = 0
        # As caches, they give up their memory when the device runs out of it.
        self._idle: Cache[list[Any]] = Cache("a block's frames", 16)
        self._scratch: Cache[Buffer] = Cache("a block's scratch memory", 16)
        self.scratch_lock = threading.RLock()
        self._latest: Callable[[], Any] = lambda: None

    def drop_frames(self) -> None:
        self._idle.clear()
        self._scratch.clear()

    @property
    def nbytes(self) -> int:
        return sum(bound.arena_bytes for idle in list(self._idle.values()) for bound in idle)

    def scratch(self, spec: Spec) -> Buffer:
        """An arena for backward graphs. They run in turn, so an unrolled cell's calls share one."""
        found = self._scratch.get(spec)
        return self._scratch.put(spec, self.device.empty(spec)) if found is None else found

    @functools.cached_property
    def without_passes(self) -> TracedFunction:
        function = self._own_function()
        return TracedFunction(function.graph, function.target, function.title, is_forward=True)

    def _own_function(self) -> TracedFunction:
        """The function for one more frame: traced again if it has state, as a CustomOp does."""
        return self._function if self._is_pure else self._trace()

    def __call__(self, inputs: Sequence[Array], wrap: type[A]) -> list[A]:
        self.calls += 1
        if self._writes_given:  # a frame would write to its copy
            return self._own_function()(inputs, wrap)
        wanted = tuple([array.origin is not None for array in inputs]) if modes.recording else ()
        wanted = wanted if any(wanted) else ()
        versions = [array.storage.version for array in inputs] if wanted else []
        bound, idle = self._borrow(wanted, inputs, wrap)
        forward = bound.forward if wanted else bound
        device, frame = self.device, forward.frame
        for index in range(self.given):
            device.write(frame.inputs[index], inputs[index].buffer)
        forward.run()  # the entry watches the saved arrays
        outputs = [wrap(device.empty(spec), spec, device, Storage()) for spec in self._output_specs]
        for output, buffer in zip(outputs, frame.outputs):
            device.write(output.buffer, buffer)
        if wanted:
            _BlockEntry(self, bound, idle, inputs, outputs, versions)
        else:
            idle.append(bound)
        return outputs

    def _borrow(
        self, wanted: tuple[bool, ...], inputs: Sequence[Array], wrap: type[Array]
    ) -> tuple[Any, list[Any]]:
        """An idle bound graph or a new one, and the list to return it to.

        It is a BoundDerivative if any gradient is `wanted`, and else a BoundGraph.
        """
        idle = self._idle.get(wanted)
        if idle is None:
            idle = self._idle.put(wanted, [])
        try:
            bound = idle.pop()
        except IndexError:
            function, arrays = self._own_function(), [*[None] * self.given, *inputs[self.given :]]
            if wanted:
                bound = _Borrowed(function.differentiated(wanted), arrays, (), wrap)
            else:
                bound = BoundGraph(function, arrays, (), wrap)
        self._latest = weakref.ref(bound)
        return bound, idle

    def frames(self) -> dict[str, Frame]:
        """The frames of the latest call, for `explain`."""
        graph = self._function.graph
        unbound = [None] * (len(graph.inputs) - graph.draws)
        return (self._latest() or BoundGraph(self._function, unbound, (), Array)).frames()


class RecentPools:
    """Bounds a function's memory: only the signatures that were called last keep their frames."""

    def __init__(self) -> None:
        self.framed: list[FramePool] = []
        self.latest: FramePool | None = None
        self._has_reserved = False

    def turn_to(self, pool: FramePool) -> None:
        """Note a call of this signature, and drop older ones' frames beyond the limits."""
        if pool is self.latest:
            return
        framed = [other for other in self.framed if other is not pool]
        if framed and framed[-1].calls <= 1:  # a shape that is seen just once keeps no frame
            framed.pop().drop_frames()
        while len(framed) >= KEPT_FRAMES or sum(old.nbytes for old in framed[:-2]) > _KEPT_BYTES:
            self._reserve(pool.device, framed)
            framed.pop(0).drop_frames()
        self.framed, self.latest = [*framed, pool], pool

    def _reserve(self, device: Device, framed: Sequence[FramePool]) -> None:
        """Frames of changing sizes fragment the device's memory, unless cut from one block."""
        if not self._has_reserved:
            self._has_reserved = True
            device.reserve(min(2 * sum(pool.nbytes for pool in framed), _MOST_RESERVED))


class _Borrowed(BoundDerivative):
    """The BoundDerivative that a recorded call holds until its backward pass."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._upstream_seeds: dict[int, Array] = {}

    def upstream_seed(
        self, index: int, source: Origin | None, target: Array | None
    ) -> Array | None:
        """Where to write an input's gradient so that the block before needs no copy, or None.

        In `loss(net(x))`, the loss writes straight to the seed of the network's backward graph.
        Each new target needs a new frame, so only the first block to feed this input is served.
        """
        if target is None or source is None or not isinstance(source[0], _BlockEntry):
            return None
        return target if self._upstream_seeds.setdefault(index, target) is target else None


class _BlockEntry(CallEntry):
    """A block's call on the tape. It returns its bound graph after backward, or when dropped."""

    def __init__(
        self,
        pool: FramePool,
        bound: _Borrowed,
        idle: list[Any],
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        versions: Sequence[int],
    ) -> None:
        self._bound: _Borrowed | None = bound
        self._pool, self._idle = pool, idle
        saved = bound.forward.outputs[len(outputs) :]
        super().__init__(bound.parts, inputs, outputs, versions, saved)

    def target(self, index: int) -> Array | None:
        return self._bound.seed(index) if self._bound else None

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        return self._replay(seeds, targets, is_last=False)

    def last_backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        return self._replay(seeds, targets, is_last=True)

    def _replay(self, seeds: Gradients, targets: Gradients, is_last: bool) -> Gradients:
        kinds, bound, pool = kinds_of(seeds), self._bound, self._pool
        _, positions = self.parts.backward(kinds)
        if modes.recording or not positions:  # a gradient that is itself differentiated
            return super().backward(seeds, targets)
        assert bound is not None
        grad_targets = {}
        for index in positions:
            target = targets[index]  # a parameter's stays the same array
            if index < pool.given:
                target = bound.upstream_seed(index, self.sources[index], target)
            if target is not None:
                grad_targets[index] = target
        for index, seed in enumerate(seeds):
            if seed is not None:
                bound.fill_seed(index, seed)
        graph = bound.backward(kinds, grad_targets, (), is_last, pool.scratch)
        with pool.scratch_lock:
            graph.run()
            if len(grad_targets) < len(positions):
                for index, own in zip(positions, graph.outputs):
                    if index not in grad_targets:
                        grad_targets[index] = self.wrap.own(own.device.copy(own.buffer), own.device)
        return list(map(grad_targets.get, range(len(self.sources))))

    def release(self) -> None:
        super().release()
        self.__del__()

    def __del__(self) -> None:
        bound, self._bound = self._bound, None
        if bound is not None:
            self._idle.append(bound)
