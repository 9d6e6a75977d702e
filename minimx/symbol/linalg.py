"""`mx.sym.linalg`: linear algebra."""

from ..ops.core.namespaces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol", prefix="_linalg_")
