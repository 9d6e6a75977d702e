"""Writing and reading ONNX files. Both need the `onnx` extra."""

from ..base.unsupported import refusing
from .export import export_model
from .reading.model import get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]

__getattr__ = refusing(__name__)
