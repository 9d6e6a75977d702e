"""`mx.nd.contrib`: operators that MXNet kept apart from its stable ones."""

from ..faces import Namespace
from .ndarray import make_function

Namespace(globals(), make_function, "NDArray", prefix="_contrib_")
