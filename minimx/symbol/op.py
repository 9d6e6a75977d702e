"""`mx.sym.op`: just the operators."""

from ..ops.core.namespaces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol")
