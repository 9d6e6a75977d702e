"""Matrix products with an epilogue, through cuBLASLt."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from ..base.attributes import Shape
from ..base.dtypes import DType
from .cublas import DATA_TYPES, WORKSPACE_BYTES, compute_type, current_handle, succeed
from .cuda import current_stream, load_library

# The numbers below are the enums of cublasLt.h.
_TRANSPOSE_A, _TRANSPOSE_B, _EPILOGUE, _BIAS = 3, 4, 7, 8
_PLAIN, _WITH_RELU, _WITH_BIAS = 1, 2, 4
_MOST_WORKSPACE, _REDUCTION_SCHEMES, _OPERAND_ALIGNMENTS = 1, 3, (5, 6, 7, 8)
_REDUCE_IN_COMPUTE_TYPE = 2
_ALIGNMENT = 16  # of every buffer
_ONE, _ZERO = c_float(1), c_float(0)


@functools.cache
def _library() -> ctypes.CDLL:
    return load_library("cublasLt")


class Algorithm(ctypes.Structure):
    """A result of the heuristic. It starts with the algorithm, so it can be passed as one."""

    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("status", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


class _Descriptor:
    def __init__(self, kind: str, *arguments: Any) -> None:
        self.pointer = c_void_p()
        create, self._set, self._destroy = (
            getattr(_library(), f"cublasLt{kind}{verb}")
            for verb in ("Create", "SetAttribute", "Destroy")
        )
        succeed(create(byref(self.pointer), *arguments))

    def set(self, attribute: int, value: Any) -> None:
        succeed(self._set(self.pointer, attribute, byref(value), c_size_t(ctypes.sizeof(value))))

    def __del__(self) -> None:
        if self.pointer:
            self._destroy(self.pointer)


class Operand(NamedTuple):
    """A dense row-major matrix."""

    shape: Shape
    dtype: DType
    transposed: bool = False


class Product:
    """c = a @ b, summed in float32; then perhaps a bias of c's type for each column, and a ReLU."""

    def __init__(self, operands: Sequence[Operand], bias: bool, relu: bool, tf32: bool) -> None:
        a, b, c = operands
        # cuBLAS is column-major, so it is asked for the transpose: b' @ a'.
        self._b, self._a, self._c = (
            _Descriptor("MatrixLayout", DATA_TYPES[dtype.name], *map(c_int64, (n, m, n)))
            for (m, n), dtype, _ in (b, a, c)
        )
        self._product = _Descriptor(
            "MatmulDesc", compute_type(a.dtype, tf32), DATA_TYPES["float32"]
        )
        self._product.set(_TRANSPOSE_A, c_int(b.transposed))
        self._product.set(_TRANSPOSE_B, c_int(a.transposed))
        epilogue = (_WITH_BIAS if bias else 0) | (_WITH_RELU if relu else 0)
        self._product.set(_EPILOGUE, c_int(epilogue or _PLAIN))
        self._has_bias = bias

    def algorithms(self, most: int) -> list[Algorithm]:
        """Up to `most` algorithms from cuBLASLt's heuristic, the likely fastest first."""
        wishes = _Descriptor("MatmulPreference")
        wishes.set(_MOST_WORKSPACE, c_uint64(WORKSPACE_BYTES))
        wishes.set(_REDUCTION_SCHEMES, c_int(_REDUCE_IN_COMPUTE_TYPE))
        for attribute in _OPERAND_ALIGNMENTS:
            wishes.set(attribute, c_int(_ALIGNMENT))
        handle, found, count = current_handle(), (Algorithm * most)(), c_int()
        parts = self._product, self._b, self._a, self._c, self._c, wishes
        with handle.lock:
            if self._has_bias:  # the heuristic looks only at the address's alignment
                self._product.set(_BIAS, c_void_p(_ALIGNMENT))
            ask = _library().cublasLtMatmulAlgoGetHeuristic
            succeed(ask(handle.pointer, *(it.pointer for it in parts), most, found, byref(count)))
        return [algorithm for algorithm in found[: count.value] if not algorithm.status]

    def __call__(self, algorithm: Algorithm, addresses: Sequence[int]) -> None:
        """`addresses` are those of a, b, any bias, and c."""
        a, b, *bias, c = map(c_void_p, addresses)
        reads = byref(_ONE), b, self._b.pointer, a, self._a.pointer
        writes = byref(_ZERO), c, self._c.pointer, c, self._c.pointer
        handle, stream = current_handle(), current_stream()
        with handle.lock:
            if bias:
                self._product.set(_BIAS, bias[0])
            how = byref(algorithm), *handle.workspace(stream), c_void_p(stream)
            multiply = _library().cublasLtMatmul
            succeed(multiply(handle.pointer, self._product.pointer, *reads, *writes, *how))
