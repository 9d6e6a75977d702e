"""`mx.nd.linalg`: linear algebra."""

from ..ops.core.namespaces import Namespace
from .ndarray import make_function

Namespace(globals(), make_function, "NDArray", prefix="_linalg_")
