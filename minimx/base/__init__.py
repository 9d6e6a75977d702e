"""What every layer shares: errors, dtypes, attribute parsing and caches."""

import os

import numpy as np

from .errors import MXNetError
from .lists import as_list

__all__ = [
    "MXNetError",
    "NotImplementedForSymbol",
    "NotSupportedForSparseNDArray",
    "data_dir",
    "data_dir_default",
    "integer_types",
    "mx_real_t",
    "numeric_types",
    "py_str",
    "string_types",
]

string_types = (str,)
integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32
_as_list = as_list  # scripts import it under this name


class NotImplementedForSymbol(MXNetError):
    """Raised where a symbol is asked for what only an array has."""


class NotSupportedForSparseNDArray(MXNetError):
    """Raised where a sparse array is asked for what only a dense one has."""


def py_str(text: bytes) -> str:
    """Decode UTF-8."""
    return text.decode()


def data_dir_default() -> str:
    """The folder ~/.mxnet."""
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """Where models and data sets are kept: MXNET_HOME, or else ~/.mxnet."""
    return os.environ.get("MXNET_HOME") or data_dir_default()
