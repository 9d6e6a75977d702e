"""The CPU, whose interface every device shares."""

import contextvars
import ctypes
import functools
import mmap
import secrets
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..base.cache import unique
from ..base.errors import MXNetError
from ..ir import Spec
from . import backlog
from .backlog import pending

Buffer: TypeAlias = Any  # a C-contiguous array: NumPy's on the CPU, CuPy's on a GPU

_CACHE_LINE, _WORTH_ALIGNING = 64, 1 << 16  # bytes


class _ErrorState:
    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)


# `quiet_context().run(function, ...)` makes overflow and NaN results, not warnings. NumPy 2 keeps
# that in a context variable, and a ready context is entered ten times as fast as `np.errstate`.
quiet_context: Callable[[], Any] = _ErrorState
if np.lib.NumpyVersion(np.__version__) >= "2.0.0":
    _quiet = contextvars.Context()
    _quiet.run(np.seterr, all="ignore")
    quiet_context = _quiet.copy


class Device:
    """Where buffers live and kernels run. Work is done in the order in which it is given."""

    kind = "cpu"  # which list of kernels applies
    alignment = 1  # of every buffer that a kernel is given, in bytes
    captures = False  # whether work can be recorded once and replayed
    # What the passes ask:
    compiles_kernels = False  # always, and for any function; a CPU needs llvmlite and a formula
    least_compiled = 1 << 16  # elements; for fewer, compiling takes longer than it ever saves
    launch_bytes = 1 << 16  # a launch's cost: the bytes that could be moved in its time
    channel_bytes = 0  # the multiple that convolutions want their channels padded to
    xp: Any = np
    first_seed = secrets.randbits(63)  # what a generator starts from until it is seeded

    def __init__(self, name: str, index: int) -> None:
        self.name, self.index = name, index
        self.home = self  # cpu_pinned and cpu_shared have the CPU here, and mix with its arrays

    def __str__(self) -> str:
        return f"{self.name}({self.index})"

    def is_usable(self) -> bool:
        """Whether this process can use it. A forked child cannot use its parent's GPU."""
        return True

    def activate(self) -> None:
        """Make this the device on which this thread's libraries work."""

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that computes on this device."""
        self.activate()
        return quiet_context().run(function, *arguments)

    def empty(self, spec: Spec) -> Buffer:
        return self.on_host(spec, np.empty)

    def on_host(self, spec: Spec, allocate: Callable[..., Buffer]) -> Buffer:
        """A buffer from `np.empty` or `np.zeros`."""
        try:
            if (size := spec.nbytes) < _WORTH_ALIGNING:
                return allocate(spec[0], spec[1])
            # NumPy aligns to 16 bytes, which would have every AVX-512 vector span two cache lines.
            memory = allocate(size + _CACHE_LINE, np.uint8)
            return np.ndarray(*spec, memory, -host_address(memory) % _CACHE_LINE)
        except (MemoryError, ValueError) as error:
            raise MXNetError(f"cannot allocate {spec} on {self}: {error}") from None

    def allocator(self, spec: Spec) -> Callable[[], Buffer]:
        """A function that returns a new buffer of this spec, with less overhead than `empty`."""
        is_small = self.xp is np and spec.nbytes < _WORTH_ALIGNING
        return (
            functools.partial(np.empty, *spec) if is_small else functools.partial(self.empty, spec)
        )

    def view(self, arena: Buffer, offset: int, spec: Spec) -> Buffer:
        """A buffer inside another one, `offset` bytes from its start."""
        return np.ndarray(spec.shape, spec.dtype, arena, offset)

    def address(self, buffer: Buffer) -> int:
        return host_address(buffer)

    def write(self, target: Buffer, source: Buffer) -> None:
        """Copy into one of this device's buffers from one of the same spec, on any device."""
        if pending and backlog.must_wait([source], [target]):
            self._write_later(target, source)
        else:
            np.copyto(target, to_host(source))

    def _write_later(self, target: Buffer, source: Buffer) -> None:
        if isinstance(source, np.ndarray) and not backlog.must_wait([source]):
            source = source.copy()  # it may be the script's own array, which is free to change
        backlog.submit(functools.partial(self.write, target, source), [source], [target])

    def copy(self, source: Buffer) -> Buffer:
        """A new buffer here with the contents of a buffer from anywhere."""
        target = self.empty(Spec(source.shape, source.dtype))
        self.write(target, source)
        return target

    def page_lock(self, memory: Any) -> Callable[[], None]:
        """Let this device read an array of the host directly. Returns the call that undoes it."""
        return lambda: None

    def read(self, buffer: Buffer) -> Buffer:
        """A copy on the host, after all the work given so far."""
        return np.array(to_host(buffer))

    def read_later(self, buffer: Buffer) -> Callable[[bool], Any]:
        """Start a copy to the host, and return a function of `wait` that gives the copy.

        Without `wait`, that function returns None while the copy is under way.
        """
        contents = self.read(buffer)
        return lambda wait: contents

    def export(self, buffer: Buffer, options: dict[str, Any]) -> Any:
        """A DLPack capsule, for the options of `__dlpack__`."""
        backlog.settle(buffer, to_write=True)
        return buffer.__dlpack__(**options)

    def is_on_own_stream(self) -> bool:
        """Activate the device, and say whether the current stream is the default one."""
        return True

    def may_capture(self) -> bool:
        """Whether a CUDA graph can be captured now."""
        return self.captures

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record work as a CUDA graph and return its replay, or else return `work` itself."""
        return work

    def fork(self, work: Callable[[], object]) -> Callable[[], None]:
        """Within a capture, let work run beside what follows. Returns the call that awaits it."""
        work()
        return lambda: None

    def time(self, work: Callable[[], object]) -> float:
        """The seconds that the device takes for work, which it may do several times."""
        return self.stopwatch(work)()

    def stopwatch(self, work: Callable[[], object]) -> Callable[[], float]:
        """Do work once, and return a function that gives the seconds it took on the device."""
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        return lambda: seconds

    def memory_info(self) -> tuple[int, int]:
        """The free and the total bytes of a device that has memory of its own."""
        raise NotImplementedError

    def memory_in_use(self) -> int:
        """In bytes; for the CPU, all that the process has resident, where the system tells."""
        try:
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * mmap.PAGESIZE
        except OSError:
            return 0

    def synchronize(self) -> None:
        """Wait for the work given so far."""

    def reserve(self, size: int) -> None:
        """Keep a block of so many bytes ready for later buffers, if there is room for it."""

    def release_cached_memory(self) -> None:
        """Give up the memory that is only kept for reuse."""

    @property
    @unique
    def generator(self) -> Buffer:
        """The device's random state: its seed, and the number of draws made so far."""
        return self.copy(self._generator_state(Device.first_seed))

    def seed(self, seed: int, distinct: bool = True) -> None:
        """Restart the random numbers. With `distinct`, devices differ even if seeded alike."""
        self.write(self.generator, self._generator_state(seed, distinct))

    def _generator_state(self, seed: int, distinct: bool = True) -> Buffer:
        return np.array([(seed + distinct * (self.index << 48)) % 2**63, 0], np.int64)


def to_host(buffer: Buffer) -> Buffer:
    """A NumPy array with the buffer's contents: the buffer itself, if it is one."""
    backlog.settle(buffer)
    return buffer.get() if hasattr(buffer, "get") else buffer


def host_address(array: Buffer) -> int:
    """NumPy's PyArray_DATA, which is ten times as quick as `array.ctypes.data`."""
    return _word_at(id(array) + object.__basicsize__).value


_word_at = ctypes.c_size_t.from_address
