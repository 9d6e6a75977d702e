"""What MXNet kept apart from its stable interface."""

from .. import onnx
from ..base.unsupported import refusing
from ..ndarray import contrib as nd, contrib as ndarray
from ..symbol import contrib as sym, contrib as symbol
from . import amp, io, text

__all__ = ["amp", "io", "nd", "ndarray", "onnx", "sym", "symbol", "text"]

__getattr__ = refusing(__name__)
