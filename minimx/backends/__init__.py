"""Devices and vendor libraries: memory, streams and bindings. They know no operator."""

from .device import Buffer, Device

__all__ = ["Buffer", "Device", "get_device"]

_devices: dict[tuple[str, int], Device] = {}


def get_device(name: str, index: int = 0) -> Device:
    """The one Device for a context. Asking for a GPU loads the GPU libraries."""
    if (name, index) not in _devices:
        if name == "gpu":
            from .cuda import CudaDevice

            _devices.setdefault((name, index), CudaDevice(name, index))
        else:
            device = Device(name, index)
            device.home = device if name == "cpu" else get_device("cpu", index)
            _devices.setdefault((name, index), device)
    return _devices[name, index]


def open_devices() -> list[Device]:
    """Those that this process has used, and still can."""
    return [device for device in list(_devices.values()) if device.is_usable()]
