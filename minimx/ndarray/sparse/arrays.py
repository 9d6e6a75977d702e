"""The two kinds of sparse array.

Both are entries under keys. An entry of a `row_sparse` array is a row, under its number. One of a
`csr` matrix is an element, under its place in the flattened matrix.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from ...backends import Buffer, Device
from ...base import NotSupportedForSparseNDArray
from ...base.attributes import Shape
from ...base.dtypes import as_dtype, int64
from ...base.errors import MXNetError, OutOfRangeError, check, check_argument, warn_once
from ...base.modes import mode_scope
from ...context import Context
from ...imperative.array import Storage
from ...imperative.tape import Linear, check_writable, is_tracked
from ...ir import Spec
from ...ops.core.namespaces import ARITHMETIC, NUMBERS
from ..creation import array as dense_array
from ..ndarray import NDArray, as_ndarray, operator_function
from . import kernels
from .kernels import xp_of


class Parts(Storage):
    """The buffers that a sparse array's handles share. Indices are replaced, never edited."""

    values: Buffer
    indices: Buffer
    indptr: Buffer = None


def arithmetic(name: str, lhs: Any, rhs: Any, out: NDArray | None = None) -> Any:
    """An arithmetic function, by way of the operators, which know their sparse forms."""
    forms = ARITHMETIC[name]
    if isinstance(lhs, NDArray) and isinstance(rhs, NDArray):
        return operator_function(forms.broadcast)(lhs, rhs, out=out)
    if isinstance(rhs, NUMBERS):
        return operator_function(forms.scalar)(lhs, scalar=rhs, out=out)
    if isinstance(lhs, NUMBERS):
        return operator_function(forms.reflected)(rhs, scalar=lhs, out=out)
    raise TypeError(f"cannot {name} {type(lhs).__name__} and {type(rhs).__name__}")


def _method(name: str) -> Any:
    return lambda self, other: arithmetic(name, self, other)


def _methods(name: str) -> tuple[Any, Any, Any]:
    """The plain, the reflected and the in-place one."""
    return (
        _method(name),
        lambda self, other: arithmetic(name, other, self),
        lambda self, other: arithmetic(name, self, other, self),
    )


def _linked(source: NDArray, result: NDArray, back: Callable[[NDArray], NDArray]) -> Any:
    """The result, recorded on the tape with `back` as its gradient if the source is tracked."""
    if is_tracked(source):
        Linear(source, result, lambda grad: back(as_ndarray(grad)))
    return result


