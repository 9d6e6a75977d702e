"""`mx.np.linalg`. Matrices lie in the last two axes, and any axes before them are a batch."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..base.attributes import Positive, Shape
from ..base.dtypes import DType, int64, widened
from ..base.errors import check, check_argument
from ..ir import Value
from ..ops.core.registry import Scalar
from ..ops.library.tensor import linalg as legacy
from ..ops.library.tensor.contraction import contract
from ..ops.library.tensor.creation import diagonal_mask
from ..ops.library.tensor.unary import as_float
from ..ops.primitives import linalg as factor
from ..ops.primitives.linalg import check_matrices, mirrored, product, transposed
from ..ops.primitives.movement import broadcast_to, concatenate, normalize_axis
from ..ops.primitives.pointwise import broadcast_shapes, equal, not_equal, sqrt, where
from ..ops.primitives.reduction import normalize_axes, reduce
from ..ops.primitives.views import as_value, with_gradient
from .face import OPERANDS, Array, call
from .operands import operand
from .promotion import converted, fractional, mixed, precise

__all__ = [
    "cholesky", "cond", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd", "tensorinv",
    "tensorsolve",
]  # fmt: skip

Triangle = Literal["L", "U"]


def _floats(a: Value) -> Value:
    return a.astype(precise(a.dtype))


@mixed("_npi_cholesky", precise)
def cholesky(a: Value) -> Value:
    """The lower triangular L for which L @ L.T is a symmetric, positive definite matrix.

    a: The matrices, (..., N, N). The result has the same shape.
    """
    return factor.Cholesky()(_floats(a))


@mixed("_npi_inv", precise)
def inv(a: Value) -> Value:
    """The inverse matrix.

    a: The matrices, (..., N, N). The result has the same shape.
    """
    return factor.Inverse()(_floats(a))


@mixed("_npi_det", precise)
def det(a: Value) -> Value:
    """The determinant. Its gradient at a singular matrix is taken to be zero.

    a: The matrices, (..., N, N). The result has shape (...).
    """
    return legacy.det(_floats(a))


@mixed("_npi_slogdet", precise, outputs=2)
def slogdet(a: Value) -> Sequence[Value]:
    """The sign of the determinant, and the logarithm of its magnitude.

    a: The matrices, (..., N, N). Both results have shape (...).
    """
    return legacy.slogdet(_floats(a))


@mixed("_npi_svd", precise, outputs=3)
def svd(a: Value) -> Sequence[Value]:
    """U, the descending singular values S, and V, for which (U * S) @ V is the matrix.

    With K = min(M, N), their shapes are (..., M, K), (..., K) and (..., K, N). They are those that
    NumPy gives with `full_matrices=False`.

    a: The matrices, (..., M, N).
    """
    return factor.SVD().outputs(_floats(a))


@mixed("_npi_eig", precise, outputs=2)
def eig(a: Value) -> Sequence[Value]:
    """The eigenvalues, which must be real, and the eigenvectors as columns. It runs on the host.

    These are w, (..., N), and v, (..., N, N), for which a @ v[:, i] = w[i] * v[:, i].

    a: The matrices, (..., N, N).
    """
    return factor.Eig().outputs(_floats(a))


@mixed("_npi_eigvals", precise)
def eigvals(a: Value) -> Value:
    """The eigenvalues, (..., N), which must be real. It runs on the host.

    a: The matrices, (..., N, N).
    """
    return factor.Eig().outputs(_floats(a))[0]


def _eigh(a: Value, part: Triangle) -> Sequence[Value]:
    check_matrices(a.spec)
    return factor.Eigh().outputs(_floats(a if part == "L" else transposed(a)))


@mixed("_npi_eigh", precise, outputs=2)
def eigh(a: Value, *, UPLO: Triangle = "L") -> Sequence[Value]:
    """A symmetric matrix's eigenvalues in ascending order, and its eigenvectors as columns.

    These are w, (..., N), and v, (..., N, N), for which a = v @ diag(w) @ v.T.

    a: The matrices, (..., N, N).
    UPLO: Whether the lower or the upper triangle is read.
    """
    return _eigh(a, UPLO)


@mixed("_npi_eigvalsh", precise)
def eigvalsh(a: Value, *, UPLO: Triangle = "L") -> Value:
    """A symmetric matrix's eigenvalues in ascending order, (..., N).

    a: The matrices, (..., N, N).
    UPLO: Whether the lower or the upper triangle is read.
    """
    return _eigh(a, UPLO)[0]


@mixed("_npi_qr", precise, outputs=2)
def _qr(a: Value) -> Sequence[Value]:
    """Q with orthonormal columns and an upper triangular R, whose product is the matrix."""
    check_matrices(a.spec, square=False)
    a, rows = _floats(a), a.shape[-2]
    q, r = factor.QR().outputs(a[..., :rows])
    if a.shape[-1] > rows:
        r = concatenate([r, product(q, a[..., rows:], transpose_a=True)], -1)
    return q, r


def qr(a: Array, mode: str = "reduced") -> Any:
    """Q with orthonormal columns and an upper triangular R, for which Q @ R is the matrix.

    With K = min(M, N), shape (..., M, N) gives (..., M, K) and (..., K, N). `mode="r"` gives R
    alone.
    """
    check_argument(mode in ("reduced", "r"), f"qr's mode must be 'reduced' or 'r', not {mode!r}")
    q, r = _qr(a)
    return r if mode == "r" else (q, r)


@mixed("_npi_solve", precise)
def solve(a: Value, b: Value) -> Value:
    """The x for which a @ x is b. The batches broadcast.

    a: The matrices, (..., N, N).
    b: The right-hand sides, (..., N, K). They are vectors, (..., N), if `b` has one axis fewer than
        `a`, or only one.
    """
    check_matrices(a.spec)
    check(b.ndim, "the right-hand side needs an axis")
    is_vector = b.ndim in (1, a.ndim - 1)
    a, b = converted(precise, a, b[..., None] if is_vector else b)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = factor.Solve()(*(broadcast_to(each, batch + each.shape[-2:]) for each in (a, b)))
    return x[..., 0] if is_vector else x


def _square(a: Value, size: int) -> Value:
    check(a.size == size * size, f"{a.shape} is not a square matrix for {size} equations")
    return a.reshape((size, size))


@mixed("_npi_tensorinv", precise)
def tensorinv(a: Value, *, ind: Positive = 2) -> Value:
    """The inverse with respect to `tensordot`.

    ind: How many of the first axes count as the rows.
    """
    matrix = _square(_floats(a), math.prod(a.shape[:ind]))
    return factor.Inverse()(matrix).reshape(a.shape[ind:] + a.shape[:ind])


@mixed("_npi_tensorsolve", precise)
def _tensorsolve(a: Value, b: Value, *, a_axes: Shape | None = None) -> Value:
    """The x for which tensordot(a, x, x.ndim) is b."""
    last = [normalize_axis(axis, a.ndim) for axis in a_axes or ()]
    a = a.transpose([axis for axis in range(a.ndim) if axis not in last] + last)
    x = factor.Solve()(*converted(precise, _square(a, b.size), b.reshape((b.size, 1))))
    return x.reshape(a.shape[b.ndim - a.ndim :])


def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    """The x for which tensordot(a, x, x.ndim) is b, once the `axes` of `a` are moved to its end."""
    return _tensorsolve(a, b, a_axes=axes)


def _symmetric_if(hermitian: bool, a: Value) -> Value:
    check_matrices(a.spec, square=hermitian)
    return mirrored(a) if hermitian else a


def _pseudoinverse_gradient(dy: Value, y: Value, a: Value) -> Value:
    """Golub and Pereyra's formula. Through the SVD, equal singular values would give NaN."""
    left = product(product(dy, y, transpose_a=True), y, transpose_b=True)
    right = product(product(y, y, transpose_a=True), dy, transpose_b=True)
    inner = product(product(y, dy, transpose_a=True), y, transpose_b=True)
    return left - product(a, product(y, left)) + right - product(product(right, y), a) - inner


