"""Summing over all devices that run the same graph, as SyncBatchNorm does."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from ...backends import Buffer
from ...backends.backlog import Arrival
from ...backends.device import to_host
from ...base.errors import check
from ...ir import Spec, Value
from ..core.primitive import Primitive


class AllReduce(Primitive):
    """The sum of `x` over `devices` devices of this process, and over the ranks of its job.

    They find each other by `title`. A program leaves a sum over several devices to the backlog.
    """

    layer: str
    devices: int
    order: int = 0  # of the derivative

    host_only = True
    over_ranks: ClassVar[Callable[[str, Buffer], Buffer] | None] = None  # a job sets it

    @property
    def title(self) -> str:
        return f"{'the gradient of ' * self.order}{self.layer}"

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, xp: Any, x: Buffer) -> Buffer:
        return AllReduce.over_ranks(self.title, x) if AllReduce.over_ranks else x

    def among(self, arrivals: Sequence[Arrival]) -> None:
        parts = [to_host(arrival.source) for arrival in arrivals]
        check(len({part.shape for part in parts}) == 1, f"{self.title} differs between devices")
        total = self.reference(np, sum(parts))
        for arrival in arrivals:
            arrival.device.write(arrival.target, total)

    def gradient(self, dy: Value, y: Value, x: Value) -> Value:
        return self.replace(order=self.order + 1)(dy)


def waits_for_devices(op: object) -> bool:
    return isinstance(op, AllReduce) and op.devices > 1
