"""Reading and writing users' files safely."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from ..base.errors import MXNetError

Path: TypeAlias = str | os.PathLike[str]


class MissingFileError(MXNetError, FileNotFoundError):
    """MXNet scripts catch the first name, and other Python code the second."""


def open_to_read(path: Path) -> BinaryIO:
    try:
        return open(os.fspath(path), "rb")
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {os.fspath(path)}") from None


def read_bytes(path: Path) -> bytes:
    with open_to_read(path) as file:
        return file.read()


def decode_text(content: bytes, source: Path) -> str:
    """Text as editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with one."""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        raise MXNetError(f"{source}: byte {error.start} is not UTF-8 text") from None


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on the disk."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise MissingFileError(f"cannot write {os.fspath(path)}: there is no folder {folder}")
    draft = os.path.join(folder, f".{secrets.token_hex(8)}.partial")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if os.path.exists(target):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)
