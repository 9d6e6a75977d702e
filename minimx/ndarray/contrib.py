"""`mx.nd.contrib`: operators that MXNet kept apart from its stable ones."""

from ..ops.core.namespaces import Namespace
from .creation import isfinite as isfinite, isinf as isinf, isnan as isnan
from .ndarray import make_function

Namespace(
    globals(), make_function, "NDArray", prefix="_contrib_", own=("isfinite", "isinf", "isnan")
)
