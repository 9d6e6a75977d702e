"""Which data sets give the same samples whichever worker reads them."""

import functools
from typing import Any

from ..block import Block
from .dataset import _Chosen, _on_first, _Transformed
from .vision import ImageFolderDataset, ImageRecordDataset
from .vision.pixels import is_unhooked


def is_pure(part: Any) -> bool:
    """Whether it reads picture files and transforms them with built-in parts alone.

    A user's function, hook or subclass may hold a generator, of which each worker has a copy.
    """
    kind = type(part)
    if kind in (ImageFolderDataset, ImageRecordDataset):
        return part._transform is None
    if kind is _Chosen:
        return is_pure(part._dataset)
    if kind is _Transformed:
        return is_pure(part._data) and is_pure(part._fn)
    if kind is functools.partial:
        return part.func is _on_first and is_pure(part.args[0])
    is_built_in = isinstance(part, Block) and is_unhooked(part)
    return is_built_in and all(map(is_pure, part._children.values()))
