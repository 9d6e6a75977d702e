"""Iterators that feed a Module with batches."""

from .arrays import NDArrayIter
from .io import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter"]
