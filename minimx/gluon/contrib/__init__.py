"""What MXNet kept apart from its stable Gluon."""

from . import cnn, data, nn, rnn

__all__ = ["cnn", "data", "nn", "rnn"]
