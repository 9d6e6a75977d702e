"""`mx.npx.image`: the operators of `mx.nd.image`, and all of `mx.image`."""

import importlib

from ..numpy.face import function_of
from ..ops.core.namespaces import Namespace
from ..ops.core.registry import find

_operators = Namespace(globals(), function_of, "ndarray", prefix="_image_")


def __getattr__(name: str) -> object:
    if name.startswith("_") or find(f"_image_{name}"):
        return _operators.get(name)
    return getattr(importlib.import_module("minimx.image"), name)
