"""`mx.sym.contrib`: operators that MXNet kept apart from its stable ones."""

from ..ops.core.namespaces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol", prefix="_contrib_")
