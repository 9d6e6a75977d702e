"""`mx.np.ndarray`: the same dense array as an NDArray, with NumPy's methods."""

from __future__ import annotations

from ..ndarray import NDArray
from .face import KINDS


class ndarray(NDArray):
    """An array that behaves as NumPy's do. Make one with `mx.np.array`, `zeros` and the like."""

    is_numpy = True

    def as_np_ndarray(self) -> ndarray:
        return self

    def as_nd_ndarray(self) -> NDArray:
        return self._as_kind(NDArray)


KINDS[NDArray] = ndarray
