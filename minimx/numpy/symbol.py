"""The symbols of `F.np`, whose methods are those of `mx.np.ndarray`."""

from __future__ import annotations

from ..symbol import Symbol
from .face import KINDS


class _Symbol(Symbol):
    def as_np_ndarray(self) -> _Symbol:
        return self

    def as_nd_ndarray(self) -> Symbol:
        return Symbol(self._heads)


KINDS[Symbol] = _Symbol
