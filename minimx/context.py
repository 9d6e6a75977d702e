"""Contexts: how a script names a device."""

from __future__ import annotations

import re
from typing import ClassVar

from .backends import Device, get_device
from .base.cache import spare_buffers
from .base.errors import MXNetError, check, suggestion
from .base.scopes import HasScopes, Scopes

__all__ = [
    "Context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "gpu",
    "gpu_memory_info",
    "num_gpus",
]


class Context(metaclass=HasScopes):
    """A device type and number. In a `with` block it is where new arrays go by default.

    Args:
        device_type: "cpu", "gpu", "cpu_pinned" or "cpu_shared"; or a Context to copy.
        device_id: The device's number among those of its type.
    """

    devtype2str = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type = {name: code for code, name in devtype2str.items()}

    default_ctx: ClassVar[Scopes[Context]]  # the older name of `current_context()`

    device_type: str
    device_id: int

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            hint = suggestion(device_type, self.devstr2type)
            raise MXNetError(f"there is no device type {device_type!r}{hint}")
        self.device_type, self.device_id = device_type, int(device_id)

    @property
    def device_typeid(self) -> int:
        """The number that stands for the device type in MXNet's files."""
        return self.devstr2type[self.device_type]

    def empty_cache(self) -> None:
        """Give the memory that a GPU keeps for reuse back to the driver."""
        spare_buffers.clear()
        device_of(self).release_cached_memory()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.device_type, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Context:
        _scopes.entered.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _scopes.entered.pop()


Context.default_ctx = _scopes = Scopes(lambda: Context("cpu"))


def cpu(device_id: int = 0) -> Context:
    """The host. Different ids share its cores and memory, but count as different devices."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """The host, like `cpu`. Its memory is not page-locked: every copy to a GPU is staged alike."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """The NVIDIA GPU of this number. Whether there is one shows when the context is first used."""
    return Context("gpu", device_id)


def current_context() -> Context:
    """The innermost context that this thread has entered, or else `cpu(0)`."""
    return _scopes.entered[-1]


def replace_current(ctx: Context) -> None:
    """Make this the thread's current context: for good, or inside a `with`, until that ends."""
    _scopes.entered[-1] = Context(ctx)


def num_gpus() -> int:
    """How many GPUs minimx can use: none without CuPy or a driver."""
    from .backends.cuda import device_count

    try:
        return device_count()
    except MXNetError:
        return 0


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """A GPU's free and total memory, in bytes."""
    from .backends.cuda import CudaDevice

    device = get_device("gpu", device_id)
    assert isinstance(device, CudaDevice)
    return device.memory_info()


def device_of(ctx: Context | str | None) -> Device:
    """The device that a `ctx` argument names."""
    if isinstance(ctx, str) and (spelt := re.fullmatch(r"(\w+)\((\d+)\)", ctx)):
        ctx = Context(spelt[1], int(spelt[2]))
    ctx = ctx or current_context()
    check(isinstance(ctx, Context), f"ctx must be a Context such as mx.cpu(), not {ctx!r}")
    assert isinstance(ctx, Context)
    return get_device(ctx.device_type, ctx.device_id)


def context_of(device: Device) -> Context:
    """The context that names a device."""
    return Context(device.name, device.index)
