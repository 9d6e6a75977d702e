"""MXNet's names for the matrix product."""

import math
from typing import Literal

from ....base.errors import check
from ....ir import Value
from ...core.registry import Scalar, composite
from ...primitives.matmul import matmul
from ...primitives.movement import move_axis


def _as_matrix(x: Value, split: int) -> Value:
    return x.reshape((math.prod(x.shape[:split]), math.prod(x.shape[split:])))


@composite("dot")
def dot(
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Literal["default", "row_sparse", "csr"] | None = None,
) -> Value:
    """The sum of products over the last axis of `lhs` and the first axis of `rhs`.

        y[i..., j...] = sum over k of lhs[i..., k] * rhs[k, j...]

    So (M, K) and (K, N) give the matrix product (M, N), (A, B, K) and (K, C, D) give (A, B, C, D),
    and two vectors give their inner product in shape (1,). See also `batch_dot` and `@`.

    transpose_a: Whether the first axis of `lhs` takes the place of its last.
    transpose_b: Whether the last axis of `rhs` takes the place of its first.
    forward_stype: How the result is stored; by default that follows from the inputs.
    """
    check(lhs.ndim and rhs.ndim, f"cannot multiply {lhs.shape} by {rhs.shape}: both need an axis")
    a, b = _as_matrix(lhs, 1 if transpose_a else -1), _as_matrix(rhs, -1 if transpose_b else 1)
    rows = lhs.shape[1:] if transpose_a else lhs.shape[:-1]
    columns = rhs.shape[:-1] if transpose_b else rhs.shape[1:]
    return matmul(a, b, transpose_a, transpose_b).reshape(rows + columns)


@composite("batch_dot")
def batch_dot(
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Literal["default"] | None = None,
) -> Value:
    """The matrix products over the last two axes, for each place in the axes before them.

        y[b] = lhs[b] @ rhs[b]

    So (B, M, K) and (B, K, N) give (B, M, N). The leading axes must be equal: `@` broadcasts them.

    transpose_a: Whether to transpose the matrices on the left.
    transpose_b: Whether to transpose the matrices on the right.
    forward_stype: How the result is stored, which is always densely.
    """
    check(lhs.ndim >= 3, f"a batch of matrices has 3 or more axes, not {lhs.shape}")
    return matmul(lhs, rhs, transpose_a, transpose_b)


@composite("_linalg_gemm2", "linalg_gemm2")
def gemm2(
    A: Value,
    B: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1.0,
    axis: int = -2,
) -> Value:
    """alpha * A @ B, for matrices or equal batches of them.

    A of shape (..., M, K) and B of shape (..., K, N) give (..., M, N).

    A: The matrices on the left.
    B: The matrices on the right.
    transpose_a: Whether to transpose those of A.
    transpose_b: Whether to transpose those of B.
    alpha: The factor of the product.
    axis: The axis of the rows. That of the columns is the last.
    """
    check(axis not in (-1, A.ndim - 1), f"the rows cannot lie along the last axis of {A.shape}")
    product = matmul(move_axis(A, axis, -2), move_axis(B, axis, -2), transpose_a, transpose_b)
    return move_axis(product if alpha == 1 else product * alpha, -2, axis)


@composite("_linalg_gemm", "linalg_gemm")
def gemm(
    A: Value,
    B: Value,
    C: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1.0,
    beta: Scalar = 1.0,
    axis: int = -2,
) -> Value:
    """alpha * A @ B + beta * C, for matrices or equal batches of them.

    A of shape (..., M, K) and B of shape (..., K, N) give (..., M, N), which is the shape of C.

    A: The matrices on the left.
    B: The matrices on the right.
    C: The matrices to add.
    transpose_a: Whether to transpose those of A.
    transpose_b: Whether to transpose those of B.
    alpha: The factor of the product.
    beta: The factor of C.
    axis: The axis of the rows. That of the columns is the last.
    """
    product = gemm2(A, B, transpose_a=transpose_a, transpose_b=transpose_b, alpha=alpha, axis=axis)
    check(C.shape == product.shape, f"C has shape {C.shape}, but the product has {product.shape}")
    return product + C * beta


@composite("khatri_rao", counts_inputs=True)
def khatri_rao(*args: Value) -> Value:
    """The Kronecker product of the matrices' first columns, of their second columns, and so on.

    Shapes (A, K) and (B, K) give (A * B, K), with y[a * B + b, k] = first[a, k] * second[b, k].

    args: The matrices, which have equally many columns.
    """
    result = args[0]
    for matrix in args:
        fits = matrix.ndim == 2 and matrix.shape[1:] == result.shape[1:]
        check(fits, f"{result.shape} and {matrix.shape} are not matrices with equally many columns")
    for matrix in args[1:]:
        rows, columns = result.shape
        result = (result[:, None] * matrix).reshape((rows * matrix.shape[0], columns))
    return result
