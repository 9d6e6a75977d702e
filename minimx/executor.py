"""`mx.executor`."""

from .symbol.executor import Executor

__all__ = ["Executor"]
