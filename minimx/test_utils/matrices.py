"""Arrays with a known structure. The random ones are NumPy's, from its global generator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.attributes import Shape
from ..ndarray import NDArray


def create_vector(size: int, dtype: Any = np.int64) -> NDArray:
    """The vector 0, 1, ..., size - 1."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> NDArray:
    """A matrix of (rows, columns) in which each element is the number of its row."""
    return create_vector(rows, dtype).reshape(rows, 1).broadcast_to((rows, columns))


def get_identity_mat(size: int) -> NDArray:
    """The identity matrix of (size, size)."""
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> NDArray:
    """Two identity matrices, as (2, size, size)."""
    return nd.eye(size).tile((2, 1, 1))


def new_orthonormal_matrix_2d(n: int) -> Any:
    """A random Q of (n, n) for which `Q @ Q.T` is the identity."""
    return np.linalg.qr(np.random.randn(n, n))[0]


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Any:
    """A random symmetric matrix of (n, n), with eigenvalues from -10 to 10."""
    basis = new_orthonormal_matrix_2d(n)
    return basis * np.random.uniform(-10, 10, n) @ basis.T


def new_matrix_with_real_eigvals_2d(n: int) -> Any:
    """A random matrix of (n, n), with eigenvalues from -10 to 10 and eigenvectors far apart."""
    stretch = np.random.uniform(1, 3, n)  # bounds the condition number of the eigenvectors
    return stretch[:, None] * new_sym_matrix_with_real_eigvals_2d(n) / stretch


def _stacked(make: Callable[[int], Any], shape: Shape) -> Any:
    return np.reshape([make(shape[-1]) for _ in np.ndindex(*shape[:-2])], shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> Any:
    """An array of (..., n, n) in which each matrix is a `new_sym_matrix_with_real_eigvals_2d`."""
    return _stacked(new_sym_matrix_with_real_eigvals_2d, shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> Any:
    """An array of (..., n, n) in which each matrix is a `new_matrix_with_real_eigvals_2d`."""
    return _stacked(new_matrix_with_real_eigvals_2d, shape)
