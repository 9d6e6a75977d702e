"""`.params` files: lists of arrays, with or without names. All numbers are little-endian."""

import io
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from ..backends import Buffer, Device
from ..backends.device import to_host
from ..base.dtypes import CODES, from_code
from ..base.errors import MXNetError, check, check_argument
from ..base.modes import modes
from ..context import Context, device_of
from ..files import safetensors
from ..files.access import Path, atomic_writer, open_to_read
from ..ir import Spec
from ..ops.core.by_name import MOST_AXES
from .creation import array as make_array
from .ndarray import _STORAGE_TYPE_STR_TO_ID, NDArray, sparse_module

_LIST_MAGIC = 0x112
_LIST_START = struct.pack("<QQ", _LIST_MAGIC, 0)
# Before these marks, an array began with its number of axes, and sizes had 32 bits.
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA  # V3 is V2 with NumPy's reading of shapes
_DENSE, _ROW_SPARSE, _CSR = 0, 1, 2

Loaded = Any  # a list of NDArrays, or a dict of them by name


def save(fname: Path, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, a list or a dict of arrays. The old file stays until the new is whole.

    A name that ends in `.safetensors` gives that format, which takes a dict of dense arrays and
    needs the extra "hub". Any other name gives MXNet's format.
    """
    check_argument(
        isinstance(data, NDArray | list | tuple | Mapping),
        f"save takes an NDArray, a list or a dict, not {type(data).__name__}",
    )
    names = list(data) if isinstance(data, Mapping) else []
    arrays = list(data.values()) if isinstance(data, Mapping) else data
    arrays = [arrays] if isinstance(arrays, NDArray) else arrays
    if not all(isinstance(a, NDArray) for a in arrays) or not all(
        isinstance(n, str) for n in names
    ):
        raise TypeError("save takes NDArrays, and names that are strings")
    write = _write_safetensors if safetensors.is_safetensors(fname) else _write_list
    with atomic_writer(fname) as file:
        write(file, names, arrays)


def _write_safetensors(file: BinaryIO, names: Sequence[str], arrays: Sequence[NDArray]) -> None:
    check_argument(len(names) == len(arrays), "a .safetensors file needs names: save a dict")
    for name, array in zip(names, arrays):
        check_argument(not array.is_sparse, f"{name!r} is sparse, which .safetensors cannot hold")
    file.write(safetensors.encode({name: to_host(a.buffer) for name, a in zip(names, arrays)}))


def _write_list(file: BinaryIO, names: Sequence[str], arrays: Sequence[NDArray]) -> None:
    file.write(_LIST_START + struct.pack("<Q", len(arrays)))
    for array in arrays:
        write_array(file, array)
    file.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        file.write(struct.pack("<Q", len(name)) + name)


def _packed(shape: Sequence[int]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def write_array(file: BinaryIO, array: NDArray) -> None:
    parts: Any = array.storage
    values = parts.values if array.is_sparse else array.buffer
    indices = [a for a in (parts.indptr, parts.indices) if a is not None] if array.is_sparse else []
    # V2 reads a shape without axes as no array at all, and under np_shape MXNet reads only V3.
    mark = _V3 if (modes.np_shape and not array.is_sparse) or not array.ndim else _V2
    file.write(struct.pack("<Ii", mark, _STORAGE_TYPE_STR_TO_ID[array.stype]))
    if array.is_sparse:
        file.write(_packed(values.shape))
    file.write(_packed(array.shape))
    # Every array is filed under the CPU, so that a file opens on any machine.
    file.write(struct.pack("<iii", Context.devstr2type["cpu"], 0, CODES[array.spec.dtype.name]))
    for part in indices:
        file.write(struct.pack("<i", CODES[part.dtype.name]) + _packed(part.shape))
    for part in (values, *indices):
        file.write(to_host(part).reshape(-1).view(np.uint8).data)


def array_bytes(array: NDArray) -> bytes:
    file = io.BytesIO()
    write_array(file, array)
    return file.getvalue()


def restore_array(content: bytes, device_type: str, device_id: int) -> NDArray:
    """Unpickle an array, on the CPU if its own device is not here. Pickles name this function."""
    array = Reader(io.BytesIO(content), "a pickle").read_array("a pickled array")
    try:
        return array.as_in_context(Context(device_type, device_id))
    except MXNetError:
        return array


def load(fname: Path) -> Loaded:
    """The list or dict of arrays in a file of MXNet's format or in a .safetensors, on the CPU."""
    with open_to_read(fname) as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())
        is_mxnets = file.read(len(_LIST_START)) == _LIST_START  # whatever it is called
        file.seek(0)
        if is_mxnets or not safetensors.is_safetensors(fname):
            return Reader(file, fname).read_all()
    named = safetensors.read(fname).items()
    return {name: make_array(x, Context("cpu"), x.dtype) for name, x in named}


