"""CUDA C++ kernels, compiled when first launched and kept on disk by CuPy."""

import functools
from collections.abc import Sequence
from typing import Any

from .cuda import import_cupy


class CudaKernel:
    """One `__global__` function. Making it needs no GPU, so neither does planning."""

    def __init__(self, source: str, name: str, exact: bool = False) -> None:
        self.source, self.name = source, name
        self.options = ("--std=c++17", *["--fmad=false"] * exact)

    @functools.cached_property
    def _compiled(self) -> Any:
        module = import_cupy().RawModule(
            code=self.source, options=self.options, name_expressions=[self.name]
        )
        return module.get_function(self.name)

    def launch(
        self,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        arguments: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Arguments are buffers and NumPy scalars; a structured scalar is a struct by value."""
        self._compiled(
            grid if isinstance(grid, tuple) else (grid,),
            block if isinstance(block, tuple) else (block,),
            tuple(arguments),
            shared_mem=shared_bytes,
        )

    def compile(self, architecture: str) -> bytes:
        """The machine code for a GPU such as "sm_90". It needs NVRTC, but no GPU."""
        nvrtc = import_cupy().cuda.nvrtc
        program = nvrtc.createProgram(self.source, "kernel.cu", [], [])
        try:
            nvrtc.addNameExpression(program, self.name)
            nvrtc.compileProgram(program, [*self.options, f"-arch={architecture}"])
            return bytes(nvrtc.getCUBIN(program)) + b"\0"  # CuPy drops the last byte
        except nvrtc.NVRTCError:
            raise RuntimeError(f"{self.name}: {nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)


_kernels: dict[tuple[str, str, bool], CudaKernel] = {}


def cuda_kernel(source: str, name: str, exact: bool = False) -> CudaKernel:
    """The function `name` in `source`, which may be an instance such as "scale<float>".

    With `exact`, a product is rounded before it is added, so that a formula gives the same bits
    in whichever kernel it stands.
    """
    key = source, name, exact
    return _kernels.get(key) or _kernels.setdefault(key, CudaKernel(*key))


def known_kernels() -> list[CudaKernel]:
    return list(_kernels.values())
