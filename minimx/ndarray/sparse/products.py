"""`dot` and Embedding, whose gradients have only the rows that they read."""

from collections.abc import Callable, Sequence
from typing import Any

from ...backends import Buffer
from ...base.errors import check
from ...base.modes import mode_scope
from ...imperative.array import Watch
from ...imperative.dispatch import evaluate
from ...imperative.tape import Entry, Gradients, Variable, is_tracked
from ...ir import Value
from ...ops.primitives.gather import as_indices
from ...ops.primitives.pointwise import maximum, minimum
from ..ndarray import NDArray, as_ndarray, operator_function
from . import kernels
from .arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray

Rule = Callable[[NDArray], NDArray]  # from the result's gradient to an input's


class SparseEntry(Entry):
    """A recorded call whose gradients stay sparse if they go straight to a sparse `grad`."""

    title = "a sparse operator"

    def __init__(
        self, rules: Sequence[tuple[NDArray, Rule]], output: NDArray, read: Sequence[NDArray] = ()
    ) -> None:
        super().__init__([array for array, _ in rules], [output])
        self._rules = [rule for _, rule in rules]
        self._watch = Watch([(array.storage, array.storage.version) for array in read])
        for array in read:
            array.storage.is_saved = True

    def verify(self) -> None:
        is_intact = not self._watch.has_changed()
        check(is_intact, "an array that a sparse gradient needs was changed after it was recorded")

    def backward(self, seeds: Gradients, targets: Gradients) -> Gradients:
        assert seeds[0] is not None
        seed, grads = as_ndarray(seeds[0])._dense(), list[NDArray | None]()
        for source, rule in zip(self.sources, self._rules):
            if source is None:
                grads.append(None)
            elif isinstance(source[0], Variable) and source[0].grad.is_sparse:
                grads.append(rule(seed))
            else:
                grads.append(rule(seed)._dense())
        return grads

    def release(self) -> None:
        super().release()
        self._rules, self._watch = [], Watch()


def rows_at(table: NDArray, rows: Buffer) -> Buffer:
    """These rows of a dense or a `row_sparse` array."""
    if isinstance(table, RowSparseNDArray) and not table._is_full:
        return table._values_at(rows)
    table.device.activate()
    return table.buffer.take(rows, 0)


def _clipped(indices: Value, size: int) -> Value:
    return minimum(maximum(as_indices(indices), 0), size - 1).reshape((indices.size,))


def embed(data: NDArray, weight: NDArray, dense: Callable[[Sequence[NDArray]], NDArray]) -> NDArray:
    """Embedding, with a `row_sparse` gradient for the weight. `dense` is the dense operator."""
    device, shape, dtype = weight.device, weight.shape, weight.dtype
    is_partial = isinstance(weight, RowSparseNDArray) and not weight._is_full
    data, is_wanted = data._dense("Embedding"), is_tracked(weight)
    with mode_scope(recording=False):
        if is_wanted or is_partial:
            rows = evaluate(_clipped, [data], shape[0])[0].buffer
        if is_partial:
            result = NDArray.own(rows_at(weight, rows).reshape(*data.shape, shape[1]), device)
        else:
            result = dense([data, weight._dense("Embedding")])

    def gradient(dy: NDArray) -> NDArray:
        check(not is_tracked(dy), "a sparse gradient of Embedding has no second derivative")
        values = dy.astype(dtype, copy=False).buffer.reshape(len(rows), shape[1])
        return RowSparseNDArray._from_keys(shape, device, *kernels.coalesce(device, rows, values))

    if is_wanted:
        SparseEntry([(weight, gradient)], result)
    return result


def _csr_times(matrix: CSRNDArray, other: NDArray, transposes: bool) -> NDArray:
    """matrix @ other; or with `transposes` matrix.T @ other, which is `row_sparse`."""
    device, parts = matrix.device, matrix.storage
    columns, height, rest = parts.indices, matrix.shape[0], other.shape[1:]
    if transposes:
        used, columns = kernels.distinct(device, columns)
        table, height = other._dense("dot").buffer, len(used)
    elif isinstance(other, RowSparseNDArray) and not other._is_full:
        used, columns = kernels.distinct(device, columns)
        table = other._values_at(used)
    else:
        table = other._dense("dot").buffer
    table = table.reshape(len(table), other.spec.with_shape(rest).size)
    values = kernels.product(device, parts.values, columns, parts.indptr, table, height, transposes)
    values = values.reshape(height, *rest)
    if transposes:
        return RowSparseNDArray._of((matrix.shape[1], *rest), device, values, used)
    return NDArray.own(values, device)


def _transposed(matrix: NDArray, is_asked: bool = True) -> NDArray:
    return matrix._dense("dot").T if is_asked else matrix


def dot(lhs: NDArray, rhs: NDArray, transpose_a: bool, transpose_b: bool) -> NDArray | None:
    """The product, if one operand is a `csr` matrix and the other a matrix or vector; else None."""
    if max(lhs.ndim, rhs.ndim) > 2 or "csr" not in (lhs.stype, rhs.stype):
        return None
    with mode_scope(recording=False):
        if isinstance(lhs, CSRNDArray):
            matrix: Any = lhs.astype(rhs.dtype, copy=False)
            result = _csr_times(matrix, _transposed(rhs, transpose_b), transpose_a)
        else:  # the transpose of the product of the transposes
            matrix = rhs.astype(lhs.dtype, copy=False)
            result = _csr_times(matrix, _transposed(lhs, not transpose_a), not transpose_b)
            result = result._dense().T
    if is_tracked(lhs) or is_tracked(rhs):
        _record_dot(lhs, rhs, transpose_a, transpose_b, result)
    return result


def _record_dot(a: NDArray, b: NDArray, flips_a: bool, flips_b: bool, result: NDArray) -> None:
    times = operator_function("dot")

    def as_matrix(x: NDArray, axis: int) -> NDArray:
        return x if x.ndim == 2 else x._dense().expand_dims(axis)

    def d_a(dy: NDArray) -> NDArray:
        if b.ndim == 1:
            x, y = (b, dy) if flips_a else (dy, b)
            return times(as_matrix(x, 1), as_matrix(y, 0))  # type: ignore[no-any-return]
        grad = times(b, dy, flips_b, True) if flips_a else times(dy, b, False, not flips_b)
        return grad.astype(a.dtype, copy=False)  # type: ignore[no-any-return]

    def d_b(dy: NDArray) -> NDArray:
        if a.ndim == 1:
            x, y = (dy, a) if flips_b else (a, dy)
            return times(as_matrix(x, 1), as_matrix(y, 0))  # type: ignore[no-any-return]
        grad = times(dy, a, True, flips_a) if flips_b else times(a, dy, not flips_a, False)
        return grad.astype(b.dtype, copy=False)  # type: ignore[no-any-return]

    read = [other for array, other in ((a, b), (b, a)) if array.origin is not None]
    SparseEntry([(a, d_a), (b, d_b)], result, read)


def retain(table: NDArray, rows: Buffer) -> BaseSparseNDArray:
    """These rows as a `row_sparse` array. Their numbers are in range, and on the table's device."""
    rows, _ = kernels.distinct(table.device, rows)
    return RowSparseNDArray._of(table.shape, table.device, rows_at(table, rows), rows)