def load_frombuffer(buf: bytes) -> Loaded:
    """`load`, for the bytes of a file in MXNet's format."""
    return Reader(io.BytesIO(buf), "the buffer").read_all()


class Reader:
    """Checks each size against what is left of the file, before it allocates anything."""

    def __init__(self, file: BinaryIO, source: Path) -> None:
        self._file, self._source = file, os.fspath(source)
        self._size = file.seek(0, os.SEEK_END)
        self._device: Device = device_of(Context("cpu"))
        file.seek(0)

    def _need(self, count: int, what: str) -> None:
        left = self._size - self._file.tell()
        check(count <= left, f"{what} needs {count:,} bytes, but only {left:,} are left")

    def _unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        self._need(struct.calcsize(layout), what)
        return struct.unpack(layout, self._file.read(struct.calcsize(layout)))

    def read_all(self) -> Loaded:
        try:
            magic, _, count = self._unpack("<QQQ", "the header")
            check(magic == _LIST_MAGIC, "it does not start as a file of arrays does")
            self._need(4 * count, f"a list of {count:,} arrays")
            arrays = [self.read_array(f"array {index}") for index in range(count)]
            (named,) = self._unpack("<Q", "the number of names")
            check(named in (0, count), f"it has {count} arrays but {named} names")
            names = [self._read_name(index) for index in range(named)]
        except MXNetError as error:
            place = f"{self._source}, at byte {self._file.tell()}"
            raise MXNetError(f"cannot load {place}: {error}") from None
        return dict(zip(names, arrays)) if names else arrays

    def _read_name(self, index: int) -> str:
        (length,) = self._unpack("<Q", f"name {index}")
        self._need(length, f"name {index}")
        try:
            return self._file.read(length).decode()
        except UnicodeDecodeError:
            raise MXNetError(f"name {index} is not UTF-8 text") from None

    def read_array(self, what: str) -> NDArray:
        (mark,) = self._unpack("<I", what)
        if mark in (_V2, _V3):
            (storage,) = self._unpack("<i", what)
            if storage in (_ROW_SPARSE, _CSR):
                return self._read_sparse(what, storage)
            check(storage == _DENSE, f"{what} is damaged: it has the storage type {storage}")
        is_marked = mark in (_V1, _V2, _V3)
        ndim = self._unpack("<i", what)[0] if is_marked else mark
        if ndim == (-1 if mark == _V3 else 0):  # a placeholder that was never given a shape
            return NDArray.allocate(Spec((0,), from_code(0)), self._device)
        shape = self._read_sizes(what, ndim, "q" if is_marked else "I")
        spec = Spec(shape, from_code(self._unpack("<iii", what)[2]))
        return NDArray.own(self._read_buffer(what, spec), self._device)

    def _read_sizes(self, what: str, ndim: int, code: str = "q") -> tuple[int, ...]:
        check(0 <= ndim <= MOST_AXES, f"{what} has {ndim} axes")
        shape = self._unpack(f"<{ndim}{code}", what)
        check(min(shape, default=0) >= 0, f"{what} has the shape {shape}")
        return shape

    def _read_shape(self, what: str) -> tuple[int, ...]:
        return self._read_sizes(what, *self._unpack("<i", what))

    def _read_buffer(self, what: str, spec: Spec) -> Buffer:
        self._need(spec.nbytes, f"{what}, of {spec},")
        buffer = self._device.empty(spec)
        self._file.readinto(buffer.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return buffer

    def _read_sparse(self, what: str, storage: int) -> NDArray:
        stored, shape = self._read_shape(what), self._read_shape(what)
        specs = [Spec(stored, from_code(self._unpack("<iii", what)[2]))]
        for _ in range(2 if storage == _CSR else 1):
            dtype = from_code(*self._unpack("<i", what))
            specs.append(Spec(self._read_shape(what), dtype))
        values, *indices = [self._read_buffer(what, spec) for spec in specs]
        creation = sparse_module("creation")
        try:
            if storage == _ROW_SPARSE:
                return creation.checked_rows(values, indices[0], shape, self._device)  # type: ignore[no-any-return]
            if not any(part.size for part in (values, *indices)):  # MXNet's zeros have no indptr
                return creation.zeros("csr", shape, Context("cpu"), values.dtype)  # type: ignore[no-any-return]
            return creation.checked_csr(values, indices[1], indices[0], shape)  # type: ignore[no-any-return]
        except (MXNetError, MemoryError) as error:
            raise MXNetError(f"{what} is damaged: {error}") from None
