"""Antialiased resizing, as Pillow and PyTorch do it: a filter that widens as the picture shrinks.

OpenCV's filters keep their width, and models lose accuracy on the sharper pictures that they give.
"""

import functools
from typing import Any

import numpy as np


def _triangle(x: Any) -> Any:
    return 1 - x


def _cubic(x: Any) -> Any:
    """Keys (1981), with a = -0.5."""
    return np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2)


FILTERS = {"bilinear": (_triangle, 1), "bicubic": (_cubic, 2)}  # each with its radius


@functools.lru_cache(256)
def _matrix(old: int, new: int, kept: range, interpolation: str) -> Any:
    """The share of each old element in each of the new ones that are kept."""
    from scipy.sparse import csr_array

    function, radius = FILTERS[interpolation]
    stretch = max(old / new, 1)
    centers = (np.array(kept)[:, None] + 0.5) * old / new
    reach = int(radius * stretch) + 1
    columns = centers.astype(int) + np.arange(-reach, reach + 1)
    distances = abs(columns + 0.5 - centers) / stretch
    is_read = (distances < radius) & (columns >= 0) & (columns < old)
    shares = np.where(is_read, function(distances), 0)
    shares /= shares.sum(axis=1, keepdims=True)
    places = is_read.nonzero()[0], columns[is_read]
    return csr_array((shares[is_read], places), (len(kept), old), np.float32)


def resample(x: Any, axis: int, length: int, interpolation: str, kept: range | None = None) -> Any:
    """Resize one axis of a NumPy array to `length`, and give all or the `kept` part of it."""
    x = np.ascontiguousarray(np.moveaxis(x, axis, 0), np.float32)
    matrix = _matrix(len(x), length, kept or range(length), interpolation)
    return np.moveaxis((matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:]), 0, axis)
