"""The folder of a training run, from which the same command resumes."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..base.errors import MXNetError, check, import_extra
from ..files.access import atomic_writer
from ..gluon import Block, Trainer

_RECORD, _LOCK = "run.json", ".lock"
_DRAFT = r"\..+\.[0-9a-f]{16}\.partial"  # what a kill leaves of a file that was being written


@dataclasses.dataclass
class Run:
    """What `run.json` holds. It is written last, so it never names a half-written snapshot."""

    settings: dict[str, Any]
    step: int = 0
    loss_sum: float = 0  # over the batches of this epoch so far
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)  # by epoch
    is_finished: bool = False


class RunFolder:
    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        """It only reads. A folder that holds anything but this run is refused."""
        self.path, self._settings = Path(path), settings
        self.run = self._read()

    def _read(self) -> Run:
        way_out = "give another --out"
        if not (self.path / _RECORD).exists():
            check(not self.path.is_file(), f"{self.path} is a file: {way_out}")
            names = os.listdir(self.path) if self.path.exists() else []
            is_empty = all(name.startswith(".") for name in names)
            check(is_empty, f"{self.path} holds other files: {way_out}")
            return Run(self._settings)
        try:
            run = Run(**json.loads((self.path / _RECORD).read_bytes()))
            saved = {name: run.settings[name] for name in self._settings}
        except (ValueError, TypeError, KeyError):
            raise MXNetError(f"{self.path / _RECORD} is not a run's record: {way_out}") from None
        if not run.step:  # it failed at the start, and other settings may be the cure
            return Run(self._settings)
        for name, value in saved.items():
            shown = "its default" if value is None else value
            other = "other photos" if name == "photos" else f"{shown} for {name}"
            is_same = value == self._settings[name]
            check(is_same, f"{self.path} holds another run, with {other}: {way_out}")
        return run

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """For this process alone."""
        filelock = import_extra("filelock", "train")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise MXNetError(f"another process is training in {self.path}") from None
        try:
            self.run = self._read()  # another may have come and gone
            self._write_record()
            yield
        finally:
            lock.release()

    def _snapshot(self, kind: str) -> Path:
        return self.path / f"step-{self.run.step}.{kind}"

    def restore(self, net: Block, trainer: Trainer) -> None:
        if self.run.step:
            net.load_parameters(self._snapshot("params"))
            trainer.load_states(self._snapshot("states"))

    def save(self, net: Block, trainer: Trainer) -> None:
        net.save_parameters(self._snapshot("params"))
        trainer.save_states(self._snapshot("states"))
        self._write_record()
        self._drop_snapshots(kept=self.run.step)

    def finish(self) -> None:
        self.run.is_finished = True
        self._write_record()
        self._drop_snapshots()

    def _write_record(self) -> None:
        with atomic_writer(self.path / _RECORD) as file:
            file.write(f"{json.dumps(dataclasses.asdict(self.run), indent=2)}\n".encode())

    def _drop_snapshots(self, kept: int | None = None) -> None:
        for file in self.path.iterdir():
            found = re.fullmatch(r"step-(\d+)\.(params|states)", file.name)
            if (found and int(found[1]) != kept) or re.fullmatch(_DRAFT, file.name):
                file.unlink()