def _pseudoinverse(a: Value, rcond: Value) -> tuple[Value, Value, Value]:
    """The pseudoinverse, the singular values, and a mask of those above the cutoff."""
    u, s, v = factor.SVD().outputs(a)
    counts = ~(s <= rcond * s[..., :1])
    check(counts.shape == s.shape, f"rcond does not broadcast to the batch of {a.shape}")
    inverse = product(v, u * where(counts, 1 / s, 0)[..., None, :], True, True)
    return with_gradient(inverse, [a], _pseudoinverse_gradient), s, counts


@mixed("_npi_pinv", lambda a, rcond: precise(a))
def _pinv(a: Value, rcond: Value, *, hermitian: bool = False) -> Value:
    """The pseudoinverse, with a cutoff for each matrix."""
    return _pseudoinverse(_symmetric_if(hermitian, _floats(a)), rcond[..., None])[0]


@mixed("_npi_pinv_scalar_rcond", precise)
def _pinv_scalar(a: Value, *, rcond: Scalar = 1e-15, hermitian: bool = False) -> Value:
    """The pseudoinverse."""
    return _pseudoinverse(_symmetric_if(hermitian, _floats(a)), as_value(rcond))[0]


def pinv(a: Array, rcond: Any = 1e-15, hermitian: bool = False) -> Array:
    """The Moore-Penrose inverse: (..., N, M) for matrices of shape (..., M, N).

    Args:
        rcond: Singular values up to this times the largest count as zero. It is a number, or an
            array with one for each matrix.
        hermitian: Whether the matrices are symmetric, so that only the lower triangle is read.
    """
    if isinstance(rcond, OPERANDS):
        return _pinv(a, rcond, hermitian=hermitian)
    return _pinv_scalar(a, rcond=rcond, hermitian=hermitian)


