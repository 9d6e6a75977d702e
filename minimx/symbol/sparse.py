"""`mx.sym.sparse`: the operators under their sparse names."""

from ..ops.core.namespaces import SparseNamespace
from .symbol import make_function

SparseNamespace(globals(), make_function, "Symbol", "_sparse_")
