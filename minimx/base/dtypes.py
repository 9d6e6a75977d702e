"""Element types, which are NumPy's dtypes."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from .errors import MXNetError, check

DType: TypeAlias = np.dtype[Any]

bool_, uint8, int32, int64 = (np.dtype(name) for name in ("bool", "uint8", "int32", "int64"))
float16, float32, float64 = (np.dtype(name) for name in ("float16", "float32", "float64"))

# The numbers that stand for each type in `.params` files and in `__dtype__` attributes.
CODES = {
    "float32": 0,
    "float64": 1,
    "float16": 2,
    "uint8": 3,
    "int32": 4,
    "int8": 5,
    "int64": 6,
    "bool": 7,
    "int16": 8,
    "uint16": 9,
    "uint32": 10,
    "uint64": 11,
    "bfloat16": 12,
}
_known: dict[object, DType] = {}


def as_dtype(given: Any) -> DType:
    """The dtype that a name, a NumPy type or a Python type stands for."""
    try:
        if given not in _known:
            _known[given] = _resolve(given)
        return _known[given]
    except (TypeError, ValueError, SyntaxError):
        raise MXNetError(f"{given!r} is not one of the dtypes {', '.join(CODES)}") from None


def _resolve(given: Any) -> DType:
    if isinstance(given, str) and given == "bfloat16":
        import ml_dtypes

        given = ml_dtypes.bfloat16
    dtype: DType = np.dtype(given)
    if given is None or dtype.name not in CODES:
        raise TypeError
    return dtype if dtype.isnative else dtype.newbyteorder()


def from_code(code: int) -> DType:
    for name, known in CODES.items():
        if known == code:
            return as_dtype(name)
    raise MXNetError(f"{code} is not the code of a dtype")


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fV"  # NumPy files bfloat16 under "void"


def check_float(dtype: DType) -> None:
    check(is_float(dtype), f"it takes floats, not {dtype}")


def widened(dtype: DType) -> DType:
    """The type to compute in: 16-bit floats are only stored."""
    return float32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def promote(dtypes: Iterable[DType]) -> DType:
    """The type of a result. A float of any width wins over an integer."""
    distinct = set(dtypes)
    contenders = {dtype for dtype in distinct if is_float(dtype)} or distinct
    if len(contenders) == 1:
        return contenders.pop()
    return np.result_type(*map(widened, contenders))
