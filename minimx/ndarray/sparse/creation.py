"""Making sparse arrays. Indices are checked here, so no kernel has to."""

from typing import Any

import numpy as np

from ...backends import Buffer, Device
from ...base.attributes import Shape, parse_argument
from ...base.dtypes import as_dtype, float32, int64
from ...base.errors import check_argument
from ...context import Context, cpu, device_of
from ...ir import Spec
from .. import creation as dense
from ..ndarray import NDArray
from . import kernels
from .arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, kind_of


def _shape(given: Any) -> Shape:
    shape: Shape = parse_argument("the shape", Shape, given)
    check_argument(min(shape, default=0) >= 0, f"{shape} has a negative size")
    return shape


def zeros(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """An array of this storage type that stores nothing."""
    if stype == "default":
        return dense.zeros(shape, ctx, dtype)
    spec = Spec(_shape(shape), float32 if dtype is None else as_dtype(dtype))
    return kind_of(stype)._zeros(spec, device_of(ctx))


empty = zeros


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of a sparse array, or of one of SciPy's. It keeps their dtype."""
    if hasattr(source_array, "tocsr"):
        return csr_matrix(source_array, ctx=ctx, dtype=dtype)  # type: ignore[no-any-return]
    check_argument(
        isinstance(source_array, BaseSparseNDArray),
        f"sparse.array takes a sparse array, not {type(source_array).__name__}; use tostype",
    )
    return dense.array(source_array, ctx, dtype)


def _values(given: Any, ctx: Context | None, dtype: Any) -> NDArray:
    if dtype is None and isinstance(given, np.ndarray):
        dtype = given.dtype
    source = given.detach() if isinstance(given, NDArray) else given
    return dense.array(source, ctx, dtype)._dense()


def checked_indices(given: Any, name: str, limit: int | None = None) -> Buffer:
    """The indices on the host in int64. They must be whole numbers from 0 to below `limit`."""
    numbers = np.asarray(given)
    check_argument(numbers.ndim == 1, f"{name} must have one axis, not the shape {numbers.shape}")
    check_argument(numbers.dtype.kind in "iuf", f"{name} must be numbers, not {numbers.dtype}")
    with np.errstate(all="ignore"):
        indices = numbers.astype(int64)
    is_valid = (indices == numbers) & (indices >= 0)
    if limit is not None:
        is_valid &= indices < limit
    for wrong in numbers[~is_valid][:1]:
        span = "that is not negative" if limit is None else f"from 0 to {limit - 1}"
        check_argument(False, f"{name} has {wrong}, where it needs a whole number {span}")
    return indices


def _extent(indices: Buffer, what: str) -> int:
    check_argument(len(indices), f"without entries the number of {what} is unknown: give a shape")
    return int(indices.max()) + 1


def _is_ascending(keys: Buffer) -> bool:
    return bool((keys[1:] > keys[:-1]).all())


def checked_csr(values: Buffer, indices: Any, indptr: Any, shape: Shape | None) -> CSRNDArray:
    """A csr matrix on the CPU, from parts that are checked. Repeated elements are summed."""
    if shape is not None:
        CSRNDArray._as_entries(shape)
    columns = checked_indices(indices, "indices", shape and shape[1])  # type: ignore[arg-type]
    starts, count, host = checked_indices(indptr, "indptr"), len(columns), device_of(cpu())
    check_argument(
        values.shape == (count,), f"there are {count} indices, but data is {values.shape}"
    )
    shape = shape or (max(len(starts) - 1, 0), _extent(columns, "columns"))
    CSRNDArray._as_entries(shape)
    check_argument(
        len(starts) == shape[0] + 1,
        f"indptr has {len(starts)} items, but there are {shape[0]} rows",
    )
    check_argument(
        starts[0] == 0 and starts[-1] == count and (starts[1:] >= starts[:-1]).all(),
        f"indptr must rise from 0 to {count}, the number of values, and never fall",
    )
    matrix = CSRNDArray._of(shape, host, values, columns, starts)
    keys = matrix._keys()
    if _is_ascending(keys) or _is_ascending(np.sort(keys)):
        return matrix
    return CSRNDArray._from_keys(shape, host, *matrix._in_order())


def checked_rows(
    values: Buffer, indices: Any, shape: Shape | None, device: Device
) -> RowSparseNDArray:
    """A row_sparse array from values that are on the device, and indices that are checked."""
    if shape is not None:
        RowSparseNDArray._as_entries(shape)
    rows = checked_indices(indices, "indices", shape and shape[0])  # type: ignore[arg-type]
    shape = shape or (_extent(rows, "rows"), *values.shape[1:])
    wanted = len(rows), *shape[1:]
    if not (values.size or len(rows)):
        values = values.reshape(wanted)
    check_argument(values.shape == wanted, f"data has shape {values.shape}, but must have {wanted}")
    if not _is_ascending(rows):
        order = np.argsort(rows)
        rows, values = rows[order], values.take(device.copy(order), 0)
        check_argument(_is_ascending(rows), "indices has a row twice")
    return RowSparseNDArray._of(shape, device, values, device.copy(rows))


def _from_coordinates(values: Buffer, rows: Any, columns: Any, shape: Shape | None) -> CSRNDArray:
    if shape is not None:
        CSRNDArray._as_entries(shape)
    height, width = shape or (None, None)
    rows, columns = checked_indices(rows, "row", height), checked_indices(columns, "col", width)
    check_argument(
        values.shape == rows.shape == columns.shape, "data, row and col differ in length"
    )
    shape, host = shape or (_extent(rows, "rows"), _extent(columns, "columns")), device_of(cpu())
    CSRNDArray._as_entries(shape)
    entries = kernels.coalesce(host, rows * shape[1] + columns, values)
    return CSRNDArray._from_keys(shape, host, *entries)


def _whole(stype: str, source: Any, shape: Shape | None, ctx: Context | None, dtype: Any) -> Any:
    """From a shape, or from an array that has one."""
    if isinstance(source, tuple):
        result = zeros(stype, source, ctx, dtype)
    else:
        result = _values(source, ctx, dtype)
        result = result if result.stype == stype else result.tostype(stype)
    check_argument(shape in (None, result.shape), f"the source is {result.shape}, not {shape}")
    return result


def _are_parts(given: Any) -> bool:
    return isinstance(given, tuple) and not all(isinstance(n, int | np.integer) for n in given)


def csr_matrix(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> Any:
    """A `csr` matrix of (rows, columns).

    Args:
        arg1: A matrix that is dense, sparse or SciPy's; `(data, indices, indptr)`;
            `(data, (row, col))`; or a shape, for zeros.
        shape, ctx: Its shape, where `arg1` does not tell all of it, and its device.
        dtype: By default that of the source, or float32 for lists.
    """
    shape = None if shape is None else _shape(shape)
    if hasattr(arg1, "tocsr"):
        check_argument(shape in (None, arg1.shape), f"the source is {arg1.shape}, not {shape}")
        source = arg1.tocsr()
        arg1, shape = (source.data, source.indices, source.indptr), _shape(source.shape)
    if not _are_parts(arg1):
        return _whole("csr", arg1, shape, ctx, dtype)
    values = _values(arg1[0], cpu(), dtype).buffer
    if len(arg1) == 3:
        matrix = checked_csr(values, arg1[1], arg1[2], shape)
    else:
        is_valid = len(arg1) == 2 and isinstance(arg1[1], tuple | list) and len(arg1[1]) == 2
        check_argument(is_valid, "give (data, indices, indptr) or (data, (row, col))")
        matrix = _from_coordinates(values, arg1[1][0], arg1[1][1], shape)
    return matrix if device_of(ctx) is matrix.device else matrix._moved(device_of(ctx))


def row_sparse_array(
    arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None
) -> Any:
    """A `row_sparse` array, which stores only some slices along its first axis.

    Args:
        arg1: An array that is dense or sparse; `(data, indices)`; or a shape, for zeros.
        shape, ctx, dtype: As in `csr_matrix`.
    """
    shape = None if shape is None else _shape(shape)
    if not _are_parts(arg1):
        return _whole("row_sparse", arg1, shape, ctx, dtype)
    check_argument(len(arg1) == 2, "give (data, indices)")
    values = _values(arg1[0], ctx, dtype)
    return checked_rows(values.buffer, arg1[1], shape, values.device)
