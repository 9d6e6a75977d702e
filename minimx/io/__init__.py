"""Iterators that feed a Module with batches."""

from ..base.unsupported import refusing
from .arrays import NDArrayIter
from .box_records import ImageDetRecordIter
from .image_records import ImageRecordIter, ImageRecordUInt8Iter
from .io import DataBatch, DataDesc, DataIter
from .libsvm import LibSVMIter
from .tables import CSVIter, MNISTIter
from .wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageDetRecordIter",
    "ImageRecordIter",
    "ImageRecordUInt8Iter",
    "LibSVMIter",
    "MNISTIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]

__getattr__ = refusing(__name__)
