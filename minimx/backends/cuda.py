"""An NVIDIA GPU, through CuPy: memory, transfers and CUDA graphs.

All threads compute on the default stream, so their work is ordered with each other's and with
that of CuPy and PyTorch. Captures and large uploads use others.
"""

import collections
import contextlib
import ctypes
import functools
import gc
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..base.cache import clear_caches, spare_buffers
from ..base.errors import MXNetError, check
from ..base.forking import at_fork
from ..ir import Spec
from . import backlog
from .backlog import pending
from .device import Buffer, Device

INSTALL_HINT = 'install minimx with the extra for your CUDA version, "cu12" or "cu13"'
_MOST_STAGED_BYTES = 1 << 28
_LARGE_UPLOAD_BYTES = 1 << 20
_TIMED_RUNS = 3
_CAPTURE_INVALIDATED = 901
_CUDA_LIBRARIES = {"cuda", "cupy", "cupyx", "jax", "numba", "pycuda", "tensorflow", "torch"}

_is_started = _is_orphaned = False  # the second is set in a child that was forked after the start


class _Thread(threading.local):
    has_context = False


_thread = _Thread()


def _after_fork() -> None:
    global _is_orphaned
    _is_orphaned = _is_started


at_fork(after_in_child=_after_fork)


@functools.cache
def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise MXNetError(f"a GPU needs CuPy ({error}): {INSTALL_HINT}") from None
    return cupy


def device_count() -> int:
    """The number of GPUs. Raises, with the cause, if CuPy or the driver is missing."""
    global _is_started
    _check_not_forked()
    runtime = import_cupy().cuda.runtime
    try:
        count = int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        raise MXNetError(
            f"there is no usable GPU ({error}): install NVIDIA's driver, and {INSTALL_HINT}"
        ) from None
    _is_started = True
    return count


def _check_not_forked() -> None:
    if _is_orphaned:
        raise MXNetError(
            "a forked process cannot use the GPU once its parent has: compute on mx.cpu() here, "
            "or start the process with 'spawn'"
        )


def _has_foreign_thread() -> bool:
    """Whether another thread may be using CUDA: it runs code that has imported a CUDA library."""
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]
    frames = (frame for top in stacks.values() for frame, _ in traceback.walk_stack(top))
    modules = {frame.f_globals.get("__name__", ""): frame.f_globals for frame in frames}
    for name, members in modules.items():
        imported = [v.__name__ for v in list(members.values()) if type(v) is types.ModuleType]
        packages = {module.partition(".")[0] for module in (name, *imported)}
        if not packages.isdisjoint(_CUDA_LIBRARIES) and not name.startswith("minimx."):
            return True
    return False


def current_stream() -> int:
    return int(import_cupy().cuda.get_current_stream().ptr)