def _epsilon(a: Value) -> float:
    """The rounding error of the singular values, relative to the largest."""
    return float(np.finfo(widened(a.dtype)).eps) * max(a.shape[-2:])


def _lstsq_dtypes(op: Any, *given: DType) -> list[DType]:
    return [precise(*given), precise(*given), int64, precise(*given)]


@mixed("_npi_lstsq", outputs=4, dtypes_from=_lstsq_dtypes)
def _lstsq(a: Value, b: Value, *, rcond: float | None = None) -> Sequence[Value]:
    """The least-squares solution, the squared errors, the rank and the singular values."""
    fits = a.ndim == 2 and b.ndim in (1, 2) and a.shape[0] == b.shape[0]
    check(fits, f"the equations {a.shape} do not fit the right-hand sides {b.shape}")
    a, columns = converted(precise, a, b if b.ndim == 2 else b[:, None])
    if rcond is None or rcond < 0:
        rcond = _epsilon(a) if rcond is None else _epsilon(a) / max(*a.shape, 1)
    inverse, s, counts = _pseudoinverse(a, as_value(rcond))
    x = product(inverse, columns)
    errors = ((product(a, x) - columns) ** 2).sum(0)
    return x.reshape(a.shape[1:] + b.shape[1:]), errors, counts.astype(int64).sum(), s


def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, ...]:
    """The x with the least |a @ x - b|, the squared errors, the rank and the singular values.

    The errors are empty unless `a` has more rows than columns, and full rank. Their shape thus
    depends on data, so it takes no symbols.

    Args:
        a: A matrix, (M, N).
        b: The right-hand sides, (M,) or (M, K). Then x is (N,) or (N, K).
        rcond: Singular values up to this times the largest count as zero. None stands for the
            dtype's epsilon times max(M, N), and a negative number for the epsilon alone.
    """
    x, errors, rank, s = _lstsq(a, b, rcond=-1 if rcond == "warn" else rcond)
    return x, errors if a.shape[0] > a.shape[1] == int(rank) else errors[:0], rank, s


@mixed("_npi_rank", lambda *given: int64, counts_inputs=True)
def _rank(*data: Value, hermitian: bool = False) -> Value:
    """How many singular values of the first input exceed the second, or the rounding error."""
    a, *tolerance = data
    if a.ndim < 2:
        return (not_equal(a, 0).astype(int64).sum() > 0).astype(int64)
    a = as_float(_symmetric_if(hermitian, a))
    s = factor.SVD().outputs(a)[1]
    least = tolerance[0][..., None] if tolerance else s[..., :1] * _epsilon(a)
    return (s > least).astype(int64).sum(-1)


def matrix_rank(M: Array, tol: Any = None, hermitian: bool = False) -> Array:
    """How many singular values of each matrix exceed `tol`: by default, their rounding error.

    If `hermitian`, only the lower triangle is read.
    """
    return _rank(M, *([] if tol is None else [operand(tol, M)]), hermitian=hermitian)


@mixed("_npi_matrix_power", dtypes_from=lambda op, a: [precise(a) if op.n < 0 else a])
def matrix_power(a: Value, *, n: int) -> Value:
    """The product of a square matrix with itself.

    n: The number of factors. If it is negative, they are the inverse.
    """
    check_matrices(a.spec)
    if n == 0:
        return broadcast_to(diagonal_mask(a.shape[-1], a.shape[-1], 0).astype(a.dtype), a.shape)
    result = a = factor.Inverse()(_floats(a)) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        result = product(result, result)
        result = product(result, a) if bit == "1" else result
    return result


@mixed("_npi_multi_dot", counts_inputs=True)
def _multi_dot(*data: Value) -> Value:
    """The product of a chain of matrices."""
    labels = [[n, n + 1] for n in range(len(data))]
    output = [0] * (data[0].ndim > 1) + [len(data)] * (data[-1].ndim > 1)
    labels = [[it for it in pair if it in output or 0 < it < len(data)] for pair in labels]
    fits = len(data) > 1 and all(x.ndim == len(pair) for x, pair in zip(data, labels))
    fits = fits and all(a.shape[-1] == b.shape[0] for a, b in itertools.pairwise(data))
    check(fits, f"{[x.shape for x in data]} is not a chain of two or more matrices")
    return contract(data, labels, output)


