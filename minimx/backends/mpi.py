"""The processes of one job: MPI through mpi4py, and NCCL through CuPy."""

import dis
import functools
import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

import numpy as np

from ..base.dtypes import widened
from ..base.errors import MXNetError, check, warn_once
from .cuda import current_stream
from .device import Buffer, Device, to_host

# A launcher sets one of these. All but the last are the number of processes.
_SIZES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
_SIGNS = *_SIZES, "PMIX_RANK"
_NCCL_TYPES = {"int8": 0, "uint8": 1, "int32": 2, "int64": 4, "float16": 6, "float32": 7}
_NCCL_TYPES |= {"float64": 8, "bfloat16": 9}
_MOST_BYTES = 1 << 30  # MPI counts in 32 bits


class World:
    """All ranks must make the same calls in the same order. A failure on one ends them all."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            hint = 'install minimx with the extra "mpi"'
            raise MXNetError(f"a job under mpiexec needs mpi4py ({error}): {hint}") from None
        self._mpi, self._comm = MPI, MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._comm.rank, self._comm.size
        launched = next((int(os.environ[n]) for n in _SIZES if n in os.environ), self.size)
        check(
            launched == self.size,
            f"the launcher started {launched} processes, but MPI sees {self.size}: "
            "mpi4py must use the MPI that mpiexec belongs to, and srun needs --mpi=pmix or pmi2",
        )
        self.local_rank = self._comm.Split_type(MPI.COMM_TYPE_SHARED).rank
        self._nccl: dict[tuple[str, ...], Any] = {}
        self._pid, self.failure = os.getpid(), ""
        self._has_called_exit = False
        *_, (self._script, _) = traceback.walk_stack(
            sys._current_frames()[threading.main_thread().ident or 0]
        )
        self._watch_for_failure()

    def _watch_for_failure(self) -> None:
        """End the job when this rank fails, or else it and the others would wait for each other."""
        report, leave = sys.excepthook, sys.exit

        def on_exception(kind: Any, error: BaseException, trace: TracebackType | None) -> None:
            report(kind, error, trace)
            self.abort(f"{kind.__name__}: {error}")

        def on_exit(status: Any = None) -> NoReturn:
            self.failure = f"it exited with {status!r}" if status else ""
            self._has_called_exit = True
            leave(status)

        sys.excepthook, sys.exit = on_exception, on_exit

    @property
    def is_own(self) -> bool:
        """False in a forked child, such as a loader's worker."""
        return self._pid == os.getpid()

    @property
    def has_ended_well(self) -> bool:
        """At exit. Python tells nobody the status of `raise SystemExit`, so that counts as bad."""
        last = dis.opname[self._script.f_code.co_code[self._script.f_lasti]]
        return not self.failure and (self._has_called_exit or last.startswith("RETURN"))

    def abort(self, cause: str) -> None:
        if self.is_own:
            print(f"rank {self.rank} ends the job: {cause}", file=sys.stderr, flush=True)
            sys.stdout.flush()
            # The launcher then stops the other ranks. MPI's Abort would lose what was printed.
            os._exit(1)

    def gather(self, item: Any) -> list[Any]:
        """Every rank's item, on every rank (an all-gather)."""
        self.failure, self._has_called_exit = "", False  # that exit was caught
        return list(self._comm.allgather(item))

    def share(self, item: Any, root: int) -> Any:
        """The root's item, on every rank (a broadcast of a Python object)."""
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self._comm).bcast(item, root)

    def broadcast(self, buffer: Buffer, device: Device, root: int) -> None:
        host = to_host(buffer)
        for part in _parts(host.reshape(-1).view(np.uint8)):
            self._comm.Bcast(part, root)
        if host is not buffer:
            device.write(buffer, host)

    def summing(self, device: Device) -> Callable[[Buffer], None]:
        """The function that replaces a flat buffer with the sum of all ranks'."""
        cards = tuple(self.gather(_card(device)))
        if all(cards) and len(set(cards)) == self.size:
            return functools.partial(_sum_on_gpus, self._communicator(cards, device), device)
        return functools.partial(self._sum_on_hosts, device)

    def _sum_on_hosts(self, device: Device, buffer: Buffer) -> None:
        wide = to_host(buffer).astype(widened(buffer.dtype), copy=False)
        for part in _parts(wide):
            self._comm.Allreduce(self._mpi.IN_PLACE, part)
        if wide is not buffer:
            device.run(lambda: device.write(buffer, wide.astype(buffer.dtype, copy=False)))

    def _communicator(self, cards: tuple[str, ...], device: Device) -> Any:
        from cupy.cuda import nccl

        if cards not in self._nccl:
            identity = self.share(nccl.get_unique_id() if self.rank == 0 else None, 0)
            self._nccl[cards] = device.run(nccl.NcclCommunicator, self.size, identity, self.rank)
        return self._nccl[cards]


def _parts(flat: Buffer) -> list[Buffer]:
    step = _MOST_BYTES // flat.itemsize
    return [flat[start : start + step] for start in range(0, len(flat), step)]


def _card(device: Device) -> str:
    """A name for the GPU that is unique across hosts; empty where NCCL cannot be used."""
    if device.kind != "gpu":
        return ""
    from cupy.cuda import nccl

    if not nccl.available:
        warn_once("NCCL is not installed, so gradients are summed through host memory")
        return ""
    return f"{socket.gethostname()} {device.xp.cuda.Device(device.index).pci_bus_id}"


def _sum_on_gpus(communicator: Any, device: Device, buffer: Buffer) -> None:
    check(buffer.dtype.name in _NCCL_TYPES, f"NCCL cannot sum {buffer.dtype}")
    device.activate()
    address, kind = buffer.data.ptr, _NCCL_TYPES[buffer.dtype.name]
    communicator.allReduce(address, address, buffer.size, kind, 0, current_stream())


@functools.cache
def world() -> World | None:
    """None if no launcher started this process."""
    check(
        "DMLC_ROLE" not in os.environ,
        "DMLC_ROLE is set, but minimx has no parameter server: start the job with mpiexec",
    )
    return World() if is_launched() else None


def is_launched() -> bool:
    signs = {name: os.environ[name] for name in _SIGNS if name in os.environ}
    return signs not in ({}, {"SLURM_STEP_NUM_TASKS": "1"})
