"""Seeding, and the samplers of `mx.nd.random`."""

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
    """Make the random numbers repeatable: those of every device, or those of one.

    Seeded together, devices with different ids draw different numbers. Seeded one by one with
    the same number, they draw the same.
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
