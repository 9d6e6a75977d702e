"""Export to ONNX."""

from ..base.unsupported import refusing
from .export import export_model

__all__ = ["export_model"]

__getattr__ = refusing(__name__)
