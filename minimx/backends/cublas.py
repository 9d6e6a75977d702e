"""Matrix products through cuBLAS. CuPy's own cannot be captured in a CUDA graph."""

import ctypes
import threading
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

from ..base.cache import unique
from ..base.dtypes import DType, float32, float64
from ..base.errors import MXNetError
from .cuda import current_stream, import_cupy, load_library

DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends from Hopper on


class Matrix(NamedTuple):
    """How a batch of row-major matrices lies in memory, in elements."""

    row_stride: int
    batch_stride: int
    transposed: bool = False


class _Handle:
    """A device's handle. Its lock keeps a call's stream from changing under it."""

    def __init__(self) -> None:
        self.library = load_library("cublas")
        self.pointer, self.lock = c_void_p(), threading.Lock()
        self._stream: int | None = None
        self._workspaces: dict[int, Any] = {}  # by stream, since streams run side by side
        succeed(self.library.cublasCreate_v2(byref(self.pointer)))
        succeed(self.library.cublasSetMathMode(self.pointer, _DISALLOW_REDUCED_PRECISION_REDUCTION))

    def workspace(self, stream: int) -> tuple[c_void_p, c_size_t]:
        if stream not in self._workspaces:
            self._workspaces[stream] = import_cupy().cuda.Memory(WORKSPACE_BYTES)
        return c_void_p(self._workspaces[stream].ptr), c_size_t(WORKSPACE_BYTES)

    def follow_stream(self) -> None:
        stream = current_stream()
        if stream != self._stream:
            succeed(self.library.cublasSetStream_v2(self.pointer, c_void_p(stream)))
            # Setting the stream drops the workspace, without which a capture would allocate.
            succeed(self.library.cublasSetWorkspace_v2(self.pointer, *self.workspace(stream)))
            self._stream = stream


@unique
def _handle(device_index: int) -> _Handle:
    return _Handle()


def current_handle() -> _Handle:
    """The current device's handle, which serves cuBLASLt too."""
    return _handle(import_cupy().cuda.runtime.getDevice())


def compute_type(dtype: DType, tf32: bool) -> int:
    if dtype == float32 and tf32:
        return _COMPUTE_32F_FAST_TF32
    return _COMPUTE_64F if dtype == float64 else _COMPUTE_32F


def succeed(status: int) -> None:
    if status:
        raise MXNetError(f"cuBLAS failed with status {status}")


class Gemm:
    """c = a @ b for `batch` products of (rows x depth) by (depth x columns)."""

    def __init__(
        self,
        sizes: tuple[int, int, int, int],
        matrices: tuple[Matrix, Matrix, Matrix],
        dtype: DType,
        result_dtype: DType,
        tf32: bool,
    ) -> None:
        batch, rows, columns, depth = sizes
        a, b, c = matrices
        real = ctypes.c_double if dtype == float64 else ctypes.c_float
        self._zero, self._one = real(0), real(1)

        def describe(matrix: Matrix, element: DType) -> tuple[object, ...]:
            return DATA_TYPES[element.name], c_int(matrix.row_stride), c_int64(matrix.batch_stride)

        # cuBLAS is column-major, so it is asked for the transpose: b' @ a'.
        self._head = int(b.transposed), int(a.transposed), columns, rows, depth, byref(self._one)
        self._a, self._b = describe(a, dtype), describe(b, dtype)
        self._tail = (
            *describe(c, result_dtype),
            batch,
            compute_type(dtype, tf32),
            _DEFAULT_ALGORITHM,
        )

    def __call__(self, a: int, b: int, c: int, accumulate: bool = False) -> None:
        """The operands are device addresses."""
        handle = current_handle()
        beta = byref(self._one if accumulate else self._zero)
        operands = c_void_p(b), *self._b, c_void_p(a), *self._a, beta, c_void_p(c)
        with handle.lock:
            handle.follow_stream()
            multiply = handle.library.cublasGemmStridedBatchedEx
            succeed(multiply(handle.pointer, *self._head, *operands, *self._tail))
