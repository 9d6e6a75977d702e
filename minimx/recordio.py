"""RecordIO: files of byte strings, such as encoded images with their labels.

A record is a magic number, a word with its kind and length, and its bytes padded to four. Where
the bytes hold the magic number at a multiple of four, they are stored as parts around it.
"""

import functools
import numbers
import os
import struct
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from .base.errors import MXNetError, check, check_argument
from .files import opencv
from .files.access import Path, open_to_read
from .files.indexes import read_index
from .files.labels import rounds_in_float32
from .files.record_drafts import RecordDrafts, index_of, open_records

__all__ = [
    "IRHeader",
    "MXIndexedRecordIO",
    "MXRecordIO",
    "pack",
    "pack_img",
    "unpack",
    "unpack_img",
]

_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_HEADER = struct.Struct("<IfQQ")
_MANY_RECORDS = 10_000


class MXRecordIO:
    """Reads or writes records, which are byte strings, in order.

    Threads and forks can share a reader. A writer replaces the old file when it is closed or
    dropped, or when the script ends. A kill, a failed write, or an error that ends its `with` block
    or the script leaves the old file.

    Args:
        uri: The path of the `.rec` file.
        flag: "r" to read, or "w" to write.
    """

    idx_path: str | None = None

    def __init__(self, uri: Path, flag: str) -> None:
        check_argument(flag in ("r", "w"), f"flag must be 'r' or 'w', not {flag!r}")
        self.uri, self.flag, self.writable = os.fspath(uri), flag, flag == "w"
        self.is_open = False
        self.open()

    def open(self) -> None:
        """Open the file at its start, as the constructor does."""
        self.close()
        if self.writable:
            self._drafts = RecordDrafts(self.uri, self.idx_path)
        else:
            self._file: BinaryIO = open_records(self.uri)
        self._position, self._lock, self.is_open = 0, threading.Lock(), True

    def close(self) -> None:
        """Close the file. What a writer wrote now replaces the old file."""
        if getattr(self, "is_open", False):
            self.is_open = False
            if self.writable:
                self._drafts.publish()
            else:
                self._file.close()

    def __del__(self) -> None:
        if not getattr(self, "writable", True):  # RecordDrafts decides for a dropped writer
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        is_normal_exit = isinstance(error, SystemExit) and not error.code
        if self.writable and kind is not None and not is_normal_exit:
            self._drafts.discard()
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        check(not self.writable, "a writer cannot be copied, since opening it again would empty it")
        return {key: value for key, value in vars(self).items() if key not in ("_file", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, is_open=False)
        if state["is_open"]:
            MXRecordIO.open(self)
            self._position = state["_position"]

    def reset(self) -> None:
        """Go back to the start. A writer's file is emptied."""
        self.open()

    def _require(self, writing: bool) -> None:
        is_ready = self.is_open and self.writable == writing
        check(is_ready, f"{self.uri} is not open for {'writing' if writing else 'reading'}")

    def tell(self) -> int:
        """The byte at which the next record will be read or written."""
        return self._drafts.size if self.writable else self._position

    def write(self, buf: bytes) -> None:
        """Append a record of less than 512 MB. A string is written as UTF-8."""
        self._write(buf, key=None)

    def _write(self, buf: bytes, key: Any) -> int:
        """Returns the record's position."""
        self._require(writing=True)
        content = buf.encode() if isinstance(buf, str) else bytes(memoryview(buf))
        check(len(content) < 1 << _LENGTH_BITS, "a record must be smaller than 512 MB")
        parts, start, index = [], 0, -1
        while (index := content.find(_MAGIC, index + 1)) >= 0:
            if index % 4 == 0:
                parts.append(content[start:index])
                start = index + 4
        kinds = [_FIRST, *[_MIDDLE] * (len(parts) - 1), _LAST] if parts else [_WHOLE]
        stored = b"".join(
            _MAGIC
            + struct.pack("<I", kind << _LENGTH_BITS | len(part))
            + part
            + bytes(-len(part) % 4)
            for kind, part in zip(kinds, [*parts, content[start:]])
        )
        with self._lock:
            position = self.tell()
            self._drafts.append(stored, b"" if key is None else f"{key}\t{position}\n".encode())
        return position

    def read(self) -> bytes | None:
        """The next record, or None at the end."""
        with self._lock:
            record, self._position = self.read_at(self._position)
        return record

    def _bytes(self, position: int, count: int) -> bytes:
        if hasattr(os, "pread"):  # it has no offset for threads or forks to share
            return os.pread(self._file.fileno(), count, position)
        with open_to_read(self.uri) as file:
            file.seek(position)
            return file.read(count)

    def _parts(self, position: int) -> tuple[list[tuple[int, int]], int]:
        """The start and length of each part of a record, and where the next record is."""
        self._require(writing=False)
        size, parts = os.fstat(self._file.fileno()).st_size, list[tuple[int, int]]()
        while parts or position != size:
            header = self._bytes(position, 8) if 0 <= position < size else b""
            kind, length = divmod(int.from_bytes(header[4:], "little"), 1 << _LENGTH_BITS)
            end = position + 8 + length + -length % 4
            expected = (_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)
            if header[:4] != _MAGIC or kind not in expected or end > size:
                raise MXNetError(f"{self.uri} is damaged or cut short at byte {position}")
            parts.append((position + 8, length))
            position = end
            if kind in (_WHOLE, _LAST):
                break
        return parts, position

    def read_at(self, position: int) -> tuple[bytes | None, int]:
        """The record at a byte of the file, and where the next one is."""
        parts, following = self._parts(position)
        return _MAGIC.join(self._bytes(*part) for part in parts) if parts else None, following

    def id_at(self, position: int) -> int:
        """The id in the header of a packed record, without reading the rest."""
        parts = self._parts(position)[0]
        head = _MAGIC.join(self._bytes(start, min(size, _HEADER.size)) for start, size in parts)
        check(len(head) >= _HEADER.size, f"{self.uri} has no record header at byte {position}")
        return IRHeader(*_HEADER.unpack_from(head)).id

    def positions(self) -> Iterator[int]:
        """Where each record starts."""
        position = 0
        while (following := self._parts(position)[1]) != position:
            yield position
            position = following


class MXIndexedRecordIO(MXRecordIO):
    """Records by key. The index is a text file with a key and a position on each line.

    An index with the name of its record file must list every record. One with another name may
    choose some, as `train.idx` does from `all.rec`.

    Args:
        idx_path, uri: The paths of the `.idx` and the `.rec` file.
        flag: "r" to read, or "w" to write.
        key_type: Converts a key, and its text in the index.
    """

    idx_path: str

    def __init__(
        self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int
    ) -> None:
        self.idx_path, self.key_type = os.fspath(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        self._entries = (
            [] if self.writable else read_index(index_of(self._file, self.idx_path), self.key_type)
        )
        self.idx = dict(self._entries)
        self._repeated = {key for key, position in self._entries if self.idx[key] != position}
        vars(self).pop("keys", None)
        self._problem = ""
        try:
            if not self.writable:
                self._check_coverage()
        except MXNetError as error:  # reading in order, or by a key that is there, still works
            self._problem = str(error)

    @functools.cached_property
    def keys(self) -> list[Any]:
        """The keys, in the order of the index."""
        return [key for key, _ in self.entries()]

    def entries(self) -> list[tuple[Any, int]]:
        """The key and the position on each line. Refused if a record is left out."""
        check(not self._problem, self._problem)
        return self._entries

    def _check_coverage(self) -> None:
        if (position := self._first_unlisted()) is not None:
            raise MXNetError(
                f"{self.idx_path} has no key for the record at byte {position} of {self.uri}: "
                "write the index again or, if it chooses some records, give it another name"
            )

    def _first_unlisted(self) -> int | None:
        """The position of the first record that the index should list and does not."""
        starts, size = sorted({at for _, at in self._entries}), os.path.getsize(self._file.fileno())
        names = {os.path.splitext(os.path.basename(p))[0] for p in (self.idx_path, self.uri)}
        if not starts or len(names) > 1:
            return 0 if size and not starts else None
        if starts[0]:
            return 0
        pairs = list(zip(starts, [*starts[1:], size]))
        # Visiting every record of a large file takes minutes, and consecutive keys lack no line.
        if len(starts) > _MANY_RECORDS and _are_consecutive(self.idx, len(starts)):
            pairs = pairs[-1:]
        for start, following in pairs:
            if (end := self._parts(start)[1]) != following:
                return end
        return None

    def _position_of(self, idx: Any) -> int:
        if idx not in self.idx:
            raise _MissingKeyError(f"{self.idx_path} has no key {idx!r}")
        check(idx not in self._repeated, f"{self.idx_path} gives the key {idx!r} to two records")
        return self.idx[idx]

    def seek(self, idx: Any) -> None:
        """Make the record of the key `idx` the next that `read` gives."""
        self._require(writing=False)
        self._position = self._position_of(idx)

    def read_idx(self, idx: Any) -> bytes:
        """The record of a key. `read` goes on after it."""
        record, self._position = self.read_at(self._position_of(idx))
        if record is None:
            raise MXNetError(f"{self.uri} ends where {self.idx_path} puts the key {idx!r}")
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Append the record `buf` under the key `idx`."""
        key, keys = self.key_type(idx), self.keys
        self.idx[key] = position = self._write(buf, key)
        self._entries.append((key, position))
        keys.append(key)


def _are_consecutive(keys: Collection[Any], count: int) -> bool:
    return all(isinstance(key, int) for key in keys) and max(keys) - min(keys) + 1 == count


class _MissingKeyError(MXNetError, KeyError):
    __str__ = MXNetError.__str__


class IRHeader(NamedTuple):
    """What goes before an image in a record.

    Args:
        flag: The number of labels if `label` is an array, and otherwise 0. `pack` sets it.
        label: A number or a vector, which is stored in float32.
        id, id2: Integers of 64 bits for the user. `id` is usually the image's number.
    """

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """A record of an IRHeader, or a tuple like one, and the bytes `s`."""
    _, label, *ids = header
    if rounds_in_float32(label):
        raise MXNetError(f"a record's float32 would round the label {label!r:.60}: put it in `id2`")
    if isinstance(label, numbers.Number):
        return _HEADER.pack(0, label, *ids) + bytes(s)
    labels = np.asarray(label, "<f4")
    return _HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + bytes(s)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """Undo `pack`: a record's header, and the bytes after it."""
    check(len(s) >= _HEADER.size, f"a record of {len(s)} bytes is too short to have a header")
    header = IRHeader(*_HEADER.unpack_from(s))
    end = _HEADER.size + 4 * header.flag
    check(len(s) >= end, f"record {header.id} is too short for its {header.flag} labels")
    if header.flag:
        header = header._replace(label=np.frombuffer(s, "<f4", header.flag, _HEADER.size))
    return header, s[end:]


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """A record of a header and an encoded image.

    Args:
        header: As for `pack`.
        img: A NumPy array of (height, width, 3) in BGR order, or of (height, width).
        quality: For JPEG from 1 to 100. For PNG it is the compression, of at most 9.
        img_fmt: The format, as a file's extension.
    """
    cv2 = opencv.opencv()
    is_png = img_fmt.lower() == ".png"
    option = (
        [cv2.IMWRITE_PNG_COMPRESSION, min(quality, 9)]
        if is_png
        else [cv2.IMWRITE_JPEG_QUALITY, quality]
    )
    is_encoded, content = cv2.imencode(img_fmt, np.asarray(img), option)
    check(is_encoded, f"the image cannot be encoded as {img_fmt}")
    return pack(header, content.tobytes())


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, Any]:
    """Undo `pack_img`: the header, and a NumPy array of (height, width, channels) in BGR order.

    `iscolor` is 1 for colour, 0 for grey, and -1 for what is stored. A grey image has no channel
    axis.
    """
    header, content = unpack(s)
    image = opencv.decode(content, iscolor, f"record {header.id}")
    return header, image[..., 0] if image.shape[2] == 1 else image
