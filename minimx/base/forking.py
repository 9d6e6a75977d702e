"""Hooks around `fork`, which Windows does not have."""

import os
from collections.abc import Callable


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there is one."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)
