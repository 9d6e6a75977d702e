"""The parts of MXNet that minimx leaves out. Using one raises an error that names it."""

import re
from typing import Any

from .errors import MXNetError

_IMPORTING = "reading ONNX files"

_SVRG = "SVRG, the stochastic variance-reduced gradient"

_MANAGER = "the executor manager; a Module takes a list of contexts"

_SERVER = "the parameter server; the store dist_sync needs none"

# By the path of the attribute, from the package.
FEATURES = {
    "onnx.import_model": _IMPORTING,
    "onnx.import_to_gluon": _IMPORTING,
    "onnx.get_model_metadata": _IMPORTING,
    "contrib.tensorboard": "TensorBoard",
    "contrib.quantization": "int8 quantization",
    "contrib.tensorrt": "TensorRT",
    "contrib.svrg_optimization": _SVRG,
    "contrib.svrg_optimization.svrg_module": _SVRG,
    "contrib.svrg_optimization.svrg_optimizer": _SVRG,
    "contrib.autograd": "the deprecated contrib.autograd; mx.autograd is its successor",
    "kvstore_server": _SERVER,
    "kvstore.kvstore_server": _SERVER,
    "operator.NumpyOp": "the deprecated NumpyOp; CustomOp is its successor",
    "operator.NDArrayOp": "the deprecated NDArrayOp; CustomOp is its successor",
    "operator.PythonOp": "the deprecated PythonOp; CustomOp is its successor",
    "autograd.get_symbol": "get_symbol; mx.compile(f).export saves imperative code as a symbol",
    "ndarray.imdecode": "the deprecated nd.imdecode; mx.image.imdecode is its successor",
    "io.ImageRecordInt8Iter": "int8 quantization",
    "io.ImageRecordIter_v1": "the deprecated ImageRecordIter_v1; drop the _v1",
    "io.ImageRecordUInt8Iter_v1": "the deprecated ImageRecordUInt8Iter_v1; drop the _v1",
    "executor_manager.DataParallelExecutorGroup": _MANAGER,
    "executor_manager.DataParallelExecutorManager": _MANAGER,
    "rtc": "mx.rtc; minimx.ops.cuda_kernel compiles a kernel",
}

# By a pattern for the names of operators.
_OPERATORS = {
    "_contrib_hawkesll": "hawkesll, the likelihood of a Hawkes process",
    "_contrib_((de|re)?quantize.*|calibrate_entropy|intgemm_.*)": "int8 quantization",
    "_sg_.*|_CachedOp": "subgraph back ends",
    "_TensorRT": "TensorRT",
}


class UnsupportedError(MXNetError, AttributeError):
    """`hasattr` sees what raises it as absent."""


def missing(module: str, name: str, hint: str = "", operator: str = "") -> UnsupportedError:
    """The error for an attribute that one of the package's modules does not have."""
    feature = FEATURES.get(f"{module}.{name}".partition(".")[2])
    if not feature and (family := feature_of(operator)):
        feature = f"{family} (the operator {operator})"
    text = f"minimx does not support {feature}" if feature else f"{module} has no {name!r}{hint}"
    return UnsupportedError(text)


def feature_of(operator: str) -> str | None:
    """What one of MXNet's operators belongs to, if it is left out."""
    found = (text for pattern, text in _OPERATORS.items() if re.fullmatch(pattern, operator))
    return next(found, None)


def refusing(module: str) -> Any:
    """A `__getattr__` for a module."""

    def refuse(name: str) -> Any:
        raise missing(module, name)

    return refuse
