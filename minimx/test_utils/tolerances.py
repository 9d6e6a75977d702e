"""How close results must be, by dtype. A tolerance is a number, a dict by dtype, or None."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.dtypes import DType, float16, float32, float64, is_float
from ..context import current_context
from ..ndarray import NDArray
from ..ops.core.options import current_options

Tolerance = float | Mapping[DType, float] | None

_EXACT = "bool", "int8", "uint8", "int32", "uint32", "int64", "uint64"


def default_rtols() -> dict[DType, float]:
    """The relative tolerance of each dtype. That of integers is 0."""
    return {float16: 1e-2, float32: 1e-4, float64: 1e-5} | dict.fromkeys(map(np.dtype, _EXACT), 0)


def default_atols() -> dict[DType, float]:
    """The absolute tolerance of each dtype. That of integers is 0."""
    return {float16: 1e-1, float32: 1e-3, float64: 1e-20} | dict.fromkeys(map(np.dtype, _EXACT), 0)


def default_numeric_eps() -> dict[DType, float]:
    """The steps of finite differences: powers of two, so that adding one seldom rounds."""
    return {float16: 2.0**-6, float32: 2.0**-9, float64: 2.0**-14}


def effective_dtype(dat: Any) -> DType:
    """The dtype whose precision the data has. TF32 on a GPU keeps as many digits as float16."""
    if isinstance(dat, NDArray):
        dtype, ctx = dat.spec.dtype, dat.context
    else:
        dtype, ctx = np.asarray(dat).dtype, current_context()
    return (
        float16
        if dtype == float32 and ctx.device_type == "gpu" and current_options().tf32
        else dtype
    )


def get_tolerance(dat: Any, tol: Tolerance, default_tol: Mapping[DType, float]) -> float:
    """`tol` if it is a number; else the entry for the data's dtype in it, or in `default_tol`."""
    if not (tol is None or isinstance(tol, Mapping)):
        return tol
    table, dtype = {**default_tol, **(tol or {})}, effective_dtype(dat)
    if dtype in table:
        return table[dtype]
    return table[float16] if is_float(dtype) else 0  # bfloat16, or a rare integer


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and the absolute tolerance of the less precise of two arrays."""
    return (
        max(get_tolerance(array, rtol, default_rtols()) for array in (x, y)),
        max(get_tolerance(array, atol, default_atols()) for array in (x, y)),
    )


def get_rtol(rtol: float | None = None, dtype: Any = float64) -> float:
    """`rtol`, or if it is None the default for `dtype`."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: Any = float64) -> float:
    """`atol`, or if it is None the default for `dtype`."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may be out of tolerance: `etol`, or else none."""
    return etol or 0
