"""`mx.np`: NumPy's interface, as another face of the same operators."""

from . import symbol as symbol
from .manipulation import transpose as transpose
from .ndarray import ndarray as ndarray
