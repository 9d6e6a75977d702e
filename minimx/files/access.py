"""Reading and writing users' files safely."""

import contextlib
import math
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from ..base.errors import MXNetError, check

Path: TypeAlias = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # of those that fit a file, the first is taken


class MissingFileError(MXNetError, FileNotFoundError):
    """MXNet scripts catch the first name, and other Python code the second."""


def open_to_read(path: Path, buffering: int = -1) -> BinaryIO:
    try:
        return open(os.fspath(path), "rb", buffering)
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {os.fspath(path)}") from None


def read_bytes(path: Path) -> bytes:
    with open_to_read(path, buffering=0) as file:
        return file.read()


def read_text(path: Path) -> str:
    """Text as editors save it: UTF-8, UTF-16 with its byte-order mark, or Windows-1252."""
    from charset_normalizer import from_bytes

    # Tables and file names are not prose, so how odd a reading looks must not decide.
    readings = from_bytes(
        read_bytes(path), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    check(readings, f"{os.fspath(path)} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


class Draft:
    """A hidden file beside `path`, to replace it once it is whole. A pipe is written directly."""

    def __init__(self, path: Path, tag: object = None) -> None:
        if os.path.exists(path) and not os.path.isfile(path):
            self.path = self.target = os.fspath(path)
        else:
            self.target = os.path.realpath(path)
            self.path = self.path_for(path, tag or secrets.token_hex(8))
            if not os.path.isdir(folder := os.path.dirname(self.target)):
                cause = f"there is no folder {folder}"
                raise MissingFileError(f"cannot write {os.fspath(path)}: {cause}")
            with contextlib.suppress(FileNotFoundError):
                os.remove(self.path)  # that of a killed writer
        self.is_direct = self.path == self.target
        self.file: BinaryIO = open(self.path, "wb" if self.is_direct else "xb")  # noqa: SIM115

    @staticmethod
    def path_for(path: Path, tag: object) -> str:
        folder, name = os.path.split(os.path.realpath(path))
        return os.path.join(folder, f".{name[-50:]}.{tag}.partial")

    def finish(self) -> None:
        """Put all that was written on the disk."""
        if not self.is_direct:
            self.file.flush()
            os.fsync(self.file.fileno())
            if os.path.exists(self.target):
                shutil.copymode(self.target, self.path)
        self.file.close()

    def publish(self) -> None:
        if not self.is_direct:
            os.replace(self.path, self.target)

    def discard(self) -> None:
        """Does nothing after `publish`."""
        with contextlib.suppress(OSError):  # closing flushes, and the disk may be full
            self.file.close()
        if not self.is_direct:
            with contextlib.suppress(FileNotFoundError):
                os.remove(self.path)


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on the disk."""
    draft = Draft(path)
    try:
        yield draft.file
        draft.finish()
        draft.publish()
    finally:
        draft.discard()
