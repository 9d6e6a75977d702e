"""CUDA C++ kernels, compiled when first launched and kept on disk in CuPy's folder."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from ..base.errors import MXNetError
from ..files.access import atomic_writer
from . import driver
from .cuda import import_cupy


class CudaKernel:
    """One `__global__` function. Making it needs no GPU, so neither does planning."""

    def __init__(self, source: str, name: str, exact: bool = False) -> None:
        self.source, self.name = source, name
        self.options = "--std=c++17", "-default-device", f"--fmad={str(not exact).lower()}"
        self._loaded: dict[int, Any] = {}  # by device
        self._code: dict[str, tuple[bytes, bytes]] = {}  # by architecture
        _planned.append(self)

    def _load(self) -> Any:
        # Not CuPy's RawModule, which flushes subnormal numbers to zero whatever it is told.
        cupy = import_cupy()
        architecture = f"sm_{driver.capability()}"
        if architecture not in self._code:
            _compile_planned(architecture)
        symbol, code = self.machine_code(architecture)
        module = cupy.cuda.function.Module()
        module.load(code)
        return module.get_function(symbol.decode())

    def machine_code(self, architecture: str) -> tuple[bytes, bytes]:
        """The result of `compile`, cached in memory and on disk."""
        if architecture in self._code:
            return self._code[architecture]
        from pathlib import Path

        version = import_cupy().cuda.nvrtc.getVersion()
        key = repr((self.source, self.name, self.options, architecture, version))
        folder = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
        path = Path(folder, f"minimx-{hashlib.sha256(key.encode()).hexdigest()}")
        if path.exists():
            symbol, _, code = path.read_bytes().partition(b"\n")
        else:
            symbol, code = self.compile(architecture)
            with contextlib.suppress(OSError, MXNetError):  # the cache only saves time
                os.makedirs(folder, exist_ok=True)
                with atomic_writer(path) as file:
                    file.write(symbol + b"\n" + code)
        return self._code.setdefault(architecture, (symbol, code))

    def launch(
        self,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        arguments: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Arguments are buffers and NumPy scalars; a structured scalar is a struct by value."""
        self._function()(
            grid if isinstance(grid, tuple) else (grid,),
            block if isinstance(block, tuple) else (block,),
            tuple(arguments),
            shared_mem=shared_bytes,
        )

    def launcher(self, blocks: int, threads: int) -> Callable[..., None]:
        """A faster `launch`, for a kernel that runs `griddepcontrol.wait`: see driver.py."""
        return driver.launcher(lambda: self._function().ptr, blocks, threads)

    def _function(self) -> Any:
        device = import_cupy().cuda.runtime.getDevice()
        if device not in self._loaded:
            # Of two threads' copies the first stays, since launchers hold its bare address.
            self._loaded.setdefault(device, self._load())
        return self._loaded[device]

    def compile(self, architecture: str) -> tuple[bytes, bytes]:
        """Its symbol and machine code for a GPU such as "sm_90". It needs NVRTC, but no GPU."""
        nvrtc = import_cupy().cuda.nvrtc
        program = nvrtc.createProgram(self.source, "kernel.cu", [], [])
        try:
            nvrtc.addNameExpression(program, self.name)
            nvrtc.compileProgram(
                program, [*self.options, f"-arch={architecture}", *_include_options(self.source)]
            )
            symbol = nvrtc.getLoweredName(program, self.name).encode()
            return symbol, bytes(nvrtc.getCUBIN(program)) + b"\0"  # CuPy drops the last byte
        except nvrtc.NVRTCError:
            raise RuntimeError(f"{self.name}: {nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)


_planned: list[CudaKernel] = []  # since kernels were last compiled


def _compile_planned(architecture: str) -> None:
    """Compile the kernels planned so far in parallel. A graph plans all before its first launch."""
    from concurrent.futures import ThreadPoolExecutor

    kernels, _planned[:] = _planned[:], []
    if len(kernels) > 1:
        # Once the main thread has ended, Python starts no pool, and each compiles when launched.
        with contextlib.suppress(RuntimeError), ThreadPoolExecutor(os.cpu_count()) as pool:
            for kernel in kernels:  # one that fails says so when it is launched
                pool.submit(kernel.machine_code, architecture)


def _include_options(source: str) -> list[str]:
    """A user's kernel may include CUDA's headers."""
    if "#include" not in source:
        return []
    from cuda.pathfinder import find_nvidia_header_directory

    return [f"-I{find_nvidia_header_directory('cudart')}"]


_kernels: dict[tuple[str, str, bool], CudaKernel] = {}


def cuda_kernel(source: str, name: str, exact: bool = False) -> CudaKernel:
    """The function `name` in `source`, which may be an instance such as `scale<float>`.

    With `exact`, a product is rounded before it is added, so that a formula gives the same bits
    in whichever kernel it stands.
    """
    key = source, name, exact
    return _kernels.get(key) or _kernels.setdefault(key, CudaKernel(*key))


def known_kernels() -> list[CudaKernel]:
    """Every kernel that has been planned, so that tests can compile them without a GPU."""
    return list(_kernels.values())
