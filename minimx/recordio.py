"""RecordIO: files of byte strings, such as encoded images with their labels.

A record is a magic number, a word with its kind and length, and its bytes padded to four. Where
the bytes hold the magic number at a multiple of four, they are stored as parts around it.
"""

import contextlib
import numbers
import os
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from .base.errors import MXNetError, check, check_argument, warn_once
from .files import opencv, tables
from .files.access import Path, open_to_read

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


class MXRecordIO:
    """Reads ("r") or writes ("w") records in order. Threads and forks can share a reader."""

    def __init__(self, uri: Path, flag: str) -> None:
        check_argument(flag in ("r", "w"), f"flag must be 'r' or 'w', not {flag!r}")
        self.uri, self.flag, self.writable = os.fspath(uri), flag, flag == "w"
        self.is_open = False
        self.open()

    def open(self) -> None:
        self.close()
        self._file: BinaryIO = open(self.uri, "wb") if self.writable else open_to_read(self.uri)  # noqa: SIM115
        self._position, self._lock, self.is_open = 0, threading.Lock(), True

    def close(self) -> None:
        if getattr(self, "is_open", False):
            self.is_open = False
            self._file.close()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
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
        return self._position

    def write(self, buf: bytes) -> None:
        self._require(writing=True)
        content = buf.encode() if isinstance(buf, str) else bytes(memoryview(buf))
        check(len(content) < 1 << _LENGTH_BITS, "a record must be smaller than 512 MB")
        parts, start, index = [], 0, -1
        while (index := content.find(_MAGIC, index + 1)) >= 0:
            if index % 4 == 0:
                parts.append(content[start:index])
                start = index + 4
        kinds = [_FIRST, *[_MIDDLE] * (len(parts) - 1), _LAST] if parts else [_WHOLE]
        with self._lock:
            for kind, part in zip(kinds, [*parts, content[start:]]):
                word = struct.pack("<I", kind << _LENGTH_BITS | len(part))
                self._position += self._file.write(_MAGIC + word + part + bytes(-len(part) % 4))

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
            is_sound = header[:4] == _MAGIC and kind in (
                (_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)
            )
            if not is_sound or end > size:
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

    def positions(self) -> Iterator[int]:
        """Where each record starts."""
        position = 0
        while (following := self._parts(position)[1]) != position:
            yield position
            position = following


class MXIndexedRecordIO(MXRecordIO):
    """Records by key. The index is a text file with a key and a position on each line."""

    def __init__(
        self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int
    ) -> None:
        self.idx_path, self.key_type = os.fspath(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        self.close()
        rows = [] if self.writable else list(tables.read_rows(self.idx_path, self._entry))
        if self.writable:
            self._index = open(self.idx_path, "w", encoding="utf-8", newline="\n")  # noqa: SIM115
        self.idx, self.keys = dict(rows), [key for key, _ in rows]
        super().open()
        if not (rows or self.writable) and os.path.getsize(self.uri):
            warn_once(f"{self.idx_path} is empty, so no record of {self.uri} has a key")

    def _entry(self, line: str) -> tuple[Any, int]:
        with contextlib.suppress(ValueError):
            key, position = tables.fields(line)
            return self.key_type(key), int(position)
        raise ValueError(f"{line!r:.60} is not a key and a position; a header must be removed")

    def close(self) -> None:
        if getattr(self, "is_open", False) and self.writable:
            self._index.close()
        super().close()

    __del__ = close

    def _position_of(self, idx: Any) -> int:
        if idx not in self.idx:
            raise _MissingKeyError(f"{self.idx_path} has no key {idx!r}")
        return self.idx[idx]

    def seek(self, idx: Any) -> None:
        self._require(writing=False)
        self._position = self._position_of(idx)

    def read_idx(self, idx: Any) -> bytes:
        """The record of a key. `read` goes on after it."""
        record, self._position = self.read_at(self._position_of(idx))
        if record is None:
            raise MXNetError(f"{self.uri} ends where {self.idx_path} puts the key {idx!r}")
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        key, position = self.key_type(idx), self._position
        self.write(buf)
        self._index.write(f"{key}\t{position}\n")
        self.idx[key] = position
        self.keys.append(key)


class _MissingKeyError(MXNetError, KeyError):
    __str__ = MXNetError.__str__


class IRHeader(NamedTuple):
    """What goes before an image. `flag` counts the labels, if `label` is an array."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """A record of a header and some bytes."""
    _, label, *ids = header
    if isinstance(label, numbers.Number):
        return _HEADER.pack(0, label, *ids) + bytes(s)
    labels = np.asarray(label, "<f4")
    return _HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + bytes(s)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    check(len(s) >= _HEADER.size, f"a record of {len(s)} bytes is too short to have a header")
    header = IRHeader(*_HEADER.unpack_from(s))
    end = _HEADER.size + 4 * header.flag
    check(len(s) >= end, f"record {header.id} is too short for its {header.flag} labels")
    if header.flag:
        header = header._replace(label=np.frombuffer(s, "<f4", header.flag, _HEADER.size))
    return header, s[end:]


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """A record of a header and a BGR image. For ".png", `quality` is the compression, to 9."""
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
    """The header, and the image as NumPy's BGR; a grey one has no channel axis."""
    header, content = unpack(s)
    image = opencv.decode(content, iscolor, f"record {header.id}")
    return header, image[..., 0] if image.shape[2] == 1 else image
