"""`mx.nd.op`: just the operators."""

from ..ops.core.namespaces import Namespace
from .ndarray import make_function

Namespace(globals(), make_function, "NDArray")
