"""The symbols of `F.np`, whose methods are those of `mx.np.ndarray`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..base.errors import ArgumentTypeError
from ..ndarray.indexing import is_basic
from ..ndarray.traced_indexing import slice_bounds
from ..symbol import Symbol
from .creation import check_order
from .face import KINDS, call
from .methods import add_methods, packed


class _Symbol(Symbol):
    is_numpy = True

    @property
    def num_outputs(self) -> int:
        """How many outputs it has: more than one if it is a group."""
        return len(self._heads)

    def as_np_ndarray(self) -> _Symbol:
        return self

    def as_nd_ndarray(self) -> Symbol:
        return Symbol(self._heads)

    def astype(self, dtype: Any, **options: Any) -> Any:
        options.pop("copy", None)  # a symbol is immutable, so a copy is the same
        return call("_npi_cast", self, dtype=dtype, **options)

    def copy(self) -> Any:
        return call("_np_copy", self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        check_order(options.pop("order", "C"))
        return call("_np_reshape", self, newshape=packed(shape), **options)

    def __iter__(self) -> Iterator[Symbol]:
        return (_Symbol([port]) for port in self._heads)

    def __getitem__(self, key: Any) -> Any:
        """Index the outputs of a group, or the elements of a symbol with one output."""
        if len(self) > 1 or isinstance(key, str):
            return super().__getitem__(key).as_np_ndarray()
        if isinstance(key, _Symbol):
            return call("_npi_take", self, key, mode="raise")
        items = list(key) if isinstance(key, tuple) else [key]
        if not all(map(is_basic, items)):
            raise ArgumentTypeError("a symbol is indexed by integers and slices, or by one symbol")
        if ... not in items:
            return _sliced(self, items)
        # The number of axes is not known, so the last ones are reached as the first of `T`.
        first, last = items[: items.index(...)], items[items.index(...) + 1 :]
        return _sliced(_sliced(self.transpose(), last[::-1]).T if last else self, first)


def _sliced(x: Any, items: list[Any]) -> Any:
    indexed = [item for item in items if item is not None]
    if indexed:
        x = call("_npi_slice", x, **slice_bounds(tuple(indexed), len(indexed)))
    if dropped := [axis for axis, item in enumerate(indexed) if not isinstance(item, slice)]:
        x = call("_np_squeeze", x, axis=dropped)
    for axis, item in enumerate(item for item in items if isinstance(item, slice | None)):
        if item is None:
            x = call("_npi_expand_dims", x, axis=axis)
    return x


add_methods(_Symbol, is_mutable=False)
KINDS[Symbol] = _Symbol
