"""Seeding, and the samplers of `mx.nd.random`."""

from typing import Any

import numpy as np

from .backends import Device, open_devices
from .base import seeding
from .base.errors import check_argument
from .context import Context, device_of
from .ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)

__all__ = [
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
]


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Make the random numbers repeatable. NumPy's and Python's generators are not touched.

    Args:
        seed_state: An integer.
        ctx: A device, or "all". Seeded together, devices with different ids draw different
            numbers. Seeded one by one with the same integer, they draw the same.
    """
    check_argument(hasattr(seed_state, "__index__"), f"a seed is an integer, not {seed_state!r}")
    if ctx == "all":
        Device.first_seed = int(seed_state)
        for device in open_devices():
            device.seed(int(seed_state))
    else:
        device_of(ctx).seed(int(seed_state), distinct=False)
    if ctx == "all" or device_of(ctx).kind == "cpu":
        seeding.seed(int(seed_state))


def random_state() -> dict[str, Any]:
    """For a checkpoint: the seed and the number of draws of each device, and the loaders' state."""
    devices = {str(device): device.read(device.generator).tolist() for device in open_devices()}
    return {"devices": devices, "epochs": seeding.epochs.getstate()}


def restore_random_state(state: dict[str, Any], with_seeds: bool) -> None:
    """Undo the draws since `random_state`.

    Without `with_seeds`, each device keeps its own seed and takes only the number of draws, so
    ranks that load one rank's checkpoint still draw different numbers.
    """
    saved = state["devices"]
    for device in open_devices():
        others = [pair for name, pair in saved.items() if name.startswith(f"{device.name}(")]
        if others:
            is_own = with_seeds and str(device) in saved
            seed, draws = saved.get(str(device), others[0])
            seed = seed if is_own else device.read(device.generator)[0]
            device.write(device.generator, np.array([seed, draws], np.int64))
    if with_seeds:
        seeding.epochs.setstate(state["epochs"])
