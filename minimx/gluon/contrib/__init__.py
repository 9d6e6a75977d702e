"""What MXNet kept apart from its stable Gluon."""

from . import nn

__all__ = ["nn"]
