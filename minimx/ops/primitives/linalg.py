"""Factorizations of the matrices in an array's last two axes, and systems of equations."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backends import Buffer
from ...base.dtypes import is_float, widened
from ...base.errors import MXNetError, check
from ...ir import Spec, Value
from ..core.primitive import Primitive
from .matmul import matmul
from .movement import iota, move_axis
from .pointwise import equal, where


def transposed(x: Value) -> Value:
    return move_axis(x, -1, -2)


def product(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """With all digits: an ill-conditioned matrix would magnify the rounding of TF32."""
    return matmul(a, b, transpose_a, transpose_b, exact=True)


def _height(x: Value) -> Value:
    """How far above the main diagonal each element lies."""
    return iota(x.shape[-1], 1, 2) - iota(x.shape[-2], 0, 2)


def triangle(x: Value, lower: bool) -> Value:
    """With zeros on the other side of the diagonal."""
    return where(_height(x) <= 0 if lower else _height(x) >= 0, x, 0)


def mirrored(x: Value) -> Value:
    """The symmetric matrices that have the lower triangles of `x`."""
    return where(_height(x) <= 0, x, transposed(x))


def _with_diagonal(x: Value, diagonal: Value) -> Value:
    return where(equal(_height(x), 0), diagonal[..., None], x)


def _gaps(values: Value) -> Value:
    return values[..., None, :] - values[..., None]


def _over(x: Value, gaps: Value) -> Value:
    """Equal eigenvalues leave their vectors undecided, which matters only if those are used."""
    return x / where(equal(gaps, 0) & equal(x, 0), 1, gaps)


def check_matrices(x: Spec, square: bool = True) -> None:
    check(x.ndim >= 2, f"matrices have 2 or more axes, not shape {x.shape}")
    check(not square or x.shape[-1] == x.shape[-2], f"the matrices of {x.shape} are not square")


def _check_floats(x: Spec, square: bool = True) -> None:
    check_matrices(x, square)
    check(is_float(x.dtype), f"the matrices must hold floats, not {x.dtype}")


def _reporting_failures(xp: Any) -> Any:
    """Unless it is told to, CuPy does not wait to learn whether a factorization failed."""
    if xp is np:
        return contextlib.nullcontext()
    return importlib.import_module("cupyx").errstate(linalg="raise")


class Factorization(Primitive):
    """Its `reference` sees finite matrices of 32 or 64 bits. For any other, all results are NaN."""

    failure = "the factorization does not converge"
    is_symmetric = False  # if so, only the lower triangle is read

    def compute(self, xp: Any, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        a = inputs[0].astype(widened(inputs[0].dtype), copy=False)
        if self.is_symmetric:
            a = xp.tril(a) + xp.tril(a, -1).swapaxes(-1, -2)
        is_finite = xp.isfinite(a).all(axis=(-2, -1), keepdims=True)
        try:
            results = self.reference(xp, xp.where(is_finite, a, xp.eye(*a.shape[-2:], 0, a.dtype)))
        except np.linalg.LinAlgError:
            raise MXNetError(self.failure) from None
        for output, result in zip(outputs, results if len(outputs) > 1 else [results]):
            each = is_finite.reshape(a.shape[:-2] + (1,) * (output.ndim - a.ndim + 2))
            output[...] = xp.where(each, result, np.nan)


class Cholesky(Factorization):
    """The lower triangular L for which L @ L.T is the input. The gradient is symmetric."""

    failure = "a matrix has no Cholesky factor, as it is not positive definite"
    is_symmetric = True

    def infer(self, a: Spec) -> Spec:
        _check_floats(a)
        return a

    def reference(self, xp: Any, a: Buffer) -> Buffer:
        with _reporting_failures(xp):
            return xp.linalg.cholesky(a)

    def gradient(self, dy: Value, factor: Value, a: Value) -> Value:
        solve = TriangularSolve(lower=True, transpose=True)
        middle = mirrored(product(factor, dy, transpose_a=True))
        return solve(factor, transposed(solve(factor, middle))) / 2


class QR(Factorization):
    """Q with orthonormal columns and a square, upper triangular R, whose product is the input."""

    def infer(self, a: Spec) -> tuple[Spec, Spec]:
        _check_floats(a, square=False)
        *batch, rows, columns = a.shape
        check(rows >= columns, f"{columns} vectors of length {rows} cannot be orthogonal")
        return a, a.with_shape((*batch, columns, columns))

    def reference(self, xp: Any, a: Buffer) -> Any:
        return xp.linalg.qr(a)

    def gradient(self, dy: Sequence[Value], y: Sequence[Value], a: Value) -> Value:
        (d_q, d_r), (q, r) = dy, y
        middle = mirrored(product(r, d_r, transpose_b=True) - product(d_q, q, transpose_a=True))
        return transposed(TriangularSolve(lower=False)(r, transposed(d_q + product(q, middle))))


class Eigh(Factorization):
    """A symmetric matrix's eigenvalues, ascending, and its eigenvectors as columns."""

    is_symmetric = True

    def infer(self, a: Spec) -> tuple[Spec, Spec]:
        _check_floats(a)
        return a.with_shape(a.shape[:-1]), a

    def reference(self, xp: Any, a: Buffer) -> Any:
        return xp.linalg.eigh(a)

    def gradient(self, dy: Sequence[Value], y: Sequence[Value], a: Value) -> Value:
        (d_values, d_vectors), (values, vectors) = dy, y
        turn = product(vectors, d_vectors, transpose_a=True)
        middle = _with_diagonal(_over((turn - transposed(turn)) / 2, _gaps(values)), d_values)
        return product(product(vectors, middle), vectors, transpose_b=True)


