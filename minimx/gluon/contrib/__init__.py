"""What MXNet kept apart from its stable Gluon."""

from . import data, nn

__all__ = ["data", "nn"]
