"""The files of `mx.nd.save`, for the arrays of `mx.np`."""

from typing import Any

from .. import ndarray as nd
from ..base.faces import in_face
from ..base.modes import mode_scope
from ..files.access import Path


def save(file: Path, arr: Any) -> None:
    """Write an array, a list of them, or a dict of them by name."""
    with mode_scope(np_shape=True):
        nd.save(file, arr)


def load(file: Path) -> Any:
    """The list or dict of arrays in a file, on the CPU."""
    return in_face(nd.load(file), True)
