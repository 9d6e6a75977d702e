"""MXNet's linear algebra. Matrices lie in the last two axes, and any axes before are a batch."""

import math

import numpy as np

from ....base.dtypes import float64, int64, is_float
from ....base.errors import check
from ....ir import Value
from ...core.registry import Scalar, composite, numbered
from ...primitives.gather import scatter_add, take, take_along
from ...primitives.linalg import (
    QR,
    Cholesky,
    Eigh,
    Inverse,
    LogDeterminant,
    TriangularSolve,
    check_matrices,
    product,
    transposed,
    triangle,
)
from ...primitives.movement import broadcast_to, constant
from ...primitives.pointwise import exp, log, where
from ...primitives.reduction import ArgReduce
from .creation import diagonal_mask
from .slicing import diag, diagonal_matrices
from .unary import as_float


@composite("_linalg_potrf", "linalg_potrf", same_shape=True)
def potrf(A: Value, *, lower: bool = True) -> Value:
    """The Cholesky factor L of a symmetric, positive definite matrix: A = L @ L.T.

    lower: Whether to read the lower triangle and give L, and not the upper one and L.T.
    """
    check_matrices(A.spec)
    return Cholesky()(A) if lower else transposed(Cholesky()(transposed(A)))


@composite("_linalg_potri", "linalg_potri", same_shape=True)
def potri(A: Value, *, lower: bool = True) -> Value:
    """The inverse of the matrix whose Cholesky factor is A.

    That is inv(A @ A.T), or inv(A.T @ A) if A is the upper factor.
    """
    check_matrices(A.spec)
    identity = diagonal_mask(A.shape[-1], A.shape[-1], 0).astype(A.dtype)
    inverse = TriangularSolve(lower, not lower)(A, broadcast_to(identity, A.shape))
    return product(inverse, inverse, transpose_a=True)


@composite("_linalg_trmm", "linalg_trmm")
def trmm(
    A: Value,
    B: Value,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: Scalar = 1.0,
) -> Value:
    """alpha * A @ B, for a triangular A.

    B: The other factor.
    transpose: Whether to transpose A.
    rightside: Whether A stands on the right of the product.
    alpha: The factor of the product.
    """
    check_matrices(A.spec)
    part = triangle(A, lower)
    return (
        product(B, part, False, transpose) if rightside else product(part, B, transpose)
    ) * alpha


@composite("_linalg_trsm", "linalg_trsm")
def trsm(
    A: Value,
    B: Value,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: Scalar = 1.0,
) -> Value:
    """The X for which A @ X is alpha * B, for a triangular A.

    B: The right-hand sides.
    transpose: Whether to transpose A.
    rightside: Whether A stands on the right of X.
    alpha: The factor of B.
    """
    check_matrices(B.spec, square=False)
    solve = TriangularSolve(lower, transpose != rightside)
    return (transposed(solve(A, transposed(B))) if rightside else solve(A, B)) * alpha


@composite("_linalg_syrk", "linalg_syrk")
def syrk(A: Value, *, transpose: bool = False, alpha: Scalar = 1.0) -> Value:
    """alpha * A @ A.T.

    transpose: Whether it is A.T @ A instead.
    alpha: The factor of the product.
    """
    return product(A, A, transpose, not transpose) * alpha


@composite("_linalg_gelqf", "linalg_gelqf", output_names=lambda op: numbered(2))
def gelqf(A: Value) -> tuple[Value, Value]:
    """Q with orthonormal rows, and a lower triangular L, for which A = L @ Q.

    A and Q have shape (..., M, N), where M <= N, and L has shape (..., M, M).
    """
    check_matrices(A.spec, square=False)
    q, r = QR().outputs(transposed(A))
    return transposed(q), transposed(r)


