"""`mx.sym.image`: operators on images."""

from ..ops.core.namespaces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol", prefix="_image_")