class Eig(Factorization):
    """Eigenvalues, which must be real, and eigenvectors of length one as columns."""

    host_only = True

    def infer(self, a: Spec) -> tuple[Spec, Spec]:
        return Eigh().infer(a)

    def reference(self, xp: Any, a: Buffer) -> Any:
        values, vectors = np.linalg.eig(a)
        check(not values.imag.any(), "a matrix has complex eigenvalues, which no dtype holds")
        return values.real, vectors.real

    def gradient(self, dy: Sequence[Value], y: Sequence[Value], a: Value) -> Value:
        (d_values, d_vectors), (values, vectors) = dy, y
        across = d_vectors - vectors * (vectors * d_vectors).sum(-2, keepdims=True)
        turn = _over(
            product(vectors, across, transpose_a=True), _gaps(values) + equal(_height(a), 0)
        )
        middle = _with_diagonal(turn, d_values)
        return Solve()(transposed(vectors), product(middle, vectors, transpose_b=True))


class SVD(Factorization):
    """U, the descending singular values S, and V, for which (U * S) @ V is the input.

    The columns of U and the rows of V are orthonormal, and as few as can be.
    """

    def infer(self, a: Spec) -> tuple[Spec, ...]:
        _check_floats(a, square=False)
        *batch, rows, columns = a.shape
        rank = min(rows, columns)
        return tuple(
            a.with_shape((*batch, *end)) for end in ((rows, rank), (rank,), (rank, columns))
        )

    def reference(self, xp: Any, a: Buffer) -> Any:
        return xp.linalg.svd(a, full_matrices=False)

    def gradient(self, dy: Sequence[Value], y: Sequence[Value], a: Value) -> Value:
        (d_u, d_s, d_v), (u, s, v) = dy, y
        across, down = s[..., None, :], s[..., None]
        left, right = product(u, d_u, transpose_a=True), product(v, d_v, transpose_b=True)
        turn = (left - transposed(left)) * across + down * (right - transposed(right))
        inner = product(_with_diagonal(_over(turn, _gaps(s) * (across + down)), d_s), v)
        # On the longer side, the vectors can also turn out of the space that they span.
        if a.shape[-2] < a.shape[-1]:
            inner = inner + _over(d_v - product(right, v, transpose_a=True), down)
        if a.shape[-2] > a.shape[-1]:
            return product(u, inner) + product(_over(d_u - product(u, left), across), v)
        return product(u, inner)


