"""`mx.sym.image`: operators on images."""

from ..faces import Namespace
from .symbol import make_function

Namespace(globals(), make_function, "Symbol", prefix="_image_")
