"""Well-known networks: MXNet's in `vision`, and timm's with their weights in `hub`."""

from . import hub, model_store, vision

__all__ = ["hub", "model_store", "vision"]
