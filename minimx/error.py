"""`mx.error`: the error that minimx raises."""

from .base.errors import MXNetError
from .base.unsupported import refusing

__all__ = ["MXNetError"]

__getattr__ = refusing(__name__)
