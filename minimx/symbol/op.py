"""`mx.sym.op`: just the operators."""

from ..faces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol")
