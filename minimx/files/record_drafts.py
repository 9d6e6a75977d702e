"""Writing a record file and its index, so that both replace the old ones or neither does.

Two files cannot be renamed in one step. So the index's draft is named after the inode of the
records, which are renamed first: whoever opens those records finds their own index.
"""

import atexit
import os
import sys
import weakref
from typing import BinaryIO

from ..base.errors import check
from .access import Draft, Path, open_to_read

_unfinished: "weakref.WeakValueDictionary[str, RecordDrafts]" = weakref.WeakValueDictionary()


def open_records(path: Path) -> BinaryIO:
    """Where this process is still writing the file, a reader sees the records written so far."""
    drafts = _unfinished.get(os.path.realpath(path))
    return open_to_read(drafts.records.path if drafts and drafts.is_open else path)


def index_of(records: BinaryIO, index: str) -> str:
    """The path at which the index of these very records is now."""
    draft = Draft.path_for(index, os.fstat(records.fileno()).st_ino)
    return draft if os.path.exists(draft) else index


class RecordDrafts:
    """Scripts seldom close a writer, so it is also published when dropped, or at a normal exit."""

    def __init__(self, records: Path, index: Path | None) -> None:
        self._owner: int | None = None
        self._drafts = [Draft(records)]
        self.records = self._drafts[0]
        try:
            if index is not None:
                self._drafts.append(Draft(index, os.fstat(self.records.file.fileno()).st_ino))
        except BaseException:
            self.records.discard()
            raise
        if not self.records.is_direct:
            if earlier := _unfinished.get(self.records.target):
                earlier.discard()  # or it would be published later, over this one
            _unfinished[self.records.target] = self
        self._sizes = [0] * len(self._drafts)
        self._earlier_error = id(getattr(sys, "last_value", None))
        self._owner = os.getpid()

    @property
    def is_open(self) -> bool:
        """A forked child has a copy, which it must neither write to nor publish."""
        return self._owner == os.getpid()

    @property
    def size(self) -> int:
        return self._sizes[0]

    def append(self, record: bytes, index_line: bytes) -> None:
        """Add both or, if interrupted, neither. After a failed write nothing is published."""
        cause = "a write failed, it was opened again, or this is a forked process"
        check(self.is_open, f"{self.records.target} is no longer being written: {cause}")
        try:
            for draft, content in zip(self._drafts, (record, index_line)):
                draft.file.write(content)
                draft.file.flush()  # for readers, and so that a fork inherits no buffered bytes
            self._sizes = [size + len(new) for size, new in zip(self._sizes, (record, index_line))]
        except OSError:
            self.discard()
            raise
        except BaseException:
            for draft, size in zip(self._drafts, self._sizes):
                if not draft.is_direct:
                    draft.file.truncate(draft.file.seek(size))
            raise

    def publish(self) -> None:
        if not self.is_open:
            return
        try:
            for draft in self._drafts:
                draft.finish()
            for draft in self._drafts:
                draft.publish()
        finally:
            self.discard()

    def discard(self) -> None:
        if not self.is_open:
            return
        self._owner = None
        # Once the records are in place, the index's draft is the only index that fits them.
        if os.path.exists(self.records.path):
            for draft in reversed(self._drafts):
                draft.discard()

    def __del__(self) -> None:
        if not self.is_open:
            return
        is_new_error = id(getattr(sys, "last_value", None)) != self._earlier_error
        has_crashed = is_new_error and not hasattr(sys, "ps1")  # a prompt outlives its errors
        has_not_begun = not self.size and os.path.exists(self.records.target)
        if has_crashed or has_not_begun:
            self.discard()
        else:
            self.publish()


@atexit.register
def _end_unfinished() -> None:
    for drafts in list(_unfinished.values()):
        drafts.__del__()
