"""`mx.sym.contrib`: operators that MXNet kept apart from its stable ones."""

from ..faces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol", prefix="_contrib_")