@composite("_linalg_syevd", "linalg_syevd", output_names=lambda op: numbered(2))
def syevd(A: Value) -> tuple[Value, Value]:
    """A symmetric matrix's eigenvectors as rows, and its eigenvalues in ascending order.

    These are U, (..., N, N), and L, (..., N), for which A = U.T @ diag(L) @ U. The element of
    largest magnitude in each vector is positive.
    """
    values, columns = Eigh().outputs(A)
    rows = transposed(columns)
    if not rows.size:
        return rows, values
    largest = take_along(rows, ArgReduce("max", rows.ndim - 1)(abs(rows)), -1)
    return where(largest < 0, -rows, rows), values


@composite("_linalg_inverse", "linalg_inverse", same_shape=True)
def inverse(A: Value) -> Value:
    """The inverse of each square matrix."""
    return Inverse()(A)


@composite("_linalg_slogdet", "linalg_slogdet", output_names=lambda op: numbered(2))
def slogdet(A: Value) -> tuple[Value, ...]:
    """The sign of the determinant, and the logarithm of its magnitude.

    Matrices of shape (..., N, N) give two arrays of shape (...).
    """
    return LogDeterminant().outputs(A)


@composite("_linalg_det", "linalg_det")
def det(A: Value) -> Value:
    """The determinant. Its gradient at a singular matrix is taken to be zero."""
    sign, logarithm = slogdet(A.astype(float64) if is_float(A.dtype) else A)  # exp loses precision
    return (sign * exp(logarithm)).astype(A.dtype)


@composite("_linalg_sumlogdiag", "linalg_sumlogdiag")
def sumlogdiag(A: Value) -> Value:
    """The sum of the logarithms of the diagonal.

    Matrices of shape (..., N, N) give (...). For a Cholesky factor it is half the log-determinant.
    """
    return log(as_float(extractdiag(A))).sum(-1).astype(A.dtype)


@composite("_linalg_extractdiag", "linalg_extractdiag")
def extractdiag(A: Value, *, offset: int = 0) -> Value:
    """A diagonal of a square matrix, as a vector."""
    check_matrices(A.spec)
    return diag(A, k=offset, axis1=-2, axis2=-1)


@composite("_linalg_makediag", "linalg_makediag")
def makediag(A: Value, *, offset: int = 0) -> Value:
    """The square matrix that has a vector as a diagonal, and zeros elsewhere.

    A: The vectors.
    """
    check(A.ndim, "a scalar is not a diagonal")
    return diagonal_matrices(A, offset)


def _triangle_places(size: int, offset: int, lower: bool) -> Value:
    """Where a triangle's elements lie in a flattened matrix: by rows if lower, else by columns."""
    check(abs(offset) < size or not offset, f"a {size}x{size} matrix has no diagonal {offset}")
    inner, minor = np.tril_indices(size - abs(offset))
    major = inner + abs(offset)
    is_lower = offset < 0 if offset else lower
    return constant(major * size + minor if is_lower else minor * size + major, int64)


@composite("_linalg_extracttrian", "linalg_extracttrian")
def extracttrian(A: Value, *, offset: int = 0, lower: bool = True) -> Value:
    """A triangle of a square matrix, as a vector: a lower one by rows, an upper one by columns.

    offset: How far above the main diagonal the triangle's own lies.
    lower: Whether it is the lower triangle, if `offset` is 0. Otherwise its sign decides.
    """
    check_matrices(A.spec)
    *batch, _, size = A.shape
    return take(A.reshape((*batch, size * size)), _triangle_places(size, offset, lower), -1)


@composite("_linalg_maketrian", "linalg_maketrian")
def maketrian(A: Value, *, offset: int = 0, lower: bool = True) -> Value:
    """The square matrix with the triangle that `extracttrian` gave, and zeros elsewhere.

    A: The vectors.
    offset: How far above the main diagonal the triangle's own lies.
    lower: Whether it is the lower triangle, if `offset` is 0. Otherwise its sign decides.
    """
    check(A.ndim, "a scalar is not a triangle")
    *batch, count = A.shape
    side = math.isqrt(2 * count)
    check(side * (side + 1) == 2 * count, f"{count} elements do not fill a triangle")
    size = side + abs(offset)
    places = _triangle_places(size, offset, lower)
    return scatter_add(A, places, size * size, len(batch)).reshape((*batch, size, size))
