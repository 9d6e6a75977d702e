"""`mx.sym._internal`: operators whose names start with an underscore."""

from ..ops.core.namespaces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol")