def load_library(name: str) -> ctypes.CDLL:
    """One of NVIDIA's libraries, from a wheel or from the system. Raises OSError if absent."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        found = load_nvidia_dynamic_lib(name)
    except (ImportError, RuntimeError) as error:
        raise OSError(str(error).partition("\n")[0]) from None
    return ctypes.CDLL(found.abs_path)


class CudaDevice(Device):
    kind = "gpu"
    alignment = 16
    captures = compiles_kernels = True
    least_compiled = 0
    launch_bytes = 4 << 20  # a microsecond or two, on any card
    channel_bytes = 16  # for tensor cores

    def __init__(self, name: str, index: int) -> None:
        super().__init__(name, index)
        count = device_count()
        check(0 <= index < count, f"there is no gpu({index}): this machine has {count}")
        self.xp = import_cupy()
        self._runtime = self.xp.cuda.runtime
        self._has_siblings = count > 1
        self._runtime.setDevice(index)
        self.multiprocessors: int = self.xp.cuda.Device(index).attributes["MultiProcessorCount"]
        self._lock, self.capture_lock = threading.RLock(), threading.RLock()
        self._staged: collections.deque[tuple[Any, Any, int]] = collections.deque()
        self._staged_bytes = 0
        self._error_codes: dict[tuple[type[MXNetError], str], int] = {}
        self._error = np.ndarray(1, np.int32, self.xp.cuda.alloc_pinned_memory(4))
        self._error[0] = 0

    def is_usable(self) -> bool:
        return not _is_orphaned

    def activate(self) -> None:
        # A new thread has no CUDA context, which cuDNN and cuBLAS take for granted.
        if self._has_siblings or _is_orphaned or not _thread.has_context:
            _check_not_forked()
            self._runtime.setDevice(self.index)
            _thread.has_context = True

    def empty(self, spec: Spec) -> Buffer:
        self.activate()
        for _ in range(2):
            try:
                return self.xp.ndarray(*spec)
            except (MemoryError, ValueError, OverflowError):
                clear_caches()  # which hold the frames that nothing is using
                gc.collect()
        free, total = self.memory_info()
        raise MXNetError(
            f"cannot allocate {spec} on {self}: it needs {spec.nbytes:,} bytes, "
            f"and {free:,} of {total:,} are free"
        )

    def memory_info(self) -> tuple[int, int]:
        free, total = self.run(self._runtime.memGetInfo)
        return free, total

    def reserve(self, size: int) -> None:
        with contextlib.suppress(MemoryError):
            self.run(self.xp.cuda.alloc, size)  # freed at once, so it stays in CuPy's pool

    def release_cached_memory(self) -> None:
        self.synchronize()
        with self.capture_lock:  # freeing waits for the whole device, which breaks a capture
            self.run(self.xp.get_default_memory_pool().free_all_blocks)

    def view(self, arena: Buffer, offset: int, spec: Spec) -> Buffer:
        return self.xp.ndarray(spec.shape, spec.dtype, arena.data + offset)

    def address(self, buffer: Buffer) -> int:
        return int(buffer.data.ptr)

    def write(self, target: Buffer, source: Buffer) -> None:
        size = target.nbytes
        if not size:
            return
        self.activate()
        if pending and backlog.must_wait([source], [target]):
            self._write_later(target, source)
        elif isinstance(source, np.ndarray):
            self._upload(target, source)
        elif (memory := source.data).device_id != self.index:
            self._upload(target, source.get())
        elif distance := abs(memory.ptr - target.data.ptr):
            if distance < size:  # memcpy must not overlap
                memory = self.copy(source).data
            target.data.copy_from_device_async(memory, size)

    def _upload(self, target: Buffer, source: Buffer) -> None:
        """Copy from the host without waiting for earlier kernels. The source is free on return.

        A small array goes through pinned memory, and a large one over a stream of its own.
        """
        size = target.nbytes
        if size < _LARGE_UPLOAD_BYTES:
            pinned = self.xp.cuda.alloc_pinned_memory(size)
            np.copyto(np.ndarray(target.shape, target.dtype, pinned), source)
            target.data.copy_from_host_async(pinned.ptr, size)
            self.keep_until_read(pinned, size)
            return
        source = np.ascontiguousarray(np.broadcast_to(source, target.shape), target.dtype)
        compute, landing = self.xp.cuda.get_current_stream(), target
        if size > 4 * _MOST_STAGED_BYTES:
            compute.synchronize()
        with self._transfer_stream as transfer:
            if not compute.done:  # those kernels may still use the target's memory
                landing = self.empty(Spec(target.shape, target.dtype))
            landing.data.copy_from_host_async(source.ctypes.data, size, transfer)
            transfer.synchronize()
        if landing is not target:
            target.data.copy_from_device_async(landing.data, size)
            self.keep_until_read(landing, size)

    @functools.cached_property
    def _transfer_stream(self) -> Any:
        return self.xp.cuda.Stream(non_blocking=True)

    def keep_until_read(self, memory: object, size: int) -> Any:
        """Keep an asynchronous copy's memory alive, and return the event that marks the copy's end.

        If too much is being kept, this waits for the oldest copies.
        """
        read = self.xp.cuda.Event(block=size >= _LARGE_UPLOAD_BYTES, disable_timing=True)
        read.record()
        with self._lock:
            staged = self._staged
            staged.append((read, memory, size))
            self._staged_bytes += size
            while len(staged) > 64 or (self._staged_bytes > _MOST_STAGED_BYTES and len(staged) > 2):
                oldest = staged.popleft()
                oldest[0].synchronize()
                self._staged_bytes -= oldest[2]
        return read

    def page_lock(self, memory: Any) -> Callable[[], None]:
        address, portable = memory.ctypes.data, 1
        try:
            self.run(self._runtime.hostRegister, address, memory.nbytes, portable)
        except self._runtime.CUDARuntimeError:  # the driver will stage it, which is only slower
            return lambda: None
        return lambda: self.run(self._runtime.hostUnregister, address)

    @functools.cached_property
    def _capture_stream(self) -> Any:
        return self.xp.cuda.Stream(non_blocking=True)

    def is_on_own_stream(self) -> bool:
        self.activate()
        return not self.xp.cuda.get_current_stream().ptr

    def may_capture(self) -> bool:
        """Not beside other CUDA code: during a capture, no thread may wait for the whole device."""
        return not (pending or _has_foreign_thread())

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        self.activate()
        if not self.may_capture():
            return work
        with self.capture_lock:
            outer, stream = self.xp.cuda.get_current_stream(), self._capture_stream
            stream.use()
            try:
                stream.begin_capture(self._runtime.streamCaptureModeRelaxed)
                try:
                    work()
                finally:
                    graph = stream.end_capture()
            except self._runtime.CUDARuntimeError as error:
                if error.status != _CAPTURE_INVALIDATED:  # by a thread that we could not see
                    raise
                return work
            finally:
                outer.use()

        def replay() -> None:
            self.activate()
            graph.launch()

        return replay

    @functools.cached_property
    def _side_stream(self) -> Any:
        return self.xp.cuda.Stream(non_blocking=True)

    def fork(self, work: Callable[[], object]) -> Callable[[], None]:
        main, side = self.xp.cuda.get_current_stream(), self._side_stream
        side.wait_event(main.record())
        side.use()
        try:
            work()
        finally:
            main.use()
        return functools.partial(main.wait_event, side.record())

    def time(self, work: Callable[[], object]) -> float:
        """Timed as a CUDA graph, since a launch from Python takes longer than many a kernel."""

        def repeated() -> None:
            for _ in range(_TIMED_RUNS):
                work()

        work()
        replay, events = self.capture(repeated), [self.xp.cuda.Event() for _ in range(3)]
        for event in events:
            replay()
            event.record()
        events[-1].synchronize()
        return (
            float(min(map(self.xp.cuda.get_elapsed_time, events, events[1:]))) / _TIMED_RUNS / 1e3
        )

    @functools.cached_property
    def _pause(self) -> Any:
        """A kernel that only keeps the GPU busy for a moment."""
        code = "for (long long start = clock64(); clock64() - start < 400000;) {}"
        return self.xp.RawKernel(f'extern "C" __global__ void pause() {{ {code} }}', "pause")

    def stopwatch(self, work: Callable[[], object]) -> Callable[[], float]:
        start, stop = self.xp.cuda.Event(), self.xp.cuda.Event()
        self._pause((1,), (1,), ())  # the host gets ahead meanwhile, so its time does not count
        start.record()
        work()
        stop.record()

        def seconds() -> float:
            stop.synchronize()
            return float(self.xp.cuda.get_elapsed_time(start, stop)) / 1e3

        return seconds

    def memory_in_use(self) -> int:
        spare_buffers.clear()
        return int(self.run(self.xp.get_default_memory_pool().used_bytes))

    def synchronize(self) -> None:
        self.activate()
        with self._lock:
            staged, self._staged, self._staged_bytes = self._staged, collections.deque(), 0
        with self._compute_stream() as stream:
            stream.synchronize()
        staged.clear()
        self._raise_deferred_error()

    @contextlib.contextmanager
    def _compute_stream(self) -> Iterator[Any]:
        """Enter the default stream, ordered after any stream that the script has made current."""
        current, default = self.xp.cuda.get_current_stream(), self.xp.cuda.Stream.null
        if current.ptr:
            default.wait_event(current.record())
        with default:
            yield default

    def read(self, buffer: Buffer) -> Buffer:
        backlog.settle(buffer)  # first, since that work may be another GPU's
        self.activate()
        with self._compute_stream():
            contents = buffer.get()
        self._raise_deferred_error()
        return contents

    def read_later(self, buffer: Buffer) -> Callable[[bool], Any]:
        backlog.settle(buffer)
        self.activate()
        pinned = self.xp.cuda.alloc_pinned_memory(buffer.nbytes)
        buffer.data.copy_to_host_async(pinned.ptr, buffer.nbytes)
        copied = self.keep_until_read(pinned, buffer.nbytes)

        def contents(wait: bool) -> Any:
            if wait:
                copied.synchronize()
            return np.ndarray(buffer.shape, buffer.dtype, pinned) if copied.done else None

        return contents

    def export(self, buffer: Buffer, options: dict[str, Any]) -> Any:
        backlog.settle(buffer, to_write=True)
        self.activate()
        with self._compute_stream():  # CuPy makes the consumer's stream wait for the current one
            return buffer.__dlpack__(**options)

    def deferred_error(self, message: str, kind: type[MXNetError] = MXNetError) -> tuple[int, int]:
        """How a kernel raises: it writes the returned code to the returned address.

        The next wait for the device finds the code there, and raises this error.
        """
        with self._lock:
            code = self._error_codes.setdefault((kind, message), len(self._error_codes) + 1)
        return self._error.ctypes.data, code

    def _raise_deferred_error(self) -> None:
        if code := int(self._error[0]):
            self._error[0] = 0
            kind, message = list(self._error_codes)[code - 1]
            raise kind(f"{message} (in earlier work on {self})")