class BaseSparseNDArray(NDArray):
    """An array that stores only some of its elements. The others are zero."""

    is_sparse = True
    storage: Parts
    _num_aux: ClassVar[int]  # how many arrays of indices it has

    def __new__(cls, *dense: Any) -> Any:
        """Generic code makes its results with `type(operand)(buffer, ...)`: those are dense."""
        return NDArray(*dense)

    @classmethod
    def _handle(cls, spec: Spec, device: Device, parts: Parts) -> Self:
        array = object.__new__(cls)
        array.spec, array.device, array.storage, array.origin = spec, device, parts, None
        return array

    @classmethod
    def _of(
        cls, shape: Shape, device: Device, values: Buffer, indices: Buffer, indptr: Buffer = None
    ) -> Self:
        """From parts that are known to be valid. No other array may have these values."""
        parts = Parts()
        parts.values, parts.indices, parts.indptr = values, indices, indptr
        return cls._handle(Spec(shape, values.dtype), device, parts)

    @staticmethod
    def _as_entries(shape: Shape) -> Shape:
        """The shape in which a dense array has an entry at each index of its first axis."""
        raise NotImplementedError

    def _keys(self) -> Buffer:
        raise NotImplementedError

    @classmethod
    def _from_keys(cls, shape: Shape, device: Device, keys: Buffer, values: Buffer) -> Self:
        """The keys are in order, and distinct."""
        raise NotImplementedError

    @classmethod
    def _zeros(cls, spec: Spec, device: Device) -> Self:
        values = device.empty(spec.with_shape((0, *cls._as_entries(spec.shape)[1:])))
        return cls._from_keys(spec.shape, device, device.empty(Spec((0,), int64)), values)

    @classmethod
    def _from_dense(cls, buffer: Buffer, device: Device) -> Self:
        xp, shape = xp_of(device), cls._as_entries(buffer.shape)
        if not buffer.size:
            return cls._zeros(Spec(buffer.shape, buffer.dtype), device)
        is_set = buffer.reshape(shape[0], -1) != 0
        keys = xp.flatnonzero(is_set.any(axis=1) if len(shape) > 1 else is_set)
        return cls._from_keys(buffer.shape, device, keys, buffer.reshape(shape).take(keys, 0))

    def _with_values(self, values: Buffer) -> Self:
        return self._of(self.shape, self.device, values, self.storage.indices, self.storage.indptr)

    def _in_order(self) -> tuple[Buffer, Buffer]:
        """The keys and the values."""
        return self._keys(), self.storage.values

    def _values_at(self, keys: Buffer) -> Buffer:
        """The entries at these keys, with zeros for the keys that it lacks."""
        xp, (own, values) = xp_of(self.device), self._in_order()
        if not (len(own) and len(keys)):
            return xp.zeros((len(keys), *values.shape[1:]), values.dtype)
        places = xp.minimum(kernels.search(self.device, own, keys), len(own) - 1)
        is_there = (own[places] == keys).reshape(-1, *[1] * (values.ndim - 1))
        return xp.where(is_there, values.take(places, 0), xp.zeros((), values.dtype))

    # As a dense array.

    @property
    def _is_full(self) -> bool:
        """Whether its values are the dense array, as those of a weight with all its rows are."""
        return False

    def _expanded(self) -> Buffer:
        """Its dense form, in a new buffer."""
        kernels.check_fits(self.spec, self.device)
        dense = xp_of(self.device).zeros(self._as_entries(self.shape), self.spec.dtype)
        if self.storage.values.size:
            dense[self._keys()] = self.storage.values
        return dense.reshape(self.shape)

    def _dense(self, reader: str = "") -> NDArray:
        """Its dense form to read, at the same place on the tape. A named `reader` warns once."""
        if self._is_full:
            dense = NDArray(self.storage.values, self.spec, self.device, self.storage)
        else:
            dense = NDArray.own(self._expanded(), self.device)
            if reader:
                warn_once(
                    f"{reader} has no sparse form here, so a {self.stype} array is made dense"
                )
        dense.origin = self.origin
        return dense

    def _stored(self) -> NDArray:
        """Its stored values as a dense array that shares them, padded with zeros to `capacity`."""
        parts, count = self.storage, len(self.storage.values)
        longer = kernels.padded(self.device, parts.values, kernels.capacity(count))
        parts.values = longer[:count]
        return NDArray(longer, Spec(longer.shape, longer.dtype), self.device, parts)

    @property
    def buffer(self) -> Buffer:
        """Its dense form, for code that knows nothing of sparse arrays and only reads."""
        return self._dense("an operation").buffer

    def asnumpy(self) -> np.ndarray[Any, Any]:
        if self.device.kind != "cpu":
            return self.detach().copyto(Context("cpu")).asnumpy()
        return self._expanded()  # type: ignore[no-any-return]

    def _viewed_as(self, shape: Shape) -> NDArray:
        return self._dense("reshape")._viewed_as(shape)

    def reshape(self, *shape: Any, **options: Any) -> NDArray:
        raise NotSupportedForSparseNDArray(f"a {self.stype} array has no views; use mx.nd.reshape")

    def __dlpack__(self, **options: Any) -> Any:
        raise NotSupportedForSparseNDArray(f"a {self.stype} array has no dense memory to share")

    # Its parts.

    def _copy_of(self, part: Buffer) -> NDArray:
        return NDArray.own(self.device.copy(part), self.device)

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return self._copy_of(self.storage.values)

    @property
    def indices(self) -> NDArray:
        """A copy of the stored rows' numbers or, in a `csr` matrix, of each value's column."""
        return self._copy_of(self.storage.indices)

    def check_format(self, full_check: bool = True) -> None:
        """It always passes: parts that do not fit are refused when the array is made."""

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.device}>"

    # Copies and writes.

    def detach(self) -> Self:
        return self._handle(self.spec, self.device, self.storage)

    def _moved(self, device: Device) -> Self:
        own, home = self.storage, self.device
        indices = [part for part in (own.indices, own.indptr) if part is not None]
        indices = indices if device is home else list(map(device.copy, indices))
        result = self._of(self.shape, device, device.copy(own.values), *indices)
        return _linked(self, result, lambda grad: grad._moved(home))  # type: ignore[no-any-return]

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        own = self.spec.dtype
        if as_dtype(dtype) == own:
            return self.copy() if copy else self
        values = kernels.on_entries(lambda x: x.astype(dtype), self.device, self.storage.values)
        return _linked(self, self._with_values(values), lambda grad: grad.astype(own))  # type: ignore[no-any-return]

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of any storage type, or to a new one on a device."""
        if not isinstance(other, NDArray):
            return super().copyto(other)
        if not isinstance(other, BaseSparseNDArray):
            return self._dense().copyto(other)
        check(self.shape == other.shape, f"cannot copy shape {self.shape} into {other.shape}")
        check_writable(other)
        other._adopt(self._moved(other.device))
        return other

    def _adopt(self, source: NDArray) -> None:
        """Take over the contents of a new array of this shape, and its place on the tape."""
        source = source.astype(self.dtype, copy=False)
        new = (source if source.stype == self.stype else source.tostype(self.stype)).storage
        assert isinstance(new, Parts)
        own = self.storage
        own.version += 1
        own.values, own.indices, own.indptr = new.values, new.indices, new.indptr
        self.origin = source.origin if is_tracked(source) else self.origin

    def write(self, source: Buffer) -> None:
        self._adopt(self._from_dense(self.device.copy(source), self.device))

    def _receive(self, grad: NDArray | None, request: str) -> None:
        """Write or add a gradient to this array, as `request` says. None is zero."""
        if request == "write":
            self[:] = 0 if grad is None else grad
        elif request == "add" and grad is not None:
            self += grad

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise MXNetError(f"a {self.stype} array can only be assigned as a whole, with [:]")
        check_writable(self)
        if isinstance(value, NUMBERS) and value == 0:
            self._adopt(self._zeros(self.spec, self.device))
            return
        if not isinstance(value, NDArray):
            value = dense_array(value, self.context, self.dtype)
        if value.shape != self.shape:
            kernels.check_fits(self.spec, self.device)
            value = value.broadcast_to(self.shape)
        value.copyto(self)

    __add__, __radd__, __iadd__ = _methods("add")
    __sub__, __rsub__, __isub__ = _methods("subtract")
    __mul__, __rmul__, __imul__ = _methods("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _methods("divide")
    __mod__, __rmod__, __imod__ = _methods("modulo")
    __pow__, __rpow__ = _methods("power")[:2]
    __and__, __rand__, __iand__ = _methods("and")
    __or__, __ror__, __ior__ = _methods("or")
    __xor__, __rxor__, __ixor__ = _methods("xor")
    __lt__, __le__ = _method("lesser"), _method("lesser_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> NDArray:
        return operator_function("negative")(self)  # type: ignore[no-any-return]


def _is_everything(key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in parts)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores some of its rows: `data[i]` is row `indices[i]`, in ascending order."""

    stype = "row_sparse"
    _num_aux = 1

    @staticmethod
    def _as_entries(shape: Shape) -> Shape:
        check_argument(shape, "a row_sparse array needs an axis")
        return shape

    def _keys(self) -> Buffer:
        return self.storage.indices

    @classmethod
    def _from_keys(cls, shape: Shape, device: Device, keys: Buffer, values: Buffer) -> Self:
        return cls._of(shape, device, values, keys)

    @property
    def _is_full(self) -> bool:
        return len(self.storage.indices) == self.shape[0]

    def _for_writing(self) -> NDArray:
        if not self._is_full:
            parts, rows = self.storage, xp_of(self.device).arange(self.shape[0], dtype=int64)
            parts.values, parts.indices = self._expanded(), rows
        return self._dense()

    def __getitem__(self, key: Any) -> NDArray:
        check(_is_everything(key), "a row_sparse array takes only the index [:]; see `retain`")
        return self

    def retain(self, *args: Any, **kwargs: Any) -> Any:
        """`mx.nd.sparse.retain`, with this as its first argument."""
        return operator_function("_sparse_retain")(self, *args, **kwargs)


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed rows.

    Row i has the values `data[indptr[i]:indptr[i + 1]]`, in the columns that the same part of
    `indices` gives. Those may be in any order.
    """

    stype = "csr"
    _num_aux = 2

    @staticmethod
    def _as_entries(shape: Shape) -> Shape:
        check_argument(len(shape) == 2, f"a csr array has two axes, so it cannot be {shape}")
        check_argument(math.prod(shape) < 2**63, f"the shape {shape} is too large")
        return (math.prod(shape),)

    def _rows(self) -> Buffer:
        return kernels.rows_of_entries(self.device, self.storage.indptr, len(self.storage.values))

    def _keys(self) -> Buffer:
        return self._rows() * self.shape[1] + self.storage.indices

    def _in_order(self) -> tuple[Buffer, Buffer]:
        return kernels.coalesce(self.device, self._keys(), self.storage.values)

    @classmethod
    def _from_keys(cls, shape: Shape, device: Device, keys: Buffer, values: Buffer) -> Self:
        starts = xp_of(device).arange(shape[0] + 1, dtype=int64) * shape[1]
        columns = keys % max(shape[1], 1)
        return cls._of(shape, device, values, columns, kernels.search(device, keys, starts))

    def _for_writing(self) -> NDArray:
        raise MXNetError("a csr array cannot be updated in place; use a dense or row_sparse one")

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts among the values, and where the last one ends."""
        return self._copy_of(self.storage.indptr)

    def asscipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_matrix`."""
        from scipy.sparse import csr_matrix

        parts = self.data, self.indices, self.indptr
        return csr_matrix(tuple(part.asnumpy() for part in parts), self.shape)

    def _take_rows(self, rows: Buffer) -> Self:
        xp, own = xp_of(self.device), self.storage
        starts, indptr = own.indptr[rows], xp.zeros(len(rows) + 1, int64)
        if len(rows):
            indptr[1:] = xp.cumsum(own.indptr[rows + 1] - starts)
        count = int(indptr[-1])
        owners = kernels.rows_of_entries(self.device, indptr, count)
        places = xp.arange(count, dtype=int64) + (starts - indptr[:-1])[owners]
        shape = len(rows), self.shape[1]
        return self._of(shape, self.device, own.values[places], own.indices[places], indptr)

    def _take_columns(self, span: range) -> Self:
        own, offsets = self.storage, self.storage.indices - span.start
        columns = offsets // span.step
        is_kept = (offsets % span.step == 0) & (columns >= 0) & (columns < len(span))
        kept = xp_of(self.device).flatnonzero(is_kept)
        indptr, shape = kernels.search(self.device, kept, own.indptr), (self.shape[0], len(span))
        return self._of(shape, self.device, own.values[kept], columns[kept], indptr)

    def __getitem__(self, key: Any) -> NDArray:
        """Rows by number, slice or array, and then a slice of columns. It is a matrix, and new."""
        if _is_everything(key):
            return self
        rows, *columns = key if isinstance(key, tuple) else (key,)
        is_valid = len(columns) < 2 and all(isinstance(part, slice) for part in columns)
        check_argument(is_valid, "a csr array takes an index for rows, and a slice for columns")
        numbers = self._row_numbers(rows)
        if is_tracked(self):
            with mode_scope(recording=False):
                result = self[key]
            places = NDArray.own(numbers, self.device)
            result.origin = self._dense("indexing")[(places, *columns)].origin
            return result
        result = self._take_rows(numbers)
        spans = [range(*part.indices(self.shape[1])) for part in columns]
        return result._take_columns(*spans) if spans else result

    def _row_numbers(self, key: Any) -> Buffer:
        count = self.shape[0]
        if isinstance(key, slice):
            return xp_of(self.device).arange(*key.indices(count), dtype=int64)
        given = np.atleast_1d(key if np.ndim(key) else operator.index(key))
        is_valid = given.ndim == 1 and given.dtype.kind in "iuf"
        check_argument(is_valid, "the rows of a csr array are picked by a vector of their numbers")
        for outside in given[~((given >= -count) & (given < count))][:1]:
            raise OutOfRangeError(f"index {outside} is out of range for {count} rows")
        return self.device.copy(given.astype(int64) % max(count, 1))


_KINDS: dict[str, type[BaseSparseNDArray]] = {"row_sparse": RowSparseNDArray, "csr": CSRNDArray}


def kind_of(stype: str) -> type[BaseSparseNDArray]:
    check_argument(stype in _KINDS, f"stype must be default, row_sparse or csr, not {stype!r}")
    return _KINDS[stype]


def convert(array: NDArray, stype: str) -> NDArray:
    """A copy with this storage type."""
    if stype == array.stype:
        return array.copy()
    if stype == "default":
        assert isinstance(array, BaseSparseNDArray)
        result = NDArray.own(array._expanded(), array.device)
    elif isinstance(array, RowSparseNDArray) and stype == "csr":
        CSRNDArray._as_entries(array.shape)
        rows = CSRNDArray._from_dense(array.storage.values, array.device).storage
        starts = xp_of(array.device).arange(array.shape[0] + 1, dtype=int64)
        indptr = rows.indptr[kernels.search(array.device, array.storage.indices, starts)]
        result = CSRNDArray._of(array.shape, array.device, rows.values, rows.indices, indptr)
    else:
        result = kind_of(stype)._from_dense(array._dense().buffer, array.device)
    return _linked(array, result, lambda grad: grad)  # type: ignore[no-any-return]


def summed(arrays: list[BaseSparseNDArray]) -> BaseSparseNDArray:
    """The sum of sparse arrays of one kind, spec and device."""
    first = arrays[0]
    join = functools.partial(xp_of(first.device).concatenate, axis=0)
    keys, values = join([a._keys() for a in arrays]), join([a.storage.values for a in arrays])
    return first._from_keys(
        first.shape, first.device, *kernels.coalesce(first.device, keys, values)
    )
