"""Undoing what forward passes wrote to states, such as BatchNorm's moving statistics.

In float16 training, it only shows after backward that a step overflowed and must be skipped. By
then forward has updated the states. So each state has a backup: its value after the last step, or
after the script last wrote to it. The step then keeps the state or the backup, on the device.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..backends import Buffer, Device
from .array import Array, Storage, T


@dataclass
class Backup:
    state: Buffer
    copy: Buffer
    device: Device
    version: int = -1  # of the state's storage after the last undoable write


class _Touched(threading.local):
    """The states that this thread has written since its last step."""

    def __init__(self) -> None:
        self.storages: weakref.WeakKeyDictionary[Storage, None] = weakref.WeakKeyDictionary()


touched = _Touched()


def undoable(states: Sequence[Array], write: Callable[[], T]) -> T:
    """Make a write to states that the next step may undo."""
    for array in states:
        storage, address = array.storage, array.device.address(array.buffer)
        if storage.backups is None:
            storage.backups = {}
        if address not in storage.backups:
            storage.backups[address] = Backup(
                array.buffer, array.device.empty(array.spec), array.device
            )
    storages = [array.storage for array in states]
    touched.storages.update(dict.fromkeys(storages))
    return keeping_backups(storages, write)


def keeping_backups(storages: Sequence[Storage], write: Callable[[], T]) -> T:
    """Make a write that the backups do not follow, after refreshing them with any earlier one."""
    backups = [(s, backup) for s in storages for backup in s.backups.values()]
    for storage, backup in backups:
        if backup.version != storage.version or storage.is_shared:
            backup.device.write(backup.copy, backup.state)
    result = write()
    for storage, backup in backups:
        backup.version = storage.version
    return result