def multi_dot(arrays: Sequence[Array], *, out: Array = None) -> Array:
    """The product of matrices, in a cheap order. The first and the last may be vectors."""
    return _multi_dot(*arrays, out=out)


def _vector_norm(x: Value, order: float, axes: Shape) -> Value:
    if order == 0:
        return not_equal(x, 0).astype(x.dtype).sum(axes, keepdims=True)
    if abs(order) == math.inf:
        return reduce("max" if order > 0 else "min", abs(x), axes, keepdims=True)
    total = (x * x if order == 2 else abs(x) ** order).sum(axes, keepdims=True)
    if order <= 1:
        return total if order == 1 else total ** (1 / order)
    # The root's slope is infinite at zero, where the norm's gradient is to be zero.
    positive = where(equal(total, 0), 1, total)
    return where(equal(total, 0), 0, sqrt(positive) if order == 2 else positive ** (1 / order))


def _matrix_norm(x: Value, order: float, is_nuclear: bool, axes: Shape) -> Value:
    check(abs(order) in (1, 2, math.inf), f"matrices have no norm of order {order}")
    extreme: Any = "sum" if is_nuclear else "max" if order > 0 else "min"
    if abs(order) != 2:
        summed, compared = axes if abs(order) == 1 else axes[::-1]
        return reduce(extreme, abs(x).sum(summed, keepdims=True), compared, keepdims=True)
    matrices = x.transpose([*(axis for axis in range(x.ndim) if axis not in axes), *axes])
    s = factor.SVD().outputs(matrices)[1]
    return reduce(extreme, s if is_nuclear else s[..., :1] if order > 0 else s[..., -1:], -1)


_FLAT, _PLAIN, _FROBENIUS, _NUCLEAR = -2, 0, 1, 2  # the values of MXNet's `flag`


def _norm(
    data: Value, *, ord: float = 2, axis: Shape | None = None, keepdims: bool = False, flag: int = 0
) -> Value:
    """A norm of vectors or of matrices."""
    x = as_float(data)
    axes = tuple(range(x.ndim) if axis is None else (normalize_axis(it, x.ndim) for it in axis))
    normalize_axes(axes, x.ndim)
    fits = flag == _FLAT or len(axes) == 2 or (len(axes) == 1 and flag != _NUCLEAR)
    check(fits, f"this norm is not defined over {len(axes)} axes")
    if flag in (_FLAT, _FROBENIUS) or len(axes) == 1:
        result = _vector_norm(x, ord, axes)
    else:
        result = _matrix_norm(x, ord, flag == _NUCLEAR, axes)
    shape = (1 if it in axes else n for it, n in enumerate(x.shape) if keepdims or it not in axes)
    return result.reshape(shape).astype(fractional(data.dtype))


# MXNet's operator lacks the orders that take extremes, so those are not saved under its name.
mixed("_npi_norm", fractional)(_norm)
mixed("_npi_any_norm", fractional)(_norm)


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """The norm of the vectors along one axis, or of the matrices along two.

        ord        vectors                        matrices
        None       sqrt(sum(x ** 2))              the same, as with "fro"
        inf, -inf  max or min of |x|              max or min of the rows' sums of |x|
        1, -1      as for p                       max or min of the columns' sums of |x|
        2, -2      as for p                       the largest or least singular value
        0          how many elements are not 0
        p          sum(|x| ** p) ** (1 / p)
        "nuc"                                     the sum of the singular values

    Args:
        ord: One of the above.
        axis: One axis or two. If None, `x` is one vector or matrix, or without `ord` is flattened.
        keepdims: Whether those axes stay, with size one.
    """
    if ord is None:
        ord, flag = 2, _FLAT if axis is None else _FROBENIUS
    else:
        flag = {"fro": _FROBENIUS, "f": _FROBENIUS, "nuc": _NUCLEAR}.get(ord, _PLAIN)
        ord = ord if flag == _PLAIN else 2
    name = "_npi_any_norm" if ord in (0, 1, -1, math.inf, -math.inf, "inf", "-inf") else "_npi_norm"
    return call(name, x, ord=ord, axis=axis, keepdims=keepdims, flag=flag)


def cond(x: Array, p: Any = None) -> Array:
    """The condition number, norm(x, p) * norm(inv(x), p), where `p` is 2 by default.

    Only for 2 and -2 may the matrix be singular, or not square.
    """
    if p in (None, 2, -2):
        return norm(x, p or 2, (-2, -1)) / norm(x, -(p or 2), (-2, -1))
    return norm(x, p, (-2, -1)) * norm(inv(x), p, (-2, -1))
