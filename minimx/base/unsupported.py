"""The parts of MXNet that minimx leaves out. Using one raises an error that names it."""

import re
from typing import Any, NoReturn

from .errors import MXNetError

_SVRG = "SVRG, the stochastic variance-reduced gradient"

_MANAGER = "the executor manager; a Module takes a list of contexts"

_SERVER = "the parameter server; the store dist_sync needs none"

_UNLISTED = "amp needs no such list here, since each operator says so itself"

# By the path of the attribute, from the package.
FEATURES = {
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
    "io.ImageRecordInt8Iter": "int8 quantization (ImageRecordInt8Iter)",
    "io.ImageRecordIter_v1": "the deprecated ImageRecordIter_v1; drop the _v1",
    "io.ImageRecordUInt8Iter_v1": "the deprecated ImageRecordUInt8Iter_v1; drop the _v1",
    "executor_manager.DataParallelExecutorGroup": f"DataParallelExecutorGroup of {_MANAGER}",
    "executor_manager.DataParallelExecutorManager": f"DataParallelExecutorManager of {_MANAGER}",
    "onnx.get_operator_support": "get_operator_support; export_model names what it cannot write",
    "rtc": "mx.rtc; minimx.ops.cuda_kernel compiles a kernel",
    "error.InternalError": "InternalError, which told of faults in MXNet's C++; catch MXNetError",
    "error.register": "error.register, which gave classes to the errors of MXNet's C++",
    "contrib.amp.list_loss_output_functions": f"list_loss_output_functions; {_UNLISTED}",
    "contrib.amp.list_lp16_use_fp32_params": f"list_lp16_use_fp32_params; {_UNLISTED}",
    "test_utils.download_model": "download_model; gluon.model_zoo has pretrained models",
    "test_utils.get_mnist_pkl": "get_mnist_pkl, which fetches a pickle; use get_mnist",
    "test_utils.locationError": "locationError; assert_almost_equal makes its own report",
}

# By a pattern for the names of operators.
_OPERATORS = {
    "_contrib_hawkesll": "hawkesll, the likelihood of a Hawkes process",
    "_contrib_((de|re)?quantize.*|calibrate_entropy|intgemm_.*)": "int8 quantization",
    "_sg_.*|_CachedOp": "subgraph back ends",
    "_TensorRT": "TensorRT",
    "(_npi)?_(cv.*|imdecode)": "OpenCV's functions as operators; mx.image has them",
    "_copyto|_onehot_encode|_set_value|_zeros_without_dtype|_npi_share_memory|reset_arrays": (
        "MXNet's internal operators behind the functions of mx.nd and mx.np"
    ),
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


def refused(feature: str) -> Any:
    """A method in the place of one of MXNet's that is left out."""

    def method(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(f"minimx does not support {feature}")

    method.__doc__ = f"Raises MXNetError: minimx does not support {feature}."
    return method


def refusing(module: str) -> Any:
    """A `__getattr__` for a module."""

    def refuse(name: str) -> Any:
        raise missing(module, name)

    return refuse
