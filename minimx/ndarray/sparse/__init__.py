"""`mx.nd.sparse`: `csr` and `row_sparse` arrays, and the operators under their sparse names."""

from ...ops.core.namespaces import SparseNamespace
from ..creation import binary_function
from ..ndarray import NDArray as NDArray, make_function
from .arrays import (
    BaseSparseNDArray as BaseSparseNDArray,
    CSRNDArray as CSRNDArray,
    RowSparseNDArray as RowSparseNDArray,
)
from .creation import (
    array as array,
    csr_matrix as csr_matrix,
    empty as empty,
    row_sparse_array as row_sparse_array,
    zeros as zeros,
)

add, subtract = map(binary_function, ("add", "subtract"))
multiply, divide = map(binary_function, ("multiply", "divide"))

_OWN = """
BaseSparseNDArray CSRNDArray RowSparseNDArray add array csr_matrix divide empty multiply
row_sparse_array subtract zeros
"""
SparseNamespace(globals(), make_function, "NDArray", "_sparse_", own=_OWN.split())