class Inverse(Factorization):
    failure = "a matrix is singular"

    def infer(self, a: Spec) -> Spec:
        _check_floats(a)
        return a

    def reference(self, xp: Any, a: Buffer) -> Buffer:
        with _reporting_failures(xp):
            return xp.linalg.inv(a)

    def gradient(self, dy: Value, y: Value, a: Value) -> Value:
        return -product(product(y, dy, transpose_a=True), y, transpose_b=True)


class LogDeterminant(Factorization):
    """The determinant's sign, and the logarithm of its size. A singular matrix gets no gradient."""

    def infer(self, a: Spec) -> tuple[Spec, Spec]:
        _check_floats(a)
        return a.with_shape(a.shape[:-2]), a.with_shape(a.shape[:-2])

    def reference(self, xp: Any, a: Buffer) -> Any:
        return xp.linalg.slogdet(a)

    def gradient(self, dy: Sequence[Value], y: Sequence[Value], a: Value) -> Value:
        is_singular = equal(y[0], 0)[..., None, None]
        inverse = Inverse()(where(is_singular, equal(_height(a), 0), a))
        return where(is_singular, 0, dy[1][..., None, None] * transposed(inverse))


class Solve(Primitive):
    """The x for which a @ x is b."""

    def infer(self, a: Spec, b: Spec) -> Spec:
        _check_floats(a)
        fits = a.shape[:-1] == b.shape[:-1] and a.dtype == b.dtype
        check(fits, f"the equations {a} do not fit the right-hand sides {b}")
        return b

    def reference(self, xp: Any, a: Buffer, b: Buffer) -> Buffer:
        try:
            with _reporting_failures(xp):
                return xp.linalg.solve(*(x.astype(widened(x.dtype), copy=False) for x in (a, b)))
        except np.linalg.LinAlgError:
            raise MXNetError(Inverse.failure) from None

    def gradient(self, dy: Value, x: Value, a: Value, b: Value) -> tuple[Value, Value]:
        d_b = self(transposed(a), dy)
        return -product(d_b, x, transpose_b=True), d_b


def _substitute(a: Buffer, b: Buffer, lower: bool) -> None:
    """Solve in place of `b`. Going by halves makes the work matrix products, for a whole batch."""
    if a.shape[-1] <= 1:
        b /= a
        return
    half = a.shape[-1] // 2
    first, second = (slice(half), slice(half, None))[:: 1 if lower else -1]
    _substitute(a[..., first, first], b[..., first, :], lower)
    b[..., second, :] -= a[..., second, first] @ b[..., first, :]
    _substitute(a[..., second, second], b[..., second, :], lower)


class TriangularSolve(Primitive):
    """The x for which a @ x, or with `transpose` a.T @ x, is b. It reads one triangle of `a`."""

    lower: bool
    transpose: bool = False

    def infer(self, a: Spec, b: Spec) -> Spec:
        return Solve().infer(a, b)

    def reference(self, xp: Any, a: Buffer, b: Buffer) -> Buffer:
        a, b = a.astype(widened(a.dtype), copy=False), b.astype(widened(b.dtype))
        if xp is not np:
            solve = importlib.import_module("cupyx.scipy.linalg").solve_triangular
            return solve(a, b, "T" if self.transpose else "N", self.lower)
        _substitute(a.swapaxes(-1, -2) if self.transpose else a, b, self.lower != self.transpose)
        return b

    def gradient(self, dy: Value, x: Value, a: Value, b: Value) -> tuple[Value, Value]:
        d_b = self.replace(transpose=not self.transpose)(a, dy)
        left, right = (x, d_b) if self.transpose else (d_b, x)
        return -triangle(product(left, right, transpose_b=True), self.lower), d_b
