"""Taking one file out of a zip or tar archive."""

import os
import shutil
import tarfile
import zipfile
from typing import IO, TypeVar

from ..base.errors import MXNetError, check
from .access import Path, atomic_writer

T = TypeVar("T")


def extract(archive: Path, target: Path) -> None:
    """Write the member that has the target's file name. Its folder in the archive is ignored."""
    name = os.path.basename(target)

    def found(members: dict[str, T]) -> T:
        matches = [member for path, member in members.items() if os.path.basename(path) == name]
        check(matches, f"{os.fspath(archive)} has no file {name}")
        return matches[0]

    def write(source: IO[bytes] | None) -> None:
        assert source is not None
        with source, atomic_writer(target) as file:
            shutil.copyfileobj(source, file)

    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                write(zipped.open(found({info.filename: info for info in zipped.infolist()})))
        else:
            with tarfile.open(archive) as tar:
                write(tar.extractfile(found({info.name: info for info in tar if info.isfile()})))
    except (zipfile.BadZipFile, tarfile.TarError, EOFError):
        raise MXNetError(f"{os.fspath(archive)} is not a whole zip or tar archive") from None
